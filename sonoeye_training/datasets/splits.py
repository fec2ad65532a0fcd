"""Which patients teach which stage. No patient serves two."""

from collections import Counter, defaultdict
from enum import StrEnum

import numpy as np

from sonoeye_training.datasets.samples import DataError, DataSet


class Role(StrEnum):
    ENCODER = "encoder"
    """Trains the encoder, and gives the prototypes."""
    ATTNMIL = "attnmil"
    """Never shown to the encoder, so its probabilities are as good as a new patient's."""
    VALIDATION = "val"
    TEST = "test"


def assign_roles(dataset: DataSet, held_out: float, seed: int) -> list[Role]:
    """Each sample's role. Stated splits are kept; `held_out` is the share set aside otherwise."""
    splits = _stated_splits(dataset)
    labels: dict[str, set[str]] = defaultdict(set)
    for sample in dataset.samples:
        labels[sample.patient].update(sample.findings, sample.eye_findings)
    roles = {patient: Role(split) for patient, split in splits.items() if split in ("val", "test")}
    wanted = [Role.ATTNMIL] if "val" in splits.values() else [Role.VALIDATION, Role.ATTNMIL]

    # Dealt out in order of each patient's rarest label, so that every role gets its share of it.
    counts = Counter(name for names in labels.values() for name in names)
    free = sorted(labels.keys() - roles.keys())
    np.random.default_rng(seed).shuffle(free)
    free.sort(key=lambda patient: min(((counts[n], n) for n in labels[patient]), default=(0, "")))
    owed = dict.fromkeys(wanted, 0.0)
    for patient in free:
        owed = {role: share + held_out for role, share in owed.items()}
        role = next((role for role in wanted if owed[role] >= 1), Role.ENCODER)
        roles[patient] = role
        if role in owed:
            owed[role] -= 1
    if missing := {Role.ENCODER, Role.ATTNMIL, Role.VALIDATION} - set(roles.values()):
        raise DataError(f"too few patients: none is left for {', '.join(sorted(missing))}")
    return [roles[sample.patient] for sample in dataset.samples]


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
