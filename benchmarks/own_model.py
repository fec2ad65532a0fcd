"""docs/own-model.md at a clinic's size, on simulated patients.

python -m benchmarks.own_model FOLDER [PATIENTS]
"""

import sys
from pathlib import Path

from sonoeye_training.simulator.exams import examine, patient_of
from tests.support.journey import archive_to_serving, fill_archive
from tests.support.node import NodeProcess
from tests.support.peers import Orthanc

SEED = 1601
TRAINING = ("--freeze", "--backbone", "facebook/dinov2-small")


def main(folder: Path, count: int) -> None:
    patients = (patient_of(SEED, number) for number in range(1, count + 1))
    exams = (
        ([scan.dataset for scan in examine(each)], {eye.side: eye.findings for eye in each.eyes})
        for each in patients
    )
    with Orthanc(folder / "orthanc") as orthanc, NodeProcess(folder / "node") as node:
        fill_archive(orthanc, exams, sheet := folder / "ris.csv")
        journey = archive_to_serving(node, orthanc, sheet, train=TRAINING, seconds=3600)
    print(*(f"{step}:\n{text}" for step, text in journey.printed.items()), sep="\n")
    print(f"The archive gained {journey.archived_before_serving - journey.archived} objects.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), int(sys.argv[2]) if len(sys.argv) > 2 else 400)
