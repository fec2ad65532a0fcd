"""The learner on real speckle: each patient is scored by a bundle that played no part with them.

The scans are BUS-UCLM's, of breasts, from SONOEYE_TEST_DATA. Arguments go to `train`.
"""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.clinic import read_rows, sonoeye, write_rows

FOLDS = 5


def held_out_eyes(rows, work):
    labels, patients = ([row[name] for row in rows] for name in ("eye_findings", "patient_id"))
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=1).split(rows, labels, patients)
    for number, parts in enumerate(folds):
        taught, tried = (
            write_rows(work / f"{name}.csv", [rows[n] for n in part], list(rows[0]))
            for name, part in zip(("taught", "tried"), parts, strict=True)
        )
        bundle, scores = work / f"bundle-{number}", work / f"scores-{number}"
        print(sonoeye("train", taught, "--out", bundle, *sys.argv[1:]).splitlines()[-1], flush=True)
        sonoeye("evaluate", tried, "--model", bundle, "--out", scores)
        yield from read_rows(scores / "eyes.csv")


def main():
    folder = Path(os.environ["SONOEYE_TEST_DATA"]).resolve() / "lesions"
    rows = [row | {"path": folder / row["path"]} for row in read_rows(folder / "labels.csv")]
    with tempfile.TemporaryDirectory() as work:
        eyes = list(held_out_eyes(rows, Path(work)))
    lesion = np.array([eye["true_findings"] != "normal" for eye in eyes])
    scores = np.array([float(eye["screening_score"] or 1) for eye in eyes])  # unjudged: not cleared
    cleared = np.mean(scores[~lesion] < np.quantile(scores[lesion], 0.07, method="lower"))
    print(f"AUC {roc_auc_score(lesion, scores):.3f}; at 93% sensitivity, {cleared:.0%} cleared")
    outcomes = Counter((eye["true_findings"], eye["eye_rads"] or eye["status"]) for eye in eyes)
    print("At the bundles' own thresholds:", *sorted(outcomes.items()), sep="\n")


if __name__ == "__main__":
    main()
