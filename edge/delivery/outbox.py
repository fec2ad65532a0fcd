"""Delivers results to one destination, for as long as it takes."""

import logging
import threading
from collections.abc import Generator
from contextlib import closing

from pydicom.uid import generate_uid

from dicom_node.network.commitment import Commitment
from dicom_node.network.peers import Destination
from dicom_node.network.sending import (
    Answer,
    OutgoingInstance,
    StoreOutcome,
    UnreachableError,
    request_commitment,
    send,
)
from edge.service.metrics import Metrics
from edge.store.database import Store
from edge.store.deliveries import Deliveries, backoff
from edge.store.records import OwedResult

_MAX_PER_ASSOCIATION = 40
_LONGEST_REST = 20
"""Seconds between tries at a destination that is down, so that its return is soon seen."""
_NOW = 0.0

log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, db: Store, destination: Destination, calling: str, metrics: Metrics) -> None:
        self._db, self._peer, self._calling, self._metrics = db, destination, calling, metrics
        self._deliveries = Deliveries(db, destination.name)
        self._failures, self._resting_until = 0, 0.0
        self._settled, self._last_refusal = threading.Event(), ""
        self.trouble = ""
        """What went wrong at the last try."""
        self.last_try: float | None = None

    @property
    def next_try(self) -> float | None:
        due = self._deliveries.next_due()
        return None if due is None else max(due, self._resting_until, self._db.now())

    def drop_unwanted(self) -> None:
        self._deliveries.drop_all_but(self._peer.takes)

    def retry_now(self, *, parked_too: bool = False) -> None:
        self._resting_until = 0.0
        self._deliveries.retry_now(parked_too=parked_too)

    def step(self) -> float | None:
        """Sends what is due and still stands, and returns when there is more."""
        deliveries, now = self._deliveries, self._db.now
        if self._db.fault:
            return None
        if now() < self._resting_until and not deliveries.asked_for_again():
            return self._resting_until
        if not (due := deliveries.due(_MAX_PER_ASSOCIATION)):
            return deliveries.next_due()
        if not deliveries.may_send(due[0], sending=False):
            return _NOW
        self.last_try, self._last_refusal = now(), ""
        try:
            with self._metrics.stage("deliver").time():
                self._deliver(due)
        except UnreachableError as error:
            if str(error) != self.trouble:
                log.warning("%s cannot be reached: %s", self._peer.name, error)
            self._failures, self.trouble = self._failures + 1, str(error)
            self._resting_until = now() + min(backoff(self._failures), _LONGEST_REST)
            deliveries.unreachable(str(error))
        else:
            self._failures, self._resting_until, self.trouble = 0, 0.0, self._last_refusal
        return self._resting_until

    def committed(self, commitment: Commitment) -> None:
        if self._deliveries.committed(commitment):
            self._settled.set()

    def _deliver(self, results: list[OwedResult]) -> None:
        deliveries, peer = self._deliveries, self._peer
        transaction, stored, answered = generate_uid(None), [], 0
        with closing(self._send(results)) as answers:
            for result, answer in zip(results, answers, strict=False):
                answered += 1
                if answer.outcome is StoreOutcome.STORED and peer.commitment:
                    deliveries.uncommitted(result, transaction)
                    stored.append(result.reference)
                elif answer.outcome is StoreOutcome.STORED:
                    deliveries.delivered(result)
                elif answer.outcome is not StoreOutcome.NOT_SENT:
                    refused = answer.outcome is StoreOutcome.REFUSED
                    (deliveries.parked if refused else deliveries.postponed)(result, answer.reason)
                    self._last_refusal = answer.reason
                    message = "%s did not take a result: %s"
                    log.warning(message, peer.name, answer.reason, extra={"exam": result.exam_id})
        if not answered:
            raise UnreachableError("it broke off")
        if stored:
            self._settled.clear()
            request_commitment(
                peer, self._calling, transaction, stored, self.committed, self._settled
            )

    def _instance(self, result: OwedResult) -> OutgoingInstance:
        return OutgoingInstance(self._db.objects.path(result.content or ""), result.reference)

    def _send(self, results: list[OwedResult]) -> Generator[Answer, None, None]:
        if self._peer.protocol == "hl7":
            from edge.delivery.mllp import send_messages

            messages = {result.message or "": result for result in results}
            return send_messages(self._peer, list(messages), lambda m: self._may_go(messages[m]))
        instances = {self._instance(result): result for result in results}

        def may_go(instance: OutgoingInstance) -> bool:
            return self._may_go(instances[instance])

        if self._peer.url:
            from dicom_node.network.stow import stow

            return stow(self._peer, list(instances), may_go)
        return send(self._peer, self._calling, list(instances), may_go)

    def _may_go(self, result: OwedResult) -> bool:
        if not (result.message or self._db.objects.is_intact(result.content or "")):
            reason = "its file is missing or damaged: reassess the exam"
            log.error("a result cannot be sent: %s", reason, extra={"exam": result.exam_id})
            self._deliveries.parked(result, reason)
            return False
        return self._deliveries.may_send(result, sending=True)
