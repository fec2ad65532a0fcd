"""From scored views to Eye-RADS. Pure: AttnMIL is passed in."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.assessment import Assessment, Citation, Doubt, EyeAssessment, Finding, LeftOut
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.categories import TUMOR, TUMOR_SUBTYPES, AgeGroup, Eye, by_rank, highest_tier
from sonoeye_runtime.left_out import Reason
from sonoeye_runtime.scores import COLUMN, ScoredFrame, View

AttnMIL = Callable[[Floats], Floats]
"""A row of probabilities for each frame, to a logit for each finding."""

_MAX_ROWS = 4096
"""The most frames that AttnMIL takes."""
_MOST_POSSIBLE = 3
_WORTH_NAMING = 0.1


def assess(
    views: Sequence[View], age: AgeGroup, manifest: Manifest, attnmil: AttnMIL
) -> Assessment:
    scans = [view for view in views if not _is_other_kind(view.scores.left_out)]
    groups = {eye: [view for view in scans if view.eye is eye] for eye in Eye}
    if len(groups[Eye.UNKNOWN]) < len(scans) and all(map(_is_empty, groups[Eye.UNKNOWN])):
        del groups[Eye.UNKNOWN]  # a blank pane is no third eye
    eyes = {
        eye: _with_citations(_assess_eye(eye, group, age, manifest, attnmil), group)
        for eye, group in groups.items()
        if group
    }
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


def _is_other_kind(reason: Reason | None) -> bool:
    return reason is not None and reason.is_other_kind


def _is_empty(view: View) -> bool:
    return view.scores.left_out in (Reason.BLANK, Reason.AIR) and not view.scores.frames


def _with_citations(eye: EyeAssessment, views: list[View]) -> EyeAssessment:
    frames = [(view.source, frame) for view in views for frame in view.scores.frames]
    citations = []
    for finding in eye.findings + eye.possible:
        source, frame = frames[int(np.argmax([f.probability(finding.id) for _, f in frames]))]
        citations.append(Citation(finding.id, source, frame.number))
    return replace(eye, citations=tuple(citations))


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
    used = [view for view in views if view.scores.frames]
    screened = EyeAssessment(
        eye,
        None,
        len(used),
        abnormality,
        abnormal,
        frames=sum(max(view.scores.judged, len(view.scores.frames)) for view in used),
        from_screen=sum(view.from_screen for view in used),
    )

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
    rows = np.stack([frame.probabilities for frame in frames])
    if len(rows) > _MAX_ROWS:  # keep the strongest for each finding
        rows = rows[np.unique(np.argsort(-rows, axis=0)[: _MAX_ROWS // rows.shape[1]])]
    logits = attnmil(rows)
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
