"""Progress and stage announcements, on standard error."""

import os
import time
from collections.abc import Iterable, Iterator, Sized
from datetime import timedelta
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")

LOG_SECONDS = 20.0
_STEPS_TO_ESTIMATE = 20
_console = Console(stderr=True, quiet=os.environ.get("RANK", "0") != "0", highlight=False)
_last_said = [time.monotonic()]


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Shows a bar on a terminal. In a file, it writes a line after each spell of silence."""
    if _console.is_terminal:
        return progress.track(steps, description, total, console=_console)
    return _logged(steps, description, len(steps) if isinstance(steps, Sized) else total)


def say(message: str) -> None:
    _last_said[0] = time.monotonic()
    _console.print(message, markup=False, soft_wrap=True)


def _logged(steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    first_done = 0.0  # the first step also loads and compiles, and says little about the rest
    for done, step in enumerate(steps, 1):
        yield step
        now = time.monotonic()
        first_done = first_done or now
        if now - _last_said[0] >= LOG_SECONDS:
            line = f"{description}: {done / total:.0%}" if total else f"{description}: {done} done"
            if total and done >= _STEPS_TO_ESTIMATE:
                left = (now - first_done) / (done - 1) * (total - done)
                line += f", {timedelta(seconds=round(left))} left"
            say(line)
