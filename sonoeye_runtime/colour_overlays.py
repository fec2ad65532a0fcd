"""Paints out what is drawn in colour over a scan: Doppler flow, its box, arrows and callipers."""

import cv2
import numpy as np

from sonoeye_runtime.arrays import Flags, Floats, Pixels
from sonoeye_runtime.preprocessing import grey

_COLOURED = 20
"""Distance from grey, or from the scan's own tint, in the plane of Cr and Cb."""
_FRINGE = np.ones((5, 5), np.uint8)
"""JPEG smears an overlay's edge by this much."""
_TRACE_BAND = 0.35
_SAME_HUE = np.cos(np.radians(15))
_INPAINT_SIZE = 320
"""Holes are filled in a copy about this long, which is quick and as fine as any model's input."""


def paint_out(scan: Pixels) -> tuple[Pixels, float]:
    """Returns the scan in grey, and the share of it that colour hid.

    Grey levels elsewhere stay as they are. So do a tint, and an A-scan trace along one edge,
    which tissue shows through.
    """
    if scan.ndim == 2:
        return scan, 0.0
    shown, overlay = grey(scan), _overlay(scan)
    if not overlay.any():
        return shown, 0.0
    holes = cv2.dilate(overlay.astype(np.uint8), _FRINGE)
    return filled(shown, holes), float(overlay.mean())


def _overlay(scan: Pixels) -> Flags:
    luma, *differences = cv2.split(cv2.cvtColor(scan, cv2.COLOR_RGB2YCrCb))
    if all(abs(level - 128) < _COLOURED / 2 for d in differences for level in cv2.minMaxLoc(d)[:2]):
        return np.zeros(luma.shape, bool)
    red, blue = (difference.astype(np.float32) - 128 for difference in differences)
    coloured = _off_tint(luma, red, blue) > _COLOURED
    for turns in range(4):
        depth = round(_TRACE_BAND * len(np.rot90(coloured, turns)))
        _spare_trace(*(np.rot90(plane, turns)[:depth] for plane in (coloured, red, blue)))
    return np.asarray(coloured)


def _off_tint(luma: Pixels, red: Floats, blue: Floats) -> Floats:
    """How far each pixel's colour is from those of the map that most of the tissue is shown in."""
    sample = np.stack([red[::4, ::4], blue[::4, ::4]], -1)
    lit = sample[luma[::4, ::4] >= np.percentile(luma[::4, ::4], 60)]
    tint = np.median(lit, axis=0)
    strength = float(np.hypot(*tint))
    # A tint colours all tissue, and a patch of flow leaves much of it grey.
    if strength < 3 or np.percentile(lit @ tint / strength, 20) < strength / 10:
        return cv2.magnitude(red, blue)
    hue: list[float] = (tint / strength).tolist()
    strongest = min(3 * strength, float(np.percentile(lit @ hue, 99)))
    along = np.clip(red * hue[0] + blue * hue[1], 0, strongest)
    return cv2.magnitude(red - along * hue[0], blue - along * hue[1]) - np.float32(strength / 2)


def _spare_trace(coloured: Flags, red: Floats, blue: Floats) -> None:
    """Unmarks an A-scan in this band: one hue that runs the whole way along it."""
    if coloured.any(axis=0).mean() < 0.7:
        return
    colours = np.stack([red[coloured], blue[coloured]], -1)
    hues = colours / np.maximum(np.hypot(*colours.T), 1)[:, None]
    usual = np.median(hues, axis=0)
    trace = np.zeros_like(coloured)
    trace[coloured] = hues @ usual > _SAME_HUE * np.hypot(*usual)
    if trace.any(axis=0).mean() > 0.75:
        coloured[trace] = False


def filled(scan: Pixels, holes: Pixels) -> Pixels:
    """A grey scan with its holes filled in from their edges. Nothing of what they held is used."""
    step = max(1, round(max(scan.shape) / _INPAINT_SIZE))
    small, mask = (np.ascontiguousarray(p[::step, ::step]) for p in (scan * (holes == 0), holes))
    patches = cv2.resize(cv2.inpaint(small, mask, 2, cv2.INPAINT_NS), None, fx=step, fy=step)
    return np.where(holes, patches[: len(scan), : scan.shape[1]], scan)
