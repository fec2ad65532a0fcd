"""Frames that no model should judge: blank ones, a probe in air, and colour Doppler.

These leave no doubt about the eye, so each test is narrow. Whatever is merely odd goes on to
the bundle's own check for unfamiliar images, which does withhold Eye-RADS 1.
"""

import cv2
import numpy as np

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.preprocessing import grey

_SEARCH_SIZE = 256
_ECHO = 14
"""Grey levels above the background."""
_RING_DOWN = 0.2
"""In air, the only echoes lie in this share of the depth, against the probe."""
_FLOW = 0.002
"""Share of the scan that solid red or blue must cover."""


def fault_of(pixels: Pixels, crop: Box) -> Reason | None:
    step = max(1, round(max(crop.width, crop.height) / _SEARCH_SIZE))
    scan = np.ascontiguousarray(crop.cut(pixels)[::step, ::step])
    if scan.ndim == 3 and _shows_flow(scan):
        return Reason.DOPPLER
    smooth = cv2.medianBlur(grey(scan), 5)
    # The median is the black of the screen or the grey of the fan, unless tissue fills the frame.
    echoes = _solid(cv2.absdiff(smooth, np.full_like(smooth, np.median(smooth))) > _ECHO, 3)
    if not echoes.any():
        return Reason.BLANK
    return Reason.AIR if _hugs_one_edge(_solid(smooth > np.median(smooth) + _ECHO, 3)) else None


def _solid(mask: Pixels, thickness: int) -> Pixels:
    """Without the thin things: traces, callipers and text."""
    kernel = np.ones((thickness, thickness), np.uint8)
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, kernel)


def _shows_flow(scan: Pixels) -> bool:
    red, _, blue = cv2.split(scan)
    vivid = cv2.absdiff(red, blue) > np.maximum(np.maximum(red, blue) * 0.7, 70)
    return bool(_solid(vivid, 4).mean() > _FLOW)


def _hugs_one_edge(echoes: Pixels) -> bool:
    left, top, width, height = cv2.boundingRect(echoes)
    rows, columns = echoes.shape
    depths = (left + width) / columns, 1 - left / columns, (top + height) / rows, 1 - top / rows
    return bool(min(depths) < _RING_DOWN)
