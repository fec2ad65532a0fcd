"""Each exam's result beside its labels, reduced to the little that the figures need."""

from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from dicom_node.reading import read_frames
from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.assessment import Assessment, EyeAssessment
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.categories import CATEGORIES, NORMAL, AgeGroup, highest_tier
from sonoeye_runtime.decision import AttnMIL, finding_probabilities
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.pictures.heatmaps import influence
from sonoeye_runtime.scores import ScoredFrame, View
from sonoeye_training.datasets.samples import UNCATEGORISED, DataError, DataSet, Labels, Sample
from sonoeye_training.progress import say

_MOST_ON_THE_MAP = 1500


@dataclass(frozen=True)
class Exam:
    samples: list[int]
    images: list[View]
    assessment: Assessment
    without_age: Assessment


@dataclass(frozen=True, slots=True)
class Unit:
    """An eye, or in the paper's cascade a patient's exam."""

    patient: str
    age: AgeGroup
    truth: Labels
    score: float | None
    tier: int | None
    tier_without_age: int | None

    @property
    def abnormal(self) -> bool:
        return self.truth != (NORMAL,)

    @property
    def true_tier(self) -> int | None:
        return None if UNCATEGORISED in self.truth else highest_tier(self.truth)


@dataclass(frozen=True, slots=True)
class SeenEye:
    unit: Unit
    study: str
    result: EyeAssessment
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
        pairs = list(zip(exam.samples, exam.images, strict=True))
        for index, image in pairs:
            self._add_image(self.dataset.samples[index], image)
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
            unit = Unit(first.patient, age, truth, eye.abnormality, eye.tier, ageless.tier)
            self.eyes.append(SeenEye(unit, first.study, eye, probabilities))
            cascade += [(eye, ageless)] if frames else []
        if cascade and (truth := self.dataset.eye_labels(exam.samples)):
            score = max(eye.abnormality or 0 for eye, _ in cascade)
            tiers = (_cascade_tier(eyes) for eyes in zip(*cascade, strict=True))
            self.exams.append(Unit(first.patient, age, truth, score, *tiers))

    def _add_image(self, sample: Sample, image: View) -> None:
        frames, top, peaks = image.scores.frames, tuple[str, ...](), tuple[float, ...]()
        if frames:
            order = np.argsort(-np.mean([frame.probabilities for frame in frames], axis=0))
            top = tuple(list(CATEGORIES)[column] for column in order[:3])
            peaks = self._peak_distances(sample, frames[0]) if sample.masks else ()
            if sample.findings and len(self.embeddings) < _MOST_ON_THE_MAP:
                self.embeddings.append((sample.findings[0], np.array(frames[0].embedding)))
        seen = SeenImage(sample.patient, sample.findings, image.scores.left_out, top, peaks)
        self.images.append(seen)

    def _peak_distances(self, sample: Sample, frame: ScoredFrame) -> tuple[float, ...]:
        local = [
            n for n in sample.findings if n in self.manifest.findings and not CATEGORIES[n].diffuse
        ]
        if not local or not (scale := read_frames(self.dataset.folder / sample.file).mm_per_pixel):
            return ()
        distances = []
        with np.load(self.dataset.folder / sample.masks) as masks:
            for name in filter(masks.__contains__, local):
                *_, (x, y) = cv2.minMaxLoc(influence(frame, name))
                lesion = np.argwhere(masks[name]) - (frame.crop.top + y, frame.crop.left + x)
                distances += [scale * float(np.hypot(*lesion.T).min())] if len(lesion) else []
        return tuple(distances)


def _cascade_tier(eyes: tuple[EyeAssessment, ...]) -> int:
    """The paper's rule: a patient who screens normal stays normal, and the rest go by AttnMIL."""
    if not any(eye.screens_abnormal for eye in eyes):
        return 1
    named = [finding for eye in eyes for finding in eye.findings]
    named += [finding for eye in eyes if eye.shows_possible for finding in eye.possible]
    return highest_tier(finding.id for finding in named if finding.probability >= 0.5)
