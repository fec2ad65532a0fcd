"""What a scanner or its operator draws over the echoes: colour Doppler, arrows and callipers."""

from dataclasses import replace

import cv2
import numpy as np

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.preprocessing import grey
from sonoeye_training.simulator.screen import Screen
from sonoeye_training.simulator.tissue import mottle

_INKS = ((255, 0, 0), (255, 255, 0), (0, 255, 0), (0, 255, 255), (255, 255, 255))
_SPEEDS = (-1, -0.5, -0.01, 0.01, 0.5, 1)
_FLOW_COLOURS = np.array(
    [(40, 240, 255), (0, 90, 255), (0, 0, 140), (140, 0, 0), (255, 40, 0), (255, 235, 40)]
)


def with_flow(screen: Screen, rng: np.random.Generator) -> Screen:
    """Colour Doppler: a box, and within it flow that replaces the grey of perfused tissue."""
    pixels, box = _in_colour(screen.pixels), _part_of(screen.regions[0], rng)
    inside = box.cut(pixels)
    perfused = cv2.blur(grey(inside), (9, 9)) > np.percentile(grey(inside), 55)
    cells = int(rng.integers(7, 18))
    vessels = mottle(perfused.shape, (cells, cells), rng)
    level = np.quantile(np.abs(vessels), rng.uniform(0.7, 0.9))
    speeds = np.sign(vessels) * (np.abs(vessels) - level + 0.25)
    speeds *= 1 + 0.3 * mottle(perfused.shape, (40, 40), rng)
    flash = np.abs(vessels) > np.quantile(np.abs(vessels), 0.99)  # moving vitreous lights up too
    flow = (np.abs(vessels) > level) & perfused | flash
    inside[flow] = _flow_colours(speeds[flow])
    ink = _INKS[rng.integers(1, len(_INKS))]
    cv2.rectangle(pixels, (box.left, box.top), (box.right - 1, box.bottom - 1), ink)
    scale = Box(6, 0, 18, 100).moved(0, screen.regions[0].top + 10)
    scale.cut(pixels)[:] = _flow_colours(np.linspace(1, -1, scale.height))[:, None]
    return replace(screen, pixels=pixels)


def with_arrow(screen: Screen, rng: np.random.Generator) -> Screen:
    """An arrow that points anywhere, so that it tells nothing about the eye."""
    pixels, box = _in_colour(screen.pixels), _part_of(screen.regions[0], rng)
    tip = rng.integers((box.left, box.top), (box.right, box.bottom))
    turn = rng.uniform(0, 2 * np.pi)
    tail = tip + rng.uniform(30, 70) * np.array([np.cos(turn), np.sin(turn)])
    ink, width = _INKS[rng.integers(len(_INKS) - 1)], int(rng.integers(2, 7))
    cv2.arrowedLine(pixels, tail.astype(int).tolist(), tip.tolist(), ink, width, tipLength=0.35)
    return replace(screen, pixels=pixels)


def with_callipers(screen: Screen, rng: np.random.Generator) -> Screen:
    """Two crosses anywhere, with a dotted line between them."""
    pixels, box = _in_colour(screen.pixels), _part_of(screen.regions[0], rng)
    ends = rng.integers((box.left, box.top), (box.right, box.bottom), (2, 2))
    ink = _INKS[rng.integers(1, len(_INKS))]
    for end in ends.tolist():
        cv2.drawMarker(pixels, end, ink, cv2.MARKER_CROSS, 13, int(rng.integers(1, 3)))
    dots = np.linspace(ends[0], ends[1], int(np.hypot(*(ends[1] - ends[0]))) // 7)
    for dot in dots.astype(int).tolist():
        cv2.circle(pixels, dot, 0, ink)
    return replace(screen, pixels=pixels)


def _in_colour(pixels: Pixels) -> Pixels:
    return pixels.copy() if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)


def _part_of(region: Box, rng: np.random.Generator) -> Box:
    width, height = (rng.uniform(0.4, 0.7, 2) * (region.width, region.height)).astype(int).tolist()
    right = int(rng.uniform(0.2, 0.9) * (region.width - width))
    down = int(rng.uniform(0.2, 0.9) * (region.height - height))
    return Box(0, 0, width, height).moved(region.left + right, region.top + down)


def _flow_colours(speeds: Pixels) -> Pixels:
    """Red to yellow towards the probe, blue to cyan away from it."""
    channels = [np.interp(speeds, _SPEEDS, channel) for channel in _FLOW_COLOURS.T]
    return np.stack(channels, -1).astype(np.uint8)
