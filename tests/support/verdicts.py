"""Assessments made from chosen scores, with no model."""

from datetime import datetime

import numpy as np

from sonoeye_runtime.box import Box
from sonoeye_runtime.bundle import open_bundle
from sonoeye_runtime.categories import FINDINGS, AgeGroup, Eye
from sonoeye_runtime.decision import assess
from sonoeye_runtime.report import Report, Revision
from sonoeye_runtime.scores import COLUMN, ScoredFrame, Scores, View
from sonoeye_runtime.wording import load_wording


def manifest(thresholds=(), **positive_eyes):
    shipped = open_bundle().manifest
    by_age = dict.fromkeys(AgeGroup, dict.fromkeys(FINDINGS, 0.0)) | dict(thresholds)
    seen = dict.fromkeys(FINDINGS, 10) | positive_eyes
    return shipped.model_copy(
        update={
            "thresholds": shipped.thresholds.model_copy(
                update={"screening": 0.5, "reporting": 0.5, "findings": by_age}
            ),
            "validation": shipped.validation.model_copy(
                update={"positive_eyes": seen, "called_clear": {}}
            ),
        }
    )


def scan(eye="right", *findings, abnormal=None, left_out=None):
    """It screens abnormal if it has findings, unless it is told otherwise."""
    probabilities = np.zeros(len(COLUMN), np.float32)
    probabilities[[COLUMN[name] for name in findings]] = 0.2
    probabilities[-1] = 0.1 if (bool(findings) if abnormal is None else abnormal) else 0.9
    subtypes = np.array([0.1, 0.7, 0, 0.2, 0, 0])
    frame = ScoredFrame(1, Box(0, 0, 96, 64), probabilities, subtypes, np.zeros((18, 4, 4)))
    return View("image", Eye(eye), Scores((frame,), left_out))


def unusable(eye, reason):
    return View("image", Eye(eye), Scores(left_out=reason))


def _attnmil(probabilities):
    return np.where(probabilities[:, :-1].max(0) > 0, 3.0, -6.0)


def assessed(*images, bundle=None, age=AgeGroup.MIDDLE):
    return assess(images, age, bundle or manifest(), _attnmil)


def reported(*images, language="en", bundle=None, age=AgeGroup.MIDDLE):
    revision = Revision(1, datetime(2026, 3, 4, 5, 6), assessed(*images, bundle=bundle, age=age))
    return Report(revision, bundle or manifest(), load_wording(language))
