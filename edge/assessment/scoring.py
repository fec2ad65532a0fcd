"""Files to scored views: every distinct frame of every pane goes through the image graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dicom_node.exported import is_export
from dicom_node.header import Header, Kind, read_header
from dicom_node.reading import MOST_HIDDEN, Frame, Reader
from engines.interface import Engine
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.clips import KeyFrames
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.scores import ScoredFrame, ScoredObject, Scores

_LEAST_BATCH = 16
_KEPT = ("probabilities", "subtypes", "class_maps", "embedding")


def score_files(
    engine: Engine, paths: Sequence[Path], *, on_progress: Callable[[], None]
) -> list[ScoredObject]:
    """Frames go to the engine in batches, across files. `on_progress` is called for each frame."""
    files = [_File(path, engine.bundle.manifest, on_progress) for path in paths]
    batch: list[_Input] = []
    for file in files:
        for pending in file.inputs():
            batch.append(pending)
            if len(batch) >= max(_LEAST_BATCH, engine.batch_sizes[-1]):
                _encode(engine, batch)
    _encode(engine, batch)
    return [file.scored() for file in files]


@dataclass
class _View:
    key_frames: KeyFrames
    first_number: int
    fault: Reason | None = None
    """Of its first frame that held nothing."""
    doubt: Reason | None = None


@dataclass(frozen=True)
class _Input:
    view: _View
    number: int
    crop: Box
    pixels: Pixels


def _encode(engine: Engine, batch: list[_Input]) -> None:
    """Hands each input's scores to its view, and empties the batch."""
    outputs = engine.encode(np.stack([pending.pixels for pending in batch])) if batch else {}
    for row, pending in enumerate(batch):
        # Copies, or one kept frame would hold its whole batch in memory.
        frame = ScoredFrame(pending.number, pending.crop, *(outputs[n][row].copy() for n in _KEPT))
        pending.view.key_frames.add(frame, float(outputs["novelty"][row]))
    batch.clear()


class _File:
    def __init__(self, path: Path, manifest: Manifest, on_progress: Callable[[], None]) -> None:
        self._reader, self._manifest, self._on_progress = Reader(path), manifest, on_progress
        self._views: dict[int, _View] = {}
        self._failure: LeftOutError | None = None

    def inputs(self) -> Iterator[_Input]:
        try:
            if _header(self._reader.path).kind is not Kind.SCAN:
                return
            for frame in self._reader.frames():
                self._on_progress()
                if self._is_to_be_judged(frame, view := self._view_of(frame)):
                    pixels = frame.model_input(self._manifest.preprocessing.image_size)
                    yield _Input(view, frame.number, frame.crop, pixels)
        except LeftOutError as error:
            self._failure = error

    def _view_of(self, frame: Frame) -> _View:
        fresh = _View(KeyFrames(self._manifest.thresholds.novelty), frame.number)
        return self._views.setdefault(frame.pane, fresh)

    def _is_to_be_judged(self, frame: Frame, view: _View) -> bool:
        if frame.fault:
            view.fault = view.fault or frame.fault
            return False
        if self._manifest.simulated and not self._reader.synthetic:
            view.doubt = Reason.NOT_SYNTHETIC
            return False
        if frame.hidden > MOST_HIDDEN:
            view.doubt = Reason.DOPPLER
        return True

    def scored(self) -> ScoredObject:
        gap = self._failure or self._reader.gap
        views = [self._scores(pane, view, gap) for pane, view in enumerate(self._views.values(), 1)]
        nothing = Scores(left_out=gap.reason if gap else Reason.OTHER_OBJECT, detail=_detail(gap))
        return ScoredObject(tuple(views) or (nothing,), self._reader.digest)

    def _scores(self, pane: int, view: _View, gap: LeftOutError | None) -> Scores:
        key_frames = view.key_frames
        frames = key_frames.choose(self._reader.total_frames)
        reason = view.doubt or (Reason.UNFAMILIAR if key_frames.unfamiliar else None)
        if gap:
            reason = (
                Reason.PARTLY_READ if frames and gap.reason is Reason.UNREADABLE else gap.reason
            )
        return Scores(
            frames,
            reason or (None if frames else view.fault),
            _detail(gap),
            pane,
            judged=key_frames.judged,
        )


def _detail(gap: LeftOutError | None) -> str:
    return gap.detail if gap else ""


def _header(path: Path) -> Header:
    with suppress(OSError), path.open("rb") as file:  # reading its frames says what is wrong
        return Header() if is_export(path) else read_header(file)
    return Header()
