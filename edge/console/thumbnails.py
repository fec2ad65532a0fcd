"""How an exam's page shows each of its images."""

from collections import defaultdict
from dataclasses import dataclass

from edge.store.database import Row
from edge.store.records import HEADER, scores_of
from sonoeye_runtime.categories import Eye
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.report import Report
from sonoeye_runtime.scores import ScoredFrame, Scores

_SHOWS_IT = 0.1
_HAS_NO_PICTURE = (Reason.UNREADABLE, Reason.TOO_LARGE, Reason.OTHER_OBJECT, Reason.GONE)


@dataclass(frozen=True)
class Thumbnail:
    id: int
    number: int | None
    drawable: bool
    finding: str
    """The one of its eye's findings that it shows best, if it shows any."""
    left_out: Reason | None


def thumbnails(images: list[Row], report: Report | None) -> dict[Eye, list[Thumbnail]]:
    eyes = {eye.eye: eye for eye in report.assessment.eyes} if report else {}
    by_eye = defaultdict(list)
    for image in (image for image in images if image["is_scan"]):
        header, scores = HEADER.validate_json(image["header"]), scores_of(image)
        eye = eyes.get(header.eye)
        named = [finding.id for finding in eye.findings + eye.possible] if eye else []
        shown = ((frame.probability(name), name) for frame in scores.frames for name in named)
        strength, finding = max(shown, default=(0.0, ""))
        drawable = (
            bool(image["file"] and image["bundle"]) and scores.left_out not in _HAS_NO_PICTURE
        )
        reason = scores.left_out or (None if image["file"] else Reason.GONE)
        finding = finding if strength >= _SHOWS_IT else ""
        by_eye[header.eye].append(Thumbnail(image["id"], header.number, drawable, finding, reason))
    return by_eye


def best_frame(scores: Scores, finding: str) -> ScoredFrame | None:
    def strength(frame: ScoredFrame) -> float:
        return frame.probability(finding) if finding else frame.abnormality

    return max(scores.frames, key=strength, default=None)
