"""How an exam's page shows each of its views."""

from collections import defaultdict
from dataclasses import dataclass

from edge.assessment.exam import Exam
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.report import Report
from sonoeye_runtime.scores import Place, ScoredFrame, Scores

_SHOWS_IT = 0.1
# An image that killed the worker once is among these, and must not be shown to it again.
_HAS_NO_PICTURE = (
    *(Reason.UNREADABLE, Reason.TOO_LARGE, Reason.OTHER_OBJECT, Reason.GONE, Reason.UNFINISHED),
)


@dataclass(frozen=True)
class Thumbnail:
    source: str
    pane: int
    number: int | None
    drawable: bool
    finding: str
    """The one of its eye's findings that it shows best, if it shows any."""
    left_out: Reason | None


def thumbnails(exam: Exam, report: Report | None) -> dict[Eye, list[Thumbnail]]:
    eyes = {eye.eye: eye for eye in report.assessment.eyes} if report else {}
    by_eye = defaultdict(list)
    for image, view in ((i, view) for i in exam.images for view in i.views):
        scores, eye = view.scores, eyes.get(view.eye)
        if scores.left_out is Reason.OTHER_OBJECT:
            continue
        named = [finding.id for finding in eye.findings + eye.possible] if eye else []
        shown = ((frame.probability(name), name) for frame in scores.frames for name in named)
        strength, finding = max(shown, default=(0.0, ""))
        by_eye[view.eye].append(
            Thumbnail(
                image.source,
                scores.pane,
                image.header.number,
                bool(image.path) and has_picture(scores),
                finding if strength >= _SHOWS_IT else "",
                scores.left_out,
            )
        )
    return by_eye


def last_shown(exam: Exam) -> int:
    """The newest image that a review of this page covers: none from the first unscored one on."""
    stored = [image for image in exam.images if image.path]
    unscored = [int(i.source) for i in stored if i.scored.views[0].left_out is Reason.UNFINISHED]
    return min(unscored) - 1 if unscored else max((int(i.source) for i in stored), default=0)


def has_picture(scores: Scores) -> bool:
    return scores.left_out not in _HAS_NO_PICTURE


def best_frame(scores: Scores, finding: str) -> ScoredFrame | Place | None:
    def strength(frame: ScoredFrame) -> float:
        return frame.probability(finding) if finding else frame.abnormality

    return max(scores.frames, key=strength) if scores.frames else scores.place
