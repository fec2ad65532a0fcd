"""Time and peak memory of the batch commands, at one size and at ten times that."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.tools import COMMAND

PATIENTS = 50
LOADING = """import sys, pathlib
from sonoeye_training.datasets.frame_store import FrameStore
from sonoeye_training.datasets.layouts import load
store = FrameStore(load(folder := pathlib.Path(sys.argv[1])), 256, folder)
for start in range(0, len(store.shown) - 32, 32):
    store.read(range(start, start + 32))
"""


def cost(*command):
    """Seconds, and the megabytes of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1e3


def costs(folder, patients):
    return {
        "simulate": cost(COMMAND, "simulate", folder, "--patients", patients, "--seed", 9),
        "analyze": cost(COMMAND, "analyze", folder, "--json"),
        "evaluate": cost(COMMAND, "evaluate", folder, "--out", f"{folder}-scores"),
        "data loading": cost(sys.executable, "-c", LOADING, folder),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        small, large = (costs(Path(root, str(n)), n) for n in (PATIENTS, 10 * PATIENTS))
    for name, (seconds, megabytes) in large.items():
        times, memory = seconds / small[name][0], megabytes / small[name][1]
        print(f"{name}: {seconds:.1f} s ({times:.1f}x), {megabytes:.0f} MB ({memory:.2f}x)")
