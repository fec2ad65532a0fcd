"""Sets both stages' thresholds, and counts how held-out eyes fare by the node's own decision."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.assessment import EyeAssessment, Status
from sonoeye_runtime.box import Box
from sonoeye_runtime.bundle import MIN_POSITIVE_EYES, Manifest, Validation
from sonoeye_runtime.categories import FINDINGS, NORMAL, UNCATEGORISED, AgeGroup, Eye, highest_tier
from sonoeye_runtime.clips import KeyFrames
from sonoeye_runtime.decision import AttnMIL, assess
from sonoeye_runtime.scores import ScoredFrame, Scores, View
from sonoeye_training.datasets.samples import Labels

_SCREENING = (0.1, 0.05, 0.02)
"""By the costs below, an eye with a higher chance of being abnormal is always worth a review."""
_REPORTING = (0.35, 0.5, 0.25)
"""Of equally good thresholds, the first is taken."""
# What each outcome costs, in reviews of an inconclusive eye.
_CLEARED_SERIOUS, _CLEARED_OTHER, _TIER_TOO_LOW, _TIER_TOO_HIGH, _FINDING_MISSED = 20, 4, 3, 1.5, 1
_FINDING_INVENTED = 0.5


@dataclass(frozen=True)
class Trial:
    """A held-out eye, as the node would have scored it."""

    labels: Labels
    probabilities: Floats
    attnmil: AttnMIL
    """One that never saw the eye, less its thresholds for the eye's age."""

    @property
    def abnormality(self) -> float:
        return 1 - float(self.probabilities[:, -1].min())


def validated(draft: Manifest, trials: Sequence[Trial], sensitivity: float, eyes: int) -> Manifest:
    """Completes a manifest with the cheapest pair of thresholds that screens well enough."""
    abnormal = [trial.abnormality for trial in trials if trial.labels != (NORMAL,)]
    highest = screening_limit(abnormal, sensitivity)
    pairs = dict.fromkeys((min(s, highest), r) for s in _SCREENING for r in _REPORTING)
    ageless = {AgeGroup.UNKNOWN: dict.fromkeys(draft.findings, 0.0)}
    views = [View("", Eye.RIGHT, Scores(_frames(trial.probabilities))) for trial in trials]

    def outcomes(pair: tuple[float, float]) -> list[EyeAssessment]:
        manifest = _with(draft, screening=pair[0], reporting=pair[1], findings=ageless)
        cases = zip(views, trials, strict=True)
        return [assess([v], AgeGroup.UNKNOWN, manifest, t.attnmil).eyes[0] for v, t in cases]

    best = min(pairs, key=lambda pair: sum(map(_cost, trials, outcomes(pair))))
    validation = _counted(trials, outcomes(best), len(trials) / eyes)
    manifest = _with(draft, screening=best[0], reporting=best[1])
    return manifest.model_copy(update={"validation": validation})


def screening_limit(abnormal: Sequence[float], sensitivity: float) -> float:
    """Gives the highest threshold that is expected to keep the sensitivity on new eyes.

    A new eye falls below the k-th lowest of n with probability k / (n + 1).
    """
    rank = max(1, math.floor((len(abnormal) + 1) * (1 - sensitivity)))
    return sorted(abnormal)[rank - 1] * 0.999


def beats_guessing(pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether suggestions are mostly right, and more often so than the commonest answer."""
    right = sum(true == suggested for true, suggested in pairs)
    commonest = max(Counter(true for true, _ in pairs).values(), default=0)
    return len(pairs) >= MIN_POSITIVE_EYES and right > max(commonest, len(pairs) / 2)


def _with(manifest: Manifest, **thresholds: object) -> Manifest:
    return manifest.model_copy(
        update={"thresholds": manifest.thresholds.model_copy(update=thresholds)}
    )


def key_rows(probabilities: Floats) -> Floats:
    """Keeps of one file's frames those that the node would let stand for it."""
    key_frames = KeyFrames(novelty_limit=1)
    for frame in _frames(probabilities):
        key_frames.add(frame, novelty=0)
    return np.stack([frame.probabilities for frame in key_frames.choose(len(probabilities))])


def _frames(probabilities: Floats) -> tuple[ScoredFrame, ...]:
    crop, nothing = Box(0, 0, 1, 1), np.zeros(1, np.float32)
    return tuple(
        ScoredFrame(n, crop, row, nothing, nothing) for n, row in enumerate(probabilities, 1)
    )


def _is_clear(eye: EyeAssessment) -> bool:
    return eye.tier == 1 or eye.status is Status.LIMITED


def _cost(trial: Trial, eye: EyeAssessment) -> float:
    truth, named = set(trial.labels) & set(FINDINGS), {finding.id for finding in eye.findings}
    tier = max(highest_tier(truth), 2 * (UNCATEGORISED in trial.labels))
    cost = _FINDING_MISSED * len(truth - named) + _FINDING_INVENTED * len(named - truth)
    if _is_clear(eye):
        return cost + (_CLEARED_SERIOUS if tier >= 3 else _CLEARED_OTHER if tier == 2 else 0)
    if eye.tier is None:
        return cost + 1
    return cost + max(_TIER_TOO_LOW * (tier - eye.tier), _TIER_TOO_HIGH * (eye.tier - tier))


def _counted(trials: Sequence[Trial], eyes: Sequence[EyeAssessment], share: float) -> Validation:
    positives, found, cleared = Counter[str](), Counter[str](), Counter[str]()
    screened: dict[bool, list[bool]] = {True: [], False: []}
    for trial, eye in zip(trials, eyes, strict=True):
        named = {finding.id for finding in eye.findings}
        positives.update(trial.labels)
        found.update(named.intersection(trial.labels))
        cleared.update(set(trial.labels) - named if _is_clear(eye) else ())
        screened[trial.labels != (NORMAL,)].append(eye.screens_abnormal)
    is_abnormal = [trial.labels != (NORMAL,) for trial in trials]
    return Validation(
        eyes=len(trials),
        abnormal_eyes=len(screened[True]),
        positive_eyes={name: positives[name] for name in FINDINGS},
        sensitivity=round(float(np.mean(screened[True])), 4),
        specificity=round(1 - float(np.mean(screened[False])), 4),
        auc=round(float(roc_auc_score(is_abnormal, [t.abnormality for t in trials])), 4),
        found={name: found[name] for name in FINDINGS},
        called_clear={name: cleared[name] for name in FINDINGS},
        normal_cleared=cleared[NORMAL],
        inconclusive=sum(eye.status is Status.INCONCLUSIVE for eye in eyes),
        share_held_out=round(share, 4),
    )
