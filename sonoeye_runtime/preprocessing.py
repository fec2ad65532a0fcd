"""From a scanner's screen to what the model sees. Training and serving share every step."""

import cv2
import numpy as np

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box

_SEARCH_SIZE = 256
"""The scan is looked for in a copy this long, where text is thinner than tissue on any screen."""


def grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def model_input(pixels: Pixels, crop: Box, size: int) -> Pixels:
    """The crop in grey on a black square. It is never stretched: a long globe is a finding."""
    place = crop.fitted(size)
    square = np.zeros((size, size), np.uint8)
    method = cv2.INTER_AREA if place.width < crop.width else cv2.INTER_LINEAR
    scan = grey(crop.cut(pixels))
    place.cut(square)[:] = cv2.resize(scan, (place.width, place.height), interpolation=method)
    return square


def find_scan(pixels: Pixels) -> Box:
    """The box around the echoes and their fan, without banners, rulers and text."""
    rows, columns = pixels.shape[:2]
    step = max(1, round(max(rows, columns) / _SEARCH_SIZE))
    small = np.ascontiguousarray(grey(pixels)[::step, ::step])
    rim = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    background = min(np.percentile(rim, 25), 48)
    lit = (small > background + 4).astype(np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8), borderValue=0)
    _, _, stats, _ = cv2.connectedComponentsWithStats(solid, connectivity=4)
    parts = [part for part in stats[1:].tolist() if not _is_bar(part, small.shape)]
    if not parts:
        return Box(0, 0, columns, rows)
    # Black vitreous can part the lid from the orbit, so every sizeable part belongs to the scan.
    largest = max(area for *_, area in parts)
    left, top, width, height, _ = np.array([p for p in parts if p[4] >= largest / 10]).T
    return Box(
        int(left.min()) * step,
        int(top.min()) * step,
        min(columns, int((left + width).max()) * step),
        min(rows, int((top + height).max()) * step),
    )


def _is_bar(part: list[int], shape: tuple[int, ...]) -> bool:
    """A banner or a side panel: a thin, filled rectangle along a whole edge of the screen."""
    left, top, width, height, area = part
    rows, columns = shape
    at_top_or_foot = top < 0.03 * rows or top + height > 0.97 * rows
    at_side = left < 0.03 * columns or left + width > 0.97 * columns
    banner = at_top_or_foot and width > 0.9 * columns and height < 0.2 * rows
    panel = at_side and height > 0.8 * rows and width < 0.2 * columns
    return (banner or panel) and area > 0.8 * width * height
