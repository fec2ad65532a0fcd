"""From scored views to Eye-RADS. Pure: AttnMIL is passed in."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.assessment import Assessment, Doubt, EyeAssessment, Finding, LeftOut
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.categories import TUMOR, TUMOR_SUBTYPES, AgeGroup, Eye, by_rank, highest_tier
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import COLUMN, ScoredFrame, View

AttnMIL = Callable[[Floats], Floats]
"""A row of probabilities for each frame, to a logit for each finding."""

_MOST_POSSIBLE = 3
_WORTH_NAMING = 0.1


def assess(
    views: Sequence[View], age: AgeGroup, manifest: Manifest, attnmil: AttnMIL
) -> Assessment:
    scans = [view for view in views if view.scores.left_out is not Reason.OTHER_OBJECT]
    groups = {eye: [view for view in scans if view.eye is eye] for eye in Eye}
    eyes = {eye: _assess_eye(eye, g, age, manifest, attnmil) for eye, g in groups.items() if g}
    if Eye.UNKNOWN in eyes and not _is_clear(unknown := eyes[Eye.UNKNOWN]):
        possible = unknown.findings + unknown.possible
        for eye in filter(_is_clear, list(eyes.values())):
            eyes[eye.eye] = replace(eye, doubt=Doubt.UNKNOWN_EYE, possible=possible)
    left_out = (
        LeftOut(view.source, view.eye, view.scores.left_out, view.scores.detail)
        for view in views
        if view.scores.left_out
    )
    return Assessment(tuple(eyes.values()), age, tuple(left_out))


def _is_clear(eye: EyeAssessment) -> bool:
    return eye.tier == 1 or eye.doubt is Doubt.CANNOT_RULE_OUT


def _assess_eye(
    eye: Eye, views: list[View], age: AgeGroup, manifest: Manifest, attnmil: AttnMIL
) -> EyeAssessment:
    frames = [frame for view in views for frame in view.scores.frames]
    if not frames:
        return EyeAssessment(eye, Doubt.NO_USABLE_IMAGE)
    abnormality = max(frame.abnormality for frame in frames)
    abnormal = abnormality >= manifest.thresholds.screening
    candidates = finding_probabilities(frames, age, manifest, attnmil)
    found = tuple(
        finding for finding in candidates if finding.probability >= manifest.thresholds.reporting
    )
    tier = highest_tier(finding.id for finding in found)
    used = sum(bool(view.scores.frames) for view in views)
    screened = EyeAssessment(eye, None, used, abnormality, abnormal)

    if abnormal and not found:
        return replace(screened, doubt=Doubt.NOTHING_NAMED, possible=_possible(candidates, frames))
    if not abnormal and tier >= 3:
        return replace(screened, doubt=Doubt.SCREENED_NORMAL, possible=found)
    if tier >= 2:
        tumor = any(finding.id == TUMOR for finding in found)
        return replace(screened, findings=found, subtype=_subtype(frames) if tumor else None)
    if any(view.scores.left_out and view.scores.left_out.leaves_doubt for view in views):
        return replace(screened, doubt=Doubt.IMAGE_LEFT_OUT, findings=found)
    if manifest.cannot_rule_out:
        return replace(screened, doubt=Doubt.CANNOT_RULE_OUT, findings=found)
    return replace(screened, findings=found)


def finding_probabilities(
    frames: Sequence[ScoredFrame], age: AgeGroup, manifest: Manifest, attnmil: AttnMIL
) -> list[Finding]:
    """Gives the probability of each finding at this age, by rank."""
    logits = attnmil(np.stack([frame.probabilities for frame in frames]))
    thresholds = manifest.thresholds.findings[age]
    return [
        Finding(name, float(0.5 + np.tanh((logits[COLUMN[name]] - thresholds[name]) / 2) / 2))
        for name in by_rank(manifest.findings)
    ]


def _possible(candidates: list[Finding], frames: list[ScoredFrame]) -> tuple[Finding, ...]:
    """The likeliest, by AttnMIL or by any one frame; always at least one."""

    def support(finding: Finding) -> float:
        return max(finding.probability, *(frame.probability(finding.id) for frame in frames))

    first, *others = sorted(candidates, key=support, reverse=True)[:_MOST_POSSIBLE]
    named = [first, *(finding for finding in others if support(finding) >= _WORTH_NAMING)]
    return tuple(finding for finding in candidates if finding in named)


def _subtype(frames: list[ScoredFrame]) -> Finding | None:
    votes = np.sum([frame.probability(TUMOR) * frame.subtypes for frame in frames], axis=0)
    if not votes.any():
        return None
    return Finding(TUMOR_SUBTYPES[int(votes.argmax())], float(votes.max() / votes.sum()))
