"""What the scanner shows: the echoes scan-converted, with a banner, a ruler and perhaps a trace."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from sonoeye_runtime.arrays import Flags, Floats, Pixels
from sonoeye_runtime.box import Box
from sonoeye_training.simulator.acoustics import LINES, Echoes, Probe

_SIZES = ((640, 480), (600, 560), (720, 540), (560, 600), (800, 600))
_BANNER, _MARGIN = 44, 30
_TRACE_LINE, _TRACE_FILL = (240, 80, 35), (90, 28, 12)


@dataclass(frozen=True)
class Scanner:
    """One machine, as it was set for one eye."""

    probe: Probe
    width: int
    height: int
    fan_grey: int
    shows_trace: bool

    @property
    def mm_per_pixel(self) -> float:
        across, down = self.width - 2 * _MARGIN, self.height - _BANNER - _MARGIN
        if self.probe.sector:
            return self.probe.depth_mm / across
        return max(self.probe.depth_mm / down, 2 * self.probe.spread / across)

    @property
    def region(self) -> Box:
        """The part of the screen that shows tissue."""
        if self.probe.sector:
            return Box(_MARGIN, _BANNER, self.width - _MARGIN, self.height - _MARGIN)
        half = int(self.probe.spread / self.mm_per_pixel)
        bottom = _BANNER + int(self.probe.depth_mm / self.mm_per_pixel)
        return Box(self.width // 2 - half, _BANNER, self.width // 2 + half, bottom)


@dataclass(frozen=True)
class Screen:
    pixels: Pixels
    masks: dict[str, Flags]
    regions: tuple[Box, ...]
    """Where it shows tissue: one for each pane."""


def draw_scanner(rng: np.random.Generator, *, least_depth_mm: float = 0) -> Scanner:
    sector = rng.random() < 0.7
    depths = (36, 40, 40, 40, 45, 50, 60) if sector else (34, 36, 40, 45, 50)
    depth = rng.choice([depth for depth in depths if depth >= least_depth_mm])
    spread = np.radians(rng.choice([26, 28, 30])) if sector else rng.choice([14, 16, 19])
    width, height = _SIZES[rng.integers(len(_SIZES))]
    return Scanner(
        Probe(sector, float(spread), float(depth)),
        width,
        height,
        fan_grey=int(rng.integers(12, 62) if sector else rng.integers(8, 24)),
        shows_trace=sector and rng.random() < 0.3,
    )


def display(echoes: Echoes, scanner: Scanner, banner: tuple[str, str]) -> Screen:
    region = scanner.region

    def scan_converted(lines: Pixels) -> Pixels:
        screen = np.zeros((scanner.height, scanner.width), np.uint8)
        lookup = _lookup(scanner.probe, region, scanner.mm_per_pixel)
        region.cut(screen)[:] = cv2.remap(lines, *lookup, cv2.INTER_LINEAR)
        return screen

    grey = scanner.fan_grey + echoes.brightness * (255 - scanner.fan_grey)
    pixels = scan_converted(grey.astype(np.uint8))
    for row, text in enumerate(banner):
        cv2.putText(pixels, text, (8, 15 + 17 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.42, 220)
    _draw_ruler(pixels, scanner)
    if scanner.shows_trace:
        pixels = _with_trace(pixels, echoes.brightness[LINES // 2], region)
    masks = {name: scan_converted(mask) > 127 for name, mask in echoes.masks.items()}
    return Screen(pixels, masks, (region,))


def split_screen(panes: Sequence[Screen], columns: int) -> Screen:
    """Screens of one size, tiled row by row."""
    height, width = panes[0].pixels.shape[:2]
    shape = (height * -(-len(panes) // columns), width * columns)
    pixels = np.zeros(shape + panes[0].pixels.shape[2:], np.uint8)
    masks = {name: np.zeros(shape, bool) for pane in panes for name in pane.masks}
    regions: list[Box] = []
    for index, pane in enumerate(panes):
        left, top = index % columns * width, index // columns * height
        place = Box(0, 0, width, height).moved(left, top)
        place.cut(pixels)[:] = pane.pixels
        for name, mask in pane.masks.items():
            place.cut(masks[name])[:] = mask
        regions += [region.moved(left, top) for region in pane.regions]
    return Screen(pixels, masks, tuple(regions))


@lru_cache(maxsize=4)
def _lookup(probe: Probe, region: Box, mm_per_pixel: float) -> tuple[Floats, Floats]:
    """Sector probes are drawn at the left, linear ones at the top."""
    down = np.arange(region.height, dtype=np.float32)[:, None] * mm_per_pixel
    right = np.arange(region.width, dtype=np.float32)[None, :] * mm_per_pixel
    x, y = (right, down) if probe.sector else (down, right)
    sample, line = probe.sample_and_line(*np.broadcast_arrays(x, y - y.mean()))
    return np.ascontiguousarray(sample), np.ascontiguousarray(line)


def _draw_ruler(pixels: Pixels, scanner: Scanner) -> None:
    region = scanner.region
    for mm in range(0, int(scanner.probe.depth_mm) + 1, 5):
        offset, length = round(mm / scanner.mm_per_pixel), 3 if mm % 10 else 6
        if scanner.probe.sector:
            x, y = region.left + offset, region.bottom + 8
            tick_end, label = (x, y + length), (x - 6, y + 18)
        else:
            x, y = region.right + 8, region.top + offset
            tick_end, label = (x + length, y), (x + 9, y + 4)
        cv2.line(pixels, (x, y), tick_end, 150)
        if mm % 10 == 0:
            cv2.putText(pixels, str(mm), label, cv2.FONT_HERSHEY_SIMPLEX, 0.33, 170)


def _with_trace(grey: Pixels, line: Floats, region: Box) -> Pixels:
    """The A-scan of the middle line, along the foot of the picture."""
    x = np.linspace(region.left, region.right - 1, len(line))
    trace = np.c_[x, region.bottom - 1 - region.height * (0.04 + 0.17 * line)].astype(np.int32)
    feet = [[region.right - 1, region.bottom - 1], [region.left, region.bottom - 1]]
    fill = np.zeros((*grey.shape, 3), np.uint8)
    cv2.fillPoly(fill, [np.vstack([trace, feet]).astype(np.int32)], _TRACE_FILL)
    pixels = cv2.add(cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), fill)
    return cv2.polylines(pixels, [trace], False, _TRACE_LINE)
