"""The pipeline in a process of its own, where a crash or a hang cannot stop the listener."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

from dicom_node.results.forms import Form
from edge.assessment.exam import Conclusion, Exam
from edge.assessment.yielding import yield_to_others
from edge.service.logs import start_logging, where
from edge.settings import Settings
from engines.interface import EngineError
from sonoeye_runtime.bundle import Bundle, open_bundle
from sonoeye_runtime.errors import SonoEyeError
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.scores import ScoredFrame, ScoredObject

_START_SECONDS = 1800
"""Building TensorRT engines can take minutes."""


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
        return cast(list[ScoredObject], self._call("score", paths))

    def conclude(self, exam: Exam, forms: Collection[Form]) -> Conclusion:
        return cast(Conclusion, self._call("conclude", exam, forms))

    def preview(self, path: Path, frame: ScoredFrame | None, finding: str | None) -> bytes:
        return cast(bytes, self._call("preview", path, frame, finding))

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _call(self, method: str, *arguments: object) -> Any:
        with self._lock:
            self.ready()
            try:
                self._pipe.send((method, arguments))
            except OSError:
                raise JobError("the worker process had stopped") from None
            return self._answer(self._timeout)

    def _answer(self, timeout: float) -> Any:
        try:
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


def _work(pipe: Connection, settings: Settings, logs: bool) -> None:
    for stop in (signal.SIGINT, signal.SIGHUP):
        signal.signal(stop, signal.SIG_IGN)  # a terminal sends them to the whole group
    threading.Thread(target=_end_with_the_node, daemon=True).start()
    yield_to_others()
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
            method, arguments = pipe.recv()
            try:
                pipe.send(getattr(pipeline, method)(*arguments))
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
