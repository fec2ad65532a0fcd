"""`exams ...`: look into the store and act on it, whether or not the node is running."""

import getpass
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edge.commands.options import Config, Json, settings_from, show
from sonoeye_runtime.errors import WrongCallError
from sonoeye_runtime.trained_on import HELD_OUT

if TYPE_CHECKING:
    from edge.store.actions import Actions
    from edge.store.overview import Exams, StoredExam

app = typer.Typer(help="The exams that the node holds.", no_args_is_help=True)

ExamId = Annotated[str, typer.Argument(help="As `exams list` shows it.")]


def _exams(config: Path | None) -> "Exams":
    from edge.store.database import Store
    from edge.store.overview import Exams

    settings = settings_from(config)
    return Exams(
        Store(settings.data_dir, create=False), settings.reports.words(), settings.destinations
    )


def _actions(config: Path | None) -> "Actions":
    from edge.store.actions import Actions

    return Actions(_exams(config).db, f"{getpass.getuser()} (command line)")


def _as_json(exam: "StoredExam") -> dict[str, Any]:
    from edge.assessment.outcome import as_json

    key = exam.key
    identity = {"patient_id": key and key.patient_id, "study_uid": key and key.study_uid}
    result = as_json(key, exam.report) if exam.report else identity
    revision = exam.report and exam.report.revision.number
    progress = {"progress": exam.progress, "failure": exam.failure or None, "held": exam.row.hold}
    return {"id": exam.id, "received": exam.received, "revision": revision} | progress | result


@app.command("list")
def list_exams(
    search: Annotated[str, typer.Argument(help="Part of a name, id or accession number.")] = "",
    limit: Annotated[int, typer.Option(min=1)] = 50,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """The most urgent unread exams first, and then the newest."""
    for exam in _exams(config).page(search, 0, limit):
        result = exam.report.headline if exam.report else exam.failure
        line = f"{exam.id}  {exam.received}  {exam.row.patient_id:<16}  {exam.progress:<10}"
        show(json.dumps(_as_json(exam)) if as_json else f"{line}  {result}")


@app.command("show")
def show_exam(exam_id: ExamId, as_json: Json = False, config: Config = None) -> None:
    """An exam's result, deliveries and audit trail."""
    from edge.assessment.outcome import as_lines
    from edge.store.overview import moment

    exams = _exams(config)
    exam, trail = exams.one(exam_id), exams.trail(exam_id)
    if as_json:
        more = {"deliveries": list(map(vars, exam.deliveries)), "audit": list(map(vars, trail))}
        show(json.dumps(_as_json(exam) | more))
        return
    show(f"{exam.name} ({exam.row.patient_id}), study {exam.row.study_uid}: {exam.progress}")
    result = [exam.report.stamp, *as_lines(exam.report)] if exam.report else []
    show(*filter(None, (exam.failure, exam.hold and f"Held: {exam.hold}.", *result)), "")
    line = "Revision {revision} to {destination}: {objects} {state} {reason}"
    show(*(line.format(**vars(delivery)) for delivery in exam.deliveries), "")
    show(*(f"{moment(e.at)}  {e.actor}: {e.action} {e.detail}" for e in trail))


@app.command()
def resend(
    exam_id: ExamId,
    destination: Annotated[str | None, typer.Option(help="Only to this one.")] = None,
    config: Config = None,
) -> None:
    """Send an exam's results again, byte for byte."""
    peers = settings_from(config).destinations
    if not any(destination in (None, peer.name) for peer in peers):
        raise WrongCallError("the settings have no such destination")
    show(f"Queued {_actions(config).resend(exam_id, peers, destination or '')} objects")


@app.command()
def discard(
    exam_id: ExamId,
    destination: Annotated[str, typer.Option(help="Only those for this one.")] = "",
    config: Config = None,
) -> None:
    """Give up on an exam's undelivered results."""
    show(f"Discarded {_actions(config).discard(exam_id, destination)} objects")


@app.command()
def reassess(exam_id: ExamId, config: Config = None) -> None:
    """Assess an exam again with the bundle that now serves, and send a new revision."""
    _actions(config).reassess(exam_id)
    show("Queued")


@app.command()
def release(exam_id: ExamId, config: Config = None) -> None:
    """Send results that were held because they might be filed under another patient."""
    _actions(config).release(exam_id)
    show("Released")


@app.command()
def clear(exam_id: ExamId, config: Config = None) -> None:
    """Declare that the images which an exam is missing hide nothing, and assess it without them."""
    show(f"Gaps cleared: {_actions(config).clear(exam_id)}")


@app.command()
def forget(
    patient_id: str,
    issuer: Annotated[str | None, typer.Option(help="Needed if the id has several.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: Config = None,
) -> None:
    """Erase one patient from the node: images, results, reviews and identity."""
    actions = _actions(config)
    if not yes:
        typer.confirm("Erase every exam of this patient, sent or not?", abort=True, err=True)
    show(f"Exams erased: {actions.forget(patient_id, issuer)}")


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(file_okay=False)],
    hold_out: Annotated[
        float, typer.Option(min=0, max=1, help="The share of patients to keep for validation.")
    ] = HELD_OUT,
    config: Config = None,
) -> None:
    """Write the eyes that a clinician or a report has labelled, as de-identified training data."""
    from edge.export import export_labels
    from edge.store.site_labels import Source, awaiting_assessment
    from sonoeye_training.progress import track

    if folder.exists() and any(folder.iterdir()):
        raise WrongCallError(f"{folder} is not empty: give a new folder")
    actions, site_phrases = _actions(config), settings_from(config).reports.site_phrases()
    waiting = awaiting_assessment(actions.db)
    done = export_labels(
        actions.db,
        folder,
        actions.actor,
        site_phrases,
        hold_out,
        lambda eyes: track(eyes, "Exporting"),
    )
    actions.db.audit(None, actions.actor, "export", f"{done.views} images")
    show(
        f"{done.views} images and labels.csv are in {folder}",
        f"Eyes labelled by a clinician: {done.eyes[Source.CLINICIAN]}. "
        f"From reports: {done.eyes[Source.REPORT]}.",
    )
    left_out = {
        "Eyes with an unclear report, which the console's Labels page lists": done.unclear_eyes,
        "Exams that the running node has yet to assess": waiting,
        "Images that hold no B-scan that can be read": done.images_without_scan,
    }
    show(*(f"Left out. {what}: {count}" for what, count in left_out.items() if count))
