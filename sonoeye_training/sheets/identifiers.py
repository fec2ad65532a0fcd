"""Ids in a sheet, which a spreadsheet may have taken for numbers."""

import re
import unicodedata

from sonoeye_training.sheets.cells import SheetError
from sonoeye_training.sheets.table import Table

_NOT_KNOWN = {
    "unknown",
    "n/a",
    "na",
    "nan",
    "none",
    "null",
    "nil",
    "-",
    "--",
    "?",
    "未知",
    "不详",
    "无",
}
_DAMAGED = re.compile(r'\d([.,]\d+)?E\+\d+|\d[.,]\d+E\d+|#+|#(N/A|[A-Z/0]+[!?])|"|〃|同上|DITTO')
_KEPT_DIGITS = 15
_AS_TEXT = "format the column as text, and fill it in again from its source"


def read_identifiers(table: Table, column: str) -> list[str | None]:
    """Returns each row's id: empty for an empty cell, and None for one that says `unknown`."""
    ids = [_bare(row.cells[column]) for row in table.rows]
    header = table.headers.get(column)
    for row, text in zip(table.rows, ids, strict=True):
        if _DAMAGED.fullmatch(text.upper()):
            raise SheetError(f"{table.where(row)}: {header} '{text}' is no whole id; {_AS_TEXT}")
    tails = "".join(text[_KEPT_DIGITS:] for text in set(ids) if text.isdigit())
    if len(tails) >= 3 and not tails.strip("0"):
        raise SheetError(
            f"{table.path}: {header} has lost its digits after the {_KEPT_DIGITS}th; {_AS_TEXT}"
        )
    return [None if text.casefold() in _NOT_KNOWN else text for text in ids]


def loosely(identifier: str) -> str:
    """What is left of an id however a spreadsheet or a typist treats it."""
    return re.sub(r"^0+(?=.)|\s|(?<=\d),(?=\d{3})", "", identifier.casefold())


def _bare(cell: str) -> str:
    """Without the guards of ="007" and '007, or the point of 7.0."""
    text = unicodedata.normalize("NFKC", cell).strip()
    wrapped = re.fullmatch(r"""="(.*)"|'(.+)|(\d+)\.0""", text)
    return wrapped[wrapped.lastindex or 0] if wrapped else text
