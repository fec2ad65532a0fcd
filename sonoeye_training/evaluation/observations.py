"""Each exam's result beside its labels, reduced to the little that the figures need."""

from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from dicom_node.reading import Reader
from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.assessment import Assessment, EyeAssessment
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.categories import CATEGORIES, highest_tier
from sonoeye_runtime.decision import AttnMIL, finding_probabilities
from sonoeye_runtime.figures.eyes import Unit, given_tier
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.pictures.heatmaps import influence
from sonoeye_runtime.scores import ScoredFrame, View
from sonoeye_training.datasets.masks import mask_of, read_masks
from sonoeye_training.datasets.samples import DataError, DataSet, Labels, Sample
from sonoeye_training.progress import say

_MOST_ON_THE_MAP = 1500


@dataclass(frozen=True)
class Exam:
    samples: list[int]
    images: list[tuple[View, ...]]
    """The views of each sample."""
    assessment: Assessment
    without_age: Assessment


@dataclass(frozen=True, slots=True)
class SeenEye:
    unit: Unit
    study: str
    result: EyeAssessment
    tier_without_age: int | None
    probabilities: Floats | None
    """AttnMIL's, for each of the bundle's findings."""


@dataclass(frozen=True, slots=True)
class SeenImage:
    patient: str
    truth: Labels
    left_out: Reason | None
    top: tuple[str, ...]
    peak_mm: tuple[float, ...]
    """From each local finding's lesion to the peak of its heatmap."""


def rows_to_score(dataset: DataSet, split: str | None, manifest: Manifest) -> DataSet:
    if split is None and dataset.checksum() == manifest.training.data_checksum:
        say("The bundle was trained on this data, so only its test split is scored.")
        split = "test"
    samples = [sample for sample in dataset.samples if split in (None, sample.split)]
    if not samples:
        raise DataError(
            f"no row is in the split '{split}': evaluate on patients that training never saw"
        )
    return replace(dataset, samples=samples)


@dataclass
class Observations:
    dataset: DataSet
    manifest: Manifest
    attnmil: AttnMIL
    eyes: list[SeenEye] = field(default_factory=list)
    exams: list[Unit] = field(default_factory=list)
    images: list[SeenImage] = field(default_factory=list)
    embeddings: list[tuple[str, Any]] = field(default_factory=list)

    def add(self, exam: Exam) -> None:
        pairs = []
        for index, views in zip(exam.samples, exam.images, strict=True):
            self._add_image(self.dataset.samples[index], views)
            pairs += [(index, view) for view in views]
        first, age = self.dataset.samples[exam.samples[0]], exam.assessment.age_group
        cascade = []
        for eye, ageless in zip(exam.assessment.eyes, exam.without_age.eyes, strict=True):
            own = [(index, image) for index, image in pairs if image.eye is eye.eye]
            if not (truth := self.dataset.eye_labels(index for index, _ in own)):
                continue
            frames = [frame for _, image in own for frame in image.scores.frames]
            found = (
                finding_probabilities(frames, age, self.manifest, self.attnmil) if frames else []
            )
            by_id = {finding.id: finding.probability for finding in found}
            probabilities = np.array([by_id[n] for n in self.manifest.findings]) if frames else None
            unit = Unit(
                first.patient, age, truth, eye.abnormality, given_tier(eye), given_tier(ageless)
            )
            self.eyes.append(SeenEye(unit, first.study, eye, ageless.tier, probabilities))
            cascade += [(eye, ageless)] if frames else []
        if cascade and (truth := self.dataset.eye_labels(exam.samples)):
            score = max(eye.abnormality or 0 for eye, _ in cascade)
            reporting = self.manifest.thresholds.reporting
            tiers = (_cascade_tier(eyes, reporting) for eyes in zip(*cascade, strict=True))
            self.exams.append(Unit(first.patient, age, truth, score, *tiers))

    def _add_image(self, sample: Sample, views: tuple[View, ...]) -> None:
        frames = [frame for view in views for frame in view.scores.frames]
        top, peaks = tuple[str, ...](), tuple[float, ...]()
        if frames:
            rows = np.array([frame.probabilities for frame in frames])
            order = np.argsort(-np.r_[rows[:, :-1].max(0), rows[:, -1].min()])
            top = tuple(list(CATEGORIES)[column] for column in order[:3])
            peaks = self._peak_distances(sample, frames) if sample.masks else ()
            if sample.findings and len(self.embeddings) < _MOST_ON_THE_MAP:
                telling = max(frames, key=lambda frame: frame.abnormality)
                self.embeddings.append((sample.findings[0], np.array(telling.embedding)))
        left_out = next((view.scores.left_out for view in views if view.scores.left_out), None)
        self.images.append(SeenImage(sample.patient, sample.findings, left_out, top, peaks))

    def _peak_distances(self, sample: Sample, frames: list[ScoredFrame]) -> tuple[float, ...]:
        """Measures the frame that a report would show. One without the lesion is a miss."""
        masks = read_masks(path := self.dataset.folder / sample.masks)
        local = [n for n in self.manifest.findings if n in masks and not CATEGORIES[n].diffuse]
        reader, distances = Reader(self.dataset.folder / sample.file), []
        if not local or not (first := next(reader.frames(), None)) or not reader.mm_per_pixel:
            return ()
        for name in local:
            frame = max(frames, key=lambda frame: frame.probability(name))
            *_, (x, y) = cv2.minMaxLoc(influence(frame, name))
            mask = mask_of(masks[name], frame.number, first.pixels.shape[:2], path)
            offsets = np.argwhere(frame.crop.cut(mask)) - (y, x)
            distances.append(reader.mm_per_pixel * float(np.hypot(*offsets.T).min(initial=np.inf)))
        return tuple(distances)


def _cascade_tier(eyes: tuple[EyeAssessment, ...], reporting: float) -> int:
    """The paper's rule: a patient who screens normal stays normal, and the rest go by AttnMIL."""
    if not any(eye.screens_abnormal for eye in eyes):
        return 1
    named = [finding for eye in eyes for finding in eye.findings]
    named += [finding for eye in eyes if eye.shows_possible for finding in eye.possible]
    return highest_tier(finding.id for finding in named if finding.probability >= reporting)
