"""The serving model and a candidate against a site's own labels, on the same eyes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from sonoeye_runtime.assessment import EyeAssessment
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.categories import NORMAL, AgeGroup, Eye
from sonoeye_runtime.figures.bootstrap import Bootstrap, Figure, figure, ratio
from sonoeye_runtime.figures.eyes import PAPERS_SENSITIVITY, Unit, given_tier, per_eye

SERVING, CANDIDATE = "serving", "candidate"
MIN_PATIENTS = 30
"""With fewer, resampling understates the doubt too much for a verdict."""
_GROUP_FIGURES = ("kappa", "sensitivity", "specificity", "serious_called_normal", "without_a_tier")


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    NOT_YET_KNOWN = "not yet known"


@dataclass(frozen=True)
class Case:
    """A labelled eye, and what each model said of it."""

    exam: str
    patient: str
    eye: Eye
    age: AgeGroup
    scanner: str
    month: str
    truth: tuple[str, ...]
    source: str
    results: Mapping[str, EyeAssessment]

    def unit(self, role: str) -> Unit:
        result = self.results[role]
        return Unit(self.patient, self.age, self.truth, result.abnormality, given_tier(result))


def validate(cases: Sequence[Case], models: Mapping[str, Manifest]) -> dict[str, Any]:
    """`models` has the serving one and any candidate, by role."""
    boot = Bootstrap(case.patient for case in cases)
    return {
        "patients": len({case.patient for case in cases}),
        "eyes": len(cases),
        "models": {role: _model(boot, cases, role, model) for role, model in models.items()},
        "comparison": _compare(boot, cases) if CANDIDATE in models else None,
        "discordant": _discordant(cases),
    }


def _model(boot: Bootstrap, cases: Sequence[Case], role: str, manifest: Manifest) -> dict[str, Any]:
    def figures(boot: Bootstrap, group: Sequence[Case]) -> dict[str, Any]:
        scored = [(case.unit(role), case.results[role]) for case in group]
        found = per_eye(boot, scored, manifest)
        del found["kappa_without_age"], found["kappa_by_age"]
        return found

    def by(key: Callable[[Case], str]) -> dict[str, Any]:
        groups = defaultdict(list)
        for case in cases:
            groups[key(case)].append(case)
        whole = {name: figures(boot, groups[name]) for name in sorted(groups)}
        return {name: {key: each[key] for key in _GROUP_FIGURES} for name, each in whole.items()}

    return manifest.model_dump(include={"name", "version", "kind"}) | {
        "per_eye": figures(boot, cases),
        "by_scanner": by(lambda case: case.scanner),
        "by_age": by(lambda case: case.age.value),
        "by_month": by(lambda case: case.month),
    }


def _compare(boot: Bootstrap, cases: Sequence[Case]) -> dict[str, Any]:
    """Better means more right tiers, and no more serious eyes called clear than is allowed."""
    pairs = [(case.unit(SERVING), case.unit(CANDIDATE)) for case in cases]
    graded = [pair for pair in pairs if pair[0].true_tier]
    serious = [pair for pair in graded if (pair[0].true_tier or 0) >= 3]
    right = _difference(boot, graded, lambda unit: unit.tier == unit.true_tier)
    missed = _difference(boot, serious, lambda unit: unit.tier == 1)
    before, after = (sum(pair[role].tier == 1 for pair in serious) for role in (0, 1))
    is_safe = bool(serious) and after <= max(before, (1 - PAPERS_SENSITIVITY) * len(serious))
    if len({unit.patient for unit, _ in graded}) < MIN_PATIENTS:
        verdict, reason = Verdict.NOT_YET_KNOWN, f"fewer than {MIN_PATIENTS} patients count so far"
    elif (missed["low"] or 0) > 0:
        verdict, reason = Verdict.WORSE, "it calls more tier 3 and 4 eyes clear"
    elif (right["high"] or 0) < 0:
        verdict, reason = Verdict.WORSE, "it gives fewer eyes the right tier"
    elif (right["low"] or 0) <= 0:
        verdict, reason = Verdict.NOT_YET_KNOWN, "the difference in right tiers may be chance"
    elif not is_safe:
        verdict, reason = Verdict.NOT_YET_KNOWN, "it may call more tier 3 and 4 eyes clear"
    else:
        verdict, reason = Verdict.BETTER, "it gives more eyes the right tier"
    return {
        "verdict": verdict,
        "reason": reason,
        "right_tier": right,
        "serious_called_normal": missed,
    }


def _difference(
    boot: Bootstrap, pairs: Sequence[tuple[Unit, Unit]], holds: Callable[[Unit], bool]
) -> Figure:
    """The candidate's share less the serving model's, with both resampled together."""
    rows = np.array([(holds(new) - holds(old), 1) for old, new in pairs], float).reshape(-1, 2)
    gain, count = boot.totals([old.patient for old, _ in pairs], rows).T
    return figure(ratio(gain, count), len(pairs))


def _discordant(cases: Sequence[Case]) -> list[dict[str, Any]]:
    """Lists the eyes to which a model gave a wrong tier, the most underrated first."""

    def underrated(case: Case) -> int:
        units = map(case.unit, case.results)
        errors = (u.true_tier - u.tier for u in units if u.tier and u.true_tier)
        return max(filter(None, errors), default=0)

    return [
        {
            "exam": case.exam,
            "eye": case.eye,
            "labels": case.truth,
            "label_source": case.source,
            "eye_rads": next(map(case.unit, case.results)).true_tier,
        }
        | {role: _said(result) for role, result in case.results.items()}
        for case in sorted(filter(underrated, cases), key=underrated, reverse=True)
    ]


def _said(result: EyeAssessment) -> dict[str, Any]:
    names = [finding.id for finding in result.findings]
    is_clear = given_tier(result) == 1 and not names
    return {
        "status": result.status,
        "eye_rads": result.tier,
        "findings": [NORMAL] if is_clear else names,
    }
