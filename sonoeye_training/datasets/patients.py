"""Whose each row of a labels file is. A patient taken for two would cross the splits."""

from sonoeye_training.datasets.samples import DataError
from sonoeye_training.sheets.identifiers import loosely, read_identifiers
from sonoeye_training.sheets.table import Table

_MERGED = "is empty, as under a merged cell: fill it in, write unknown, or delete the row"


def patients_and_studies(table: Table) -> list[tuple[str | None, str]]:
    """Returns each row's ids. The patient is None if said to be unknown, and empty if not given."""
    if "patient_id" not in table.headers:
        _check_no_column_groups_rows(table)
    patients, studies = read_identifiers(table, "patient_id"), read_identifiers(table, "study")
    rows = [
        (row, patient, study)
        for row, patient, study in zip(table.rows, patients, studies, strict=True)
        if row.cells["path"]
    ]
    any_named, with_a_study = any(patients), {patient for _, patient, study in rows if study}
    faults, spellings = [], dict[str, str]()
    for row, patient, study in rows:
        if patient == "" and any_named:
            faults.append(f"{table.where(row)}: {table.headers['patient_id']} {_MERGED}")
        elif patient and study == "" and patient in with_a_study:
            faults.append(f"{table.where(row)}: {table.headers['study']} {_MERGED}")
        elif patient and (other := spellings.setdefault(loosely(patient), patient)) != patient:
            faults.append(
                f"{table.where(row)}: patients '{patient}' and '{other}' may be one: "
                "write the id one way, or make the two differ more"
            )
    DataError.check(faults)
    return [(patient, study or "") for patient, study in zip(patients, studies, strict=True)]


def _check_no_column_groups_rows(table: Table) -> None:
    """A column whose values each cover several rows may be the patients, under any name."""
    groups = [
        header
        for header in table.other_headers
        if 1 < len({row.cells[header] for row in table.rows} - {""}) < len(table.rows)
    ]
    if groups:
        raise DataError(
            f"{table.path} has no patient_id column. If column {' or '.join(groups)} names the "
            "patients, rename it; if none does, add an empty patient_id column"
        )
