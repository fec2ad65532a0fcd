"""From "decode" on: the one path that `serve`, `analyze` and `evaluate` all take."""

import hashlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from dicom_node.exported import is_export
from dicom_node.frames import Frame
from dicom_node.header import Kind, image_numbers, read_header
from dicom_node.reading import read_frames
from dicom_node.results.forms import Form, Result
from edge.assessment.exam import Conclusion, Exam
from engines.interface import Engine
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box
from sonoeye_runtime.decision import assess
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.pictures.heatmaps import overlay
from sonoeye_runtime.preprocessing import model_input
from sonoeye_runtime.quality import fault_of
from sonoeye_runtime.report import Report, Revision
from sonoeye_runtime.scores import ScoredFrame, ScoredObject, Scores
from sonoeye_runtime.wording import Wording


@dataclass(frozen=True)
class _Prepared:
    verdict: Scores
    inputs: tuple[tuple[int, Box, Pixels], ...] = ()
    """Each usable frame's number, its crop, and what the model sees of it."""
    digest: str = ""


@dataclass(frozen=True)
class Pipeline:
    engine: Engine
    words: Wording

    def score(self, paths: Sequence[Path]) -> list[ScoredObject]:
        """The frames of all the files go to the engine together."""
        prepared = [self._prepare(path) for path in paths]
        if not (inputs := [pixels for file in prepared for *_, pixels in file.inputs]):
            return [ScoredObject((file.verdict,), file.digest) for file in prepared]
        outputs, limit = self.engine.encode(np.stack(inputs)), self._novelty_limit
        rows, results = iter(range(len(inputs))), []
        for file in prepared:
            own = [(number, crop, next(rows)) for number, crop, _ in file.inputs]
            frames = tuple(
                ScoredFrame(number, crop, *(outputs[name][row] for name in _KEPT))
                for number, crop, row in own
                if outputs["novelty"][row] <= limit
            )
            reason = file.verdict.left_out or (
                Reason.UNFAMILIAR if len(frames) < len(own) else None
            )
            view = replace(file.verdict, frames=frames, left_out=reason)
            results.append(ScoredObject((view,), file.digest))
        return results

    @property
    def _novelty_limit(self) -> float:
        return self.engine.bundle.manifest.thresholds.novelty

    def _prepare(self, path: Path) -> _Prepared:
        manifest = self.engine.bundle.manifest
        try:
            if _holds_no_scan(path):
                return _Prepared(Scores(left_out=Reason.OTHER_OBJECT))
            reading = read_frames(path)
        except LeftOutError as error:
            return _Prepared(Scores(left_out=error.reason, detail=error.detail))
        digest = "" if reading.damaged else _digest(reading.frames)
        faults = [fault_of(frame.pixels, frame.crop) for frame in reading.frames]
        usable = [frame for frame, fault in zip(reading.frames, faults, strict=True) if not fault]
        if not usable:
            reason = Reason.UNREADABLE if reading.damaged else faults[0]
            return _Prepared(Scores(left_out=reason), digest=digest)
        if manifest.simulated and not reading.synthetic:
            return _Prepared(Scores(left_out=Reason.NOT_SYNTHETIC), digest=digest)
        size = manifest.preprocessing.image_size
        inputs = tuple((f.number, f.crop, model_input(f.pixels, f.crop, size)) for f in usable)
        damage = Reason.PARTLY_READ if reading.damaged else None
        return _Prepared(Scores(left_out=damage), inputs, digest)

    def report(self, exam: Exam) -> Report:
        manifest = self.engine.bundle.manifest
        assessment = assess(exam.views, exam.age_group, manifest, self.engine.pool)
        revision = Revision(exam.replaces.number + 1 if exam.replaces else 1, exam.time, assessment)
        return Report(revision, manifest, self.words, exam.replaces, image_numbers(exam.headers))

    def conclude(self, exam: Exam, forms: Collection[Form]) -> Conclusion:
        report = self.report(exam)
        return Conclusion(report.revision, self.results(exam, report, forms))

    def results(self, exam: Exam, report: Report, forms: Collection[Form]) -> tuple[Result, ...]:
        """An exam with no usable image has none, unless it must withdraw an earlier report."""
        if not (exam.key and (report.assessment.images or exam.replaces)):
            return ()
        from dicom_node.results.envelope import Filing  # highdicom takes long to load
        from dicom_node.results.publish import publish

        paths = {image.source: image.path for image in exam.images if image.path}
        filing = Filing(exam.key, exam.details, exam.headers, exam.predecessors)
        return tuple(publish(report, filing, exam.views, lambda s: read_frames(paths[s]), forms))

    def preview(self, path: Path, scored: ScoredFrame | None, finding: str | None) -> bytes:
        """A PNG of the scan without its banner, and with a finding's heatmap if one is named."""
        frames = read_frames(path).frames
        frame: Frame = next((f for f in frames if scored and f.number == scored.number), frames[0])
        pixels = overlay(frame.pixels, scored, finding) if scored and finding else frame.pixels
        return as_png(frame.crop.cut(pixels))


_KEPT = ("probabilities", "subtypes", "class_maps", "embedding")


def _holds_no_scan(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:  # reading its frames says what is wrong
        return not is_export(path) and read_header(file).kind is not Kind.SCAN
    return False


def _digest(frames: Sequence[Frame]) -> str:
    digest = hashlib.sha256()
    for frame in frames:
        digest.update(f"{frame.number} {frame.pixels.shape} {frame.crop}".encode())
        digest.update(frame.pixels.tobytes())
    return digest.hexdigest()


def as_png(pixels: Pixels) -> bytes:
    in_opencv_order = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", in_opencv_order)[1].tobytes()
