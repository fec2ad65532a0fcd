"""What the console, the metrics and `exams` read from the store."""

from dataclasses import dataclass
from datetime import datetime

from dicom_node.header import ExamKey, image_numbers
from edge.assessment.exam import Exam
from edge.store.database import Store
from edge.store.deliveries import UNDELIVERED
from edge.store.exams import exam_row
from edge.store.lifecycle import State
from edge.store.records import AuditEntry, DeliveryState, ExamRow, Review
from edge.store.resolving import resolve_exam, scored_exam
from edge.store.revisions import revisions_of
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.report import Report
from sonoeye_runtime.wording import Wording

_DAY = 86400


@dataclass(frozen=True)
class DeliveryGroup:
    destination: str
    revision: int
    state: DeliveryState
    reason: str
    objects: int


@dataclass(frozen=True)
class StoredExam:
    row: ExamRow
    report: Report | None
    deliveries: list[DeliveryGroup]

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def key(self) -> ExamKey | None:
        return self.row.key if self.row.study_uid else None

    @property
    def name(self) -> str:
        return " ".join(self.row.details.get("PatientName", "").replace("^", " ").split())

    @property
    def received(self) -> str:
        return moment(self.row.received_at)

    @property
    def failure(self) -> str:
        return self.row.failure if self.row.state is State.SET_ASIDE else ""

    @property
    def progress(self) -> str:
        done = {DeliveryState.DELIVERED, DeliveryState.SUPERSEDED}
        owed = {group.state for group in self.deliveries} - done
        if self.row.state is not State.REPORTED:
            return self.row.state
        if self.row.hold and (owed or not self.deliveries):
            return "held"
        if self.row.silent:
            return "silent"
        return "refused" if DeliveryState.PARKED in owed else "sending" if owed else "done"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"


def exam_as_assessed(db: Store, id: str) -> Exam:
    """An exam's images and gaps as they now stand, with the scores of its last bundle."""
    with db.reading():
        row = exam_row(db, id)
        return scored_exam(db, resolve_exam(db, row), row.bundle)


@dataclass
class Exams:
    db: Store
    words: Wording

    def __post_init__(self) -> None:
        self._manifests: dict[str | None, Manifest] = {}

    def page(self, search: str, start: int, count: int) -> list[StoredExam]:
        """The most urgent unread first, and then the newest."""
        words = search.casefold().replace("^", " ").split()[:8]
        rows = self.db.records(
            ExamRow,
            f"""SELECT * FROM exams INDEXED BY worklist
                WHERE 1 {"AND instr(search, ?) " * len(words)}
                ORDER BY urgency DESC, received_at DESC LIMIT ? OFFSET ?""",
            *(*words, count, start),
        )
        return [self._exam(row, {}) for row in rows]

    def one(self, id: str) -> StoredExam:
        numbers = image_numbers(exam_as_assessed(self.db, id).headers)
        return self._exam(exam_row(self.db, id), numbers)

    def revisions(self, id: str) -> list[Report]:
        rows = revisions_of(self.db, id)
        return [
            Report(row.outcome, self._manifest(row.bundle), self.words, earlier)
            for row, earlier in zip(rows, [None, *(row.outcome for row in rows)], strict=False)
        ]

    def reviews(self, id: str) -> list[Review]:
        return self.db.records(Review, "SELECT * FROM reviews WHERE exam_id = ?", id)

    def trail(self, id: str) -> list[AuditEntry]:
        query = "SELECT * FROM audit WHERE exam_id = ? ORDER BY rowid"
        return self.db.records(AuditEntry, query, id)

    def _exam(self, row: ExamRow, numbers: dict[str, str]) -> StoredExam:
        report = None
        if latest := row.latest:
            earlier = [r.outcome for r in revisions_of(self.db, row.id)]
            replaces = next((r for r in reversed(earlier) if r.number < latest.number), None)
            report = Report(latest, self._manifest(row.bundle), self.words, replaces, numbers)
        deliveries = self.db.records(
            DeliveryGroup,
            """SELECT destination, number AS revision, state, reason, count(*) AS objects
               FROM revisions JOIN results ON revision_id = revisions.id
               JOIN deliveries ON result_id = results.id WHERE exam_id = ? AND NOT void
               GROUP BY 1, 2, 3, 4 ORDER BY number DESC""",
            row.id,
        )
        return StoredExam(row, report, deliveries)

    def _manifest(self, checksum: str | None) -> Manifest:
        if checksum not in self._manifests:
            text = self.db.value("SELECT manifest FROM bundles WHERE checksum = ?", checksum)
            self._manifests[checksum] = Manifest.model_validate_json(text)
        return self._manifests[checksum]


def backlog(db: Store) -> int:
    """Counts the exams that are open, and the results that are on their way."""
    return int(
        db.value(
            f"""SELECT (SELECT count(*) FROM exams WHERE state = 'collecting')
                + (SELECT count(*) FROM deliveries INDEXED BY outbox
                   WHERE {UNDELIVERED} AND state != 'parked')"""
        )
    )


@dataclass(frozen=True)
class ExamCount:
    state: State
    tier: int | None
    held: bool
    count: int


def exam_counts(db: Store) -> list[ExamCount]:
    query = """SELECT state, tier, hold IS NOT NULL AS held, count(*) AS count FROM exams
               GROUP BY state, tier, hold"""
    return db.records(ExamCount, query)


@dataclass(frozen=True)
class Undelivered:
    destination: str
    waiting: int
    parked: int
    oldest_seconds: float
    reason: str


def undelivered(db: Store) -> dict[str, Undelivered]:
    rows = db.records(
        Undelivered,
        f"""SELECT destination, sum(state != 'parked') AS waiting, sum(state = 'parked') AS parked,
            ? - min(queued_at) AS oldest_seconds, max(reason) AS reason
            FROM deliveries INDEXED BY outbox WHERE {UNDELIVERED} GROUP BY 1""",
        db.now(),
    )
    return {row.destination: row for row in rows}


@dataclass(frozen=True)
class SenderDay:
    sender: str
    images: int
    rejected: float
    """The share that was left out, or did not arrive."""
    last: float


def senders_today(db: Store) -> dict[str, SenderDay]:
    """The last 24 hours. A scanner's own reports are not counted as images."""
    rows = db.records(
        SenderDay,
        """SELECT ae_title AS sender, count(*) AS images, max(begun_at) AS last,
           avg(outcome != 'received' OR NOT placed OR left_out IS 1) AS rejected
           FROM arrivals JOIN channels ON channels.id = channel LEFT JOIN decodings USING (content)
           WHERE placed IN (0, 1) AND begun_at > ? AND outcome != 'own result'
           AND extent IS NOT 'no scan' GROUP BY 1""",
        db.now() - _DAY,
    )
    return {row.sender: row for row in rows}


@dataclass(frozen=True)
class Agreement:
    eyes: int
    agreed: int


def agreement(db: Store) -> Agreement:
    query = "SELECT count(*) AS eyes, coalesce(sum(agrees), 0) AS agreed FROM reviews"
    return db.records(Agreement, query)[0]
