"""The project's own layout: labels.csv or labels.xlsx, with a row for each image."""

import os
import re
import sys
import unicodedata
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import TypeVar

from sonoeye_runtime.categories import CATEGORIES, NORMAL, TUMOR_SUBTYPES, UNCATEGORISED, Eye
from sonoeye_training.datasets.patients import patients_and_studies
from sonoeye_training.datasets.samples import DataError, DataSet, Labels, Sample, as_id, ordered
from sonoeye_training.progress import say
from sonoeye_training.sheets.table import Table, read_table, squashed

COLUMNS = (
    *("path", "patient_id", "study", "eye", "age", "findings", "eye_findings", "tumor_subtype"),
    *("report", "split", "synthetic", "masks"),
)
_EYES = {
    **dict.fromkeys(("right", "r", "od", "re", "right_eye", "右", "右眼"), Eye.RIGHT),
    **dict.fromkeys(("left", "l", "os", "le", "left_eye", "左", "左眼"), Eye.LEFT),
    **dict.fromkeys(("unknown", ""), Eye.UNKNOWN),
}
_SPLITS = {"train": "train", "val": "val", "test": "test", "": ""} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
}
_YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "1"), True),
    **dict.fromkeys(("no", "n", "false", "0", ""), False),
}
_SUBTYPES = {name: name for name in (*TUMOR_SUBTYPES, "")}
_LABELS = {name: name for name in (*CATEGORIES, UNCATEGORISED)}
_OLDEST = 125

T = TypeVar("T")


def load_labels(path: Path) -> DataSet:
    """Reads every row, and reports all faults at once. A patient who is not named stays empty."""
    table = read_table(path, COLUMNS, needs_one_of=["path"])
    _check_columns(table)
    samples, faults, rows_of, folder = [], [], dict[str, int](), path.parent
    for row, (patient, study) in zip(table.rows, patients_and_studies(table), strict=True):
        try:
            sample = _sample(folder, row.cells, patient, study)
            if rows_of.setdefault(sample.file, row.number) != row.number:
                raise ValueError(f"{sample.file} is in row {rows_of[sample.file]} too")
            samples.append(sample)
        except ValueError as fault:
            faults.append(f"{table.where(row)}: {fault}")
    DataError.check(faults)
    if not samples:
        raise DataError(f"{path} has no rows below its header")
    return DataSet(folder, samples)


def _check_columns(table: Table) -> None:
    """Refuses a misspelt column, and says how the unusual ones are taken."""
    missing = [name for name in COLUMNS if name not in table.headers]
    for header in table.other_headers:
        if meant := get_close_matches(as_id(header), missing, n=1, cutoff=0.8):
            raise DataError(
                f"{table.path} has a column {header}: rename it, if it means {meant[0]}"
            )
    for name, header in table.headers.items():
        if squashed(header) != squashed(name):
            say(f"Column {header} is read as {name}.")
    if ignored := [h for h in table.other_headers if any(row.cells[h] for row in table.rows)]:
        say(f"Columns that are not read: {', '.join(ignored)}.")


def _sample(folder: Path, row: dict[str, str], patient: str | None, study: str) -> Sample:
    file = _file(folder, row["path"])
    findings, eye_findings = _labels(row["findings"]), _labels(row["eye_findings"])
    if eye_findings and (extra := set(findings) - {NORMAL, *eye_findings}):
        raise ValueError(f"{extra.pop()} is in findings, but not in eye_findings")
    return Sample(
        file=file,
        patient=file if patient is None else sys.intern(patient),
        study=sys.intern(study),
        eye=_one_of(_EYES, row["eye"], "eye"),
        age=_age(row["age"]),
        findings=findings,
        eye_findings=eye_findings,
        tumor_subtype=_one_of(_SUBTYPES, row["tumor_subtype"], "tumor subtype"),
        report=sys.intern(row["report"]),
        split=_one_of(_SPLITS, row["split"], "split"),
        synthetic=_one_of(_YES_OR_NO, row["synthetic"], "answer for synthetic"),
        masks=row["masks"] and _file(folder, row["masks"]),
    )


def _file(folder: Path, cell: str) -> str:
    if not cell:
        raise ValueError("path is empty: fill it in, or delete the row")
    # With pathlib, these are the slowest part of reading a row.
    name = os.path.normpath(cell.replace("\\", "/"))
    if not os.path.isfile(os.path.join(folder, name)):  # noqa: PTH113, PTH118
        raise ValueError(f"there is no file '{cell}'")
    return name


def _one_of(options: Mapping[str, T], cell: str, what: str) -> T:
    if as_id(cell) in options:
        return options[as_id(cell)]
    close = get_close_matches(as_id(cell), options, n=1)
    usual = {meaning: word for word, meaning in reversed(list(options.items())) if word}
    hint = f"did you mean {close[0]}?" if close else f"use {', '.join(sorted(usual.values()))}"
    raise ValueError(f"unknown {what} '{cell}': {hint}")


@cache
def _labels(cell: str) -> Labels:
    parts = filter(str.strip, re.split("[;,|\n；，、]", cell))
    names = frozenset(_one_of(_LABELS, part, "label") for part in parts)
    if NORMAL in names and len(names) > 1:
        raise ValueError(f"'{cell}' is both normal and not")
    return ordered(names)


@cache
def _age(cell: str) -> float | None:
    text = unicodedata.normalize("NFKC", cell).lower()
    if text in ("", "na", "n/a", "nan", "unknown"):
        return None
    years = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?) *(y|yrs?|years?|岁|歲)?", text)
    if not years or (age := float(years[1].replace(",", "."))) > _OLDEST:
        raise ValueError(f"age '{cell}' is not a number of years; leave it empty if unknown")
    return age
