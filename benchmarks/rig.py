"""What the whole-node benchmarks share: exams on disk, DCMTK on both ends, and memory."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path

import psutil

from sonoeye_training.simulator.exams import examine, patient_of
from tests.support.scans import save
from tests.support.tools import free_port, is_open, run, tool, until


def exams_on_disk(folder, exams, images=5, seed=77):
    """Simulated patients with enough images, each cut to that many, all of one eye."""
    patients = (patient_of(seed, number) for number in count(1))
    fitting = (patient for patient in patients if len(patient.eyes[0].views) >= images)
    return [
        save([scan.dataset for scan in islice(examine(patient), images)], folder)
        for patient in islice(fitting, exams)
    ]


@contextmanager
def started(*command):
    environment = os.environ | {"TCP_NODELAY": "1"}
    process = subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL, env=environment)
    try:
        yield psutil.Process(process.pid)
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in family(psutil.Process(process.pid)):
                member.kill()
        process.wait()


@contextmanager
def archive(folder):
    """DCMTK's storescp. Yields its port."""
    folder.mkdir()
    with started(tool("storescp"), "+B", "-od", folder, port := free_port()):
        until(lambda: is_open(port))
        yield port


def storescu(port, paths):
    run(tool("storescu"), "-R", "-aec", "SONOEYE", "127.0.0.1", port, *paths)


def first_echo(port):
    command = tool("echoscu"), "-aec", "SONOEYE", "127.0.0.1", port
    until(lambda: is_open(port) and run(*command, check=False).returncode == 0)


def last_arrival(folder, files):
    """When that many files were whole."""
    until(lambda: len(list(folder.iterdir())) >= files, 900)
    time.sleep(0.5)
    paths = list(folder.iterdir())
    assert len(paths) == files
    return max(path.stat().st_mtime for path in paths)


def family(process):
    return [process, *process.children(recursive=True)]


def peak_megabytes(process):
    """The sum of each process's own peak, which counts shared libraries twice."""
    return sum(map(own_peak_megabytes, family(process)))


def own_peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
