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
    from edge.intake.files import gather, scored_exam

    if unknown := set(form_names or ()) - set(Form):
        raise WrongCallError(f"there is no form {unknown.pop()}: choose from {', '.join(Form)}")
    forms = [Form(name) for name in form_names or DEFAULT_FORMS] if out else []
    pipeline, report = open_pipeline(config, model), None
    for files in gather(paths):
        exam = scored_exam(pipeline, files)
        report = pipeline.report(exam)
        if out and (results := pipeline.results(exam, report, forms)):
            _write(out / hashlib.sha256(repr(exam.key).encode()).hexdigest()[:12], results)
        if as_json:
            print(json.dumps(outcome.as_json(exam.key, report)), flush=True)
        else:
            key = exam.key
            title = (
                f"Patient {key.patient_id}, study {key.study_uid}" if key else str(files[0].path)
            )
            show(title, *(f"  {line}" for line in outcome.as_lines(report)), "")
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
