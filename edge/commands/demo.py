"""`demo`: the node, a stand-in PACS and a simulated scanner, over real DICOM on loopback."""

import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.options import show

if TYPE_CHECKING:
    from edge.service.stand_ins import StandInPacs
    from sonoeye_training.simulator.cohort import Patient


def demo(
    out: Annotated[Path, typer.Option(help="Gets the reports and pictures.")] = Path(
        "sonoeye-demo"
    ),
    patients: Annotated[int, typer.Option(min=1, max=1000)] = 6,
    seed: Annotated[int, typer.Option(min=0)] = 2027,
    stay: Annotated[bool, typer.Option("--stay", help="Stay up, to show the console.")] = False,
) -> None:
    """Send simulated exams through a node to a stand-in PACS."""
    from edge.service.daemon import running
    from edge.service.stand_ins import StandInPacs, demo_settings, play_scanner
    from sonoeye_training.simulator.exams import examine, patient_of

    with (
        tempfile.TemporaryDirectory() as data,
        StandInPacs(out) as pacs,
        running(demo_settings(Path(data), pacs)) as (node, console),
    ):
        show(
            f"Scanner -> node (port {node.port}) -> PACS (port {pacs.port}). All is simulated.", ""
        )
        for number in range(1, patients + 1):
            patient = patient_of(seed, number)
            play_scanner([scan.dataset for scan in examine(patient)], node)
            _compare(patient, pacs)
        show(f"The reports (.dcm) and their pictures (.png) are in {out.resolve()}")
        if stay:
            show(f"The console is at {console}. Ctrl-C ends the demonstration.")
            with suppress(KeyboardInterrupt):
                threading.Event().wait()


def _compare(patient: "Patient", pacs: "StandInPacs") -> None:
    from sonoeye_runtime.categories import NORMAL, highest_tier
    from sonoeye_runtime.wording import load_wording

    words, impression = load_wording(), pacs.impression_of(patient.id)
    show(f"{patient.id}, age {patient.age}")
    for eye in patient.eyes:
        side, truth = words.eyes[eye.side], ", ".join(map(words.name, eye.findings or [NORMAL]))
        said = next((line for line in impression if line.startswith(f"{side}: ")), "no report")
        show(
            f"  {side:<15} truth   Eye-RADS {highest_tier(eye.findings)}. {truth}.",
            f"  {'':<15} report  {said.removeprefix(f'{side}: ')}",
        )
    show("")
