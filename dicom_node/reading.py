"""One file to the distinct frames of each of its views, a frame at a time.

Serving, `analyze`, `inspect`, the export and training all come this way.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from pydicom.dataset import Dataset

from dicom_node import limits
from dicom_node.attributes import opened, text, value
from dicom_node.documents import pdf_screens
from dicom_node.exported import export_screens, is_export
from dicom_node.pixel_data import image_screens
from dicom_node.regions import mm_per_pixel, tissue_regions
from dicom_node.screens import Screen
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.colour_overlays import paint_out
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.panes import find_panes
from sonoeye_runtime.preprocessing import model_input
from sonoeye_runtime.quality import fault_of

MOST_HIDDEN = 0.15
"""Colour over more of a scan than this may hide a lesion, so the scan cannot clear an eye."""
_COMPARED_SIZE = 160
_SAME = 0.03
"""A near-repeat differs nowhere by more than this share of the scan's contrast."""


@dataclass(frozen=True)
class Frame:
    """One pane of one screen."""

    number: int
    """Of the frame or page in its file, from 1."""
    pane: int
    """From 1. A pane keeps its number along a clip; each page of a document has new ones."""
    pixels: Pixels
    """The whole screen, as the scanner showed it."""
    crop: Box
    neighbours: tuple[Box, ...]
    """The other panes on this screen."""
    scan: Pixels
    """The crop in grey, with any colour painted out."""
    hidden: float
    """The share of the scan that colour covered."""
    fault: Reason | None
    """Why it holds nothing to judge."""

    def model_input(self, size: int) -> Pixels:
        return model_input(self.scan, Box.of(self.scan), size)


@dataclass
class _Pane:
    number: int
    box: Box
    last_seen: Pixels | None = None


@dataclass
class Reader:
    """Reads one file. Its other fields are final once `frames` is exhausted."""

    path: Path
    synthetic: bool = False
    mm_per_pixel: float | None = None
    regions: list[Box] = field(default_factory=list)
    """Where the header says that tissue is."""
    total_frames: int = 0
    gap: LeftOutError | None = None
    """Why a part of the file was not read."""
    digest: str = ""
    """Of every screen as decoded, and so the same in each lossless syntax. Empty after a gap."""
    _dataset: Dataset = field(default_factory=Dataset)

    def frames(self) -> Iterator[Frame]:
        """Yields each pane of each screen, unless it nearly repeats the last one yielded of it.

        Raises `LeftOutError` if no screen can be read. Only a page of text yields nothing.
        """
        panes: list[_Pane] = []
        shape, numbered, count = None, 0, 0
        for screen, pixels, boxes in self._searched():
            if screen.is_page or pixels.shape[:2] != shape:
                panes, shape = [], pixels.shape[:2]
            free = list(panes)
            for box in boxes:
                pane = max(free, key=lambda pane: pane.box.overlap(box), default=None)
                if pane and pane.box.overlap(box) > 0.5:
                    free = [other for other in free if other is not pane]
                else:
                    panes.append(pane := _Pane(numbered := numbered + 1, box))
                scan, hidden = paint_out(box.cut(pixels))
                if _is_repeat(seen := _reduced(scan), pane.last_seen):
                    continue
                if (count := count + 1) > limits.DISTINCT_FRAMES:
                    detail = f"more than {limits.DISTINCT_FRAMES:,} distinct frames"
                    self.gap = LeftOutError(Reason.TOO_LARGE, detail)
                    return
                pane.box, pane.last_seen = box, seen
                others = tuple(other for other in boxes if other != box)
                fault = None if hidden > MOST_HIDDEN else fault_of(scan)
                yield Frame(screen.number, pane.number, pixels, box, others, scan, hidden, fault)

    def usable_frames(self) -> Iterator[Frame]:
        """Yields the frames that a model may judge or learn from."""
        return (frame for frame in self.frames() if not frame.fault)

    def scale_of(self, pane: Box) -> float | None:
        """Millimetres to a pixel, if the header states them for this pane of the last screen."""
        return mm_per_pixel(self._dataset, pane) if self.regions else None

    def screen(self, number: int) -> Pixels:
        """Decodes one frame or page, whole."""
        with _as_left_out(), self._opened() as (_, screens):
            for screen in screens:
                if screen.number == number:
                    return screen.decode()
        raise LeftOutError(Reason.UNREADABLE, f"it has no frame {number}")

    def _searched(self) -> Iterator[tuple[Screen, Pixels, list[Box]]]:
        """Yields each screen that decodes, and its panes. The first failure becomes the gap."""
        digest, decoded, last = hashlib.sha256(), 0, b""
        self.gap, self.digest = None, ""
        with self._noting_failure(), self._opened() as (dataset, screens):
            self.synthetic = text(dataset, "SyntheticData") == "YES"
            self.mm_per_pixel, self._dataset = mm_per_pixel(dataset), dataset
            for screen in screens:
                self.total_frames, pixels = screen.number, None
                with self._noting_failure():
                    pixels = np.ascontiguousarray(screen.decode())
                if pixels is None:
                    continue
                decoded += 1
                own = f"{pixels.shape}".encode() + hashlib.sha256(pixels.data).digest()
                digest.update(own)
                if own != last:
                    self.regions = tissue_regions(dataset, *pixels.shape[:2])
                    yield screen, pixels, find_panes(pixels, self.regions)
                last = own
        if not decoded:
            raise self.gap or LeftOutError(Reason.UNREADABLE, "it holds no frame")
        self.digest = "" if self.gap else digest.hexdigest()

    @contextmanager
    def _opened(self) -> Iterator[tuple[Dataset, Iterator[Screen]]]:
        if is_export(self.path):
            yield Dataset(), export_screens(self.path)
            return
        with opened(self.path) as (dataset, file):
            document = value(dataset, "EncapsulatedDocument")
            yield dataset, pdf_screens(document) if document else image_screens(dataset, file)

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            with _as_left_out():
                yield
        except LeftOutError as error:
            self.gap = self.gap or error


@contextmanager
def _as_left_out() -> Iterator[None]:
    try:
        yield
    except (LeftOutError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise LeftOutError(Reason.GONE) from error
    except Exception as error:  # damage surfaces as any error, and its text may quote the header
        detail = f"it cannot be decoded ({type(error).__name__})"
        raise LeftOutError(Reason.UNREADABLE, detail) from error


def _reduced(scan: Pixels) -> Pixels:
    """A copy in which compression's noise has averaged out, and a foreign body has not."""
    step = max(1, round(max(scan.shape) / _COMPARED_SIZE))
    return np.ascontiguousarray(cv2.blur(scan, (2 * step, 2 * step))[::step, ::step])


def _is_repeat(seen: Pixels, last: Pixels | None) -> bool:
    if last is None or seen.shape != last.shape:
        return False
    return bool(cv2.absdiff(seen, last).max() <= _SAME * np.ptp(last))
