"""`validation`: the serving and the candidate model against this site's labels."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from edge.commands.options import Config, settings_from, show

_HEADLINE = {
    "kappa": "Eye-RADS kappa",
    "sensitivity": "Screening sensitivity",
    "specificity": "Screening specificity",
    "serious_called_normal": "Tier 3 or 4 called clear",
    "without_a_tier": "Eyes without a tier",
}


def validation(
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, as JSON.")] = False,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="Gets the JSON, and a page.")
    ] = None,
    config: Config = None,
) -> None:
    """Score the serving model and the candidate against this site's labels."""
    from edge.console.validation import standalone_page
    from edge.store.database import Store
    from edge.validation import validation as figures_of

    settings = settings_from(config)
    figures = figures_of(Store(settings.data_dir, create=False), settings)
    if out:
        out.mkdir(parents=True, exist_ok=True)
        (out / "validation.json").write_text(json.dumps(figures, indent=1) + "\n", "utf-8")
        (out / "validation.html").write_text(standalone_page(figures), "utf-8")
    show(*([json.dumps(figures)] if as_json else _lines(figures)))


def _lines(figures: dict[str, Any]) -> list[str]:
    models, left_out = figures["models"], figures["eyes_left_out"]
    rows = [["", *(f"{role}: {model['name']}" for role, model in models.items())]]
    rows += [
        [title, *(_cell(model["per_eye"][key], key) for model in models.values())]
        for key, title in _HEADLINE.items()
    ]
    lines = [
        f"Labelled eyes: {figures['eyes']}, of {figures['patients']} patients.",
        f"Left out: {left_out['trained_on']} of patients that a model was trained on, "
        f"{left_out['unclear_report']} with an unclear report, "
        f"{left_out['newer_images']} with images that their reviewer has not seen, "
        f"{left_out['not_yet_assessed']} that a model has not assessed.",
        *("".join(f"{cell:<32}" for cell in row).rstrip() for row in rows),
        f"Eyes with a wrong tier: {len(figures['discordant'])}.",
        *figures["notes"],
    ]
    if any(model["kind"] == "simulated" for model in models.values()):
        lines.append("A simulated model's figures say nothing about real patients.")
    if comparison := figures["comparison"]:
        lines.append(
            f"Verdict on the candidate: {comparison['verdict']}, since {comparison['reason']}."
        )
    return lines


def _cell(figure: dict[str, Any], key: str) -> str:
    if figure["value"] is None:
        return "-"
    form = ".3f" if key == "kappa" else ".1%"
    return f"{figure['value']:{form}} ({figure['low']:{form}} to {figure['high']:{form}})"
