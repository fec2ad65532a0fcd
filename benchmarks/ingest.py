"""How fast the listener takes stills, beside Orthanc; and large clips, with its memory."""

import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import rig
from tests.support.node import NodeProcess
from tests.support.peers import Orthanc
from tests.support.scans import exam, save, with_pixels

EXAMS, STILLS_A_TURN = 200, 200
CLIPS, CLIP_BYTES = 8, 300 * 10**6


def stills(folder):
    paths = [path for exam in rig.exams_on_disk(folder / "many", EXAMS, seed=78) for path in exam]

    def rate(port, batch):
        os.sync()
        start = time.perf_counter()
        rig.storescu(port, batch)
        return len(batch) / (time.perf_counter() - start)

    # They take turns, since a disk's speed drifts.
    with Orthanc(folder / "orthanc", Plugins=[]) as orthanc, NodeProcess(folder / "node") as node:
        node.configure().start()
        rates = []
        for start in range(0, len(paths), STILLS_A_TURN):
            batch = paths[start : start + STILLS_A_TURN]
            rates.append([rate(peer.port, batch) for peer in (orthanc, node)])
            node.settle(600)
    theirs, ours = map(statistics.median, zip(*rates, strict=True))
    print(f"Durable stills a second: {ours:.0f}, Orthanc {theirs:.0f}, ratio {ours / theirs:.2f}")


def clips(folder):
    paths = []
    for number in range(CLIPS):
        (image,) = exam(f"P{number}")
        frame = image.pixel_array
        with_pixels(image, np.broadcast_to(frame, (CLIP_BYTES // frame.nbytes, *frame.shape)))
        paths += save([image], folder / "clips")
    with NodeProcess(folder / "node") as node:
        listener = node.configure().start().family()[0]
        os.sync()
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIPS) as pool:
            list(pool.map(lambda path: rig.storescu(node.port, [path]), paths))
        rate = sum(path.stat().st_size for path in paths) / (time.perf_counter() - start) / 1e6
        peak = rig.own_peak_megabytes(listener)
    print(f"{CLIPS} clips of 300 MB at once: {rate:.0f} MB/s, and {peak:.0f} MB in the listener")


if __name__ == "__main__":
    for part in (stills, clips):
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
