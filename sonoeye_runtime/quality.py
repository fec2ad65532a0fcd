"""Frames that hold no B-scan: blank ones, and those of a probe in air.

These leave no doubt about the eye, so each test is narrow. Whatever is merely odd goes on to
the bundle's own check for unfamiliar images, which does withhold Eye-RADS 1.
"""

import cv2
import numpy as np

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.left_out import Reason

_SEARCH_SIZE = 192
_USUAL_CONTRAST, _MOST_GAIN = 200, 4
"""A dim scan is judged as if its gain had been turned up, but noise must not become an echo."""
_ECHO = 14
"""Grey levels above the background."""
_RING_DOWN = 0.22
"""In air, the only echoes lie in this share of the depth, against the probe."""
_SPECK = 0.002
"""Share of the scan below which a patch is a logo or a marker."""
_EVEN = 4
"""Grey levels by which noise varies across the beam."""


def fault_of(scan: Pixels) -> Reason | None:
    """Why a grey, cropped scan holds nothing to judge, if so."""
    smooth = _turned_up(cv2.medianBlur(_small(scan), 5))
    # The median is the black of the screen or the grey of the fan, unless tissue fills the frame.
    background = float(np.median(smooth[::3, ::3]))
    echoes, shadows = _solid(smooth > background + _ECHO), _solid(smooth < background - _ECHO)
    if not echoes.any() and not shadows.any():
        return Reason.BLANK
    ringing = _hugs_one_edge(echoes) and not shadows.any()
    return Reason.AIR if ringing or _is_only_bands(smooth) else None


def has_speckle(picture: Pixels) -> bool:
    """Whether a grey picture has a patch of texture. A drawing has only lines and flat fills."""
    small = _turned_up(_small(picture, cv2.INTER_AREA))
    changing = cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 6
    patches = cv2.morphologyEx(changing.astype(np.uint8), cv2.MORPH_OPEN, np.ones((9, 9), np.uint8))
    return bool(patches.mean() > 0.01)


def _small(scan: Pixels, method: int = cv2.INTER_NEAREST) -> Pixels:
    step = max(1, round(max(scan.shape) / _SEARCH_SIZE))
    size = -(-scan.shape[1] // step), -(-scan.shape[0] // step)
    return cv2.resize(scan, size, interpolation=method)


def _turned_up(scan: Pixels) -> Pixels:
    darkest, brightest = cv2.minMaxLoc(cv2.medianBlur(scan, 5))[:2]
    gain = min(_MOST_GAIN, max(1, _USUAL_CONTRAST / max(1, brightest - darkest)))
    return cv2.addWeighted(scan, gain, scan, 0, -gain * darkest)


def _solid(mask: Pixels) -> Pixels:
    """Without the thin and the small: traces, callipers and text."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    kept = stats[:, cv2.CC_STAT_AREA] >= _SPECK * mask.size
    kept[0] = False
    return np.asarray(kept.astype(np.uint8).take(np.asarray(labels, np.int32)))


def _hugs_one_edge(echoes: Pixels) -> bool:
    left, top, width, height = cv2.boundingRect(echoes)
    rows, columns = echoes.shape
    depths = (left + width) / columns, 1 - left / columns, (top + height) / rows, 1 - top / rows
    return bool(min(depths) < _RING_DOWN)


def _is_only_bands(smooth: Pixels) -> bool:
    """A linear probe in air rings in straight lines, with even noise below them."""
    columns = smooth.shape[1]
    middle = cv2.blur(smooth[:, columns // 4 : columns - columns // 4], (9, 9))
    return bool(np.mean(middle.std(axis=1) < _EVEN) > 0.95)
