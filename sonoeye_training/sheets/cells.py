"""The cells of a CSV file or a workbook, as the text that a spreadsheet would show."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, time
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from sonoeye_runtime.errors import SonoEyeError

Grid = list[list[str]]

MAX_TITLE_ROWS = 50
MAX_BYTES = 500_000_000
MAX_CELLS = 10_000_000
_DELIMITERS = ",;\t|，"
_NO_DELIMITER = "\x1f"
_EXACT_BELOW = 1e15
"""A spreadsheet keeps 15 digits of a number."""


class SheetError(SonoEyeError):
    pass


def read_grids(path: Path, header_score: Callable[[list[str]], int]) -> dict[str, Grid]:
    """Returns each visible worksheet by name. A CSV file is split as its best header suggests."""
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise SheetError(f"{path} is in a format that is not read: save it as .xlsx")
    if path.suffix.lower() in (".xlsx", ".xlsm") or is_zipfile(path):
        return _workbook(path)
    _check_size(path, path.stat().st_size)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = [line.replace("\0", "") for line in file]
    except UnicodeDecodeError:
        raise SheetError(f"{path} is not UTF-8: save it as 'CSV UTF-8' or .xlsx") from None
    try:
        return {"": _csv(path, lines, header_score)}
    except csv.Error as error:
        raise SheetError(f"{path} cannot be read as CSV: {error}") from None


def look_alike(one: Sequence[str], other: Sequence[str]) -> int:
    """Counts the columns in which both rows hold an id, number or path of the same form."""

    def form(cell: str) -> str:
        return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell.strip()))

    forms = (form(a) for a, b in zip(one, other, strict=False) if form(a) == form(b))
    return sum(" " not in each and bool(re.search(r"9|a\.a$", each)) for each in forms)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise SheetError(f"{path} holds more than {MAX_BYTES // 10**6} MB: split it")


def _csv(path: Path, lines: list[str], header_score: Callable[[list[str]], int]) -> Grid:
    def split(line: str, delimiter: str) -> list[str]:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])

    if not lines:
        return []
    start, delimiter = max(
        (
            (start, delimiter)
            for start in range(min(len(lines), MAX_TITLE_ROWS))
            for delimiter in _NO_DELIMITER + _DELIMITERS
        ),
        key=lambda choice: header_score(split(lines[choice[0]], choice[1])),
    )
    titles = [split(line, delimiter) for line in lines[:start]]
    return [*titles, *_records(path, lines, start, delimiter)]


def _records(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    first = start
    try:
        for record in reader:
            end = start + reader.line_num
            # Two stray quotes make valid CSV of the rows between them.
            own, *rest = (line.split(delimiter) for line in lines[first:end])
            if any(len(line) >= len(record) > 1 and look_alike(own, line) for line in rest):
                raise csv.Error
            yield record
            first = end
    except csv.Error:
        raise SheetError(
            f"{path}, line {first + 1}: a quote is not closed where its cell ends; "
            'close it, and write a quote inside a cell as ""'
        ) from None


def _workbook(path: Path) -> dict[str, Grid]:
    from openpyxl import load_workbook

    try:
        with path.open("rb") as file:
            _check_size(path, sum(part.file_size for part in ZipFile(file).infolist()))
            book = load_workbook(file, data_only=True)
    except (SheetError, OSError):
        raise
    except Exception:  # damage surfaces as any error
        raise SheetError(f"{path} is not an .xlsx workbook, or is damaged or locked") from None
    grids = {}
    for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
        if sheet.max_row * sheet.max_column > MAX_CELLS:
            raise SheetError(
                f"{path} reaches over {sheet.dimensions}, more than {MAX_CELLS:,} cells: "
                "delete the unused rows and columns"
            )
        grid = [[_shown(cell.value, cell.number_format) for cell in row] for row in sheet.rows]
        for merged in sheet.merged_cells.ranges:
            # Downwards only: what spans columns is a title or a note, and no value of theirs.
            for row in grid[merged.min_row : merged.max_row]:
                row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
        grids[sheet.title] = grid
    return grids


def _shown(value: object, number_format: str) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        if abs(value) >= _EXACT_BELOW:
            return f"{value:.14E}"
        if value % 1 == 0:  # the format 00000 is how a sheet shows an id's leading zeros
            return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return "" if value is None else str(value).replace("_x000D_", "")
