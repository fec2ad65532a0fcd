"""OpenCV's own font has Latin and Cyrillic. Chinese, Japanese and Korean need the system's."""

from functools import cache
from pathlib import Path

_FOLDERS = ("/usr/share/fonts", "/usr/local/share/fonts")


def needs_cjk(text: str) -> bool:
    return max(text, default="") >= "\u2e80"


@cache
def cjk_font() -> Path | None:
    found = (path for folder in _FOLDERS for path in Path(folder).rglob("NotoSansCJK*Regular.*"))
    return next(found, None)


def can_draw(text: str) -> bool:
    return not needs_cjk(text) or cjk_font() is not None
