"""Scores each object as it arrives, and concludes each exam when its result may go."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace

from edge.assessment.exam import Conclusion, Exam, ExamImage
from edge.assessment.timing import quiet_at, ready_at
from edge.assessment.worker import JobError, Serving, Worker
from edge.service.metrics import Metrics
from edge.settings import Settings
from edge.store.database import Store
from edge.store.exams import exam_row
from edge.store.queue import MAX_TRIES, Queue, Unscored
from edge.store.records import ExamRow
from edge.store.resolving import resolve_exam
from edge.store.revisions import Concluding, Snapshot, take_snapshot
from engines.interface import EngineError
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.scores import ScoredObject

_NOW = 0.0
_MIN_BATCH_SIZE = 4
"""The CPU gains nothing from a batch, but the store does: it commits once."""
_AFTER_A_FAILED_START = 10
_WATCH_SECONDS = 0.05, 2
"""How soon and how late to look again at an exam whose gap may close by itself."""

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
        self.stopped, self._failed_start = False, -float("inf")
        self._between_steps = threading.Lock()
        self._queue: Queue | None = None

    @property
    def serving(self) -> Serving | None:
        return self.worker.serving if self.worker.alive else None

    def change_model(self, settings: Settings) -> Serving:
        """Switches bundles. The old one serves until the new one has passed its probes."""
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
        """Does one piece of work, and returns when there is more."""
        with self._between_steps:
            resting = 0 <= self._db.now() - self._failed_start < _AFTER_A_FAILED_START
            if self.stopped or self._db.fault or (resting and not self.worker.alive):
                return None
            try:
                serving, queue = self._ready()
            except EngineError as error:
                self.fault, self._failed_start = str(error), self._db.now()
                log.error("the engine cannot start: %s", error)
                return None
            if self._db.has_deferred_writes:
                with self._db.transaction():  # no exam is resolved without them
                    pass
            files = queue.unscored(max(serving.batch, _MIN_BATCH_SIZE))
            live = bool(files) and not files[0].pulled
            due = queue.due_exam(pulled=False) or (not live and queue.due_exam(pulled=True))
            if due:
                self._resolve(queue, due)
            elif files:
                self._score(queue, files)
            return _NOW if due or files else queue.next_due()

    def _ready(self) -> tuple[Serving, Queue]:
        if not self.worker.alive:
            self.worker = self._start_worker(self._settings)
            self._metrics.restarts.inc()
        serving, self.fault = self.worker.ready(), ""
        if not self._queue or self._queue.bundle.checksum != serving.bundle.checksum:
            (queue := Queue(self._db, serving.bundle)).register_bundle()
            self._queue = queue
        return serving, self._queue

    def _score(self, queue: Queue, files: list[Unscored]) -> None:
        try:
            with self._metrics.stage("encode").time():
                scores = self.worker.score([self._db.objects.path(file.content) for file in files])
        except JobError as error:
            for exam in {file.exam_id for file in files}:
                if self._count_failure(queue, exam, error) >= MAX_TRIES and len(files) == 1:
                    queue.give_up_on(files[0], str(error))
        else:
            queue.save_scores(zip(files, scores, strict=True))

    def _resolve(self, queue: Queue, row: ExamRow) -> None:
        db, quiet = self._db, self._settings.listener.quiet_seconds
        with db.reading():
            if db.value("SELECT changes FROM exams WHERE id = ?", row.id) != row.changes:
                return  # what has come since may be unscored
            resolution = resolve_exam(db, row)
            snapshot = None
            if (due := quiet_at(resolution, row.changed_at, quiet)) <= db.now():
                snapshot = take_snapshot(db, row, resolution, queue.bundle)
        try:
            later = self._conclude(queue, snapshot) if snapshot else due
        except (JobError, LeftOutError) as error:
            assert snapshot
            if self._count_failure(queue, row.id, error) > MAX_TRIES:
                Concluding(db, snapshot, queue.bundle).set_aside(str(error))
            return
        opened = [gap.open_since for gap in resolution.gaps if gap.open_since is not None]
        if opened and snapshot:
            soonest, latest = _WATCH_SECONDS
            watch = db.now() + min(max(db.now() - max(opened), soonest), latest)
            queue.postpone(row if later else exam_row(db, row.id), min(later or watch, watch))
        elif later:
            queue.postpone(row, later)

    def _conclude(self, queue: Queue, snapshot: Snapshot) -> float | None:
        """Concludes a quiet exam, or returns how long its result must still wait."""
        db, settings, row = self._db, self._settings, snapshot.row
        concluding, failure = Concluding(db, snapshot, queue.bundle), ""
        if not snapshot.needs_new_revision:
            concluding.keep_outcome()
            return None
        exam, resolution = snapshot.exam, snapshot.resolution
        if snapshot.stands_again and exam.replaces:
            concluding.save(Conclusion(exam.replaces, ()), settings)
            return None
        if row.tries >= MAX_TRIES:
            if not (exam.replaces and _cleared_an_eye(exam)):
                concluding.set_aside(row.failure)
                return None
            exam, failure = _unseen(exam), row.failure  # the earlier all-clear must not stand
        timing = resolution, row.changed_at, settings.listener.quiet_seconds
        due = quiet_at(*timing)
        if row.basis is None or snapshot.silent or ready_at(*timing, None) > db.now():
            revision = self.worker.assess(exam)
            if snapshot.repeats_an_upgraded_outcome(revision.assessment):
                concluding.keep_outcome()
                return None
            if (due := ready_at(*timing, revision.assessment)) > db.now():
                return due
        with self._metrics.stage("conclude").time():
            message = None
            if snapshot.silent:
                conclusion = Conclusion(revision, ())
            else:
                conclusion = self.worker.conclude(exam, settings.forms)
            if conclusion.results and any(peer.protocol == "hl7" for peer in settings.destinations):
                message = self.worker.hl7_message(exam)
        if concluding.save(conclusion, settings, failure, message):
            self._posted()
            self._metrics.stage("quiet to result").observe(max(0, db.now() - due))
            result, count = conclusion.revision.assessment, len(conclusion.results)
            line = "%s, Eye-RADS %s, %d results"
            log.info(line, result.status, result.tier or "none", count, extra={"exam": row.id})
        return None

    def _count_failure(self, queue: Queue, exam: str, error: Exception) -> int:
        if self.stopped:
            return 0
        tries = queue.count_failure(exam, str(error))
        fate = "set aside" if tries >= MAX_TRIES else "will try again"
        log.error("%s: %s", fate, error, extra={"exam": exam})
        return tries


def _cleared_an_eye(exam: Exam) -> bool:
    """Whether the last revision gave tier 1, and no finding that a withdrawal would take away."""
    eyes = exam.replaces.assessment.eyes if exam.replaces else ()
    return max((eye.tier or 0 for eye in eyes), default=0) == 1


def _unseen(exam: Exam) -> Exam:
    unread = ScoredObject.unseen(Reason.UNREADABLE)
    return replace(exam, images=tuple(ExamImage(i.source, i.header, unread) for i in exam.images))
