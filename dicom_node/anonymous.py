"""A file's scans as new DICOM images, without its header or any text from its screen."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.tag import Tag

from dicom_node.header import Header
from dicom_node.reading import Frame, Reader
from dicom_node.regions import region_item
from dicom_node.screen_text import MAX_SIDE, find_text, read_line
from dicom_node.views import ViewId, frames_by_view
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.colour_overlays import filled
from sonoeye_runtime.preprocessing import grey
from sonoeye_runtime.quality import has_speckle

_CONTEXT = 48
"""Pixels around the scan that are searched too, so that a name cut by its edge is still text."""
_COARSE, _FINE = MAX_SIDE // 2, MAX_SIDE * 7 // 8
_WORD = re.compile(r"[^\W\d]\w|\w[^\W\d]|\d{3}")
"""More than a ruler's number."""
_LEAST_SCORE = 0.3
_THOROUGH_EVERY = 10


def anonymous_views(path: Path, header: Header, eye: Eye) -> Iterator[tuple[int, Dataset]]:
    """Yields the number of each view of this eye, and one image of all its distinct frames."""
    scans: dict[ViewId, list[Pixels]] = defaultdict(list)
    lasting: dict[ViewId, Pixels] = {}
    for view, frame in frames_by_view(Reader(path), header):
        if view.eye(header) is not eye or frame.fault or not has_speckle(frame.scan):
            continue
        if len(scans[view]) % _THOROUGH_EVERY == 0:
            holes = lasting[view] = text_mask(frame)
        else:  # text stays where it is, so between thorough searches a quick one will do
            holes = lasting[view] | text_mask(frame, thorough=False)
        scans[view].append(filled(frame.scan, frame.crop.cut(holes)))
    for view, frames in scans.items():
        yield view.number, anonymous_scan(_stacked(frames), synthetic=header.synthetic)


def text_mask(frame: Frame, *, thorough: bool = True) -> Pixels:
    """Marks on the screen whatever looks like text, on the frame's scan or next to it."""
    part = frame.crop.grown(_CONTEXT).within(Box.of(frame.pixels))
    pixels, holes = part.cut(frame.pixels), np.zeros(frame.pixels.shape[:2], np.uint8)
    finer = [(pixels, _FINE), (_sharp_edges(grey(pixels)), _FINE)] if thorough else []
    for picture, side in [(pixels, _COARSE), *finer]:
        for box in find_text(picture, side=side, least_score=_LEAST_SCORE):
            line, (height, length) = read_line(picture, box), sorted((box.width, box.height))
            if _WORD.search(line.text):
                box = _whole_line(box, grey(pixels))
            elif height > 0.06 * max(pixels.shape) and length < 3.5 * height:
                continue  # a lesion: too stout for a line, even in a script that cannot be read
            box.grown(2).moved(part.left, part.top).within(part).cut(holes)[:] = 1
    return holes


def anonymous_scan(pixels: Pixels, *, synthetic: bool) -> Dataset:
    """A still or a clip, in grey or RGB."""
    scan = Dataset()
    scan.file_meta = FileMetaDataset()
    scan.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    scan.SOPClassUID, scan.Modality = uid.UltrasoundImageStorage, "US"
    scan.StudyInstanceUID, scan.SeriesInstanceUID = uid.generate_uid(None), uid.generate_uid(None)
    scan.PatientIdentityRemoved = "YES"
    if synthetic:
        scan.SyntheticData = "YES"
    colour = "RGB" if pixels.shape[-1] == 3 else "MONOCHROME2"
    scan.set_pixel_data(np.ascontiguousarray(pixels), colour, 8)
    # All of it is tissue, so that it is not cropped a second time.
    scan.SequenceOfUltrasoundRegions = [region_item(Box(0, 0, scan.Columns, scan.Rows))]
    if "NumberOfFrames" in scan:
        scan.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
        scan.FrameTime, scan.FrameIncrementPointer = 0, Tag("FrameTime")
    return scan


def _sharp_edges(pixels: Pixels) -> Pixels:
    """Only the finest detail. Letters are sharper than speckle, even where they are as bright."""
    detail = np.abs(cv2.Laplacian(pixels, cv2.CV_32F))
    return cv2.convertScaleAbs(cv2.GaussianBlur(detail, (0, 0), 0.6), alpha=3)


def _whole_line(line: Box, pixels: Pixels) -> Box:
    """Lengthens a line over the bright tissue at its ends, where the detector may have lost it."""
    letter = max(3, line.height // 2)
    bright = (
        np.percentile(pixels[line.top : line.bottom], 75, axis=0) > 0.45 * line.cut(pixels).max()
    )
    bright[line.left : line.right] = True
    reach = np.convolve(bright, np.ones(2 * letter + 1), "full")[letter:-letter] > 0
    before, after = np.flatnonzero(~reach[: line.left]), np.flatnonzero(~reach[line.right :])
    left = int(before[-1]) if len(before) else 0
    right = line.right + int(after[0]) if len(after) else len(reach)
    return Box(left, line.top, right, line.bottom)


def _stacked(scans: list[Pixels]) -> Pixels:
    """One scan as it is, or several in the middle of frames that fit them all."""
    rows, columns = np.max([scan.shape for scan in scans], axis=0).tolist()
    clip = np.zeros((len(scans), rows, columns), np.uint8)
    for frame, scan in zip(clip, scans, strict=True):
        Box.of(scan).moved((columns - scan.shape[1]) // 2, (rows - len(scan)) // 2).cut(frame)[
            :
        ] = scan
    return clip if len(clip) > 1 else np.asarray(clip[0])
