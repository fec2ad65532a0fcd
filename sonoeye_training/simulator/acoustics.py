"""From tissue to echoes: scatterers, attenuation, the beam's shape, noise and log compression."""

from dataclasses import dataclass

import cv2
import numpy as np

from sonoeye_runtime.arrays import Floats, Pixels
from sonoeye_training.simulator.tissue import Tissue, mottle, to_pixels

LINES = 192
SAMPLE_MM = 0.1
PIVOT_MM = 5.0
"""How far behind its face a sector probe's crystal swings."""
FOCUS_MM = 24.0
_DB_TO_LOG_AMPLITUDE = np.float32(np.log(10) / 20)


@dataclass(frozen=True)
class Probe:
    sector: bool
    spread: float
    """Half of the sweep: radians for a sector, millimetres for a linear array."""
    depth_mm: float

    @property
    def samples(self) -> int:
        return round(self.depth_mm / SAMPLE_MM)

    def along_beams(self, ranges: Floats) -> Floats:
        """The x, y of the points at these ranges, a row for each line."""
        sweep = np.linspace(-self.spread, self.spread, LINES, dtype=np.float32)[:, None]
        if self.sector:
            reach = ranges + PIVOT_MM
            return np.stack([reach * np.cos(sweep) - PIVOT_MM, reach * np.sin(sweep)], -1)
        return np.stack(np.broadcast_arrays(ranges, sweep), -1)

    def sample_and_line(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The inverse, for scan conversion."""
        if self.sector:
            x, y = np.hypot(x + PIVOT_MM, y) - PIVOT_MM, np.arctan2(y, x + PIVOT_MM)
        return x / SAMPLE_MM, (y / self.spread + 1) * (LINES - 1) / 2


@dataclass(frozen=True)
class Echoes:
    """A row for each line of sight, a column for each sample along it."""

    brightness: Floats
    """From 0 to 1."""
    masks: dict[str, Pixels]


def insonate(
    tissue: Tissue, probe: Probe, rng: np.random.Generator, grain: np.random.Generator
) -> Echoes:
    """`rng` sets the scanner's knobs, and `grain` what changes from one frame to the next."""
    ranges = np.arange(probe.samples, dtype=np.float32) * SAMPLE_MM
    true_ranges = _true_ranges(tissue, probe, ranges)
    where = to_pixels(probe.along_beams(true_ranges))
    where[..., 0] += 0.7 * mottle(where.shape, (48, 60), grain)  # no real edge is clean
    echo, glint, loss = (_at(where, plane) for plane in (tissue.echo, tissue.glint, tissue.loss))

    texture = 2 * mottle(echo.shape, (14, 20), grain) + 2.4 * mottle(echo.shape, (36, 110), grain)
    # The beam has thickness, so each sample blends its neighbours.
    echo = cv2.GaussianBlur(np.maximum(echo, -60), (0, 0), 1.0) + texture
    # Echoes bounce within the lid, and so arrive as a haze over the front of the vitreous.
    haze = rng.uniform(-14, -4) - rng.uniform(2.4, 3.6) * ranges + texture
    echo = np.maximum(echo, haze)
    glint *= np.exp(0.6 * texture * _DB_TO_LOG_AMPLITUDE)
    scatterers = grain.standard_normal((*echo.shape, 2), np.float32)
    field = scatterers * np.exp(echo * _DB_TO_LOG_AMPLITUDE)[..., None]
    field[..., 0] += glint * (0.5 + 0.45 * scatterers[..., 1])

    # Whatever absorbs sound shadows all that lies behind it on the same line.
    attenuation = np.cumsum(loss * np.gradient(true_ranges, axis=-1), axis=1)
    compensation = rng.uniform(0.05, 0.2) * ranges
    off_axis = rng.uniform(3, 9) * np.linspace(-1, 1, LINES, dtype=np.float32)[:, None] ** 4
    field *= np.exp((compensation - attenuation - off_axis) * _DB_TO_LOG_AMPLITUDE)[..., None]

    power = _beam_power(field, ranges, probe, rng)
    if probe.sector:  # the pulse rings between the crystal and its cap
        power += np.exp(-ranges / 0.7) * (ranges < 2.2) * (1.05 + np.cos(ranges * 13)) * 3
    noise_db = rng.uniform(-53, -47) + 0.12 * ranges
    power += 10 ** (noise_db / 10) * grain.standard_exponential(power.shape, np.float32)
    averaging = rng.uniform(0.3, 0.6) if probe.sector else rng.uniform(0.9, 1.6)
    decibels = 20 * np.log10(cv2.GaussianBlur(np.sqrt(power), (0, 0), averaging))

    white, dynamic_range = rng.uniform(-3, 5), rng.uniform(40, 50)
    brightness = np.clip(1 + (decibels - white) / dynamic_range, 0, 1) ** rng.uniform(1.1, 1.5)
    return Echoes(brightness, {name: _at(where, mask) for name, mask in tissue.masks.items()})


def _at(where: Floats, plane: Floats) -> Floats:
    return cv2.remap(plane, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _true_ranges(tissue: Tissue, probe: Probe, ranges: Floats) -> Floats:
    """Where each echo came from, given that the scanner assumes one speed of sound."""
    if tissue.slowness.max() == 1:
        return ranges
    slowness = _at(to_pixels(probe.along_beams(ranges)), tissue.slowness)
    apparent = np.cumsum(slowness, axis=1) * SAMPLE_MM
    return np.array([np.interp(ranges, line, ranges) for line in apparent], np.float32)


def _beam_power(field: Floats, ranges: Floats, probe: Probe, rng: np.random.Generator) -> Floats:
    """Convolve with a point-spread function that is narrowest at the focus, and has side lobes."""
    pulse, waist = rng.uniform(0.6, 0.95), rng.uniform(0.9, 1.5)

    def through(width: float) -> Floats:
        summed = cv2.GaussianBlur(field, (0, 0), sigmaX=pulse, sigmaY=width)
        return np.asarray((summed[..., 0] ** 2 + summed[..., 1] ** 2) * (2 * np.pi * pulse * width))

    defocus = np.clip(np.abs(ranges - FOCUS_MM) / FOCUS_MM, 0, 1) ** 2
    power = through(waist) * (1 - defocus) + through(2 * waist) * defocus
    return np.asarray(power + 10 ** rng.uniform(-3.8, -3.2) * cv2.blur(power, (5, 25)), np.float32)
