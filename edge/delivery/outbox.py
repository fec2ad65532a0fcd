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
_NOW = 0.0

log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, db: Store, destination: Destination, calling: str, metrics: Metrics) -> None:
        self._db, self._peer, self._calling, self._metrics = db, destination, calling, metrics
        self._deliveries = Deliveries(db, destination.name)
        self._failures, self._resting_until = 0, 0.0
        self._settled = threading.Event()

    def retry_now(self) -> None:
        self._resting_until = 0.0
        self._deliveries.retry_now()

    def step(self) -> float | None:
        """Sends what is due and still stands, and returns when there is more."""
        deliveries, now = self._deliveries, self._db.now
        if self._db.fault:
            return None
        if now() < self._resting_until and not deliveries.asked_for_again():
            return self._resting_until
        if not (results := deliveries.due(_MAX_PER_ASSOCIATION)):
            return deliveries.next_due()
        if lost := [result for result in results if not self._instance(result).path.exists()]:
            deliveries.parked(
                lost[0], "its file is missing from the data folder: reassess the exam"
            )
            return _NOW
        if not deliveries.may_send(results[0], sending=False):
            return _NOW
        try:
            with self._metrics.stage("deliver").time():
                self._deliver(results)
        except UnreachableError as error:
            self._failures += 1
            self._resting_until = now() + backoff(self._failures)
            deliveries.unreachable(str(error))
            log.warning("%s cannot be reached: %s", self._peer.name, error)
        else:
            self._failures, self._resting_until = 0, 0.0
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
        instances = {self._instance(result): result for result in results}

        def still_stands(instance: OutgoingInstance) -> bool:
            return self._deliveries.may_send(instances[instance], sending=True)

        if self._peer.url:
            from dicom_node.network.stow import stow

            return stow(self._peer, list(instances), still_stands)
        return send(self._peer, self._calling, list(instances), still_stands)
