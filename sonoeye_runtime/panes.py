"""Where the scans are on a screen: one, several side by side, or pictures on a printed page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from sonoeye_runtime.arrays import Floats, Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.preprocessing import grey
from sonoeye_runtime.quality import has_speckle

_SEARCH_SIZE = 256
"""Scans are looked for in a copy this long, where text is thinner than tissue on any screen."""
_SOLID = np.ones((5, 5), np.uint8)
_ALIKE = 0.7
"""The least ratio of two panes' widths, and of their heights."""
_MOST_GUTTERS = 5
_BESIDE, _STACKED = 2.2, 5
"""How much more a picture changes at a seam than nearby. Tissue too has sharp level edges."""
_BLACK = 8
_PAPER = 150
"""The grey level from which an even border is paper, or a program's window."""


def find_panes(pixels: Pixels, regions: Sequence[Box] = ()) -> list[Box]:
    """Returns a box around each scan, without banners, rulers and text, in reading order.

    `regions` are where the scanner says that tissue is. They give the exact edges, but they may
    name only one pane or span two, so the pixels are always searched too. A page that holds only
    text has no pane; any other screen has at least one.
    """
    screen = grey(pixels)
    panes = [
        pane.moved(picture.left, picture.top)
        for picture in ([Box.of(screen)] if regions else _pictures(screen))
        for pane in _Search(picture.cut(screen)).panes(regions)
    ]
    # A pane's row is that of the highest pane beside it.
    rows = {a: min(b.top for b in panes if b.bottom > a.top + a.height / 2) for a in panes}
    return sorted(panes, key=lambda pane: (rows[pane], pane.left))


def _pictures(screen: Pixels) -> list[Box]:
    """The whole screen, or if it is a page, each solid patch that is no flat logo or shading."""
    step = _step(screen)
    small = screen[::step, ::step]
    paper = np.median(rim := _rim(small))
    if paper < _PAPER or np.mean(np.abs(rim - paper) <= 3) < 0.6:
        return [Box.of(screen)]
    ink = cv2.morphologyEx((np.abs(small - paper) > 10).astype(np.uint8), cv2.MORPH_OPEN, _SOLID)
    patches: list[Box] = []
    for part in cv2.connectedComponentsWithStats(ink)[2][1:]:
        patch = _scaled(_box(part), step, screen)
        same = [other for other in patches if other.within(patch).area]
        patches = [other for other in patches if other not in same] + [Box.around([patch, *same])]
    least = 0.04 * max(screen.shape)
    exact = (_without_paper(screen, patch.grown(step), paper) for patch in patches)
    return [p for p in exact if min(p.width, p.height) >= least and has_speckle(p.cut(screen))]


def _without_paper(screen: Pixels, box: Box, paper: float) -> Box:
    box = box.within(Box.of(screen))
    ink = np.abs(box.cut(screen).astype(np.int16) - paper) > 10
    across, down = (np.flatnonzero(ink.mean(axis) >= ink.mean(axis).max() / 2) for axis in (0, 1))
    inner = Box(int(across[0]), int(down[0]), int(across[-1]) + 1, int(down[-1]) + 1)
    return inner.moved(box.left, box.top).grown(-1)


@dataclass(frozen=True)
class _Search:
    """One screen, and the panes in its solid parts. Boxes are in the screen's own pixels."""

    screen: Pixels

    @cached_property
    def step(self) -> int:
        return _step(self.screen)

    @cached_property
    def small(self) -> Pixels:
        return np.ascontiguousarray(self.screen[:: self.step, :: self.step])

    @cached_property
    def background(self) -> float:
        return min(float(np.percentile(_rim(self.small), 25)), 48)

    @cached_property
    def contrast(self) -> float:
        return float(cv2.medianBlur(self.small, 5).max()) - self.background

    @cached_property
    def solid(self) -> Pixels:
        """The echoes and their fans, at every `step`th pixel."""
        small, least = self.small, min(4, max(1, round(self.contrast / 40)))
        lit = (small > self.background + least).astype(np.uint8)
        opened = cv2.morphologyEx(lit, cv2.MORPH_OPEN, _SOLID, borderValue=0)
        _, labels, stats, _ = cv2.connectedComponentsWithStats(opened, connectivity=4)
        areas = np.array([0] + [p[4] * (not _is_bar(p, small.shape)) for p in stats[1:].tolist()])
        kept = (areas > 0) & (areas >= areas.max() / 10)
        # Where the fan is black, vitreous parts the small, bright lid from the orbit.
        orbits = [_box(stats[n]) for n in np.flatnonzero(kept) if not _is_convex(labels == n)]
        for n in np.flatnonzero(~kept & (areas > areas.max() / 150)):
            bright = small[labels == n].mean() - self.background > self.contrast / 4
            kept[n] = bright and any(_faces(_box(stats[n]), orbit) for orbit in orbits)
        solid: Pixels = kept.astype(np.uint8).take(np.asarray(labels, np.int32))
        return _with_membranes(solid, lit) if orbits and self.background < _BLACK else solid

    def panes(self, regions: Sequence[Box]) -> list[Box]:
        whole = Box.of(self.screen)
        if not regions:
            return self._split(self.solid, whole) or [whole]
        rest = self.solid.copy()
        for region in regions:
            self._cells(region.grown(self.step).within(whole)).cut(rest)[:] = 0
        rest = cv2.morphologyEx(rest, cv2.MORPH_OPEN, _SOLID, borderValue=0)
        stated = []
        for region in regions:
            inside = self._split(self.solid, region)
            stated += inside if len(inside) > 1 else [region]
        least = min(pane.area for pane in stated) / 5
        others = [
            pane
            for pane in self._split(rest, whole)
            if self._cells(pane).cut(rest).sum() * self.step**2 >= least * 0.5
            and pane.area >= least
            and not any(pane.within(region).area > 0.7 * pane.area for region in regions)
            and has_speckle(pane.cut(self.screen))
        ]
        found = self._split(self.solid, whole) if others else []
        if len(found) >= len(stated) + len(others) or any(
            other.grown(2 * self.step).within(pane).area
            and (other.overlap(pane) > 0.5 or not _are_alike([other, pane]))
            for other in others
            for pane in stated
        ):
            # The pixels tell as much, or a region cuts through a scan: it fixes only what it fits.
            return [next((pane for pane in stated if _fits(pane, box)), box) for box in found]
        return stated + others

    def _split(self, solid: Pixels, area: Box) -> list[Box]:
        """The most panes that the solid parts within the area can be cut into."""
        known: dict[Box, list[Box]] = {}

        def split(area: Box) -> list[Box]:
            cells = self._cells(area)
            left, top, width, height = cv2.boundingRect(cells.cut(solid))
            if not width:
                return []
            tight = Box(left, top, left + width, top + height).moved(cells.left, cells.top)
            box = _scaled(tight, self.step, self.screen).within(area)
            if box not in known:
                ways = (
                    [p for part in parts for p in split(part)] for parts in self._cuts(solid, box)
                )
                possible = (way for way in ways if self._are_panes(solid, way, box))
                known[box] = max(possible, key=_merit, default=[box])
            return known[box]

        return split(area)

    def _cuts(self, solid: Pixels, box: Box) -> Iterator[list[Box]]:
        """The ways to part the box: at an empty gutter, or where panes of one size touch."""
        cells = self._cells(box)
        square = cells.cut(solid)[: cells.height // 8 + 1].any(0).mean() > 0.85  # a linear probe's
        for axis, origin in ((0, cells.left), (1, cells.top)):
            lit = np.flatnonzero(cells.cut(solid).any(axis))
            widest = np.argsort(-np.diff(lit), kind="stable")[:_MOST_GUTTERS]
            for gutter in widest[np.diff(lit)[widest] > 1].tolist():
                start, end = int(lit[gutter]) + 1, int(lit[gutter + 1])
                if self._is_gutter(solid, cells, axis, start, end):
                    yield _parted(box, axis, [(origin + start) * self.step])
            lines, outline = _along(axis, box.cut(self.screen)), _along(axis, cells.cut(solid))
            for count in (2, 3):
                shape = lines.shape[1] / count / len(lines)
                if shape < 0.45 or len(lines) < 32:
                    continue
                if square:
                    start = box.top if axis else box.left
                    places = [
                        start + n for n in _seams(lines, count, _STACKED if axis else _BESIDE)
                    ]
                else:
                    places = [(origin + n) * self.step for n in _necks(outline, count)]
                if places:
                    yield _parted(box, axis, places)

    def _is_gutter(self, solid: Pixels, cells: Box, axis: int, start: int, end: int) -> bool:
        """Whether these empty lines are bare screen. A shadow is uneven, and has soft edges."""
        small, lit = _along(axis, cells.cut(self.small)), _along(axis, cells.cut(solid))
        low, level, high = np.percentile(small[:, start:end], [15, 50, 85])
        edges = small[:, max(0, start - 3) : start], small[:, end : end + 3]
        sharp = max(np.percentile(edge, 97) for edge in edges) - level > 0.25 * self.contrast
        sides = lit[:, :start], lit[:, end:]
        fans = all(map(_is_convex, sides)) or (axis and _repeat(sides))
        return bool(high - low <= 2 + 0.01 * self.contrast and (sharp or fans))

    def _are_panes(self, solid: Pixels, boxes: list[Box], whole: Box) -> bool:
        """Whether each is a scan, and none is just the lid or the orbit beside black vitreous."""
        if len(boxes) < 2 or not all(0.35 <= box.width / box.height <= 1.9 for box in boxes):
            return False
        if min(min(box.width, box.height) for box in boxes) < 0.08 * max(self.screen.shape):
            return False
        if _are_alike(boxes):
            return True
        sides = [max(box.width, box.height) for box in boxes]
        too_wide_for_one = whole.width > 1.9 * whole.height
        filled = all(_is_convex(self._cells(box).cut(solid)) for box in boxes)
        return min(sides) >= 0.4 * max(sides) and (filled or too_wide_for_one)

    def _cells(self, box: Box) -> Box:
        return Box(*(-(-edge // self.step) for edge in (box.left, box.top, box.right, box.bottom)))


def _seams(lines: Pixels, count: int, least: float) -> list[int]:
    """The columns at which so many equal panes touch, or none if the speckle runs on across one."""
    rows = lines[:: max(1, len(lines) // 160)].astype(np.int16)
    width, seams = rows.shape[1], []
    reach = max(6, width // 40)
    for middle in (width * n // count for n in range(1, count)):
        start = middle - reach - 12
        if start < 0:
            return []
        near = rows[:, start : middle + reach + 12]
        jumps, leaps = (_change(near, lag) for lag in (1, 5))
        at = 12 + int(jumps[12:-11].argmax())
        # A calliper's line makes a jump too, but the picture is the same on both its sides.
        usual = np.delete(jumps, range(at - 4, at + 5)), np.delete(leaps, range(at - 8, at + 5))
        across = leaps[at - 4 : at + 1].min()
        if jumps[at] < least * max(1.2, np.sort(usual[0])[-2]) or across < 1.2 * np.median(
            usual[1]
        ):
            return []
        near_field = _change(near[: len(near) // 3], 1)  # a shadow's edge starts deeper
        if least == _BESIDE and near_field[at] < 1.5 * np.median(near_field):
            return []
        seams.append(start + at + 1)
    return seams


def _change(rows: Pixels, lag: int) -> Floats:
    """How much each column differs from a later one, in all but the rows that a mark may cross."""
    differences = np.sort(np.abs(rows[:, lag:] - rows[:, :-lag]), axis=0)
    return np.asarray(differences[: 3 * len(rows) // 4].mean(0))


def _necks(outline: Pixels, count: int) -> list[int]:
    """The columns at which so many fans of one shape touch, tip to arc or corner to corner."""
    lit = outline.sum(0)
    reach, middles = len(lit) // 25, (len(lit) * n // count for n in range(1, count))
    necks = [m - reach + int(lit[m - reach : m + reach + 1].argmin()) for m in middles]
    narrow = lit[necks].max() < 0.5 * lit.max()
    return necks if narrow and _repeat(np.split(outline, necks, axis=1)) else []


def _repeat(outlines: Sequence[Pixels]) -> bool:
    """Whether they have one shape, as fans do. The two sides of a shadow mirror each other."""
    shapes = [
        cv2.resize(outline, (32, 32), interpolation=cv2.INTER_NEAREST) for outline in outlines
    ]
    return bool(np.all(shapes, axis=0).sum() > 0.75 * np.any(shapes, axis=0).sum())


def _along(axis: int, pixels: Pixels) -> Pixels:
    return pixels.T if axis else pixels


def _parted(box: Box, axis: int, places: list[int]) -> list[Box]:
    if axis:
        return [Box(box.left, a, box.right, b) for a, b in pairwise([box.top, *places, box.bottom])]
    return [Box(a, box.top, b, box.bottom) for a, b in pairwise([box.left, *places, box.right])]


def _merit(boxes: list[Box]) -> tuple[int, float]:
    """More panes, and then panes of one size."""
    return len(boxes), min(box.area for box in boxes) / max(box.area for box in boxes)


def _are_alike(boxes: list[Box]) -> bool:
    widths, heights = [box.width for box in boxes], [box.height for box in boxes]
    return min(widths) >= _ALIKE * max(widths) and min(heights) >= _ALIKE * max(heights)


def _with_membranes(solid: Pixels, lit: Pixels) -> Pixels:
    """Adds the thin echoes that hang on the solid ones. With no fan, nothing else holds them in."""
    thin = cv2.erode(lit, np.ones((2, 2), np.uint8)) | solid
    labels = np.asarray(cv2.connectedComponents(thin)[1], np.int32)
    return np.isin(labels, np.unique(labels[solid > 0])).astype(np.uint8)


def _faces(part: Box, orbit: Box) -> bool:
    """Whether a part lies where the probe would: on the orbit's axis, within a globe or two."""
    across = abs(part.left + part.right - orbit.left - orbit.right) < 0.3 * orbit.width
    down = abs(part.top + part.bottom - orbit.top - orbit.bottom) < 0.3 * orbit.height
    near = part.within(orbit.grown(max(orbit.width, orbit.height))).area > 0
    return (across or down) and near and 1 / 4 < part.width / part.height < 4


def _fits(region: Box, found: Box) -> bool:
    return region.within(found).area >= 0.85 * found.area


def _is_convex(solid: Pixels) -> bool:
    """Whether it is a whole fan or rectangle."""
    return bool(
        solid.sum()
        >= 0.93
        * cv2.contourArea(cv2.convexHull(cv2.findNonZero(np.ascontiguousarray(solid, np.uint8))))
    )


def _is_bar(part: list[int], shape: tuple[int, ...]) -> bool:
    """A banner or a side panel: a thin, filled rectangle along a whole edge of the screen."""
    left, top, width, height, area = part
    rows, columns = shape
    at_top_or_foot = top < 0.03 * rows or top + height > 0.97 * rows
    at_side = left < 0.03 * columns or left + width > 0.97 * columns
    banner = at_top_or_foot and width > 0.9 * columns and height < 0.2 * rows
    panel = at_side and height > 0.8 * rows and width < 0.2 * columns and width < 0.35 * height
    return (banner or panel) and area > 0.8 * width * height


def _box(stats: Pixels) -> Box:
    left, top, width, height, _ = stats.tolist()
    return Box(left, top, left + width, top + height)


def _step(screen: Pixels) -> int:
    return max(1, round(min(max(screen.shape), 1.8 * min(screen.shape)) / _SEARCH_SIZE))


def _rim(screen: Pixels) -> Pixels:
    return np.concatenate([screen[0], screen[-1], screen[:, 0], screen[:, -1]])


def _scaled(cells: Box, step: int, screen: Pixels) -> Box:
    edges = (cells.left, cells.top, cells.right, cells.bottom)
    return Box(*(edge * step for edge in edges)).within(Box.of(screen))
