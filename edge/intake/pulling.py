"""Fetches earlier studies from an archive, each as a channel of the ledger."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dicom_node.network.receiving import Caller
from dicom_node.network.retrieval import Archive, Study
from dicom_node.network.sending import UnreachableError
from edge.intake.facts import Channel, Route
from edge.intake.receiver import Intake
from edge.store import ledger
from edge.store.database import Store

_LOCK = "pull.lock"
"""Every running pull shares it, so whoever has it alone knows that none is running."""


def recover_pulls(intake: Intake) -> None:
    """Ends the pulls that were killed."""
    if ledger.open_channels(intake.db, Route.PULL):
        with (intake.db.folder / _LOCK).open("w") as lock, suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            intake.recover(Route.PULL)


@contextmanager
def pulling(intake: Intake, caller: Caller, study: str, *, silent: bool) -> Iterator[None]:
    """The study has a gap from now on, until a pull of it ends without an error."""
    db, clean = intake.db, False
    sender = caller.ae_title, caller.address
    with (db.folder / _LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with db.transaction():
            channel = Channel(caller.association, Route.PULL, db.now(), *sender, study, silent)
            ledger.open_channel(db, channel)
        try:
            yield
            clean = True
        finally:
            with db.transaction():
                ledger.end_channel(db, channel.id, clean=clean)


def fetch(intake: Intake, archive: Archive, study: Study, *, move: bool, silent: bool) -> list[str]:
    """Fetches every series, whichever fails, and returns what went wrong with its reports.

    Raises `UnreachableError` unless all that may hold a scan has come.
    """
    caller, failures = Caller(archive.peer.ae_title, archive.peer.host or ""), {}
    with pulling(intake, caller, study.uid, silent=silent):
        for series in study.series:
            try:
                archive.move(series) if move else archive.get(series, intake, caller)
            except UnreachableError as error:
                failures[series] = f"{series.modality or 'a'} series: {error}"
        if any(series.may_hold_scans for series in failures):
            raise UnreachableError("; ".join(failures.values()))
    return list(failures.values())


def is_fetched(db: Store, study: str, *, silent: bool) -> bool:
    """Whether the study's last pull was whole. A silent one does not do for one with results."""
    query = """SELECT clean AND (? OR NOT silent) FROM channels
               WHERE study_uid != '' AND study_uid = ? ORDER BY rowid DESC"""
    return bool(db.value(query, silent, study))
