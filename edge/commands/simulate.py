"""`simulate`: exams of patients who do not exist."""

from pathlib import Path
from typing import Annotated

import typer

from edge.commands.options import show
from sonoeye_runtime.errors import WrongCallError


def simulate(
    folder: Annotated[Path, typer.Argument(file_okay=False)],
    patients: Annotated[int, typer.Option(min=1, max=99_999)] = 10,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write simulated exams, with labels.csv and lesion masks."""
    from sonoeye_training.progress import track
    from sonoeye_training.simulator.folder import simulate

    if folder.exists() and any(folder.iterdir()):
        raise WrongCallError(f"{folder} is not empty, and its labels.csv would be replaced")
    images = sum(track(simulate(folder, patients, seed), "Simulating", patients))
    show(f"{images} simulated images of {patients} patients are in {folder}")
