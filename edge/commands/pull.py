"""`pull`: earlier studies and their reports, from an archive."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.options import Config, settings_from, show
from sonoeye_runtime.errors import SonoEyeError, WrongCallError

if TYPE_CHECKING:
    from dicom_node.network.retrieval import Archive, Filter, Study
    from edge.settings import Settings

Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d", "%Y%m%d"], help="A study date.")]
Texts = Annotated[list[str] | None, typer.Option(help="Part of it. May be given several times.")]


def pull(
    patient: Annotated[str, typer.Option(help="A patient id.")] = "",
    accession: str = "",
    since: Day = None,
    until: Day = None,
    description: Texts = None,
    body_part: Texts = None,
    station: Texts = None,
    source: Annotated[
        str | None, typer.Option(help="An archive or a destination; by default the first.")
    ] = None,
    move: Annotated[bool, typer.Option("--move", help="Use C-MOVE in place of C-GET.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Also those fetched before.")] = False,
    report: Annotated[bool, typer.Option("--report", help="Send results for them.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the studies.")] = False,
    config: Config = None,
) -> None:
    """Fetch earlier studies and their reports. The node assesses them, and sends nothing."""
    from dicom_node.network.retrieval import Archive, Filter, Query

    settings = settings_from(config)
    query = Query(patient, accession, since and since.date(), until and until.date())
    wanted = Filter(description or (), body_part or (), station or ())
    pacs = (peer for peer in settings.destinations if peer.protocol == "dicom")
    peers = [peer for peer in (*settings.archives, *pacs) if source in (None, peer.name)]
    if (query, wanted) == (Query(), Filter()):
        raise WrongCallError("give --patient, --accession, --since, --until or a filter")
    if since and until and since > until:
        raise WrongCallError("--since is later than --until")
    if not (peer := next((peer for peer in peers if peer.host), None)):
        raise WrongCallError(
            "the settings have no such archive, and no such destination with a host"
        )
    archive = Archive(peer, settings.listener.ae_title)
    studies = archive.studies(query)
    if dry_run:
        _list(archive, studies, wanted)
    else:
        _fetch(settings, archive, studies, wanted, move=move, again=again, silent=not report)


def _list(archive: "Archive", studies: "list[Study]", wanted: "Filter") -> None:
    taken = 0
    for study in filter(wanted.takes, map(archive.with_series, studies)):
        series = (
            " ".join(f"{s.modality} {s.description} {s.body_part} {s.station}".split())
            for s in study.series
        )
        show("  ".join((study.date, study.patient_id, study.description, "; ".join(series))))
        taken += 1
    show(f"Studies found: {len(studies)}. To be fetched: {taken}, unless they were before.")


def _fetch(
    settings: "Settings",
    archive: "Archive",
    studies: "list[Study]",
    wanted: "Filter",
    *,
    move: bool,
    again: bool,
    silent: bool,
) -> None:
    from dicom_node.network.sending import UnreachableError
    from edge.intake.pulling import fetch, is_fetched, recover_pulls
    from edge.intake.receiver import Intake
    from edge.store.clinic_reports import store_archive_reports
    from edge.store.database import Store
    from sonoeye_training.progress import track

    db, fetched, failed, reports = Store(settings.data_dir), 0, 0, 0
    recover_pulls(intake := Intake(db, settings))
    new = [study for study in studies if again or not is_fetched(db, study.uid, silent=silent)]
    for listed in track(new, "Fetching"):
        if not intake.has_room:
            raise SonoEyeError("the disk is nearly full: free some space, and run this again")
        faults = []
        try:
            if wanted.takes(study := archive.with_series(listed)):
                faults = fetch(intake, archive, study, move=move, silent=silent)
                fetched += 1
        except UnreachableError as error:
            faults, failed = [str(error)], failed + 1
        reports += store_archive_reports(db, listed.uid)
        for fault in faults:
            print(f"Study {listed.uid}: {fault}", file=sys.stderr)
    db.audit(None, archive.peer.name, "pull", f"{fetched} studies")
    show(f"Studies found: {len(studies)}. Fetched now: {fetched}. Reports: {reports}.")
    if failed:
        raise SonoEyeError(f"{failed} could not be fetched whole: run this again to resume")
