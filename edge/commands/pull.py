"""`pull`: earlier studies from the PACS."""

import sys
from datetime import datetime
from typing import Annotated

import typer

from edge.commands.options import Config, settings_from, show
from sonoeye_runtime.errors import SonoEyeError, WrongCallError

Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], help="A study date.")]


def pull(
    patient: Annotated[str, typer.Option(help="A patient id.")] = "",
    accession: str = "",
    since: Day = None,
    until: Day = None,
    source: Annotated[str | None, typer.Option(help="A destination; by default the first.")] = None,
    move: Annotated[bool, typer.Option("--move", help="Use C-MOVE in place of C-GET.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Also those fetched before.")] = False,
    report: Annotated[bool, typer.Option("--report", help="Send their results too.")] = False,
    config: Config = None,
) -> None:
    """Fetch ultrasound studies from the PACS for the node to assess, after any live exams."""
    from dicom_node.network.retrieval import Archive, Query
    from dicom_node.network.sending import UnreachableError
    from edge.intake.pulling import fetch, is_fetched, recover_pulls
    from edge.intake.receiver import Intake
    from edge.store.database import Store
    from sonoeye_training.progress import track

    settings = settings_from(config)
    query = Query(patient, accession, since and since.date(), until and until.date())
    peers = [peer for peer in settings.destinations if peer.host and source in (None, peer.name)]
    if query == Query():
        raise WrongCallError("give --patient, --accession, --since or --until")
    if not peers:
        raise WrongCallError("the settings have no such destination with a host")
    db, archive = Store(settings.data_dir), Archive(peers[0], settings.listener.ae_title)
    studies, failures = archive.studies(query), 0
    wanted = [study for study in studies if again or not is_fetched(db, study, silent=not report)]
    recover_pulls(intake := Intake(db, settings))
    for study in track(wanted, "Fetching"):
        try:
            fetch(intake, archive, study, move=move, silent=not report)
        except UnreachableError as error:
            print(f"Study {study}: {error}", file=sys.stderr)
            failures += 1
    db.audit(None, peers[0].name, "pull", f"{len(wanted) - failures} studies")
    show(f"Studies found: {len(studies)}. Fetched now: {len(wanted) - failures}.")
    if failures:
        raise SonoEyeError(f"{failures} could not be fetched whole: run this again to resume")
