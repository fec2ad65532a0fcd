"""The assessor's work: images to encode, and exams that have gone quiet."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dicom_node.network.peers import Destination
from edge.assessment.exam import Conclusion
from edge.store.database import Row, Store
from edge.store.lifecycle import Event
from edge.store.records import REVISION, frames_column
from edge.store.resends import settle_corrections
from edge.store.snapshot import Snapshot, take_snapshot
from edge.store.transitions import advance
from sonoeye_runtime.assessment import BELOW_ANY_FINDING
from sonoeye_runtime.bundle import Bundle
from sonoeye_runtime.scores import ScoredObject

MOST_TRIES = 3

_UNSCORED = """exam_id = exams.id AND images.bundle IS NOT ? AND file IS NOT NULL
               AND study_uid != ''"""


@dataclass(frozen=True)
class Queue:
    db: Store
    bundle: Bundle

    def register_bundle(self) -> None:
        manifest = self.bundle.manifest.model_dump_json()
        self.db.rows("INSERT OR IGNORE INTO bundles VALUES (?, ?)", self.bundle.checksum, manifest)

    def unscored(self, most: int) -> list[Row]:
        """Live exams first. One that has failed goes alone, so that it takes no other with it."""
        rows = self.db.rows(
            f"""SELECT images.id, exam_id, file, tries, pulled
                FROM exams INDEXED BY open_exams CROSS JOIN images ON {_UNSCORED}
                WHERE state = 'collecting' ORDER BY pulled, due_at LIMIT ?""",
            *(self.bundle.checksum, most),
        )
        if rows and rows[0]["tries"]:
            return [row for row in rows if row["exam_id"] == rows[0]["exam_id"]]
        return [row for row in rows if not row["tries"] and row["pulled"] == rows[0]["pulled"]]

    def save_scores(self, scored: Iterable[tuple[Row, ScoredObject]]) -> None:
        obsolete = []
        with self.db.transaction(durable=False):  # scores can be made again
            for image, whole in scored:
                (scores,) = whole.views
                self.db.rows(
                    """UPDATE images SET bundle = ?, left_out = ?, detail = ?, digest = ?,
                       frames = ? WHERE id = ?""",
                    *(self.bundle.checksum, scores.left_out, scores.detail, whole.digest),
                    *(frames_column(scores.frames), image["id"]),
                )
                obsolete += settle_corrections(self.db, image["id"], whole)
        self.db.delete(obsolete)

    def next_due(self) -> float | None:
        due: float | None = self.db.value(
            "SELECT min(due_at) FROM exams INDEXED BY open_exams WHERE state = 'collecting'"
        )
        return due

    def quiet_exam(self, *, pulled: bool) -> Snapshot | None:
        with self.db.transaction():
            exams = self.db.rows(
                f"""SELECT * FROM exams INDEXED BY open_exams
                    WHERE state = 'collecting' AND pulled = ? AND due_at <= ?
                    AND NOT EXISTS (SELECT 1 FROM images WHERE {_UNSCORED})
                    ORDER BY due_at LIMIT 1""",
                *(pulled, time.time(), self.bundle.checksum),
            )
            return take_snapshot(self.db, exams[0], self.bundle.checksum) if exams else None

    def finish(
        self, snapshot: Snapshot, conclusion: Conclusion | None, destinations: Sequence[Destination]
    ) -> bool:
        """False if the exam has changed meanwhile. Without a conclusion, the last one stands."""
        db, exam, results = self.db, snapshot.id, conclusion.results if conclusion else ()
        with db.writing([result.data for result in results]) as written:
            files = written()
            with db.transaction():
                if db.value("SELECT changes FROM exams WHERE id = ?", exam) != snapshot.changes:
                    return False
                event = Event.NO_USABLE_IMAGE if conclusion and not results else Event.RESULTS_MADE
                outcome = self._outcome(exam, conclusion) if conclusion else {}
                advance(db, exam, event, finished_at=time.time(), forced=0, tries=0, **outcome)
                if conclusion and results:
                    self._post(snapshot, conclusion, files, destinations)
        return True

    def _outcome(self, exam: str, conclusion: Conclusion) -> dict[str, object]:
        assessment, manifest = conclusion.revision.assessment, self.bundle.manifest
        by = f"{manifest.name} {manifest.version} ({self.bundle.checksum[:12]})"
        result = f"Eye-RADS {assessment.tier}" if assessment.tier else assessment.status
        self.db.audit(exam, by, "assessed", f"as {result}")
        return {
            "bundle": self.bundle.checksum,
            "outcome": REVISION.dump_json(conclusion.revision).decode(),
            "tier": assessment.tier,
            "urgency": max((eye.urgency for eye in assessment.eyes), default=0),
        }

    def _post(
        self,
        snapshot: Snapshot,
        conclusion: Conclusion,
        files: list[str],
        peers: Sequence[Destination],
    ) -> None:
        db, exam, number = self.db, snapshot.id, conclusion.revision.number
        outcome = REVISION.dump_json(conclusion.revision).decode()
        columns = {"bundle": self.bundle.checksum, "basis": snapshot.basis, "outcome": outcome}
        db.insert("revisions", exam_id=exam, number=number, **columns)
        for result, file in zip(conclusion.results, files, strict=True):
            about = {"form": result.form, "file": file, **vars(result.reference)}
            id = db.insert("results", exam_id=exam, revision=number, **about)
            for peer in (peer for peer in peers if result.form in peer.forms):
                db.insert("deliveries", result_id=id, destination=peer.name, queued_at=time.time())

    def failed(self, exam: str, reason: str) -> bool:
        """True when the exam is set aside."""
        with self.db.transaction():
            query = "UPDATE exams SET tries = tries + 1 WHERE id = ? RETURNING tries"
            if (self.db.value(query, exam) or 0) < MOST_TRIES:
                return False
            stale = {"outcome": None, "tier": None}
            advance(
                self.db, exam, Event.GAVE_UP, failure=reason, urgency=BELOW_ANY_FINDING, **stale
            )
            self.db.audit(exam, "node", "set aside", reason)
        return True
