"""Delivers results to one destination, for as long as it takes."""

import logging
import threading
import time
from collections.abc import Generator
from contextlib import closing

from pydicom.uid import generate_uid

from dicom_node.network.commitment import Commitment
from dicom_node.network.peers import Destination
from dicom_node.network.sending import (
    Answer,
    Fate,
    Parcel,
    UnreachableError,
    request_commitment,
    send,
)
from edge.service.metrics import Metrics
from edge.store.database import Row, Store
from edge.store.deliveries import Deliveries, backoff
from edge.store.records import reference_of

_MOST_PER_ASSOCIATION = 40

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
        if time.time() < self._resting_until and not self._deliveries.asked_for_again():
            return self._resting_until
        if not (results := self._deliveries.due(_MOST_PER_ASSOCIATION)):
            return self._deliveries.next_due()
        try:
            with self._metrics.stage("deliver").time():
                self._deliver(results)
        except UnreachableError as error:
            self._failures += 1
            self._resting_until = time.time() + backoff(self._failures)
            self._deliveries.unreachable(str(error))
            log.warning("%s cannot be reached: %s", self._peer.name, error)
        else:
            self._failures, self._resting_until = 0, 0.0
        return self._resting_until

    def committed(self, commitment: Commitment) -> None:
        if self._deliveries.committed(commitment):
            self._settled.set()

    def _deliver(self, results: list[Row]) -> None:
        deliveries, peer = self._deliveries, self._peer
        transaction, stored, answered = generate_uid(None), [], 0
        if lost := [r for r in results if not (self._db.objects / r["file"]).exists()]:
            deliveries.parked(
                lost[0], "its file is missing from the data folder: reassess the exam"
            )
            return
        with closing(self._send(results)) as answers:
            for result, answer in zip(results, answers, strict=False):
                answered += 1
                if answer.fate is Fate.STORED and peer.commitment:
                    deliveries.uncommitted(result, transaction)
                    stored.append(reference_of(result))
                elif answer.fate is Fate.STORED:
                    deliveries.delivered(result)
                else:
                    refused = answer.fate is Fate.REFUSED
                    (deliveries.parked if refused else deliveries.postponed)(result, answer.reason)
                    about = {"exam": result["exam_id"]}
                    log.warning(
                        "%s did not take a result: %s", peer.name, answer.reason, extra=about
                    )
        if not answered:
            raise UnreachableError("it broke off")
        if stored:
            self._settled.clear()
            request_commitment(
                peer, self._calling, transaction, stored, self.committed, self._settled
            )

    def _send(self, results: list[Row]) -> Generator[Answer, None, None]:
        parcels = [Parcel(self._db.objects / r["file"], reference_of(r)) for r in results]
        if self._peer.url:
            from dicom_node.network.stow import stow

            yield from stow(self._peer, parcels)
        else:
            yield from send(self._peer, self._calling, parcels)
