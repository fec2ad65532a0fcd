"""A page that is written from the top down, and grows as it is."""

import re
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.pictures.fonts import cjk_font, needs_cjk

Colour = tuple[int, int, int]

_WORD = re.compile(r"[\0-\u052f]+?(?: |$|(?=[^\0-\u052f]))|.[，。；：）、]*")
_LEADING = 1.4


@dataclass(frozen=True)
class Style:
    size: int
    colour: Colour
    weight: int = 400


@dataclass(frozen=True)
class Line:
    text: str
    x: int
    baseline: int
    width: int
    style: Style


@dataclass(frozen=True)
class Picture:
    pixels: Pixels
    lines: tuple[Line, ...]


@cache
def _face(*, cjk: bool) -> cv2.FontFace:
    return cv2.FontFace(str(cjk_font() or "sans") if cjk else "sans")


def _font(text: str) -> cv2.FontFace:
    return _face(cjk=needs_cjk(text))


class Canvas:
    def __init__(self, width: int, background: Colour) -> None:
        self.width, self.y = width, 0
        self._background = background
        self._fills: list[tuple[Box, Colour | Pixels]] = []
        self._lines: list[Line] = []

    def write(self, text: str, style: Style, left: int, right: int) -> None:
        def measured(line: str) -> int:
            return cv2.getTextSize((0, 0), line, (0, 0), _font(text), style.size, style.weight)[2]

        lines = [text]
        if measured(text) > right - left:
            lines = [""]
            for word in _WORD.findall(text):
                if lines[-1] and measured(lines[-1] + word.rstrip()) > right - left:
                    lines.append("")
                lines[-1] += word
        for line in map(str.strip, lines):
            baseline = self.y + round(1.05 * style.size)
            self._lines.append(Line(line, left, baseline, measured(line), style))
            self.y += round(_LEADING * style.size)

    def fill(self, box: Box, paint: Colour | Pixels) -> None:
        """Text always lies on top."""
        self._fills.append((box, paint))

    def finish(self) -> Picture:
        pixels = np.empty((self.y + self.y % 2, self.width, 3), np.uint8)
        for box, paint in [(Box(0, 0, self.width, len(pixels)), self._background), *self._fills]:
            if isinstance(paint, tuple):
                cv2.rectangle(pixels, (box.left, box.top, box.width, box.height), paint, cv2.FILLED)
            else:
                box.cut(pixels)[:] = paint
        for line in self._lines:
            style, place = line.style, (line.x, line.baseline)
            cv2.putText(
                pixels, line.text, place, style.colour, _font(line.text), style.size, style.weight
            )
        return Picture(pixels, tuple(self._lines))
