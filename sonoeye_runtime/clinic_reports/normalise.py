"""One spelling for text that differs only in case, width or Chinese script."""

import unicodedata
from functools import cache

from opencc import OpenCC


def normalise(text: str) -> str:
    """Returns the text in lower case, with half-width forms and Simplified Chinese."""
    text = unicodedata.normalize("NFKC", text).lower()
    return text if text.isascii() else str(_to_simplified().convert(text))


@cache
def _to_simplified() -> OpenCC:
    return OpenCC("t2s")
