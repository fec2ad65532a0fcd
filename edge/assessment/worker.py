"""The pipeline in a process of its own, where a crash or a hang cannot stop the listener."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from dicom_node.results.forms import Form
from edge.assessment.exam import Conclusion, Exam
from edge.service.logs import start_logging, where
from edge.settings import Settings
from engines.interface import EngineError
from sonoeye_runtime.bundle import Bundle, open_bundle
from sonoeye_runtime.errors import SonoEyeError
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.report import Revision
from sonoeye_runtime.scores import Place, ScoredFrame, ScoredObject

if TYPE_CHECKING:
    from edge.assessment.pipeline import Pipeline

_START_SECONDS = 1800
"""Building TensorRT engines can take minutes."""
_NICENESS = 10
"""Puts the worker behind the listener, for which a scanner waits."""
_PROGRESS = "progress"

Answer = TypeVar("Answer")


class JobError(SonoEyeError):
    """The job crashed, hung or failed. The next one gets a fresh process."""


@dataclass(frozen=True)
class Serving:
    bundle: Bundle
    engine: str
    fallback: str
    batch: int


class Worker:
    def __init__(self, settings: Settings) -> None:
        """The process loads in the background; `ready` waits for it."""
        self._timeout, self._lock = settings.model.timeout_seconds, threading.RLock()
        self.serving: Serving | None = None
        context = multiprocessing.get_context("spawn")
        logs = logging.getLogger(__name__).isEnabledFor(logging.INFO)
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_work, args=(far_end, settings, logs), daemon=True)
        self._process.start()
        far_end.close()

    @property
    def alive(self) -> bool:
        return not self._pipe.closed and self._process.is_alive()

    def ready(self) -> Serving:
        with self._lock:
            if self.serving is None:
                try:
                    self.serving = self._answer(_START_SECONDS)
                except JobError as error:
                    raise EngineError(str(error)) from None
            return cast(Serving, self.serving)

    def score(self, paths: Sequence[Path]) -> list[ScoredObject]:
        return self._run(partial(_score, paths))

    def assess(self, exam: Exam) -> Revision:
        return self._run(partial(_assess, exam))

    def conclude(self, exam: Exam, forms: Collection[Form]) -> Conclusion:
        return self._run(partial(_conclude, exam, forms))

    def hl7_message(self, exam: Exam) -> str:
        return self._run(partial(_hl7_message, exam))

    def preview(self, path: Path, frame: ScoredFrame | Place | None, finding: str | None) -> bytes:
        return self._run(partial(_preview, path, frame, finding))

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _run(self, job: "Callable[[_Workplace], Answer]") -> Answer:
        with self._lock:
            self.ready()
            try:
                self._pipe.send(job)
            except OSError:
                raise JobError("the worker process had stopped") from None
            return cast(Answer, self._answer(self._timeout))

    def _answer(self, timeout: float) -> Any:
        answer: object = _PROGRESS
        try:
            while answer == _PROGRESS:
                answer = self._pipe.recv() if self._pipe.poll(timeout) else None
        except (EOFError, OSError):
            self._process.join(1)
            answer = JobError(f"the worker process died (status {self._process.exitcode})")
        if answer is None or isinstance(answer, JobError):
            self.stop()
            self._pipe.close()
            raise answer or JobError(f"the worker process hung for {timeout:g} seconds")
        if isinstance(answer, LeftOutError):
            raise answer
        return answer


@dataclass(frozen=True)
class _Workplace:
    """What a job has to hand in the worker process."""

    pipeline: "Pipeline"
    on_progress: Callable[[], None]
    """Restarts the time-out, so that a long clip is not taken for a hang."""


def _score(paths: Sequence[Path], at: _Workplace) -> list[ScoredObject]:
    return at.pipeline.score(paths, at.on_progress)


def _assess(exam: Exam, at: _Workplace) -> Revision:
    return at.pipeline.report(exam).revision


def _conclude(exam: Exam, forms: Collection[Form], at: _Workplace) -> Conclusion:
    return at.pipeline.conclude(exam, forms)


def _hl7_message(exam: Exam, at: _Workplace) -> str:
    from edge.delivery.oru import oru_message  # its codes need highdicom

    assert exam.key
    return oru_message(at.pipeline.report(exam), exam.key, exam.details)


def _preview(
    path: Path, frame: ScoredFrame | Place | None, finding: str | None, at: _Workplace
) -> bytes:
    return at.pipeline.preview(path, frame, finding)


def _work(pipe: Connection, settings: Settings, logs: bool) -> None:
    for stop in (signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)  # a terminal sends them to the whole group
    threading.Thread(target=_end_with_the_node, daemon=True).start()
    os.nice(_NICENESS)
    if logs:
        start_logging()
    try:
        import dicom_node.results.publish  # noqa: F401  (so that the first exam does not wait)
        from edge.assessment.pipeline import Pipeline
        from engines.selection import open_engine

        bundle = open_bundle(settings.model.path)
        engine = open_engine(bundle, settings.model.engine, settings.data_dir / "engines")
        pipeline = Pipeline(engine, settings.reports.words())
        pipe.send(Serving(bundle, engine.name, engine.fallback, engine.image.most_rows))
        while True:
            job = pipe.recv()
            try:
                pipe.send(job(_Workplace(pipeline, partial(pipe.send, _PROGRESS))))
            except LeftOutError as error:
                pipe.send(error)
    except (EOFError, BrokenPipeError):
        return
    except SonoEyeError as error:
        pipe.send(JobError(str(error)))
    except Exception as error:
        pipe.send(JobError(where(error)))


def _end_with_the_node() -> None:
    node = multiprocessing.parent_process()
    assert node is not None
    wait([node.sentinel])
    os._exit(1)
