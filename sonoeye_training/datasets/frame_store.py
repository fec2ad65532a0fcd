"""Every frame as the model sees it, decoded once to a file and read back a batch at a time."""

import hashlib
import multiprocessing
import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dicom_node.frames import Frame
from dicom_node.reading import read_frames
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.categories import FINDINGS
from sonoeye_runtime.left_out import LeftOutError
from sonoeye_runtime.preprocessing import model_input
from sonoeye_training.datasets.samples import DataError, DataSet, Sample
from sonoeye_training.progress import track

MASK_CELL = 4
"""Masks are kept this much coarser than frames, with a bit for each finding."""
_WORTH_A_POOL = 500


class FrameStore:
    def __init__(self, dataset: DataSet, size: int, work: Path) -> None:
        cells = size // MASK_CELL if any(sample.masks for sample in dataset.samples) else 0
        self.record = np.dtype([("frame", "u1", (size, size)), ("mask", "i4", (cells, cells))])
        self.has_masks = cells > 0
        self.path = work / f"frames-{fingerprint(dataset, size)}"
        index = self.path.with_suffix(".npz")
        if not index.exists():
            self._decode(dataset, index)
        with np.load(index) as saved:
            self.sample_of: NDArray[Any] = saved["sample_of"]
            """For each frame, the index of its sample."""
            self.synthetic = bool(saved["synthetic"])

    def frames_of(self, samples: Iterable[int]) -> NDArray[Any]:
        return np.flatnonzero(np.isin(self.sample_of, list(samples)))

    def read(self, frames: Iterable[int]) -> NDArray[Any]:
        """Not mapped: pages of a map would count as the process's memory."""
        step = self.record.itemsize
        with self.path.open("rb", buffering=0) as file:
            data = bytearray().join(os.pread(file.fileno(), step, int(n) * step) for n in frames)
        return np.frombuffer(data, self.record)

    def _decode(self, dataset: DataSet, index: Path) -> None:
        counts, faults, synthetic = [], [], False
        results = _in_parallel(partial(_records, dataset.folder, self.record), dataset.samples)
        with self.path.open("wb") as file:
            for records, marked, fault in track(results, "Decoding", len(dataset.samples)):
                file.write(records.tobytes())
                counts.append(len(records))
                faults += [fault] if fault else []
                synthetic |= marked
        DataError.check(faults)
        np.savez(index, sample_of=np.repeat(np.arange(len(counts)), counts), synthetic=synthetic)


def fingerprint(dataset: DataSet, *settings: object) -> str:
    """Changes when a label, a file or a setting does."""
    digest = hashlib.sha256(repr(settings).encode())
    for sample in dataset.samples:
        stat = (dataset.folder / sample.file).stat()
        digest.update(repr((sample, stat.st_size, stat.st_mtime_ns)).encode())
    return digest.hexdigest()[:16]


_Result = tuple[NDArray[Any], bool, str]


def _in_parallel(work: partial[_Result], samples: list[Sample]) -> Iterator[_Result]:
    if len(samples) < _WORTH_A_POOL:
        yield from map(work, samples)
        return
    with multiprocessing.get_context("spawn").Pool(None, cv2.setNumThreads, (1,)) as pool:
        yield from pool.imap(work, samples, chunksize=16)


def _records(folder: Path, record: np.dtype[Any], sample: Sample) -> _Result:
    try:
        reading = read_frames(folder / sample.file)
    except LeftOutError as error:
        return np.zeros(0, record), False, f"{folder / sample.file}: {error}"
    records, size = np.zeros(len(reading.frames), record), record["frame"].shape[0]
    for index, frame in enumerate(reading.frames):
        records["frame"][index] = model_input(frame.pixels, frame.crop, size)
        if sample.masks:
            records["mask"][index] = _mask_bits(folder / sample.masks, frame, size)
    return records, reading.synthetic or sample.synthetic, ""


def _mask_bits(path: Path, frame: Frame, size: int) -> Pixels:
    cells = size // MASK_CELL
    bits = np.zeros((cells, cells), np.int32)
    with np.load(path) as masks:
        for name, mask in masks.items():
            if name not in FINDINGS or mask.shape != frame.pixels.shape[:2]:
                raise DataError(f"{path}: '{name}' must be a finding, of its image's size")
            fitted = model_input((mask > 0) * np.uint8(255), frame.crop, size)
            touched = cv2.resize(fitted, (cells, cells), interpolation=cv2.INTER_AREA) > 0
            bits[touched] |= 1 << FINDINGS.index(name)
    return bits
