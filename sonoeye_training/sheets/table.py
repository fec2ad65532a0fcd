"""Finds the table in a file: its header, which column is which, and its rows."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from sonoeye_runtime.clinic_reports.normalise import normalise
from sonoeye_training.sheets.cells import MAX_TITLE_ROWS, Grid, SheetError, look_alike, read_grids

_OTHER_NAMES = tomllib.loads((files("sonoeye_training") / "data/columns.toml").read_text("utf-8"))

_Names = Mapping[str, Sequence[str]]
"""For each wanted column, the squashed headers that mean it, best first."""


class Row(NamedTuple):
    number: int
    """As a spreadsheet numbers it."""
    cells: dict[str, str]
    """By wanted column, empty where the table lacks it; the other columns by their header."""


@dataclass(frozen=True)
class Table:
    path: Path
    headers: dict[str, str]
    """The wanted columns that the table has, each with its header as written."""
    other_headers: list[str]
    rows: list[Row]

    def where(self, row: Row) -> str:
        return f"{self.path}, row {row.number}"


def read_table(
    path: Path,
    columns: Sequence[str],
    *,
    needs_one_of: Collection[str],
    named: Mapping[str, str] | None = None,
) -> Table:
    """Reads the wanted `columns`. `named` gives the header of any that would not be recognised."""
    given = {column: [header] for column, header in (named or {}).items()}
    names = {
        column: [squashed(n) for n in given.get(column, [column, *_OTHER_NAMES.get(column, ())])]
        for column in columns
    }
    score = partial(_header_score, names, needs_one_of)
    found = {}
    for title, grid in read_grids(path, score).items():
        scores = [score(row) for row in grid[:MAX_TITLE_ROWS]]
        if any(scores):
            found[title] = grid, scores.index(max(scores))
    if not found:
        wanted = next(iter(needs_one_of))
        raise SheetError(f"{path} has no column named {given.get(wanted, [wanted])[0]}")
    if len(found) > 1:
        raise SheetError(f"{path} has tables in {' and '.join(found)}: keep one, or hide the rest")
    table = _table(path, *found.popitem()[1], names)
    if missing := given.keys() - table.headers.keys():
        raise SheetError(f"{path} has no column named {given[missing.pop()][0]}")
    return table


def squashed(header: str) -> str:
    return re.sub(r"[\W_]+", "", normalise(header))


def _header_score(names: _Names, needs_one_of: Collection[str], row: list[str]) -> int:
    """Ranks a row by the wanted columns that it names, then by its width. Zero is no header."""
    headers = {squashed(cell) for cell in row if len(cell) < 100} - {""}
    named = {column for column, options in names.items() if not headers.isdisjoint(options)}
    return 0 if named.isdisjoint(needs_one_of) else 100_000 * len(named) + len(headers)


def _table(path: Path, grid: Grid, start: int, names: _Names) -> Table:
    header = [cell.strip() for cell in grid[start]]
    keys = [squashed(cell) for cell in header]
    places = {}
    for column, options in names.items():
        if key := next((option for option in options if option in keys), None):
            if keys.count(key) > 1:
                raise SheetError(f"{path} has two columns named {header[keys.index(key)]}")
            places[column] = keys.index(key)
    others = {
        header[place] or f"number {place + 1}": place
        for place in range(len(header))
        if place not in places.values() and header[place] not in names
    }
    empty, rows, first = dict.fromkeys(names, ""), [], min(places.values())
    for number, cells in enumerate(grid[start + 1 :], start + 2):
        cells = [cell.strip() for cell in cells]
        if not any(cells) or _repeats_header(path, number, cells, keys, first):
            continue
        if any(cells[len(header) :]):
            raise SheetError(
                f"{path}, row {number}: more cells than columns; "
                "put quotes around a cell that holds the separator"
            )
        if len(cells) <= max(first, len(places) > 1):
            raise SheetError(
                f"{path}, row {number}: fewer cells than columns; "
                "put quotes around a cell that holds a line break, or delete the row"
            )
        cells += [""] * (len(header) - len(cells))
        rows.append(Row(number, empty | {n: cells[p] for n, p in (others | places).items()}))
    for number, cells in enumerate(grid[:start], 1):
        if rows and look_alike(cells, grid[rows[0].number - 1]) >= min(2, len(header)):
            raise SheetError(f"{path}, row {number}: data above the header; move the header up")
    return Table(path, {name: header[place] for name, place in places.items()}, list(others), rows)


def _repeats_header(path: Path, number: int, cells: list[str], keys: list[str], at: int) -> bool:
    """As where files were joined, or a header is merged over two rows."""
    if at >= len(cells) or not cells[at] or len(cells[at]) > 100 or squashed(cells[at]) not in keys:
        return False
    again = [squashed(cell) for cell in cells]
    if any(again) and set(again) <= {*keys, ""}:
        if any(new and new != old for new, old in zip(again, keys, strict=False)):
            raise SheetError(f"{path}, row {number}: a second header, with the columns moved")
        return True
    return False
