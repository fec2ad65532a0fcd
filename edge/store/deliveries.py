"""The outbox's rows: what each destination is still owed."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dicom_node.network.commitment import Commitment
from edge.store.database import Store
from edge.store.exams import reopen
from edge.store.lifecycle import State
from edge.store.records import DeliveryState, ExamRow, OwedResult
from edge.store.resolving import resolve_exam

RESENT = "the operator asked for it again"
LONGEST_BACKOFF = 300
COMMITMENT_SECONDS = 600
"""Without an answer in this time, the result is sent and the question asked again."""
_RECHECK_SECONDS = 0.5

UNDELIVERED = "deliveries.state NOT IN ('delivered', 'dropped')"
_OWED = f"""FROM deliveries INDEXED BY outbox JOIN results ON results.id = result_id
            JOIN revisions ON revisions.id = revision_id JOIN exams ON exams.id = exam_id
            WHERE destination = ? AND {UNDELIVERED} AND deliveries.state != 'parked'
            AND hold IS NULL AND exams.outcome IS NOT NULL"""
_RESULTS = f"SELECT results.*, exam_id, number, revisions.basis, deliveries.tries {_OWED}"


def backoff(failures: int) -> float:
    return float(min(2 ** min(failures - 1, 16), LONGEST_BACKOFF))


def is_current(db: Store, exam: ExamRow, basis: str | None) -> bool:
    """Whether a revision with this basis says what the ledger now holds, and may leave."""
    resolution = resolve_exam(db, exam)
    if resolution.hold:
        return False
    if basis is None:  # from an older format: it stands until anything happens to its exam
        arriving = any(gap.open_since is not None for gap in resolution.gaps)
        return exam.state is State.REPORTED and not arriving
    return basis == resolution.basis


@dataclass(frozen=True)
class Deliveries:
    db: Store
    destination: str

    def retry_now(self, *, parked_too: bool = False) -> None:
        self.db.rows(
            f"""UPDATE deliveries SET next_at = 0, state = iif(state = 'parked', 'waiting', state)
                WHERE destination = ? AND {UNDELIVERED} AND (? OR state != 'parked')""",
            *(self.destination, parked_too),
        )

    def drop_all_but(self, forms: Collection[str]) -> None:
        """Gives up on the forms that the destination's settings no longer name."""
        self.db.rows(
            f"""UPDATE deliveries SET state = 'dropped', reason = 'its form is no longer wanted'
                WHERE destination = ? AND {UNDELIVERED} AND (
                    SELECT form FROM results WHERE id = result_id
                ) NOT IN (SELECT value FROM json_each(?))""",
            *(self.destination, json.dumps(list(forms))),
        )

    def due(self, count: int) -> list[OwedResult]:
        """Live exams first, and among them the most urgent. An exam owes only one revision."""
        order = "ORDER BY pulled, revisions.urgency DESC, result_id"
        query = f"{_RESULTS} AND next_at <= ? {order} LIMIT ?"
        return self.db.records(OwedResult, query, self.destination, self.db.now(), count)

    def next_due(self) -> float | None:
        due: float | None = self.db.value(f"SELECT min(next_at) {_OWED}", self.destination)
        return due

    def may_send(self, result: OwedResult, *, sending: bool) -> bool:
        """Resolves the result's exam afresh. One that no longer stands waits for the assessor.

        With `sending`, its revision counts from now on as one that a destination may hold.
        """
        db = self.db
        with db.transaction():
            owed = f"SELECT exams.* {_OWED} AND result_id = ?"
            if not (exams := db.records(ExamRow, owed, self.destination, result.id)):
                return False
            if is_current(db, exams[0], result.basis):
                offer = "UPDATE revisions SET offered = 1 WHERE id = ? AND NOT offered AND ?"
                db.rows(offer, result.revision_id, sending)
                return True
            if exams[0].state is not State.COLLECTING:
                reopen(db, [result.exam_id])
            db.rows(
                """UPDATE deliveries SET next_at = max(next_at, ?) WHERE destination = ?
                   AND result_id IN (SELECT id FROM results WHERE revision_id = ?)""",
                *(db.now() + _RECHECK_SECONDS, self.destination, result.revision_id),
            )
        return False

    def asked_for_again(self) -> bool:
        """An operator's resend does not wait for the backoff."""
        return bool(self.db.value(f"SELECT 1 {_OWED} AND reason = ?", self.destination, RESENT))

    def unreachable(self, reason: str) -> None:
        self.db.rows(
            f"""UPDATE deliveries SET reason = ?
                WHERE rowid IN (SELECT deliveries.rowid {_OWED} AND reason != ?)""",
            *(reason, self.destination, reason),
        )

    def delivered(self, result: OwedResult) -> None:
        self._set(result, DeliveryState.DELIVERED)

    def parked(self, result: OwedResult, reason: str) -> None:
        self._set(result, DeliveryState.PARKED, reason)

    def postponed(self, result: OwedResult, reason: str) -> None:
        self._set(result, DeliveryState.WAITING, reason, backoff(result.tries + 1))

    def uncommitted(self, result: OwedResult, transaction: str) -> None:
        self._set(result, DeliveryState.UNCOMMITTED, "", COMMITMENT_SECONDS, transaction)

    def _set(
        self,
        result: OwedResult,
        state: DeliveryState,
        reason: str = "",
        wait: float = 0,
        transaction: str = "",
    ) -> None:
        """A result that was dropped while it was being sent is not tried again."""
        with self.db.transaction():
            self.db.rows(
                """UPDATE deliveries SET state = ?1, reason = ?, next_at = ?, tries = tries + 1,
                   transactions = trim(? || ' ' || transactions)
                   WHERE result_id = ? AND destination = ?
                   AND (state != 'dropped' OR ?1 = 'delivered')""",
                *(state, reason, self.db.now() + wait, transaction, result.id, self.destination),
            )
            if state is not DeliveryState.WAITING:
                what = f"{result.form} of revision {result.number} {reason}".strip()
                self.db.audit(result.exam_id, self.destination, state, what)

    def committed(self, commitment: Commitment) -> Sequence[OwedResult]:
        """Settles the results that an archive's answer is about, and returns them.

        A promise counts whenever it was asked for, but only the last transaction can fail.
        """
        query = f"{_RESULTS} AND instr(' ' || transactions || ' ', ' ' || ? || ' ') BETWEEN 1 AND ?"
        about = self.destination, commitment.transaction
        asked, last = (self.db.records(OwedResult, query, *about, end) for end in (2**31, 1))
        for result in asked if commitment.transaction else ():
            if result.sop_uid in commitment.kept:
                self.delivered(result)
            elif result.sop_uid in commitment.failed and result in last:
                self.postponed(result, "it did not commit to keeping it")
        return asked
