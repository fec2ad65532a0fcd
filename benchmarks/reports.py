"""Scores the report rules on a labelled sheet: python -m benchmarks.reports SHEET

Beside `report`, a row has the right labels under `right`, `left` and `unknown`, or for either eye
under `findings`. Those under `also_allowed` are not counted as invented.
"""

import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from sonoeye_runtime.categories import NORMAL, Eye
from sonoeye_runtime.clinic_reports.reading import read_report
from sonoeye_training.sheets.table import read_table

RIGHT, UNLABELLED, WRONG, CALLED_NORMAL = "right", "unlabelled", "wrong", "abnormal called normal"


def outcome(row: Mapping[str, str]) -> str:
    """A report is right only if each eye has every finding and no other, on the right side."""
    given = {str(eye): set(names) for eye, names in read_report(row["report"]).labels.items()}
    if row["findings"] and given:
        given = {"findings": set.union(*given.values())}
    truth = {key: set(row[key].split(";")) for key in (*Eye, "findings") if row[key]}
    allowed = set(row["also_allowed"].split(";"))
    for key, names in given.items():
        true = truth.get(key) or set().union(*truth.values())
        if names == {NORMAL} != true:
            return CALLED_NORMAL
        if key not in truth or not true <= names <= true | allowed:
            return WRONG
    return RIGHT if given.keys() == truth.keys() else UNLABELLED


def score(sheet: Path) -> Counter[str]:
    columns = ("report", *Eye, "findings", "also_allowed")
    return Counter(
        outcome(row.cells) for row in read_table(sheet, columns, needs_one_of=["report"]).rows
    )


if __name__ == "__main__":
    outcomes = score(Path(sys.argv[1]))
    for name in (RIGHT, UNLABELLED, WRONG, CALLED_NORMAL):
        print(f"{name:<24}{outcomes[name]:5}{outcomes[name] / outcomes.total():7.1%}")
