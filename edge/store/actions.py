"""What an operator or a clinician can do to an exam. Each goes on the audit trail."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from dicom_node.network.peers import Destination
from edge.intake.facts import ActKind
from edge.store.alerts import acknowledge, is_alerting
from edge.store.database import Store
from edge.store.deliveries import RESENT, UNDELIVERED, is_current
from edge.store.exams import advance, exam_row
from edge.store.ledger import note_act
from edge.store.lifecycle import Event
from edge.store.resolving import resolve_exam
from edge.store.retention import forget
from edge.store.revisions import results_of, revisions_of
from sonoeye_runtime.assessment import BELOW_ANY_FINDING
from sonoeye_runtime.categories import NORMAL, Eye, by_rank
from sonoeye_runtime.errors import SonoEyeError, WrongCallError


@dataclass(frozen=True)
class Actions:
    db: Store
    actor: str

    def resend(self, exam: str, destinations: Sequence[Destination], only: str = "") -> int:
        """Queues the last revision again, with the same UIDs and the same bytes."""
        db = self.db
        with db.transaction():
            row, last = exam_row(db, exam), revisions_of(db, exam)[-1:]
            if resolve_exam(db, row).hold:
                raise SonoEyeError("its results are held: release the exam first")
            if last and (row.forced or not row.outcome or not is_current(db, row, last[0].basis)):
                raise SonoEyeError("its results are out of date: a new revision must come first")
            wanted = [
                (result.id, peer.name)
                for revision in last
                for result in results_of(db, revision)
                for peer in destinations
                if only in ("", peer.name) and result.form in peer.takes
                if result.content or result.message
            ]
            if not wanted:
                raise SonoEyeError("it has no stored result that a destination takes: reassess it")
            for result_id, name in wanted:  # one that was still owed keeps its age
                db.rows(
                    f"""INSERT INTO deliveries (result_id, destination, queued_at, reason)
                        VALUES (?, ?, ?3, ?4) ON CONFLICT DO UPDATE SET
                        queued_at = iif({UNDELIVERED}, queued_at, ?3),
                        state = 'waiting', next_at = 0, tries = 0, reason = ?4""",
                    *(result_id, name, db.now(), RESENT),
                )
            # What a renamed or removed destination was owed would wait for ever.
            db.rows(
                f"""DELETE FROM deliveries WHERE {UNDELIVERED}
                    AND destination NOT IN (SELECT value FROM json_each(?))
                    AND result_id IN (SELECT id FROM results WHERE revision_id = ?)""",
                *(json.dumps([peer.name for peer in destinations]), last[0].id),
            )
            db.audit(exam, self.actor, "resend", only)
        return len(wanted)

    def discard(self, exam: str, only: str = "") -> int:
        """Gives up on an exam's undelivered results, and returns how many."""
        with self.db.transaction():
            exam_row(self.db, exam)
            dropped = self.db.rows(
                f"""UPDATE deliveries SET state = 'dropped', reason = 'an operator discarded it'
                    WHERE {UNDELIVERED} AND ? IN ('', destination) AND result_id IN (
                        SELECT results.id FROM revisions JOIN results ON revision_id = revisions.id
                        WHERE exam_id = ?) RETURNING 1""",
                *(only, exam),
            )
            if not dropped:
                raise SonoEyeError("it has no undelivered result")
            self.db.audit(exam, self.actor, "discard", only)
        return len(dropped)

    def reassess(self, exam: str) -> None:
        db = self.db
        with db.transaction():
            exam_row(db, exam)
            query = "SELECT content FROM arrivals WHERE exam_id = ? AND content IS NOT NULL"
            if not (stored := [c for c in db.column(query, exam) if db.objects.path(c).exists()]):
                raise SonoEyeError("its images are no longer stored: send them again")
            for content in stored:
                db.rows("UPDATE scores SET stale = 1 WHERE content = ?", content)
            advance(db, exam, Event.CHANGED, due_at=db.now(), forced=True, tries=0)
            db.audit(exam, self.actor, "reassess")

    def release(self, exam: str) -> None:
        """Lets held results go, in spite of the causes that were shown when they were held."""
        db = self.db
        with db.transaction():
            if not exam_row(db, exam).hold:
                raise SonoEyeError("it is not held")
            note_act(db, exam, ActKind.RELEASE, db.value("SELECT max(id) FROM arrivals"))
            db.update("exams", exam, hold=None)
            db.audit(exam, self.actor, "release")

    def clear(self, exam: str) -> int:
        """Declares that the gaps in the exam's last assessment hide nothing. Returns how many."""
        db = self.db
        with db.transaction():
            resolution = resolve_exam(db, row := exam_row(db, exam))
            if row.basis not in (None, resolution.basis):
                raise SonoEyeError("it has changed since it was assessed: look at it again first")
            if not resolution.clearable:
                raise SonoEyeError("it has no gap that can be cleared")
            for source in resolution.clearable:
                note_act(db, exam, ActKind.CLEAR, source)
            db.audit(exam, self.actor, "clear", f"{len(resolution.clearable)} gaps")
        return len(resolution.clearable)

    def note_opened(self, exam: str) -> None:
        """A clinician is looking at the exam, so its alert has done its work."""
        if is_alerting(self.db, exam):
            with self.db.transaction():
                acknowledge(self.db, exam, self.actor)

    def mark_read(self, exam: str, shown: str) -> None:
        """`shown` is the `ExamRow.version` of the result that the reader had before them."""
        with self.db.transaction():
            if (row := exam_row(self.db, exam)).version != shown:
                now = row.latest.assessment if row.latest else None
                result = f"Eye-RADS {now.tier}" if now and now.tier else "without a tier"
                raise SonoEyeError(f"it has been revised, and is now {result}: read it again")
            self.db.update("exams", exam, urgency=0)
            acknowledge(self.db, exam, self.actor)
            self.db.audit(exam, self.actor, "read")

    def mark_unread(self, exam: str) -> None:
        with self.db.transaction():
            latest = exam_row(self.db, exam).latest
            urgencies = [eye.urgency for eye in latest.assessment.eyes] if latest else []
            self.db.update("exams", exam, urgency=max(urgencies, default=BELOW_ANY_FINDING))
            self.db.audit(exam, self.actor, "unread")

    def review(
        self, exam: str, eye: Eye, side: Eye, findings: Sequence[str], last_image: int
    ) -> None:
        """Saves a clinician's findings for one eye, where none means normal.

        `last_image` is the newest image that the reviewer was shown.
        """
        with self.db.transaction():
            latest = exam_row(self.db, exam).latest
            eyes = latest.assessment.eyes if latest else ()
            if not (said := next((assessed for assessed in eyes if assessed.eye is eye), None)):
                raise WrongCallError("the exam has no such eye")
            labels = by_rank(findings)
            same = labels == [finding.id for finding in said.findings] and side is eye
            agrees = said.tier is not None and same
            self.db.rows(
                "INSERT OR REPLACE INTO reviews VALUES (?, ?, ?, ?, ?, ?)",
                *(exam, eye, side, ";".join(labels) or NORMAL, agrees, last_image),
            )
            moved = "" if side is eye else f" is the {side} eye"
            detail = f"{eye} eye{moved}: {', '.join(labels) or NORMAL}"
            self.db.audit(exam, self.actor, "review", detail)  # it outlasts a later review

    def forget(self, patient_id: str, issuer: str | None) -> int:
        return forget(self.db, patient_id, issuer, self.actor)
