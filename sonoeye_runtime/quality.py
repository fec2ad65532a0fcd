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

_SEARCH_SIZE = 192
_ECHO = 14
"""Grey levels above the background."""
_RING_DOWN = 0.22
"""In air, the only echoes lie in this share of the depth, against the probe."""
_SPECK = 0.002
"""Share of the scan below which a patch is a logo or a marker."""
_FLAT = 30
"""Levels by which a drawn colour varies, after JPEG."""
_TRACE_BAND = 0.35
_EVEN = 4
"""Grey levels by which noise varies across the beam."""


def fault_of(pixels: Pixels, crop: Box) -> Reason | None:
    step = max(1, round(max(crop.width, crop.height) / _SEARCH_SIZE))
    size = -(-crop.width // step), -(-crop.height // step)
    scan = cv2.resize(crop.cut(pixels), size, interpolation=cv2.INTER_NEAREST)
    if scan.ndim == 3 and _shows_flow(scan):
        return Reason.DOPPLER
    smooth = cv2.medianBlur(grey(scan), 5)
    # The median is the black of the screen or the grey of the fan, unless tissue fills the frame.
    background = float(np.median(smooth[::3, ::3]))
    echoes, shadows = _solid(smooth > background + _ECHO), _solid(smooth < background - _ECHO)
    if not echoes.any() and not shadows.any():
        return Reason.BLANK
    ringing = _hugs_one_edge(echoes) and not shadows.any()
    return Reason.AIR if ringing or _is_only_bands(smooth) else None


def _solid(mask: Pixels) -> Pixels:
    """Without the thin and the small: traces, callipers and text."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    kept = stats[:, cv2.CC_STAT_AREA] >= _SPECK * mask.size
    kept[0] = False
    return np.asarray(kept.astype(np.uint8).take(np.asarray(labels, np.int32)))


def _shows_flow(scan: Pixels) -> bool:
    red, _, blue = cv2.split(scan)
    colour, brightest = cv2.absdiff(red, blue), cv2.max(red, blue)
    coloured, lit = colour > 40, brightest > 70
    tinted = lit.mean() > 0.05 and coloured[lit].mean() > 0.9
    if tinted or not coloured.any():
        return False
    flow = lit & (colour > brightest * 0.7)
    # An A-scan is often filled in, but it runs the whole way along one edge.
    for turns in range(4):
        edge = np.rot90(coloured, turns)
        band = slice(round(_TRACE_BAND * len(edge)))
        if edge[band].any(axis=0).mean() > 0.7:
            np.rot90(flow, turns)[band] = False
    # An arrow or a label is one flat colour, and is drawn on just the view that matters.
    count, patches = cv2.connectedComponents(cv2.erode(_solid(flow), np.ones((3, 3), np.uint8)))
    spreads = (np.ptp(np.percentile(scan[patches == n], [10, 90], 0), 0) for n in range(1, count))
    return any(spread.max() > _FLAT for spread in spreads)


def _hugs_one_edge(echoes: Pixels) -> bool:
    left, top, width, height = cv2.boundingRect(echoes)
    rows, columns = echoes.shape
    depths = (left + width) / columns, 1 - left / columns, (top + height) / rows, 1 - top / rows
    return bool(min(depths) < _RING_DOWN)


def _is_only_bands(smooth: Pixels) -> bool:
    """A linear probe in air rings in straight lines, with even noise below them."""
    columns = smooth.shape[1]
    middle = cv2.blur(smooth[:, columns // 3 : columns - columns // 3], (9, 9))
    return bool(np.mean(middle.std(axis=1) < _EVEN) > 0.95)
