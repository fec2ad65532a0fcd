"""Takes a report out of its markup, and joins the lines that a page's width has broken."""

import html
import re
import unicodedata
from itertools import pairwise

from sonoeye_runtime.clinic_reports.rules import GRAMMAR, any_of

_LINE_BREAK = re.compile(r"\r\n?|\\\.br\\|<br ?/?>|</(?:p|div|li|tr)>", re.IGNORECASE)
"""As a RIS exports them: in plain text, HL7 or HTML."""
_TAG = re.compile(r"</?(?:p|div|span|b|i|u|em|strong|font|[uo]l|li|t[rd])\b[^<>]{0,200}>", re.I)
_UNFINISHED = re.compile(
    rf"(?:(?<![a-z])(?:{any_of(GRAMMAR['layout']['unfinished'])})|[,、])$", re.I
)
_CONTINUING = re.compile(rf"(?:{any_of(GRAMMAR['layout']['continuing'])})(?![a-z])|[,、。;)]", re.I)
_ANSWER = re.compile(rf"(?:{any_of(GRAMMAR['layout']['answers'])})[ .]*", re.IGNORECASE)
_NEW_ITEM = re.compile(r"[-*•·]|\(?\d{1,2}[.)、](?!\d)|[^:,.。]{1,25}:")
_FULL_LINE, _FULL_CHINESE_LINE = 45, 25
"""Characters."""


def plain_text(report: str) -> str:
    text = html.unescape(_TAG.sub("", _LINE_BREAK.sub("\n", report)))
    text = re.sub(r"[^\S\n]", " ", unicodedata.normalize("NFKC", text))
    lines = [line.strip() for line in re.sub(r"([ #*()\[])\1{2,}", r"\1\1", text).split("\n")]
    width = max(map(len, lines))
    pieces = [line + _gap(line, following, width) for line, following in pairwise(lines)]
    return "".join([*pieces, lines[-1]])


def _gap(line: str, following: str, width: int) -> str:
    if not line or not following:
        return "\n"
    # After "IOFB is not", a line "seen." is the end of the sentence, and no field's answer.
    if _ANSWER.fullmatch(following) and line[-1] not in ".。" and not _UNFINISHED.search(line):
        return " " if line[-1] == ":" else ": "
    is_a_field = re.search(r": *\S+$", line) and _ANSWER.fullmatch(line.rsplit(":")[-1].strip())
    if (_NEW_ITEM.match(following) and not following[0].islower()) or is_a_field:
        return "\n"
    if _UNFINISHED.search(line) or (_CONTINUING.match(following) and line[-1] not in ".。:"):
        return " " * line[-1].isascii()
    if "一" <= line[-1] <= "鿿":
        is_full = len(line) >= max(_FULL_CHINESE_LINE, 0.85 * width)
        return "" if is_full and not re.match("[左右双雙]", following) else "\n"
    is_full = len(line) >= _FULL_LINE or line.endswith(".")
    return " " if is_full and following[0].islower() and not _NEW_ITEM.match(following) else "\n"
