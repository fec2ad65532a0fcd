"""The reports in a sheet, such as a RIS exports."""

from collections.abc import Mapping
from pathlib import Path

from sonoeye_training.sheets.table import Row, Table, read_table

_TEXT = ("report", "description", "impression")


def read_reports(path: Path, named: Mapping[str, str], *others: str) -> Table:
    """`named` gives the header of any column that would not be recognised."""
    return read_table(path, (*_TEXT, *others), needs_one_of=_TEXT, named=named)


def report_in(table: Table, row: Row) -> str:
    """Returns a row's report, put together if its sections have a column each."""
    whole, description, impression = (row.cells[column] for column in _TEXT)
    # Beside a report column, one called findings holds labels.
    body = whole if "report" in table.headers else description and f"Findings: {description}"
    if impression and impression not in body:
        return f"{body}\nImpression: {impression}".lstrip()
    return body
