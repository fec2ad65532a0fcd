"""The running node: its parts, how they are wired, and the order in which they start and stop."""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from dicom_node.network.commitment import Commitment
from dicom_node.network.listener import Caller, Listener
from edge.assessor import Assessor
from edge.metrics import Metrics
from edge.outbox import Outbox
from edge.runner import Runner
from edge.settings import Settings
from edge.store.database import Store
from edge.store.intake import Intake
from edge.store.retention import sweep
from edge.worker import Serving

_DRAIN_SECONDS = 10
"""For each of receiving, assessing and delivering."""
_SWEEP_SECONDS = 600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    ok: bool
    detail: str


class Node:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.port = settings, 0
        self.db = db = Store(settings.data_dir)
        db.claim()
        self.metrics = Metrics()
        self._timers = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self.assessor = Assessor(db, settings, self.metrics, self._wake_outboxes)
        self._assessing = Runner("assessor", self.assessor.step, self._timers)
        self._intake = Intake(db, settings, self._assessing.wake)
        title, peers = settings.listener.ae_title, settings.destinations
        self._outboxes = [Outbox(db, peer, title, self.metrics) for peer in peers]
        self._delivering = [
            Runner(f"outbox {peer.name}", outbox.step, self._timers)
            for peer, outbox in zip(peers, self._outboxes, strict=True)
        ]
        archives = [peer for peer in peers if peer.commitment]
        self._listener = Listener(
            self, title, settings.senders, settings.listener.tls, archives, self._committed
        )

    def listen(self) -> None:
        """Images are safe from here on, even while the engine is still loading."""
        listener = self.settings.listener
        # An association that was open at a crash will never end.
        latest = time.time() + listener.quiet_seconds
        self.db.rows("UPDATE exams SET due_at = min(due_at, ?) WHERE state = 'collecting'", latest)
        self.port = self._listener.start(listener.host, listener.port)
        log.info("listening on %s:%d as %s", listener.host, self.port, listener.ae_title)

    def work(self) -> None:
        """Raises `EngineError` if the engine cannot start."""
        self._announce(self.assessor.worker.ready())
        # Commands such as `exams resend` write to the store from another process.
        self._timers.add_job(self.wake, "interval", seconds=1)
        self._timers.add_job(
            self._sweep, "interval", seconds=_SWEEP_SECONDS, next_run_time=datetime.now(UTC)
        )
        self._timers.start()
        for runner in (self._assessing, *self._delivering):
            runner.start()

    def change_model(self, settings: Settings) -> None:
        changed = self.settings.model_copy(update={"model": settings.model})
        self._announce(self.assessor.change_model(changed))
        self.settings = changed
        self.wake()

    def stop(self) -> None:
        """What cannot finish in time is in the store, for the next start."""
        if self.port:
            self._listener.stop(_DRAIN_SECONDS)
        if self._timers.running:
            self._assessing.drain(_DRAIN_SECONDS)
            deadline = time.monotonic() + _DRAIN_SECONDS
            for runner in self._delivering:
                runner.drain(max(0.1, deadline - time.monotonic()))
            self._timers.shutdown()
        self.assessor.stop()
        log.info("stopped")

    def health(self) -> dict[str, Check]:
        serving, room = self.assessor.serving, self._intake.has_room
        engine = serving and ": ".join(filter(None, (serving.engine, serving.fallback)))
        return {
            "listener": Check(self._listener.listening, f"port {self.port}"),
            "engine": Check(bool(serving), engine or self.assessor.fault or "starting"),
            "disk": Check(room, "above the floor" if room else "below the floor: refusing images"),
        }

    def store(self, data: bytes, caller: Caller) -> None:
        with self.metrics.stage("store").time():
            self._intake.store(data, caller)

    def association_ended(self, caller: Caller) -> None:
        self._intake.association_ended(caller)

    def wake(self) -> None:
        self._assessing.wake()
        self._wake_outboxes()

    def _wake_outboxes(self) -> None:
        for runner in self._delivering:
            runner.wake()

    def _committed(self, commitment: Commitment) -> None:
        for outbox in self._outboxes:
            outbox.committed(commitment)

    def _sweep(self) -> None:
        sweep(self.db, self.settings.storage.keep_days)

    def _announce(self, serving: Serving) -> None:
        manifest = serving.bundle.manifest
        what = f"{manifest.name} {manifest.version} ({manifest.kind}) on {serving.engine}"
        self.db.audit(None, "node", "serving", f"{what}, {serving.bundle.checksum[:12]}")
        log.info("serving %s", what)
