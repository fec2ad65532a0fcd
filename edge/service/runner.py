"""A thread that does a step of work whenever it is woken, or its time has come."""

import logging
import threading
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.schedulers.base import BaseScheduler

from edge.store.database import Clock

_FIRST_REST, _LONGEST_REST = 1, 30
"""Seconds after an error, which double."""

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self, name: str, step: Callable[[], float | None], timers: BaseScheduler, clock: Clock
    ) -> None:
        """`step` returns when it next has work, or None."""
        self.name, self._step, self._timers, self._clock = name, step, timers, clock
        self._woken, self._stopping = threading.Event(), threading.Event()
        self._alarm: float | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def drain(self, patience: float) -> None:
        """Finishes what is due now, and stops."""
        self._stopping.set()
        self.wake()
        self._thread.join(patience)

    def _run(self) -> None:
        rest = _FIRST_REST
        while True:
            self._woken.clear()
            stopping = self._stopping.is_set()
            try:
                due = self._step()
            except Exception:  # a full disk, say: the work is still in the store
                log.exception("%s failed, and will try again", self.name)
                if self._stopping.wait(rest):
                    return
                rest = min(2 * rest, _LONGEST_REST)
                continue
            rest = _FIRST_REST
            if due is not None and due <= self._clock():
                continue
            if stopping:
                return
            if due is not None and due != self._alarm:
                self._alarm, at = due, datetime.fromtimestamp(due + 0.001, UTC)
                self._timers.add_job(
                    self.wake, "date", run_date=at, id=self.name, replace_existing=True
                )
            self._woken.wait()
