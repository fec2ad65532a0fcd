"""Encodes each image as it arrives, and concludes each exam when it has gone quiet."""

import logging
import threading
import time
from collections.abc import Callable, Iterable

from edge.assessment.worker import JobError, Serving, Worker
from edge.service.metrics import Metrics
from edge.settings import Settings
from edge.store.database import Row, Store
from edge.store.queue import Queue
from edge.store.snapshot import Snapshot
from engines.interface import EngineError
from sonoeye_runtime.left_out import LeftOutError

_NOW = 0.0
_LEAST_BATCH = 4
"""The CPU gains nothing from a batch, but the store does: it commits once."""
_AFTER_A_FAILED_START = 10

log = logging.getLogger(__name__)


class Assessor:
    def __init__(
        self,
        db: Store,
        settings: Settings,
        metrics: Metrics,
        posted: Callable[[], None],
        start_worker: Callable[[Settings], Worker] = Worker,
    ) -> None:
        self._db, self._settings, self._metrics, self._posted = db, settings, metrics, posted
        self._start_worker, self.worker = start_worker, start_worker(settings)
        self.fault = ""
        self.stopped, self._resting_until = False, 0.0
        self._between_steps = threading.Lock()
        self._queue: Queue | None = None

    @property
    def serving(self) -> Serving | None:
        return self.worker.serving if self.worker.alive else None

    def change_model(self, settings: Settings) -> Serving:
        """The old bundle serves until the new one has passed its probes, and if it does not."""
        fresh = self._start_worker(settings)
        serving = fresh.ready()
        with self._between_steps:
            old, self.worker, self._settings = self.worker, fresh, settings
        old.stop()
        return serving

    def stop(self) -> None:
        self.stopped = True
        self.worker.stop()

    def step(self) -> float | None:
        with self._between_steps:
            if self.stopped or (not self.worker.alive and time.monotonic() < self._resting_until):
                return None
            try:
                serving, queue = self._ready()
            except EngineError as error:
                self.fault = str(error)
                log.error("the engine cannot start: %s", error)
                self._resting_until = time.monotonic() + _AFTER_A_FAILED_START
                return None
            images = queue.unscored(max(serving.batch, _LEAST_BATCH))
            live = bool(images) and not images[0]["pulled"]
            quiet = queue.quiet_exam(pulled=False) or (not live and queue.quiet_exam(pulled=True))
            if quiet:
                self._conclude(queue, quiet)
            elif images:
                self._encode(queue, images)
            return _NOW if quiet or images else queue.next_due()

    def _ready(self) -> tuple[Serving, Queue]:
        if not self.worker.alive:
            self.worker = self._start_worker(self._settings)
            self._metrics.restarts.inc()
        serving, self.fault = self.worker.ready(), ""
        if not self._queue or self._queue.bundle.checksum != serving.bundle.checksum:
            (queue := Queue(self._db, serving.bundle)).register_bundle()
            self._queue = queue
        return serving, self._queue

    def _encode(self, queue: Queue, images: list[Row]) -> None:
        try:
            with self._metrics.stage("encode").time():
                scores = self.worker.score([self._db.objects / image["file"] for image in images])
        except JobError as error:
            self._failed(queue, {image["exam_id"] for image in images}, error)
        else:
            queue.save_scores(zip(images, scores, strict=True))

    def _conclude(self, queue: Queue, snapshot: Snapshot) -> None:
        settings, conclusion, about = self._settings, None, {"exam": snapshot.id}
        try:
            with self._metrics.stage("conclude").time():
                if snapshot.is_news:
                    conclusion = self.worker.conclude(snapshot.exam, settings.forms)
        except (JobError, LeftOutError) as error:
            self._failed(queue, [snapshot.id], error)
            return
        if queue.finish(snapshot, conclusion, settings.destinations) and conclusion:
            self._posted()
            self._metrics.stage("quiet to result").observe(max(0, time.time() - snapshot.due_at))
            result, count = conclusion.revision.assessment, len(conclusion.results)
            message = "%s, Eye-RADS %s, %d results"
            log.info(message, result.status, result.tier or "none", count, extra=about)

    def _failed(self, queue: Queue, exams: Iterable[str], error: Exception) -> None:
        for exam in () if self.stopped else exams:
            fate = "set aside" if queue.failed(exam, str(error)) else "will try again"
            log.error("%s: %s", fate, error, extra={"exam": exam})
