"""`simulate`: exams to try the node on, and to train it with."""

from pathlib import Path
from typing import Annotated

import typer

from edge.commands.options import show
from sonoeye_runtime.errors import WrongCallError


def simulate(
    folder: Annotated[Path, typer.Argument(file_okay=False)],
    patients: Annotated[int, typer.Option(min=1, max=99_999)] = 10,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    varied: Annotated[
        bool, typer.Option("--varied", help="Also sweeps, split screens, Doppler and marks.")
    ] = False,
) -> None:
    """Write simulated exams, with labels.csv and lesion masks."""
    from sonoeye_training.progress import track
    from sonoeye_training.simulator.folder import simulate

    if folder.exists() and any(folder.iterdir()):
        raise WrongCallError(f"{folder} is not empty, and its labels.csv would be replaced")
    written = simulate(folder, patients, seed, varied=varied)
    images = sum(track(written, "Simulating", patients))
    show(f"{images} simulated images of {patients} patients are in {folder}")
