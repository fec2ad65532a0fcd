"""Reviewed exams as training data: cropped scans under pseudonyms, and their labels."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydicom.dataset import Dataset

from dicom_node.accepted import PHOTOGRAPH_CLASSES
from dicom_node.anonymous import anonymous_views
from edge.assessment.exam import ExamImage
from edge.store.database import Store
from edge.store.reviews import reviewed_eyes
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import LeftOutError

_COLUMNS = ("path", "patient_id", "study", "eye", "age", "eye_findings", "synthetic")
_OLDEST = 90
"""A greater age could identify a patient."""


def export_reviews(db: Store, folder: Path) -> tuple[int, int]:
    """Returns how many views were written, and how many images had no scan to write."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    rows: list[list[object]] = []
    without_scan = 0
    for eye in reviewed_eyes(db):
        review = eye.review
        for image in eye.images:
            header, before = image.header, len(rows)
            age = "" if header.age is None else int(min(header.age, _OLDEST))
            labels = review.side, age, review.findings, "yes" if header.synthetic else "no"
            for pane, scan in _scans(image, review.eye):
                name = f"{review.exam_id}-{image.source}-{pane}.dcm"
                scan.save_as(folder / name, enforce_file_format=True)
                rows.append([name, f"p-{eye.patient}", f"s-{review.exam_id}", *labels])
            without_scan += len(rows) == before
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *rows])
    return len(rows), without_scan


def _scans(image: ExamImage, eye: Eye) -> Iterator[tuple[int, Dataset]]:
    """A photograph can identify its patient, so one goes only if the model took it for a B-scan."""
    assert image.path
    photograph = image.header.sop_class in PHOTOGRAPH_CLASSES
    others = {
        view.pane
        for view in image.scored.views
        if (view.left_out and view.left_out.is_other_kind) or (photograph and not view.frames)
    }
    with suppress(LeftOutError):
        yield from (
            view for view in anonymous_views(image.path, image.header, eye) if view[0] not in others
        )
