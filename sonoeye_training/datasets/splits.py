"""Which patients teach, and which check what was learnt. No patient does both in one fold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from sonoeye_runtime.categories import FINDINGS, NORMAL
from sonoeye_training.datasets.samples import DataError, DataSet

FOLDS = 5
MIN_PATIENTS = FOLDS


@dataclass(frozen=True)
class Fold:
    """Eyes, each as the indices of its samples."""

    training: list[list[int]]
    held_out: list[list[int]]


def training_eyes(
    dataset: DataSet, is_usable: Callable[[int], object] = lambda _: True
) -> list[list[int]]:
    """Lists the eyes outside the test split, with their usable images, if any is labelled."""
    splits, samples = _stated_splits(dataset), dataset.samples
    eyes = (eye for eye in dataset.eyes() if splits.get(samples[eye[0]].patient) != "test")
    usable = (list(filter(is_usable, eye)) for eye in eyes)
    return [e for e in usable if any(samples[n].findings or samples[n].eye_findings for n in e)]


def cross_folds(dataset: DataSet, eyes: list[list[int]], seed: int) -> list[Fold]:
    """Holds each patient out once, so that every eye both teaches and validates."""
    patients = _dealt(dataset, eyes, seed)
    return [_fold(dataset, eyes, set(patients[start::FOLDS])) for start in range(FOLDS)]


def single_fold(dataset: DataSet, eyes: list[list[int]], share: float, seed: int) -> Fold:
    """Holds out the stated validation patients, and others until they make up `share`."""
    patients, splits = _dealt(dataset, eyes, seed), _stated_splits(dataset)
    stated = {patient for patient in patients if splits.get(patient) == "val"}
    free = [patient for patient in patients if patient not in stated]
    count = max(0, max(2, round(share * len(patients))) - len(stated))
    places = ((np.arange(count) + 0.5) * len(free) / max(1, count)).astype(int)
    return _fold(dataset, eyes, stated | {free[place] for place in places})


def check_labels(dataset: DataSet, folds: Collection[Fold]) -> None:
    """Refuses data that cannot give a bundle, before the hours of training."""
    for fold in folds:
        taught = _labels_of(dataset, (index for eye in fold.training for index in eye))
        if NORMAL not in taught or taught.isdisjoint(FINDINGS):
            raise DataError(
                "training needs normal eyes, and eyes labelled with a finding, "
                "each from several patients outside the test split"
            )
    checked = {
        dataset.eye_labels(eye) == (NORMAL,)
        for fold in folds
        for eye in fold.held_out
        if dataset.eye_labels(eye)
    }
    if len(checked) < 2:
        raise DataError(
            "the held-out patients need a normal and an abnormal eye that are fully labelled "
            "and have a usable image: add patients, or raise held_out in the recipe"
        )


def _dealt(dataset: DataSet, eyes: list[list[int]], seed: int) -> list[str]:
    """Orders the patients by their rarest label, so that every stride gets its share of it."""
    labels: dict[str, set[str]] = defaultdict(set)
    for eye in eyes:
        labels[dataset.samples[eye[0]].patient] |= _labels_of(dataset, eye)
    if len(labels) < MIN_PATIENTS:
        raise DataError(
            f"training needs at least {MIN_PATIENTS} labelled patients outside the test split, "
            f"and has {len(labels)}"
        )
    counts = Counter(name for names in labels.values() for name in names)
    patients = sorted(labels)
    np.random.default_rng(seed).shuffle(patients)
    return sorted(patients, key=lambda patient: min((counts[n], n) for n in labels[patient]))


def _fold(dataset: DataSet, eyes: list[list[int]], held_out: set[str]) -> Fold:
    fold = Fold([], [])
    for eye in eyes:
        (fold.held_out if dataset.samples[eye[0]].patient in held_out else fold.training).append(
            eye
        )
    return fold


def _labels_of(dataset: DataSet, indices: Iterable[int]) -> set[str]:
    samples = (dataset.samples[index] for index in indices)
    return {name for sample in samples for name in sample.findings + sample.eye_findings}


def _stated_splits(dataset: DataSet) -> dict[str, str]:
    stated: dict[str, set[str]] = defaultdict(set)
    for sample in dataset.samples:
        if sample.split:
            stated[sample.patient].add(sample.split)
    DataError.check(
        [
            f"patient {patient} is in two splits: {' and '.join(sorted(splits))}"
            for patient, splits in stated.items()
            if len(splits) > 1
        ]
    )
    return {patient: splits.pop() for patient, splits in stated.items()}
