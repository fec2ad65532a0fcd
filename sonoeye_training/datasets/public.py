"""Oculo and ERDES, as downloaded."""

from pathlib import Path

from sonoeye_runtime.categories import NORMAL, TUMOR, UNCATEGORISED
from sonoeye_training.datasets.samples import DataError, DataSet, Sample, ordered
from sonoeye_training.sheets.table import Row, read_table

_NO_PATIENTS = "names no patients, so one may be in several splits, and figures may flatter."
_OCULO_COLUMNS = {
    "vitreous_dot_echo": "mild_vitreous_opacity",
    "abnormal_contour": "globe_wall_abnormality",
    "membranous_echo": UNCATEGORISED,
    "posterior_vitreous_detachment": "posterior_vitreous_detachment",
    "retinal_detachment": "retinal_detachment",
    "choroidal_detachment": "choroidal_detachment",
    "mass_lesion": TUMOR,
    "phthisis": "phthisis_bulbi",
}
_OCULO_NOTES = (
    f"Oculo (Sankara Eye Hospital, CC BY-SA 4.0) {_NO_PATIENTS}",
    "Its dot echo, abnormal contour and mass lesion only roughly match mild vitreous opacity, "
    "globe wall abnormality and intraocular tumor.",
)
_ERDES_FOLDERS = {
    "Normal": NORMAL,
    "Posterior_Vitreous_Detachment": "posterior_vitreous_detachment",
    "Retinal_Detachment": "retinal_detachment",
}
_ERDES_TASK = "non_rd_vs_rd"  # the one task whose splits hold every clip
_SPLITS = ("train", "val", "test")


def load_oculo(folder: Path) -> DataSet:
    split_of = {
        row["image_id"]: split
        for split in _SPLITS
        if (table := folder / "splits" / f"{split}.csv").is_file()
        for _, row in _rows(table, "image_id")
    }
    samples, faults = [], []
    for line, row in _rows(folder / "data.csv", "image_id", "diagnosis", *_OCULO_COLUMNS):
        file, where = f"images/{row['image_id']}.png", f"{folder / 'data.csv'}, row {line}"
        if not (folder / file).is_file():
            faults.append(f"{where}: there is no file '{file}'")
        faults += [
            f"{where}: {column} must be 0 or 1"
            for column in (*_OCULO_COLUMNS, "diagnosis")
            if row[column] not in ("0", "1")
        ]
        # Where `diagnosis` and the findings disagree, whichever says abnormal is believed.
        names = {name for column, name in _OCULO_COLUMNS.items() if row[column] == "1"}
        labels = ordered(frozenset(names or {UNCATEGORISED if row["diagnosis"] == "1" else NORMAL}))
        samples.append(Sample(file, file, findings=labels, split=split_of.get(row["image_id"], "")))
    DataError.check(faults)
    return DataSet(folder, samples, _OCULO_NOTES)


def is_erdes(folder: Path) -> bool:
    return (folder / "splits" / _ERDES_TASK).is_dir()


def load_erdes(folder: Path) -> DataSet:
    samples, faults = [], []
    for split in _SPLITS:
        table = folder / "splits" / _ERDES_TASK / f"{split}.csv"
        for line, row in _rows(table, "path"):
            file = f"clips/{row['path']}"
            # The label column means something else in each task; the folders do not.
            labels = tuple(_ERDES_FOLDERS[p] for p in Path(file).parts if p in _ERDES_FOLDERS)
            if not (folder / file).is_file():
                faults.append(f"{table}, row {line}: there is no file '{file}'")
            elif len(labels) != 1:
                faults.append(f"{table}, row {line}: '{file}' is in no known class folder")
            samples.append(Sample(file, file, findings=labels, split=split))
    DataError.check(faults)
    return DataSet(folder, samples, (f"ERDES (Ozkut et al., CC BY 4.0) {_NO_PATIENTS}",))


def _rows(path: Path, key: str, *columns: str) -> list[Row]:
    return read_table(path, (key, *columns), needs_one_of=[key]).rows
