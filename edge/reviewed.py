"""Reviewed exams as training data: cropped scans under pseudonyms, and their labels."""

import csv
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from dicom_node.anonymous import anonymous_scan
from dicom_node.header import Header
from dicom_node.reading import Frame, Reading, read_frames
from edge.store.database import Store
from edge.store.reviews import ReviewedEye, reviewed_eyes
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.preprocessing import grey
from sonoeye_runtime.quality import fault_of

_COLUMNS = ("path", "patient_id", "study", "eye", "age", "eye_findings", "synthetic")
_OLDEST = 90
"""A greater age could identify a patient."""
_MOST_OF_THE_SCREEN = 0.85
_PAPER = 128
"""Grey levels. A B-scan is mostly darker."""


def export_reviews(db: Store, folder: Path) -> tuple[int, int]:
    """How many frames were written, and how many were withheld because they may name a patient."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    rows, withheld = [], 0
    for eye in reviewed_eyes(db):
        review = eye.review
        for image, header, reading in _readings(eye):
            age = "" if header.age is None else int(min(header.age, _OLDEST))
            labels = review.side, age, review.findings, "yes" if header.synthetic else "no"
            for frame in (f for f in reading.frames if not fault_of(f.pixels, f.crop)):
                if not (reading.cropped_by_region or _is_cut_out(frame)):
                    withheld += 1
                    continue
                name = f"{review.exam_id}-{image}-{frame.number}.dcm"
                scan = anonymous_scan(frame.crop.cut(frame.pixels), synthetic=header.synthetic)
                scan.save_as(folder / name, enforce_file_format=True)
                rows.append([name, f"p-{eye.patient}", f"s-{review.exam_id}", *labels])
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *rows])
    return len(rows), withheld


def _readings(eye: ReviewedEye) -> Iterator[tuple[str, Header, Reading]]:
    for image in eye.images:
        assert image.path
        with suppress(LeftOutError):
            yield image.source, image.header, read_frames(image.path)


def _is_cut_out(frame: Frame) -> bool:
    """The crop has left the screen's banners behind, and is no printed page."""
    scan = grey(frame.crop.cut(frame.pixels))
    screen = math.prod(frame.pixels.shape[:2])
    return bool(scan.size <= _MOST_OF_THE_SCREEN * screen and np.median(scan) < _PAPER)
