"""Every usable frame as the model sees it, decoded once to a file and read back in batches."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dicom_node.reading import Frame, Reader
from sonoeye_runtime.categories import FINDINGS, by_rank
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.preprocessing import model_input
from sonoeye_training.datasets.masks import mask_of, read_masks
from sonoeye_training.datasets.samples import DataError, DataSet, Labels, Sample
from sonoeye_training.parallel import in_parallel
from sonoeye_training.progress import track

MASK_CELL = 4
"""Masks are kept this much coarser than frames, with a bit for each finding."""
MAX_FRAMES_PER_FILE = 32


class FrameStore:
    def __init__(self, dataset: DataSet, size: int, work: Path) -> None:
        cells = size // MASK_CELL if any(sample.masks for sample in dataset.samples) else 0
        self.record = np.dtype([("frame", "u1", (size, size)), ("mask", "i4", (cells, cells))])
        self.path = work / f"frames-{fingerprint(dataset, size)}"
        index = self.path.with_suffix(".npz")
        if not index.exists():
            self._decode(dataset, index)
        with np.load(index) as saved:
            self._starts: list[int] = [0, *saved["counts"].cumsum().tolist()]
            self.shown: list[int] = saved["shown"].tolist()
            """For each frame, the bits of the findings that its masks outline."""
            self.outlined: list[int] = saved["outlined"].tolist()
            """The same for each sample."""
            self.synthetic = bool(saved["synthetic"])
            self.left_out = Counter(map(Reason, saved["left_out"]))
            """The frames that the node would not judge either."""

    def frames_of(self, samples: Iterable[int]) -> list[int]:
        return [frame for n in samples for frame in range(self._starts[n], self._starts[n + 1])]

    def read(self, frames: Iterable[int]) -> NDArray[Any]:
        with self.path.open("rb", buffering=0) as file:
            return read_records(file, self.record, frames)

    def _decode(self, dataset: DataSet, index: Path) -> None:
        counts, shown, outlined, faults = [], list[int](), [], []
        left_out, synthetic = list[Reason](), False
        work = partial(_decoded, dataset.folder, self.record)
        images = in_parallel(work, dataset.samples, at_least=500)
        with self.path.open("wb") as file:
            for image in track(images, "Decoding", len(dataset.samples)):
                file.write(image.records.tobytes())
                bits = np.bitwise_or.reduce(image.records["mask"], axis=(1, 2))
                counts.append(len(bits))
                shown += bits.tolist()
                outlined.append(np.bitwise_or.reduce(bits))
                left_out += image.left_out
                synthetic |= image.synthetic
                if image.fault:
                    faults.append(image.fault)
        DataError.check(faults)
        np.savez(
            index,
            counts=counts,
            shown=shown,
            outlined=outlined,
            synthetic=synthetic,
            left_out=left_out,
        )


def read_records(file: IO[bytes], record: np.dtype[Any], rows: Iterable[int]) -> NDArray[Any]:
    """Reads rows by number. The pages of a memory map would count as the process's memory."""
    offsets = [int(row) * record.itemsize for row in rows]
    data = np.empty((len(offsets), record.itemsize), np.uint8)
    for row, offset in zip(data, offsets, strict=True):
        os.preadv(file.fileno(), [row.data], offset)
    return data.view(record)[:, 0]


def findings_in(bits: int) -> Labels:
    return tuple(by_rank(name for place, name in enumerate(FINDINGS) if bits >> place & 1))


def fingerprint(dataset: DataSet, *settings: object) -> str:
    """Changes when a label, a file or a setting does."""
    digest = hashlib.sha256(repr(settings).encode())
    for sample in dataset.samples:
        stats = ((dataset.folder / name).stat() for name in (sample.file, sample.masks) if name)
        digest.update(repr((sample, [(s.st_size, s.st_mtime_ns) for s in stats])).encode())
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class _Decoded:
    records: NDArray[Any]
    left_out: tuple[Reason, ...] = ()
    synthetic: bool = False
    fault: str = ""


def _decoded(folder: Path, record: np.dtype[Any], sample: Sample) -> _Decoded:
    reader, size = Reader(folder / sample.file), record["frame"].shape[0]
    masks = read_masks(folder / sample.masks) if sample.masks else {}
    rows, left_out = [], []
    try:
        for frame in reader.frames():
            if frame.fault:
                left_out.append(frame.fault)
            else:
                bits = _mask_bits(masks, frame, size, folder / sample.masks) if masks else 0
                rows.append((frame.model_input(size), bits))
    except LeftOutError as error:
        if error.reason.leaves_doubt:
            return _Decoded(np.zeros(0, record), fault=f"{reader.path}: {error}")
        left_out.append(error.reason)
    kept = np.linspace(0, len(rows) - 1, min(len(rows), MAX_FRAMES_PER_FILE)).round().astype(int)
    records = np.array([rows[row] for row in kept], record)
    return _Decoded(records, tuple(left_out), reader.synthetic or sample.synthetic)


def _mask_bits(
    masks: Mapping[str, NDArray[Any]], frame: Frame, size: int, path: Path
) -> NDArray[np.int32]:
    cells = size // MASK_CELL
    bits = np.zeros((cells, cells), np.int32)
    for name, mask in masks.items():
        own = mask_of(mask, frame.number, frame.pixels.shape[:2], path)
        fitted = model_input(own * np.uint8(255), frame.crop, size)
        touched = cv2.resize(fitted, (cells, cells), interpolation=cv2.INTER_AREA) > 0
        bits[touched] |= 1 << FINDINGS.index(name)
    return bits
