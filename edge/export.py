"""Labelled eyes as training data: cropped scans under pseudonyms, and their labels."""

import csv
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydicom.dataset import Dataset

from dicom_node.accepted import PHOTOGRAPH_CLASSES
from dicom_node.anonymous import anonymous_views
from edge.assessment.exam import ExamImage
from edge.store.database import Store
from edge.store.exports import note_export
from edge.store.site_labels import SiteEye, Source, site_eyes, stored_images
from sonoeye_runtime.categories import NORMAL, Eye, by_rank
from sonoeye_runtime.clinic_reports.site_phrases import NO_PHRASES, SitePhrases
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.trained_on import study_pseudonym

_COLUMNS = (
    *("path", "patient_id", "study", "eye", "age", "eye_findings", "label_source"),
    *("split", "synthetic"),
)
_OLDEST = 90
"""A greater age could identify a patient."""


@dataclass
class Exported:
    views: int = 0
    eyes: Counter[Source] = field(default_factory=Counter)
    unclear_eyes: int = 0
    images_without_scan: int = 0


def export_labels(
    db: Store,
    folder: Path,
    actor: str,
    site_phrases: SitePhrases = NO_PHRASES,
    held_out: float = 0,
    progress: Callable[[list[SiteEye]], Iterable[SiteEye]] = iter,
) -> Exported:
    """A report's text names the patient, so only its labels go."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    rows, exams, done, eyes = [], set(), Exported(), list(site_eyes(db, site_phrases))
    findings = defaultdict[tuple[str, Eye], set[str]](set)
    for eye in eyes:  # a clinician may have said that the images with no side are of this eye too
        findings[eye.exam.id, eye.side].update(eye.labels)
    for eye in progress(eyes):
        labels = by_rank(findings[eye.exam.id, eye.side] - {NORMAL}) or [NORMAL]
        images = stored_images(db, eye) if eye.labels else []
        own = list(_write_views(folder, eye, labels, images, held_out, done))
        done.eyes[eye.source] += bool(own)
        done.unclear_eyes += not eye.labels
        rows += own
        exams.add(eye.exam.id)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *rows])
    note_export(db, exams, actor)
    return done


def _write_views(
    folder: Path,
    eye: SiteEye,
    findings: list[str],
    images: list[ExamImage],
    held_out: float,
    done: Exported,
) -> Iterator[list[object]]:
    exam = f"p-{eye.patient}", study_pseudonym(eye.exam.id), eye.side
    labels = ";".join(findings), eye.source, "test" if eye.is_held_out(held_out) else ""
    for image in images:
        header, before = image.header, done.views
        age = "" if header.age is None else int(min(header.age, _OLDEST))
        for pane, scan in _scans(image, eye.eye):
            name = f"{eye.exam.id}-{image.source}-{pane}.dcm"
            scan.save_as(folder / name, enforce_file_format=True)
            done.views += 1
            yield [name, *exam, age, *labels, "yes" if header.synthetic else "no"]
        done.images_without_scan += done.views == before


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
