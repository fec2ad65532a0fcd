"""What the console, the metrics and `exams` read from the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dicom_node.header import ExamKey, image_numbers
from dicom_node.network.peers import Destination
from edge.assessment.exam import Exam
from edge.assessment.resolver import Hold
from edge.store.database import Store
from edge.store.exams import exam_row
from edge.store.groups import NOT_SENT, Group
from edge.store.lifecycle import State
from edge.store.records import AuditEntry, DeliveryState, ExamRow, Review
from edge.store.resolving import resolve_exam, scored_exam
from edge.store.revisions import revisions_of
from edge.store.search import search_words
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.report import Report
from sonoeye_runtime.wording import Wording

_SETTLED = {DeliveryState.DELIVERED, DeliveryState.DROPPED}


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
    not_sent_to: list[str]
    """The destinations that have nothing of its last revision, and are owed nothing."""
    hold: str
    """Why its results are held, with the study and the other patients."""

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
        owed = {group.state for group in self.deliveries} - _SETTLED
        if self.row.state is not State.REPORTED:
            return self.row.state
        if self.row.hold and (owed or not self.deliveries):
            return "held"
        if self.row.silent:
            return "silent"
        if owed:
            return "refused" if DeliveryState.PARKED in owed else "sending"
        return "not sent" if self.not_sent_to else "done"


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
    destinations: Sequence[Destination] = ()

    def __post_init__(self) -> None:
        self._manifests: dict[str | None, Manifest] = {}

    def page(
        self, search: str, start: int, count: int, group: Group | None = None
    ) -> list[StoredExam]:
        """The most urgent unread first, and then the newest."""
        words = search_words(search)
        condition, values = group.condition if group else ("1", ())
        rows = self.db.records(
            ExamRow,
            f"""SELECT * FROM exams INDEXED BY worklist
                WHERE {condition} {"AND instr(search, ?) " * len(words)}
                ORDER BY urgency DESC, received_at DESC LIMIT ? OFFSET ?""",
            *(*values, *words, count, start),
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
        unsent = f"SELECT 1 FROM exams WHERE id = ? AND {NOT_SENT}"
        names = [p.name for p in self.destinations if self.db.value(unsent, row.id, p.name)]
        return StoredExam(row, report, deliveries, names, self._hold(row))

    def _hold(self, row: ExamRow) -> str:
        if row.hold is Hold.SHARED_STUDY:
            query = "SELECT patient_id FROM exams WHERE study_uid = ? AND id != ? LIMIT 5"
            others = self.db.column(query, row.study_uid, row.id)
        elif row.hold:
            query = """SELECT DISTINCT json_extract(details, '$.PatientName') FROM arrivals
                       WHERE exam_id = ? LIMIT 5"""
            others = [name.replace("^", " ") for name in self.db.column(query, row.id) if name]
        else:
            return ""
        return f"{row.hold} ({', '.join(o or 'no id' for o in others)}; study {row.study_uid})"

    def _manifest(self, checksum: str | None) -> Manifest:
        if checksum not in self._manifests:
            text = self.db.value("SELECT manifest FROM bundles WHERE checksum = ?", checksum)
            self._manifests[checksum] = Manifest.model_validate_json(text)
        return self._manifests[checksum]
