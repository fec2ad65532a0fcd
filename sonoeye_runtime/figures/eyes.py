"""The figures of screening, tiers and findings, from each eye's result beside its labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sonoeye_runtime.assessment import Doubt, EyeAssessment, Status
from sonoeye_runtime.bundle import Manifest
from sonoeye_runtime.categories import NORMAL, UNCATEGORISED, AgeGroup, highest_tier
from sonoeye_runtime.figures.bootstrap import TIERS, Bootstrap, Figure, figure, ratio

PAPERS_SENSITIVITY = 0.983


@dataclass(frozen=True, slots=True)
class Unit:
    """An eye, or in the paper's cascade a patient's exam."""

    patient: str
    age: AgeGroup
    truth: tuple[str, ...]
    score: float | None
    tier: int | None
    tier_without_age: int | None = None

    @property
    def abnormal(self) -> bool:
        return self.truth != (NORMAL,)

    @property
    def true_tier(self) -> int | None:
        return None if UNCATEGORISED in self.truth else highest_tier(self.truth)


Scored = tuple[Unit, EyeAssessment]


def given_tier(eye: EyeAssessment) -> int | None:
    """A `limited` eye was called clear, and counts as tier 1."""
    return 1 if eye.status is Status.LIMITED else eye.tier


def per_eye(boot: Bootstrap, eyes: Sequence[Scored], manifest: Manifest) -> dict[str, Any]:
    units, at_odds = [unit for unit, _ in eyes], (Doubt.NOTHING_NAMED, Doubt.SCREENED_NORMAL)
    disagree = boot.share((unit.patient, result.doubt in at_odds) for unit, result in eyes)
    return (
        screening(boot, units, manifest.thresholds.screening)
        | tiers(boot, units)
        | {"without_a_tier": without_a_tier(boot, units), "stages_disagree": disagree}
        | _categories(boot, eyes, manifest.findings)
    )


def without_a_tier(boot: Bootstrap, units: Sequence[Unit]) -> Figure:
    return boot.share((unit.patient, unit.tier is None) for unit in units)


def screening(boot: Bootstrap, units: Sequence[Unit], threshold: float) -> dict[str, Any]:
    cases = [(u.patient, u.abnormal, u.score) for u in units if u.score is not None]
    abnormal = sorted(score for _, ill, score in cases if ill) or [0]
    matched = abnormal[math.floor(len(abnormal) * (1 - PAPERS_SENSITIVITY))]
    return {
        "auc": boot.auc(cases),
        "specificity_at_papers_sensitivity": boot.share(
            (who, score < matched) for who, ill, score in cases if not ill
        ),
        "sensitivity": boot.share((who, score >= threshold) for who, ill, score in cases if ill),
        "specificity": boot.share((who, score < threshold) for who, ill, score in cases if not ill),
    }


def tiers(boot: Bootstrap, units: Sequence[Unit]) -> dict[str, Any]:
    def kappa(group: Sequence[Unit], attribute: str = "tier") -> Figure:
        cases = ((u.patient, u.true_tier, getattr(u, attribute)) for u in group)
        return boot.kappa([(who, true, given) for who, true, given in cases if true and given])

    pairs, all_tiers = Counter((u.true_tier, u.tier) for u in units), range(1, TIERS + 1)
    serious = (unit for unit in units if (unit.true_tier or 0) >= 3)
    return {
        "kappa": kappa(units),
        "kappa_without_age": kappa(units, "tier_without_age"),
        "kappa_by_age": {age.value: kappa([u for u in units if u.age is age]) for age in AgeGroup},
        "serious_called_normal": boot.share((unit.patient, unit.tier == 1) for unit in serious),
        "confusion": [[pairs[true, given] for given in (*all_tiers, None)] for true in all_tiers],
    }


def _categories(boot: Bootstrap, scored: Sequence[Scored], names: Sequence[str]) -> dict[str, Any]:
    """By what was reported: a finding that was only possible counts as missed."""
    eyes = [(unit, result) for unit, result in scored if result.images]
    shape, patients = (len(eyes), len(names)), [unit.patient for unit, _ in eyes]
    true = np.array([[n in unit.truth for n in names] for unit, _ in eyes], bool).reshape(shape)
    given = [{finding.id for finding in result.findings} for _, result in eyes]
    right = true == np.array([[n in ids for n in names] for ids in given], bool).reshape(shape)
    among = {"accuracy": np.ones_like(true), "sensitivity": true, "specificity": ~true}
    result: dict[str, Any] = {"categories": {name: {} for name in names}}
    for measure, counted in among.items():
        shares = ratio(boot.totals(patients, right & counted), boot.totals(patients, counted))
        for column, name in enumerate(names):
            result["categories"][name][measure] = figure(
                shares[:, column], int(counted[:, column].sum())
            )
        means = ratio(np.nansum(shares, 1), (~np.isnan(shares)).sum(1))
        result[f"mean_category_{measure}"] = figure(means, len(eyes))
    return result
