"""Reviewed exams as training data: cropped scans under pseudonyms, and their labels."""

import csv
from collections.abc import Iterator
from pathlib import Path

from dicom_node.anonymous import anonymous_scan
from dicom_node.reading import read_frames
from edge.store.database import Row, Store
from edge.store.records import HEADER
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.quality import fault_of

_COLUMNS = ("path", "patient_id", "study", "eye", "age", "eye_findings", "synthetic")
_OLDEST = 90
"""A greater age could identify a patient."""

# A patient goes by the opaque id of their first exam, so that later exports agree with this one.
_REVIEWED = """
    SELECT reviews.*, first_value(id) OVER patients AS patient
    FROM exams LEFT JOIN reviews ON exams.id = exam_id
    WINDOW patients AS (
        PARTITION BY issuer, iif(patient_id = '', id, patient_id) ORDER BY received_at)"""


def export_reviews(db: Store, folder: Path) -> int:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    reviews = db.rows(f"SELECT * FROM ({_REVIEWED}) WHERE eye IS NOT NULL")
    rows = [row for review in reviews for row in _scans(db, review, folder)]
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *rows])
    return len(rows)


def _scans(db: Store, review: Row, folder: Path) -> Iterator[list[object]]:
    exam = review["exam_id"]
    query = "SELECT * FROM images WHERE exam_id = ? AND id <= ? AND is_scan AND file IS NOT NULL"
    for image in db.rows(query, exam, review["last_image"]):
        header = HEADER.validate_json(image["header"])
        if header.eye != review["eye"] or image["left_out"] == Reason.UNPLACED:
            continue
        try:
            frames = read_frames(db.objects / image["file"]).frames
        except LeftOutError:
            continue
        age = "" if header.age is None else int(min(header.age, _OLDEST))
        for frame in (frame for frame in frames if not fault_of(frame.pixels, frame.crop)):
            name = f"{exam}-{image['id']}-{frame.number}.dcm"
            scan = anonymous_scan(frame.crop.cut(frame.pixels), synthetic=header.synthetic)
            scan.save_as(folder / name, enforce_file_format=True)
            labels = review["side"], age, review["findings"], "yes" if header.synthetic else "no"
            yield [name, f"p-{review['patient']}", f"s-{exam}", *labels]
