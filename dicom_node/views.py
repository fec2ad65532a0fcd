"""Sorts a file's frames into views, each one pane of one eye, by the side on their screen."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import cv2

from dicom_node.header import Header
from dicom_node.laterality import Certainty
from dicom_node.reading import Frame, Reader
from dicom_node.screen_text import Line, read_line, read_text
from sonoeye_runtime.annotations import ScanKind, mentions, scan_kind, speaks_of_motion
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.scores import eye_of

_MAX_READINGS = 24
"""Of whole screens in one file. Later ones that need reading have no side."""
_CHANGED = 48
"""Grey levels by which some pixel of a label changes when it is retyped."""


@dataclass(frozen=True)
class ScreenSide:
    eye: Eye = Eye.UNKNOWN
    overrules_header: bool = False
    """The screen shows that the header's eye may not be this pane's."""


@dataclass(frozen=True)
class ViewId:
    number: int
    """From 1, in order of first appearance."""
    side: ScreenSide
    was_read: bool = False
    """Its first screen's text was read for the side, and so `kind` is known too."""
    kind: ScanKind | None = None

    def eye(self, header: Header) -> Eye:
        return eye_of(header.eye, self.side.eye, self.side.overrules_header)


def frames_by_view(
    reader: Reader, header: Header, *, reads_sides: bool = True
) -> Iterator[tuple[ViewId, Frame]]:
    """Yields each distinct frame with its view. A clip whose label is retyped has two views."""
    views: dict[tuple[int, ScreenSide], ViewId] = {}
    screens = _Screens(header)
    reads_sides = reads_sides and header.eye_certainty is not Certainty.CONFLICT
    for frame in reader.frames():
        side = screens.side_of(frame) if reads_sides else ScreenSide()
        was_read = screens.read_number == frame.number
        fresh = ViewId(len(views) + 1, side, was_read, screens.kind if was_read else None)
        yield views.setdefault((frame.pane, side), fresh), frame


@dataclass(frozen=True)
class _Label:
    box: Box
    eye: Eye
    """Unknown if it names both, or is hardly legible."""


@dataclass
class _Screens:
    """Reads the first screen of a file, and later ones only if their panes or labels change."""

    header: Header
    read_number: int = 0
    """Of the screen that was read last."""
    kind: ScanKind | None = None
    _labels: list[_Label] = field(default_factory=list)
    _read_from: Pixels | None = None
    _panes: set[int] = field(default_factory=set)
    _readings: int = 0

    def side_of(self, frame: Frame) -> ScreenSide:
        firm = self.header.eye_certainty is Certainty.FIRM
        if firm and not frame.neighbours:
            return ScreenSide()
        if frame.number != self.read_number and (
            frame.pane not in self._panes or self._retyped(frame)
        ):
            self._read(frame)
        self._panes.add(frame.pane)
        eye = _side_of(frame.crop, frame.neighbours, self._labels)
        named = {label.eye for label in self._labels} - {Eye.UNKNOWN}
        # No header can be true of a whole screen whose panes name both eyes.
        contradicted = len(named) > 1 if firm else bool(named - {self.header.eye})
        if firm and not contradicted:
            return ScreenSide()
        return ScreenSide(eye, contradicted and self.header.eye not in (eye, Eye.UNKNOWN))

    def _read(self, frame: Frame) -> None:
        self._readings += 1
        self.read_number, self._read_from = frame.number, frame.pixels
        panes = [frame.crop, *frame.neighbours]
        lines = text_around(frame.pixels, panes) if self._readings <= _MAX_READINGS else []
        self.kind = scan_kind(line.text for line in lines)
        in_motion = any(speaks_of_motion(line.text) for line in lines)
        self._labels = [label for line in lines if (label := self._label(line, in_motion))]

    def _retyped(self, frame: Frame) -> bool:
        earlier, self._read_from = self._read_from, frame.pixels
        return any(
            cv2.absdiff(label.box.cut(earlier), label.box.cut(frame.pixels)).max() > _CHANGED
            and self._label(read_line(frame.pixels, label.box), in_motion=False) != label
            for label in self._labels
            if earlier is not None and frame.pixels is not earlier
        )

    def _label(self, line: Line, in_motion: bool) -> _Label | None:
        people = (self.header.details.get(k, "") for k in ("PatientName", "ReferringPhysicianName"))
        names = re.findall(r"\w+", " ".join(people).lower())
        eyes = {mention.eye for mention in mentions(line.text, names=names, in_motion=in_motion)}
        sure = len(eyes) == 1 and line.is_legible
        return _Label(line.box, eyes.pop() if sure else Eye.UNKNOWN) if eyes else None


def text_around(screen: Pixels, panes: Sequence[Box]) -> list[Line]:
    """Reads the screen, or on a large page only the part around its scans."""
    scans = Box.around(panes)
    part = scans.grown(max(scans.width, scans.height)).within(Box.of(screen))
    lines = read_text(part.cut(screen)) or []
    return [replace(line, box=line.box.moved(part.left, part.top)) for line in lines]


def _side_of(pane: Box, neighbours: Sequence[Box], labels: Sequence[_Label]) -> Eye:
    """The one side that all of the pane's labels give, if at least one is clearly its own."""
    own = _by_layout(pane, neighbours, labels)
    eyes = {label.eye for label in own}
    for label in () if own else labels:
        here = _distance(label.box, pane)
        elsewhere = min((_distance(label.box, other) for other in neighbours), default=math.inf)
        if 2 * here < elsewhere:
            own.append(label)
        if here <= 2 * elsewhere:
            eyes.add(label.eye)
    return eyes.pop() if own and len(eyes) == 1 else Eye.UNKNOWN


def _by_layout(pane: Box, neighbours: Sequence[Box], labels: Sequence[_Label]) -> list[_Label]:
    """The pane's label, if every pane has one in the same place, however near another pane."""
    if not neighbours or len(labels) != len(neighbours) + 1:
        return []
    steps = [
        (other.centre[0] - pane.centre[0], other.centre[1] - pane.centre[1]) for other in neighbours
    ]

    def repeats(label: _Label, step: tuple[float, float]) -> bool:
        expected = label.box.centre[0] + step[0], label.box.centre[1] + step[1]
        reach = 0.25 * min(math.hypot(*step) for step in steps)
        return any(math.dist(other.box.centre, expected) < reach for other in labels)

    return [label for label in labels if all(repeats(label, step) for step in steps)]


def _distance(label: Box, pane: Box) -> float:
    x, y = label.centre
    return math.hypot(max(pane.left - x, 0, x - pane.right), max(pane.top - y, 0, y - pane.bottom))
