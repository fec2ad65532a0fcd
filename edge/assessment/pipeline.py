"""From "decode" on: the one path that `serve`, `analyze` and `evaluate` all take."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from dicom_node.header import image_numbers
from dicom_node.reading import Reader
from dicom_node.results.forms import Form, Result
from edge.assessment.exam import Conclusion, Exam
from edge.assessment.scoring import score_files
from engines.interface import Engine
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.decision import assess
from sonoeye_runtime.left_out import LeftOutError, Reason
from sonoeye_runtime.pictures.heatmaps import overlay
from sonoeye_runtime.report import Report, Revision
from sonoeye_runtime.scores import Place, ScoredFrame, ScoredObject
from sonoeye_runtime.wording import Wording


@dataclass(frozen=True)
class Pipeline:
    engine: Engine
    words: Wording
    reads_screens: bool = True
    """Off where labels give each image's eye, since reading a screen's text is slow."""

    def score(
        self, paths: Sequence[Path], on_progress: Callable[[], None] = lambda: None
    ) -> list[ScoredObject]:
        """Scores each file's views. `on_progress` shows that a long clip has not hung."""
        return score_files(
            self.engine, paths, reads_screens=self.reads_screens, on_progress=on_progress
        )

    def report(self, exam: Exam) -> Report:
        manifest = self.engine.bundle.manifest
        assessment = assess(exam.views, exam.age_group, manifest, self.engine.pool)
        revision = Revision(exam.revision_number, exam.time, assessment)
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
        return tuple(publish(report, filing, exam.views, lambda s: Reader(paths[s]), forms))

    def preview(self, path: Path, scored: ScoredFrame | Place | None, finding: str | None) -> bytes:
        """A PNG of the scan without its banner, and with a finding's heatmap if one is named."""
        if scored:
            pixels = Reader(path).screen(scored.number)
            if finding and isinstance(scored, ScoredFrame):
                pixels = overlay(pixels, scored, finding)
            return as_png(scored.crop.cut(pixels))
        for frame in Reader(path).frames():
            return as_png(frame.crop.cut(frame.pixels))
        raise LeftOutError(Reason.OTHER_OBJECT)


def as_png(pixels: Pixels) -> bytes:
    in_opencv_order = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".png", in_opencv_order)[1].tobytes()
