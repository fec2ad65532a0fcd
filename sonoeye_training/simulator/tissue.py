"""A slice of tissue to paint on, in millimetres: x runs away from the probe, y across it."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from sonoeye_runtime.arrays import Floats, Pixels

PIXELS_PER_MM = 8
DEPTH_MM = 64
HALF_WIDTH_MM = 32
SILENT_DB = -90.0
_SHAPE = (2 * HALF_WIDTH_MM * PIXELS_PER_MM, DEPTH_MM * PIXELS_PER_MM)
_SUBPIXEL_BITS = 4
GRID_MM = (
    np.arange(_SHAPE[1], dtype=np.float32)[None, :] / PIXELS_PER_MM,
    np.arange(_SHAPE[0], dtype=np.float32)[:, None] / PIXELS_PER_MM - HALF_WIDTH_MM,
)
"""The x of each column and the y of each row."""


@dataclass(frozen=True)
class Material:
    echo: float
    """Backscatter, in dB above orbital fat."""
    loss: float = 0.0
    """Attenuation there and back, in dB a millimetre."""
    slowness: float = 1.0
    """Time that sound takes through it, where the scanner assumes 1."""


def _plane(value: float) -> Floats:
    return np.full(_SHAPE, value, np.float32)


@dataclass
class Tissue:
    echo: Floats = field(default_factory=lambda: _plane(SILENT_DB))
    loss: Floats = field(default_factory=lambda: _plane(0))
    slowness: Floats = field(default_factory=lambda: _plane(1))
    glint: Floats = field(default_factory=lambda: _plane(0))
    """Amplitude of surfaces and specks, which reflect in phase and so have little speckle."""
    masks: dict[str, Pixels] = field(default_factory=dict)

    def fill(self, outline: Floats, material: Material, finding: str | None = None) -> None:
        polygon = [_fixed_point(outline)]
        cv2.fillPoly(self.echo, polygon, material.echo, shift=_SUBPIXEL_BITS)
        cv2.fillPoly(self.loss, polygon, material.loss, shift=_SUBPIXEL_BITS)
        cv2.fillPoly(self.slowness, polygon, material.slowness, shift=_SUBPIXEL_BITS)
        cv2.fillPoly(self.glint, polygon, 0, shift=_SUBPIXEL_BITS)
        if finding:
            self.mark(outline, finding)

    def surface(
        self,
        path: Floats,
        echo: float,
        *,
        thickness: float = 0.15,
        fade: float = 12,
        finding: str | None = None,
    ) -> None:
        """A membrane or boundary: `echo` dB when it faces the beam, `fade` less when edge-on."""
        steps = np.diff(path, axis=0)
        facing = np.abs(steps[:, 1]) / (np.hypot(*steps.T) + 1e-9)
        amplitudes = 10 ** ((echo - fade * (1 - facing)) / 20)
        points = _fixed_point(path).tolist()
        width = max(1, int(thickness * PIXELS_PER_MM))
        for start, end, amplitude in zip(points, points[1:], amplitudes.tolist(), strict=False):
            cv2.line(self.glint, start, end, amplitude, width, shift=_SUBPIXEL_BITS)
        if finding:
            line = [_fixed_point(path)]
            cv2.polylines(self._mask(finding), line, False, 255, width + 4, shift=_SUBPIXEL_BITS)

    def specks(self, points: Floats, echoes: Floats, finding: str | None = None) -> None:
        for centre, echo in zip(to_pixels(points).astype(int).tolist(), echoes, strict=True):
            cv2.circle(self.glint, centre, 1, float(10 ** (echo / 20)), cv2.FILLED)
            if finding:
                cv2.circle(self._mask(finding), centre, 4, 255, cv2.FILLED)

    def mark(self, outline: Floats, finding: str) -> None:
        cv2.fillPoly(self._mask(finding), [_fixed_point(outline)], 255, shift=_SUBPIXEL_BITS)

    def _mask(self, finding: str) -> Pixels:
        return self.masks.setdefault(finding, np.zeros(_SHAPE, np.uint8))


def to_pixels(points: Floats) -> Floats:
    return np.asarray((points + np.array([0, HALF_WIDTH_MM], np.float32)) * PIXELS_PER_MM)


def _fixed_point(points: Floats) -> Floats:
    return np.asarray(np.round(to_pixels(points) * 2**_SUBPIXEL_BITS), np.int32)


def oval(centre: Floats, along: float, across: float, turn: float = 0.0) -> Floats:
    """An ellipse with these half-axes."""
    angles = np.linspace(0, 2 * np.pi, 40)
    return placed(np.c_[along * np.cos(angles), across * np.sin(angles)], centre, turn)


def placed(shape: Floats, centre: Floats, turn: float) -> Floats:
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
    return np.asarray(centre + shape @ rotation)


def curve(start: Floats, pull: Floats, end: Floats, count: int = 40) -> Floats:
    """A quadratic Bezier curve."""
    t = np.linspace(0, 1, count)[:, None]
    return np.asarray((1 - t) ** 2 * start + 2 * t * (1 - t) * pull + t**2 * end)


def ripple(count: int, waves: float, rng: np.random.Generator) -> Floats:
    """A smooth random wave of about unit height."""
    t = np.linspace(0, 2 * np.pi * waves, count)[:, None]
    parts = np.sin(t * rng.uniform(0.5, 1.6, 3) + rng.uniform(0, 2 * np.pi, 3))
    return np.asarray(parts.sum(axis=1) / 2)


def mottle(shape: tuple[int, ...], cells: tuple[int, int], rng: np.random.Generator) -> Floats:
    """Smooth noise of about unit spread, with so many blotches down and across."""
    coarse = rng.standard_normal(cells, np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)
