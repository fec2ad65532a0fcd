"""Writes a cohort to disk: a folder of images and masks for each patient, and labels.csv."""

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from sonoeye_runtime.categories import NORMAL
from sonoeye_training.datasets.labels import COLUMNS
from sonoeye_training.parallel import in_parallel
from sonoeye_training.simulator.exams import examine, patient_of
from sonoeye_training.simulator.reports import LANGUAGES, write_report


def simulate(folder: Path, patients: int, seed: int, *, varied: bool = False) -> Iterator[int]:
    """Yields each patient's number of images as they are written."""
    write, numbers = partial(_write_patient, folder, seed, varied), range(1, patients + 1)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS)
        for rows in in_parallel(write, numbers, at_least=24):
            table.writerows(rows)
            yield len(rows)


def _write_patient(folder: Path, seed: int, varied: bool, number: int) -> list[list[str]]:
    patient = patient_of(seed, number)
    rng = np.random.default_rng([seed, number, 1])
    language = LANGUAGES[rng.integers(len(LANGUAGES))]
    report = write_report({eye.side: eye.findings for eye in patient.eyes}, language, rng)
    split = {0: "test", 5: "val"}.get(number % 10, "train")
    (folder / patient.id).mkdir(exist_ok=True)
    rows = []
    for scan in examine(patient, varied=varied):
        stem = f"{patient.id}/{scan.dataset.InstanceNumber:02d}"
        scan.dataset.save_as(folder / f"{stem}.dcm", enforce_file_format=True)
        if scan.masks:
            np.savez_compressed(folder / f"{stem}.masks.npz", allow_pickle=False, **scan.masks)
        rows.append(
            [
                f"{stem}.dcm",
                patient.id,
                scan.dataset.StudyInstanceUID,
                scan.eye.side,
                str(patient.age),
                ";".join(scan.view.findings) or NORMAL,
                ";".join(scan.eye.findings) or NORMAL,
                scan.eye.tumor_subtype or "",
                report,
                split,
                "yes",
                f"{stem}.masks.npz" if scan.masks else "",
            ]
        )
    return rows
