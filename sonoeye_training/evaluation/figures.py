"""Every figure of an evaluation."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sonoeye_runtime.categories import CATEGORIES
from sonoeye_runtime.figures.bootstrap import Bootstrap, Figure, figure, ratio
from sonoeye_runtime.figures.eyes import per_eye, screening, tiers
from sonoeye_runtime.left_out import Reason
from sonoeye_training.evaluation.observations import Observations, SeenImage

NEAR_MM = 3
_BINS = 10


def compute(seen: Observations) -> dict[str, Any]:
    boot, manifest = Bootstrap(image.patient for image in seen.images), seen.manifest
    eyes, threshold = [(e.unit, e.result) for e in seen.eyes], manifest.thresholds.screening
    return {
        "model": manifest.model_dump(include={"name", "version", "kind"}),
        "patients": len({image.patient for image in seen.images}),
        "per_eye": per_eye(boot, eyes, manifest),
        "paper_cascade_per_patient": screening(boot, seen.exams, threshold)
        | tiers(boot, seen.exams),
        "per_image": _images(boot, seen.images),
        "calibration": _calibration(boot, seen),
    }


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
