"""A candidate bundle's silent trial: it assesses every stored exam, behind the live work."""

import logging
from collections.abc import Callable

from edge.assessment.worker import JobError, Worker
from edge.settings import Settings
from edge.store import trials
from edge.store.database import Store
from edge.store.queue import Queue
from edge.store.records import ExamRow
from edge.store.resolving import resolve_exam, scored_exam
from engines.interface import EngineError

_NOW = 0.0
_IDLE_SECONDS, _AFTER_A_FAILED_START = 1, 300

log = logging.getLogger(__name__)


class Trial:
    """It has a worker process of its own, so that no fault of the candidate touches a result."""

    def __init__(
        self, db: Store, settings: Settings, start_worker: Callable[[Settings], Worker] = Worker
    ) -> None:
        self._db, self._settings, self._start_worker = db, settings, start_worker
        self._worker: Worker | None = None
        self._stopped, self.fault = False, ""

    @property
    def progress(self) -> str:
        if self.fault or not (serving := self._worker and self._worker.serving):
            return self.fault or "starting"
        manifest = serving.bundle.manifest
        left = trials.trial_backlog(self._db, serving.bundle.checksum)
        return f"{manifest.name} {manifest.version}, with {left} stored exams to go"

    def change_model(self, settings: Settings) -> None:
        old, self._worker, self._settings, self.fault = self._worker, None, settings, ""
        if old:
            old.stop()

    def stop(self) -> None:
        self._stopped = True
        self.change_model(self._settings)

    def step(self) -> float | None:
        """Scores one file or assesses one exam, and returns when there is more."""
        db, model = self._db, self._settings.model
        if self._stopped or not model.candidate or db.fault:
            return None
        if not (worker := self._worker) or not worker.alive:
            on_trial = {"model": model.model_copy(update={"path": model.candidate})}
            worker = self._worker = self._start_worker(self._settings.model_copy(update=on_trial))
        try:
            bundle = worker.ready().bundle
        except EngineError as error:
            if worker is not self._worker:  # it was stopped on purpose
                return _NOW
            self.fault = f"it cannot start: {error}"
            log.error("the candidate cannot start: %s", error)
            return db.now() + _AFTER_A_FAILED_START
        self.fault = ""
        if trials.has_live_work(db) or not (exam := trials.next_untried(db, bundle.checksum)):
            return db.now() + _IDLE_SECONDS
        Queue(db, bundle).register_bundle()
        try:
            self._work_on(exam, worker, bundle.checksum)
        except JobError as error:
            if worker is self._worker:
                log.error("the candidate failed: %s", error, extra={"exam": exam.id})
                trials.save_trial(db, exam, bundle.checksum, None)
        return _NOW

    def _work_on(self, row: ExamRow, worker: Worker, bundle: str) -> None:
        db = self._db
        with db.reading():
            resolution = resolve_exam(db, row)
        for copy in (copy for image in resolution.images for copy in image.copies):
            # Only what the serving bundle has been through, which notes how each file decodes.
            if copy.decoding and trials.needs_scores(db, copy.content, bundle):
                (scored,) = worker.score([db.objects.path(copy.content)])
                trials.save_scores(db, copy.content, bundle, scored)
                return
        trials.save_trial(db, row, bundle, worker.assess(scored_exam(db, resolution, bundle)))
