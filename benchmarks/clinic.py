"""A model as a clinic would get it: simulated patients, a label for each eye, and no masks.

Options that it does not know go to `train`.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pydicom

from benchmarks.robustness import report_robustness
from tests.support.tools import COMMAND

EYE_LABELS = ("path", "patient_id", "study", "eye", "age", "eye_findings")
FIGURES = (
    *("kappa", "without_a_tier", "sensitivity", "specificity"),
    *("specificity_at_papers_sensitivity", "mean_category_sensitivity", "serious_called_normal"),
    *("heatmap_on_lesion", "left_out"),
)


def sonoeye(*arguments):
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, check=False, stdout=subprocess.PIPE, text=True)
    return sys.exit(done.returncode) if done.returncode else done.stdout  # it has said why


def read_rows(labels):
    return list(csv.DictReader(labels.read_text("utf-8-sig").splitlines()))


def write_rows(path, rows, columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        table.writerows(rows)
    return path


def cohort(work, patients, seed, columns=None, probe=None):
    """A labels file with these columns, of the eyes that were scanned with this probe."""
    folder = work / f"cohort-{patients}-{seed}"
    if not folder.exists():
        sonoeye("simulate", folder, "--patients", patients, "--seed", seed)
    rows = [
        row for row in read_rows(folder / "labels.csv") if not probe or probe == _probe(folder, row)
    ]
    return write_rows(folder / f"labels-{probe}.csv", rows, columns or list(rows[0]))


def _probe(folder, row):
    """The simulator draws a linear probe along the top, and a sector's apex at the left."""
    pixels = pydicom.dcmread(folder / row["path"]).pixel_array
    return "linear" if pixels[50:60, int(0.37 * pixels.shape[1])].any() else "sector"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=400)
    parser.add_argument("--cohort-seed", type=int, default=41)
    parser.add_argument("--sector-to-linear", action="store_true")
    parser.add_argument("--robustness", action="store_true")
    parser.add_argument("--work", type=Path, help="keeps the cohorts and the bundles")
    options, for_train = parser.parse_known_args()
    taught, tried = ("sector", "linear") if options.sector_to_linear else (None, None)
    with tempfile.TemporaryDirectory() as temporary:
        work = options.work or Path(temporary)
        labels = cohort(work, options.patients, options.cohort_seed, EYE_LABELS, taught)
        unseen = cohort(work, 200, options.cohort_seed + 1, probe=tried)
        bundle, start = Path(tempfile.mkdtemp(dir=work)), time.perf_counter()
        print(sonoeye("train", labels, "--out", bundle, *for_train))
        print(f"Training took {time.perf_counter() - start:.0f} s")
        figures = json.loads(sonoeye("evaluate", unseen, "--model", bundle, "--out", f"{bundle}-e"))
        print(json.dumps({name: figures[name] for name in FIGURES}, indent=1), flush=True)
        if options.robustness:
            report_robustness(unseen, bundle)


if __name__ == "__main__":
    main()
