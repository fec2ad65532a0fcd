"""Takes objects in: each is on disk and in the ledger before its sender hears "success"."""

import io
import sqlite3
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from dicom_node import limits
from dicom_node.header import Header, Kind
from dicom_node.network.receiving import Caller, NotStoredError, Offer
from edge.assessment.timing import LONGEST_WAIT
from edge.intake.describing import HEAD_BYTES, Description, as_offered, describe
from edge.intake.facts import Channel, Outcome, Route
from edge.settings import Settings
from edge.store import ledger
from edge.store.database import Store, StoreError
from edge.store.exams import find_exam
from edge.store.queue import look_again


@dataclass(frozen=True)
class Intake:
    db: Store
    settings: Settings
    wake: Callable[[], None] = lambda: None
    observe_seconds: Callable[[float], None] = lambda _: None
    """Is told how long each object took from its last byte to its answer."""

    @property
    def has_room(self) -> bool:
        return self.db.free_bytes >= self.settings.storage.least_free_mb * 2**20

    def begin(self, caller: Caller, offer: Offer) -> "IncomingObject":
        return IncomingObject(self, caller, offer)

    def store(self, data: bytes, caller: Caller) -> None:
        """Takes in a whole DICOM file."""
        transfer = self.begin(caller, Offer())
        transfer.write(data)
        transfer.finish()

    def not_accepted(self, caller: Caller, sop_class: str) -> None:
        name, offered = uuid.uuid4().hex, Header(sop_class=sop_class)

        def note() -> None:
            ledger.begin_arrival(self.db, self.channel_of(caller), name, offered)
            ledger.end_arrival(self.db, name, Outcome.NOT_ACCEPTED, Description(offered))

        self.db.write_or_defer(note)

    def ended(self, caller: Caller, *, clean: bool) -> None:
        self.db.write_or_defer(lambda: ledger.end_channel(self.db, caller.association, clean=clean))
        self.wake()

    def recover(self, route: Route) -> None:
        """Ends the channels that a process left open when it died."""
        db = self.db
        for channel in ledger.open_channels(db, route):
            spools = ledger.spools_of(db, channel)
            db.write_or_defer(partial(ledger.end_channel, db, channel, clean=False))
            for spool in () if db.has_deferred_writes else spools:
                (db.objects.folder / spool).unlink(missing_ok=True)

    def channel_of(self, caller: Caller) -> Channel:
        now = self.db.now()
        return Channel(caller.association, Route.ASSOCIATION, now, caller.ae_title, caller.address)


class IncomingObject:
    """One object on its way to disk. It is a gap from now on, until it is known to be whole."""

    def __init__(self, intake: Intake, caller: Caller, offer: Offer) -> None:
        self._intake, self._db, self._caller, self._offer = intake, intake.db, caller, offer
        self._spool, self._head, self._refusal = intake.db.objects.spool(), bytearray(), ""
        channel, name = intake.channel_of(caller), self._spool.path.name
        offered = Header(sop_class=offer.sop_class, sop_uid=offer.sop_uid)
        self._db.write_or_defer(lambda: ledger.begin_arrival(self._db, channel, name, offered))

    def write(self, data: bytes | memoryview) -> None:
        """Keeps its head in memory too, to tell whose it was if the disk cannot take it."""
        self._head += data[: HEAD_BYTES - len(self._head)]
        try:
            if not self._refusal and not self._intake.has_room:
                self._refusal = self._db.fault or "the disk is nearly full"
            if not self._refusal:
                self._spool.write(data)
        except OSError as error:
            self._refusal = f"not stored: {error.strerror}"

    def finish(self) -> None:
        started = time.perf_counter()
        try:
            self._keep()
        except BaseException as error:
            too_large = isinstance(error, _TooLargeError)
            self._fail(Outcome.TOO_LARGE if too_large else Outcome.REFUSED)
            if isinstance(error, OSError | sqlite3.Error | StoreError):
                raise NotStoredError(f"not stored: {getattr(error, 'strerror', error)}") from error
            raise
        self._spool.discard()
        self._intake.observe_seconds(time.perf_counter() - started)
        self._intake.wake()

    def abandon(self) -> None:
        self._fail(Outcome.BROKEN_OFF)

    def _keep(self) -> None:
        db, spool = self._db, self._spool
        if self._refusal:
            raise NotStoredError(self._refusal)
        with spool.path.open("rb") as file:
            found = self._as_offered(describe(file, self._caller.character_set))
        if found.too_large:
            raise _TooLargeError(f"the object is too large: {found.too_large}")
        if found.header.kind is Kind.OWN_RESULT:
            self._fail(Outcome.OWN_RESULT)
            return
        spool.sync()
        with db.transaction():
            self._check_the_count(found.header)
            look_again(db, spool.content)
            db.objects.keep([spool])
            arrival, exam = self._end(Outcome.RECEIVED, found, spool.content)
            sender = f"{self._caller.ae_title}@{self._caller.address}"
            db.audit(exam, sender, "received", f"stored object {arrival}")

    def _check_the_count(self, header: Header) -> None:
        exam = header.exam and find_exam(self._db, header.exam)
        query = "SELECT count(DISTINCT content) FROM arrivals WHERE exam_id = ? AND content != ?"
        if exam and self._db.value(query, exam, self._spool.content) >= limits.EXAM_IMAGES:
            raise _TooLargeError(f"an exam holds at most {limits.EXAM_IMAGES} images")

    def _fail(self, outcome: Outcome) -> None:
        """Notes that the object is not kept, as soon as the store can be written to."""
        db = self._db
        found = self._as_offered(describe(io.BytesIO(self._head), self._caller.character_set))
        self._head = bytearray()

        def note() -> None:
            if exam := self._end(outcome, found)[1]:
                db.audit(exam, f"{self._caller.ae_title}@{self._caller.address}", outcome)

        db.write_or_defer(note)
        self._spool.discard()
        self._intake.wake()

    def _end(
        self, outcome: Outcome, found: Description, content: str | None = None
    ) -> tuple[int, str | None]:
        study = found.header.exam and found.header.exam.study_uid
        sender, listener = self._caller.ae_title, self._intake.settings.listener
        moved = self._offer.moved_for == listener.ae_title
        return ledger.end_arrival(
            self._db,
            self._spool.path.name,
            outcome,
            found,
            content=content,
            pull=ledger.pull_of(self._db, study, sender, moved=moved) if study else None,
            quiet_for=listener.quiet_seconds or LONGEST_WAIT,
        )

    def _as_offered(self, found: Description) -> Description:
        offer = self._offer
        return replace(found, header=as_offered(found.header, offer.sop_class, offer.sop_uid))


class _TooLargeError(NotStoredError):
    pass
