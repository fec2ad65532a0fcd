"""Finds the exam that each row of a RIS export is about. Patients never mix."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from sonoeye_training.sheets.cells import SheetError
from sonoeye_training.sheets.identifiers import loosely, read_identifiers
from sonoeye_training.sheets.reports import report_in
from sonoeye_training.sheets.table import Table

COLUMNS = ("accession", "patient_id", "eye")


class Exam(Protocol):
    @property
    def accession(self) -> str: ...

    @property
    def patient_id(self) -> str: ...


E = TypeVar("E", bound=Exam)


@dataclass(frozen=True)
class Matches(Generic[E]):
    reports: dict[E, list[str]] = field(default_factory=dict)
    unmatched: dict[int, str] = field(default_factory=dict)
    """The reason, by row."""


def match_reports(table: Table, exams: Iterable[E], *, check_patient: bool = True) -> Matches[E]:
    if "accession" not in table.headers:
        raise SheetError(
            f"{table.path} has no column of accession numbers: give --accession-column"
        )
    by_accession = defaultdict(list)
    for exam in exams:
        by_accession[loosely(exam.accession)].append(exam)
    accessions = read_identifiers(table, "accession")
    patients = read_identifiers(table, "patient_id") if check_patient else [""] * len(accessions)
    matches = Matches[E]()
    for row, accession, patient in zip(table.rows, accessions, patients, strict=True):
        try:
            if not (report := report_in(table, row)):
                raise LookupError("it has no report")
            if not accession:
                raise LookupError("it has no accession number")
            found = _exams_of(accession, patient or "", by_accession[loosely(accession)])
        except LookupError as reason:
            matches.unmatched[row.number] = str(reason)
            continue
        for exam in found:
            side = row.cells["eye"] and f"Exam: ({row.cells['eye']})\n"
            matches.reports.setdefault(exam, []).append(side + report)
    return matches


def _exams_of(accession: str, patient: str, alike: list[E]) -> list[E]:
    """`alike` have this number but for case and leading zeros, which a spreadsheet drops."""
    found = [exam for exam in alike if exam.accession == accession] or alike
    if not found:
        raise LookupError(f"no exam has accession number {accession}")
    if any(map(str.isdigit, patient)):  # and so is no name
        found = [exam for exam in found if loosely(exam.patient_id) == loosely(patient)]
        if not found:
            raise LookupError(f"accession number {accession} is another patient's")
    if len({(exam.accession, exam.patient_id) for exam in found}) > 1:
        raise LookupError(f"accession number {accession} fits several patients or visits")
    return found
