"""Which frames bear most on each finding, and their class maps laid over them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sonoeye_runtime.arrays import Floats, Pixels
from sonoeye_runtime.assessment import Assessment, Finding
from sonoeye_runtime.box import Box
from sonoeye_runtime.categories import CATEGORIES, Eye
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.pictures.canvas import Canvas, Picture, Style
from sonoeye_runtime.report import Report
from sonoeye_runtime.scores import COLUMN, ScoredFrame, View

_IMAGES_PER_FINDING = 2
_OPACITY = 0.45
_FLOOR = 0.3
"""Weaker influence than this share of the peak is left unpainted."""
_WARM, _COOL = ((255, 210, 0), (255, 40, 0)), ((90, 200, 220), (60, 130, 255))
_LEAST_WIDTH = 560
_WHITE, _GREY, _AMBER = (255, 255, 255), (185, 190, 198), (255, 196, 60)


@dataclass(frozen=True)
class Heatmap:
    eye: Eye
    finding: Finding
    possible: bool
    source: str
    frame: ScoredFrame


def choose_heatmaps(assessment: Assessment, images: Sequence[View]) -> Iterator[Heatmap]:
    for eye in assessment.most_urgent_first:
        stored = [i for i in images if i.scores.frames and i.scores.left_out is not Reason.GONE]
        own = [image for image in stored if image.eye is eye.eye]
        for finding in eye.findings + (eye.possible if eye.shows_possible else ()):
            for source, frame in _bearing_most(own, finding.id):
                yield Heatmap(eye.eye, finding, finding in eye.possible, source, frame)


def _bearing_most(images: list[View], finding: str) -> list[tuple[str, ScoredFrame]]:
    best = [(i.source, max(i.scores.frames, key=lambda f: f.probability(finding))) for i in images]
    best.sort(key=lambda pair: -pair[1].probability(finding))
    # A view that does not show the finding would have a map of noise.
    least = best[0][1].probability(finding) / 2 if best else 0
    return [pair for pair in best[:_IMAGES_PER_FINDING] if pair[1].probability(finding) >= least]


def influence(frame: ScoredFrame, finding: str) -> Floats:
    """The class map over the pixels of the crop, with its peak at 1."""
    side = max(frame.crop.width, frame.crop.height)
    coarse = frame.class_maps[COLUMN[finding]].astype(np.float32)
    square = cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)
    values: Floats = frame.crop.fitted(side).cut(square)
    return values / max(float(values.max()), 1e-12)


def overlay(pixels: Pixels, frame: ScoredFrame, finding: str) -> Pixels:
    shown = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels.copy()
    levels = cv2.convertScaleAbs(np.maximum(influence(frame, finding), 0), alpha=255)
    scan = frame.crop.cut(shown)
    scan[:] = _painted(scan, levels, finding)
    return shown


def _painted(scan: Pixels, levels: Pixels, finding: str) -> Pixels:
    strength = np.clip((np.linspace(0, 1, 256) - _FLOOR) / (1 - _FLOOR), 0, 1)[:, None]
    weak, strong = np.array(_COOL if CATEGORIES[finding].tier == 1 else _WARM)
    opacity = _OPACITY * np.sqrt(strength)
    tables = (weak + strength * (strong - weak)) * opacity, 255 * (1 - opacity).repeat(3, 1)
    paint, kept = (cv2.applyColorMap(levels, table.astype(np.uint8)[:, None]) for table in tables)
    return cv2.add(cv2.multiply(scan, kept, scale=1 / 255), paint)


def labelled(overlaid: Pixels, heatmap: Heatmap, report: Report) -> Picture:
    """The caption goes below, so that every pixel of the scan keeps its place."""
    rows, columns = overlaid.shape[:2]
    canvas, words = Canvas(max(columns, _LEAST_WIDTH), (0, 0, 0)), report.words
    size = max(13, canvas.width // 52)
    edges = size, canvas.width - size
    canvas.fill(Box(0, 0, columns, rows), overlaid)
    canvas.y = rows + size // 2

    title = report.caption(heatmap.eye, heatmap.finding, possible=heatmap.possible)
    canvas.write(title, Style(size * 3 // 2, _WHITE, 600), *edges)
    small, bar = Style(size, _GREY), Box(size, canvas.y + 4, 9 * size, canvas.y + size + 2)
    ramp = np.tile(np.linspace(255 * _FLOOR, 255, bar.width).astype(np.uint8), (bar.height, 1))
    grey = np.full((bar.height, bar.width, 3), 90, np.uint8)
    canvas.fill(bar, _painted(grey, ramp, heatmap.finding.id))
    canvas.write(words.say("scale"), small, bar.right + size // 2, edges[1])
    source = report.place(heatmap.source, heatmap.frame.number)
    canvas.write(f"{source}. {report.stamp}", small, *edges)
    canvas.write(words.say("short_disclaimer"), small, *edges)
    if report.manifest.simulated:
        canvas.write(words.say("simulated"), Style(size * 9 // 8, _AMBER, 700), *edges)
    canvas.y += size // 2
    return canvas.finish()
