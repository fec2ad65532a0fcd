"""Files to scored views: every distinct frame of every pane goes through the image graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dicom_node.exported import is_export
from dicom_node.header import Header, Kind, read_header
from dicom_node.reading import MOST_HIDDEN, Frame, Reader
from dicom_node.views import ViewId, frames_by_view, text_around
from engines.interface import Engine
from sonoeye_runtime.annotations import ScanKind, scan_kind
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.clips import KeyFrames
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.quality import has_speckle
from sonoeye_runtime.scores import Place, ScoredFrame, ScoredObject, Scores

_LEAST_BATCH = 16
_KEPT = ("probabilities", "subtypes", "class_maps", "embedding")


def score_files(
    engine: Engine, paths: Sequence[Path], *, reads_screens: bool, on_progress: Callable[[], None]
) -> list[ScoredObject]:
    """Frames go to the engine in batches, across files. `on_progress` is called for each frame."""
    files = [_File(path, engine.bundle.manifest) for path in paths]
    batch: list[_Input] = []
    for file in files:
        for pending in file.inputs(reads_sides=reads_screens, on_progress=on_progress):
            batch.append(pending)
            if len(batch) >= max(_LEAST_BATCH, engine.batch_sizes[-1]):
                _encode(engine, batch)
    _encode(engine, batch)
    return [file.scored(reads_screens=reads_screens) for file in files]


@dataclass
class _View:
    key_frames: KeyFrames
    place: Place
    """Of its first frame, or of the first that held anything."""
    neighbours: tuple[Box, ...] = ()
    is_empty: bool = True
    last_frame: int = 0
    speckled: bool = False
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
    """One file, from its first frame to its scores."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self._reader, self._manifest, self._header = Reader(path), manifest, Header()
        self._views: dict[ViewId, _View] = {}
        self._failure: LeftOutError | None = None

    def inputs(self, *, reads_sides: bool, on_progress: Callable[[], None]) -> Iterator[_Input]:
        reader, manifest = self._reader, self._manifest
        try:
            self._header = header = _header(reader.path)
            if header.kind is not Kind.SCAN:
                return
            for view_id, frame in frames_by_view(reader, header, reads_sides=reads_sides):
                on_progress()
                if view_id not in self._views:
                    self._views[view_id] = _View(
                        KeyFrames(manifest.thresholds.novelty), Place(frame.number, frame.crop)
                    )
                if self._admit(frame, view := self._views[view_id]):
                    pixels = frame.model_input(manifest.preprocessing.image_size)
                    yield _Input(view, frame.number, frame.crop, pixels)
        except LeftOutError as error:
            self._failure = error

    def _admit(self, frame: Frame, view: _View) -> bool:
        """Notes the frame in its view, and says whether the model is to judge it."""
        view.last_frame = frame.number
        if frame.fault:
            view.fault = view.fault or frame.fault
            return False
        if view.is_empty:
            view.place, view.neighbours = Place(frame.number, frame.crop), frame.neighbours
            view.is_empty = False
        view.speckled = view.speckled or has_speckle(frame.scan)
        if self._manifest.simulated and not self._reader.synthetic:
            view.doubt = Reason.NOT_SYNTHETIC
            return False
        if frame.hidden > MOST_HIDDEN:
            view.doubt = Reason.DOPPLER
        return True

    def scored(self, *, reads_screens: bool) -> ScoredObject:
        gap = self._failure or self._reader.gap
        views = []
        for view_id, view in self._views.items():
            frames, reason = self._verdict(view_id, gap, reads_screens)
            views.append(
                Scores(
                    frames,
                    reason,
                    _detail(gap),
                    pane=view_id.number,
                    screen_eye=view_id.side.eye,
                    judged=view.key_frames.judged if frames else 0,
                    overrules_header=view_id.side.overrules_header,
                    place=view.place,
                    last_frame=view.last_frame,
                    mm_per_pixel=self._reader.scale_of(view.place.crop),
                )
            )
        nothing = Scores(left_out=gap.reason if gap else Reason.OTHER_OBJECT, detail=_detail(gap))
        return ScoredObject(tuple(views) or (nothing,), self._reader.digest)

    def _verdict(
        self, view_id: ViewId, gap: LeftOutError | None, reads_screens: bool
    ) -> tuple[tuple[ScoredFrame, ...], Reason | None]:
        view = self._views[view_id]
        frames = view.key_frames.choose(self._reader.total_frames)
        if gap:
            partly = frames and gap.reason is Reason.UNREADABLE
            return frames, Reason.PARTLY_READ if partly else gap.reason
        if view.is_empty:
            return (), view.fault
        # A label alone may be stale, so it passes over nothing that looks like a known B-scan.
        if not (frames and view.speckled):
            kind = self._header.scan_kind or (reads_screens and self._shown_kind(view_id, view))
            if kind is ScanKind.UBM or (kind is ScanKind.A_SCAN and not view.speckled):
                return (), Reason.OTHER_SCAN
        return frames, view.doubt or (Reason.UNFAMILIAR if view.key_frames.unfamiliar else None)

    def _shown_kind(self, view_id: ViewId, view: _View) -> ScanKind | None:
        kind = view_id.kind
        if not view_id.was_read:
            with suppress(LeftOutError):
                screen = self._reader.screen(view.place.number)
                lines = text_around(screen, [view.place.crop, *view.neighbours])
                kind = scan_kind(line.text for line in lines)
        # On a split screen, "UBM" may name any pane. An A-scan is also known by its looks.
        return None if view.neighbours and kind is ScanKind.UBM else kind


def _detail(gap: LeftOutError | None) -> str:
    return gap.detail if gap else ""


def _header(path: Path) -> Header:
    with suppress(OSError), path.open("rb") as file:  # reading its frames says what is wrong
        return Header() if is_export(path) else read_header(file)
    return Header()
