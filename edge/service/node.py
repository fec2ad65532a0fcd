"""The running node: its parts, how they are wired, and the order in which they start and stop."""

import logging
import sqlite3
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler

from dicom_node.network.commitment import Commitment
from dicom_node.network.listener import Listener, TurnedAway
from edge.assessment.assessor import Assessor
from edge.assessment.trial import Trial
from edge.assessment.worker import Serving
from edge.delivery.alerter import Alerter
from edge.delivery.outbox import Outbox
from edge.intake.facts import Route
from edge.intake.pulling import recover_pulls
from edge.intake.receiver import Intake
from edge.service.metrics import Metrics
from edge.service.runner import Runner
from edge.settings import Settings
from edge.store.database import HOW_TO_RECOVER, Clock, Store
from edge.store.queue import shorten_waits
from edge.store.retention import sweep

_DRAIN_SECONDS = 10
"""For each of receiving, assessing and delivering."""
_TICK_SECONDS, _SWEEP_SECONDS = 1, 600

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Check:
    ok: bool
    detail: str


class Node:
    def __init__(self, settings: Settings, clock: Clock = time.time) -> None:
        self.settings, self.port = settings, 0
        self.reload_fault = ""
        """Why the bundle of the last reload did not take over."""
        self.db = db = Store(settings.data_dir, clock)
        db.claim()
        self.metrics, self._stopping = Metrics(), threading.Event()
        self._timers = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self.assessor = Assessor(db, settings, self.metrics, self._wake_outboxes)
        self._assessing = Runner("assessor", self.assessor.step, self._timers, clock)
        self.trial = Trial(db, settings)
        self._trying = Runner("candidate", self.trial.step, self._timers, clock)
        self.intake = Intake(
            db, settings, self._assessing.wake, self.metrics.stage("store").observe
        )
        title, peers = settings.listener.ae_title, settings.destinations
        self.outboxes = {peer.name: Outbox(db, peer, title, self.metrics) for peer in peers}
        self.alerter = Alerter(db, settings.alerts)
        self._delivering = [
            Runner("alerts", self.alerter.step, self._timers, clock),
            *(Runner(f"outbox {n}", o.step, self._timers, clock) for n, o in self.outboxes.items()),
        ]
        archives = [peer for peer in peers if peer.commitment]
        self._listener = Listener(
            self.intake,
            title,
            settings.senders,
            settings.listener.tls,
            archives,
            self._committed,
            clock,
        )

    def listen(self) -> None:
        """Images are safe from here on, even while the engine is still loading."""
        listener = self.settings.listener
        self.intake.recover(Route.ASSOCIATION)
        self._rebuild_timers()
        self.port = self._listener.start(listener.host, listener.port)
        log.info("listening on %s:%d as %s", listener.host, self.port, listener.ae_title)

    def work(self) -> None:
        """Raises `EngineError` if the engine cannot start."""
        self._announce(self.assessor.worker.ready())
        self._timers.start()
        for watch in (self._tick, self._watch_the_database):
            threading.Thread(target=watch, daemon=True).start()
        for runner in (self._assessing, self._trying, *self._delivering):
            runner.start()

    def change_model(self, settings: Settings) -> None:
        changed = self.settings.model_copy(update={"model": settings.model})
        self._announce(self.assessor.change_model(changed))
        self.trial.change_model(changed)
        self.settings = changed
        self._trying.wake()
        self.wake()

    def stop(self) -> None:
        """What cannot finish in time is in the store, for the next start."""
        self._stopping.set()
        self.trial.stop()
        if self.port:
            self._listener.stop(_DRAIN_SECONDS)
        if self._timers.running:
            self._trying.drain(_TICK_SECONDS)
            self._assessing.drain(_DRAIN_SECONDS)
            deadline = time.monotonic() + _DRAIN_SECONDS
            for runner in self._delivering:
                runner.drain(max(0.1, deadline - time.monotonic()))
            self._timers.shutdown()
        self.assessor.stop()
        log.info("stopped")

    def health(self) -> dict[str, Check]:
        serving, room = self.assessor.serving, self.intake.has_room
        engine = serving and ": ".join(filter(None, (serving.engine, serving.fallback)))
        fault = self.db.fault or self.db.objects.fault
        return {
            "listener": Check(self._listener.listening, f"port {self.port}"),
            "engine": Check(bool(serving), engine or self.assessor.fault or "starting"),
            "store": Check(not fault, f"{fault}: refusing images" if fault else "sound"),
            "disk": Check(room, "above the floor" if room else "below the floor: refusing images"),
        }

    @property
    def turned_away(self) -> list[TurnedAway]:
        return list(self._listener.turned_away)

    def retry_deliveries(self, actor: str) -> None:
        """Tries everything that is owed at once, also what was refused."""
        with self.db.transaction():
            for outbox in self.outboxes.values():
                outbox.retry_now(parked_too=True)
            self.db.audit(None, actor, "retry")
        self._wake_outboxes()

    def wake(self) -> None:
        self._assessing.wake()
        self._wake_outboxes()

    def _wake_outboxes(self) -> None:
        for runner in self._delivering:
            runner.wake()

    def _committed(self, commitment: Commitment) -> None:
        for outbox in self.outboxes.values():
            outbox.committed(commitment)

    def _tick(self) -> None:
        """Wakes the runners every second, since commands such as `exams resend` write to the store.

        The scheduler cannot do this: it goes by the wall clock, which may be set back.
        """
        before = self.db.now()
        while not self._stopping.wait(_TICK_SECONDS):
            if self.db.now() < before:
                log.warning("the clock has been set back")
                self._rebuild_timers()
                self._trying.wake()
            before = self.db.now()
            with suppress(sqlite3.Error, OSError):  # `health` says what is wrong
                recover_pulls(self.intake)
            self.wake()

    def _watch_the_database(self) -> None:
        """Checks it whole again and again, with a hundredth of one core."""
        seconds, logged = 0.0, ""
        while not self._stopping.wait(max(_TICK_SECONDS, 100 * seconds)):
            started = time.thread_time()
            self.db.check_integrity()
            seconds = time.thread_time() - started
            if (fault := self.db.fault) and fault != logged:
                log.error("%s, so images are refused. %s", fault, HOW_TO_RECOVER)
            logged = fault

    def _rebuild_timers(self) -> None:
        """No wait in the store may be longer than it would be if it began now."""
        self._timers.add_job(
            lambda: sweep(self.db, self.settings.storage.keep_days, self._stopping.is_set),
            "interval",
            seconds=_SWEEP_SECONDS,
            next_run_time=datetime.fromtimestamp(self.db.now(), UTC),
            id="sweep",
            replace_existing=True,
        )
        with suppress(sqlite3.OperationalError):  # on a full disk, only the sweep can help
            shorten_waits(self.db)
            self.alerter.shorten_waits()
            for outbox in self.outboxes.values():
                outbox.drop_unwanted()
                outbox.retry_now()

    def _announce(self, serving: Serving) -> None:
        manifest = serving.bundle.manifest
        what = f"{manifest.name} {manifest.version} ({manifest.kind}) on {serving.engine}"
        entry = None, "node", "serving", f"{what}, {serving.bundle.checksum[:12]}"
        self.db.write_or_defer(lambda: self.db.audit(*entry))
        log.info("serving %s", what)
