"""Every figure of an evaluation."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sonoeye_runtime.assessment import Doubt
from sonoeye_runtime.categories import CATEGORIES, AgeGroup
from sonoeye_runtime.left_out import Reason
from sonoeye_training.evaluation.bootstrap import TIERS, Bootstrap, Figure, figure, ratio
from sonoeye_training.evaluation.observations import Observations, SeenImage, Unit

NEAR_MM = 3
PAPERS_SENSITIVITY = 0.983
_BINS = 10


def compute(seen: Observations) -> dict[str, Any]:
    boot, manifest = Bootstrap(image.patient for image in seen.images), seen.manifest
    eyes, threshold = [eye.unit for eye in seen.eyes], manifest.thresholds.screening
    at_odds = (Doubt.NOTHING_NAMED, Doubt.SCREENED_NORMAL)
    return {
        "model": manifest.model_dump(include={"name", "version", "kind"}),
        "patients": len({image.patient for image in seen.images}),
        "per_eye": _screening(boot, eyes, threshold)
        | _tiers(boot, eyes)
        | {
            "without_a_tier": boot.share((eye.patient, eye.tier is None) for eye in eyes),
            "stages_disagree": boot.share(
                (eye.unit.patient, eye.result.doubt in at_odds) for eye in seen.eyes
            ),
        }
        | _categories(boot, seen),
        "paper_cascade_per_patient": _screening(boot, seen.exams, threshold)
        | _tiers(boot, seen.exams),
        "per_image": _images(boot, seen.images),
        "calibration": _calibration(boot, seen),
    }


def _screening(boot: Bootstrap, units: Sequence[Unit], threshold: float) -> dict[str, Any]:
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


def _tiers(boot: Bootstrap, units: Sequence[Unit]) -> dict[str, Any]:
    def kappa(group: Sequence[Unit], attribute: str = "tier") -> Figure:
        cases = ((u.patient, u.true_tier, getattr(u, attribute)) for u in group)
        return boot.kappa([(who, true, given) for who, true, given in cases if true and given])

    pairs, tiers = Counter((u.true_tier, u.tier) for u in units), range(1, TIERS + 1)
    serious = (unit for unit in units if (unit.true_tier or 0) >= 3)
    return {
        "kappa": kappa(units),
        "kappa_without_age": kappa(units, "tier_without_age"),
        "kappa_by_age": {age.value: kappa([u for u in units if u.age is age]) for age in AgeGroup},
        "serious_called_normal": boot.share((unit.patient, unit.tier == 1) for unit in serious),
        "confusion": [[pairs[true, given] for given in (*tiers, None)] for true in tiers],
    }


def _categories(boot: Bootstrap, seen: Observations) -> dict[str, Any]:
    """By what was reported: a finding that was only possible counts as missed."""
    names, eyes = seen.manifest.findings, [eye for eye in seen.eyes if eye.result.images]
    shape, patients = (len(eyes), len(names)), [eye.unit.patient for eye in eyes]
    true = np.array([[name in eye.unit.truth for name in names] for eye in eyes], bool).reshape(
        shape
    )
    given = [{finding.id for finding in eye.result.findings} for eye in eyes]
    right = true == np.array([[name in ids for name in names] for ids in given], bool).reshape(
        shape
    )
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


def _images(boot: Bootstrap, images: Sequence[SeenImage]) -> dict[str, Any]:
    ranked = [image for image in images if image.top and set(image.truth) & CATEGORIES.keys()]

    def rejected(group: Sequence[SeenImage]) -> Figure:
        return boot.share((image.patient, image.left_out is not None) for image in group)

    return {
        "top_1": boot.share((i.patient, i.top[0] in i.truth) for i in ranked),
        "top_3": boot.share((i.patient, bool(set(i.top) & set(i.truth))) for i in ranked),
        "all_in_top_3": boot.share((i.patient, set(i.top) >= set(i.truth)) for i in ranked),
        "heatmap_on_lesion": boot.share(
            (i.patient, max(i.peak_mm) <= NEAR_MM) for i in images if i.peak_mm
        ),
        "left_out": rejected(images),
        "left_out_by_reason": Counter[Reason](i.left_out for i in images if i.left_out),
        "left_out_by_category": {
            n: rejected([i for i in images if n in i.truth]) for n in CATEGORIES
        },
    }


def _calibration(boot: Bootstrap, seen: Observations) -> dict[str, Any]:
    """Of AttnMIL's probabilities, over every finding of every eye."""
    names, patients, sums = seen.manifest.findings, [], []
    for eye in seen.eyes:
        if (said := eye.probabilities) is not None:
            bins = np.minimum(said * _BINS, _BINS - 1).astype(int)
            true = np.array([name in eye.unit.truth for name in names], float)
            sums.append([np.bincount(bins, weights, _BINS) for weights in (None, said, true)])
            patients.append(eye.unit.patient)
    totals = boot.totals(patients, np.array(sums, float).reshape(-1, 3 * _BINS))
    count, stated, observed = np.split(totals, 3, axis=1)
    return {
        "expected_error": figure(ratio(abs(stated - observed).sum(1), count.sum(1)), len(patients)),
        "bins": [
            {
                "stated": round(stated[0, n] / count[0, n], 4),
                "observed": figure(ratio(observed[:, n], count[:, n]), int(count[0, n])),
            }
            for n in range(_BINS)
            if count[0, n]
        ],
    }
