"""The assessor's work: files to score, and exams that are due to be resolved."""

from collections.abc import Iterable
from dataclasses import dataclass

from edge.intake.facts import Decoding, Extent
from edge.store.database import Store
from edge.store.ledger import note_decoding
from edge.store.records import ExamRow
from sonoeye_runtime.bundle import Bundle
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import ScoredObject

MAX_TRIES = 3

_UNSCORED = """exam_id = exams.id AND placed AND arrivals.outcome = 'received' AND NOT EXISTS (
    SELECT 1 FROM scores WHERE content = arrivals.content AND bundle = ?1 AND NOT stale)"""


@dataclass(frozen=True)
class Unscored:
    content: str
    exam_id: str
    tries: int
    pulled: bool


@dataclass(frozen=True)
class Queue:
    db: Store
    bundle: Bundle

    def register_bundle(self) -> None:
        manifest = self.bundle.manifest.model_dump_json()
        self.db.rows("INSERT OR IGNORE INTO bundles VALUES (?, ?)", self.bundle.checksum, manifest)

    def unscored(self, count: int) -> list[Unscored]:
        """Live exams' files first. After a failure they go singly, so that the cause shows."""
        files = self.db.records(
            Unscored,
            f"""SELECT DISTINCT content, exam_id, tries, pulled
                FROM exams INDEXED BY open_exams
                CROSS JOIN arrivals INDEXED BY arrivals_by_exam ON {_UNSCORED}
                WHERE state = 'collecting' ORDER BY pulled, due_at LIMIT ?2""",
            *(self.bundle.checksum, count),
        )
        if files and files[0].tries:
            return files[:1]
        return [file for file in files if not file.tries and file.pulled == files[0].pulled]

    def save_scores(self, scored: Iterable[tuple[Unscored, ScoredObject]]) -> None:
        with self.db.transaction(durable=False):  # scores can be made again
            for file, scores in scored:
                self._save(file.content, scores, Decoding.of(scores))
                if file.tries:  # it was not this one, so the next has all its tries
                    self.db.update("exams", file.exam_id, tries=1)

    def count_failure(self, exam: str, reason: str) -> int:
        """Returns how often the worker has now failed at the exam."""
        with self.db.transaction():
            query = "UPDATE exams SET tries = tries + 1, failure = ? WHERE id = ? RETURNING tries"
            return int(self.db.value(query, reason, exam) or 0)

    def give_up_on(self, file: Unscored, reason: str) -> None:
        """Leaves one file out as a gap, so that the rest of its exam is still assessed."""
        with self.db.transaction():
            scores = ScoredObject.unseen(Reason.UNREADABLE, reason)
            self._save(file.content, scores, Decoding(Extent.FAILED))
            self.db.update("exams", file.exam_id, tries=0)

    def _save(self, content: str, scores: ScoredObject, decoding: Decoding) -> None:
        db, key = self.db, (content, self.bundle.checksum)
        if not db.value("SELECT 1 FROM arrivals WHERE content = ?", content):
            return  # its patient has been forgotten meanwhile
        if any(view.left_out is Reason.GONE for view in scores.views):
            if not db.objects.path(content).exists():  # what was known of it stands
                query = "INSERT INTO scores VALUES (?, ?, 0, ?) ON CONFLICT DO UPDATE SET stale = 0"
                db.rows(query, *key, scores.to_bytes())
            return
        db.rows("INSERT OR REPLACE INTO scores VALUES (?, ?, 0, ?)", *key, scores.to_bytes())
        reason = next((view.left_out for view in scores.views if view.left_out), None)
        note_decoding(db, content, decoding, left_out=reason)

    def due_exam(self, *, pulled: bool) -> ExamRow | None:
        """The exam that has been due for longest, among those whose files are all scored."""
        exams = self.db.records(
            ExamRow,
            f"""SELECT * FROM exams INDEXED BY open_exams
                WHERE state = 'collecting' AND pulled = ?2 AND due_at <= ?3 AND NOT EXISTS (
                    SELECT 1 FROM arrivals INDEXED BY arrivals_by_exam WHERE {_UNSCORED})
                ORDER BY due_at LIMIT 1""",
            *(self.bundle.checksum, pulled, self.db.now()),
        )
        return exams[0] if exams else None

    def next_due(self) -> float | None:
        due: float | None = self.db.value(
            "SELECT min(due_at) FROM exams INDEXED BY open_exams WHERE state = 'collecting'"
        )
        return due

    def postpone(self, exam: ExamRow, until: float) -> None:
        with self.db.transaction(durable=False):
            query = "UPDATE exams SET due_at = ? WHERE id = ? AND changes = ?"
            self.db.rows(query, until, exam.id, exam.changes)


def look_again(db: Store, content: str) -> None:
    """Has a file that is about to be kept scored afresh, if it had gone or could not be scored."""
    failed = "SELECT 1 FROM decodings WHERE content = ? AND extent IN ('failed', 'nothing', 'part')"
    if not db.objects.path(content).exists() or db.value(failed, content):
        db.rows("UPDATE scores SET stale = 1 WHERE content = ?", content)


def shorten_waits(db: Store) -> None:
    """After a restart, or a clock that was set back, no wait is longer than if it began now."""
    query = """UPDATE exams SET due_at = min(due_at, ?1), changed_at = min(changed_at, ?1)
               WHERE state = 'collecting'"""
    db.rows(query, db.now())
