"""Writes an evaluation: JSON, a CSV row for each eye, and one page that needs nothing else."""

import csv
import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sonoeye_training.datasets.samples import DataError
from sonoeye_training.evaluation.figures import compute
from sonoeye_training.evaluation.observations import Observations, SeenEye
from sonoeye_training.evaluation.plots import plots


def write_evaluation(seen: Observations, folder: Path) -> dict[str, Any]:
    """Returns the headline figures."""
    if not any(eye.result.images for eye in seen.eyes):
        reasons = ", ".join(sorted({image.left_out for image in seen.images if image.left_out}))
        cause = f"images were left out as {reasons}" if reasons else "no eye is fully labelled"
        raise DataError(f"there is nothing to score: {cause}")
    figures = compute(seen)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "evaluation.json").write_text(json.dumps(figures, indent=1) + "\n", "utf-8")
    with (folder / "eyes.csv").open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.DictWriter(file, list(_row(seen.eyes[0])))
        table.writeheader()
        table.writerows(map(_row, seen.eyes))
    loader = PackageLoader("sonoeye_training", "data")
    page = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    html = page.get_template("evaluation.html").render(
        figures
        | {"plots": plots(seen, figures), "manifest": seen.manifest, "notes": seen.dataset.notes}
    )
    (folder / "evaluation.html").write_text(html, "utf-8")
    single = figures["per_eye"] | figures["per_image"]
    headline = {
        name: f["value"] for name, f in single.items() if isinstance(f, dict) and "value" in f
    }
    return {"model": figures["model"], "patients": figures["patients"]} | headline


def _row(eye: SeenEye) -> dict[str, object]:
    unit, result = eye.unit, eye.result
    return {
        "patient_id": _inert(unit.patient),
        "study": _inert(eye.study),
        "eye": result.eye,
        "age_group": unit.age.replace("-", " to "),  # or a spreadsheet may see a date
        "true_findings": ";".join(unit.truth),
        "true_eye_rads": unit.true_tier,
        "status": result.status,
        "eye_rads": result.tier,
        "eye_rads_without_age": eye.tier_without_age,
        "reason": result.doubt,
        "findings": ";".join(finding.id for finding in result.findings),
        "possible_findings": ";".join(finding.id for finding in result.possible),
        "screening_score": unit.score and round(unit.score, 4),
        "images_used": result.images,
    }


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
