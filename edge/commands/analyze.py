"""`analyze`: files on disk, with no network."""

import hashlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.options import Config, Json, ModelFolder, open_pipeline, show
from sonoeye_runtime.errors import SonoEyeError, WrongCallError

if TYPE_CHECKING:
    from dicom_node.results.forms import Result

FormNames = Annotated[
    list[str] | None,
    typer.Option(
        "--form", help="For --out: summary, sr, heatmaps (the default three), ihe-sr, pdf."
    ),
]


def analyze(
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Files and folders.")],
    model: ModelFolder = None,
    out: Annotated[
        Path | None, typer.Option(file_okay=False, help="Gets the DICOM results.")
    ] = None,
    as_json: Json = False,
    form_names: FormNames = None,
    config: Config = None,
) -> None:
    """Assess DICOM files, pictures and clips."""
    from dicom_node.results.forms import DEFAULT_FORMS, Form
    from edge.assessment import outcome
    from edge.assessment.resolver import Hold
    from edge.intake.files import find_exams

    if unknown := set(form_names or ()) - set(Form):
        raise WrongCallError(f"there is no form {unknown.pop()}: choose from {', '.join(Form)}")
    forms = [Form(name) for name in form_names or DEFAULT_FORMS] if out else []
    pipeline, report = open_pipeline(config, model), None
    for found in find_exams(pipeline, paths):
        exam, key = found.exam, found.exam.key
        report = pipeline.report(exam)
        mixed = found.hold is Hold.MIXED_PEOPLE  # no one name could stand on its results
        if out and not mixed and (results := pipeline.results(exam, report, forms)):
            _write(out / hashlib.sha256(repr(key).encode()).hexdigest()[:12], results)
        if as_json:
            print(json.dumps(outcome.as_json(key, report) | {"held": found.hold}), flush=True)
        else:
            title = f"Patient {key.patient_id}, study {key.study_uid}" if key else None
            lines = [f"Held: {found.hold}."] * bool(found.hold) + outcome.as_lines(report)
            show(title or exam.images[0].source, *(f"  {line}" for line in lines), "")
    if report is None:
        raise SonoEyeError("there is no image to assess in those paths")
    phrases = ["simulated"] * report.manifest.simulated + ["short_disclaimer"]
    print(*map(report.words.say, phrases), sep="\n", file=sys.stderr)


def _write(folder: Path, results: "tuple[Result, ...]") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("[0-9][0-9]-*.dcm"):
        stale.unlink()
    for number, result in enumerate(results, 1):
        (folder / f"{number:02d}-{result.form}.dcm").write_bytes(result.data)
