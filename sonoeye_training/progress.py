"""Progress bars and stage announcements, on standard error."""

import os
from collections.abc import Iterable
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")

_console = Console(stderr=True, quiet=os.environ.get("RANK", "0") != "0", highlight=False)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    hidden = not _console.is_terminal
    return progress.track(steps, description, total, console=_console, disable=hidden)


def say(message: str) -> None:
    _console.print(message, markup=False, soft_wrap=True)
