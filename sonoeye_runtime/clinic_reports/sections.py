"""Cuts a report into sentences, each under its heading."""

import re
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from sonoeye_runtime.clinic_reports.rules import GRAMMAR, any_of, phrases


class Section(StrEnum):
    INDICATION = "indication"
    """With the history and the technique."""
    FINDINGS = "findings"
    """Also whatever stands under no heading."""
    IMPRESSION = "impression"
    ADVICE = "advice"
    SIGNATURE = "signature"
    """With the patient's details."""


BODY = (Section.FINDINGS, Section.IMPRESSION)


class Sentence(NamedTuple):
    section: Section
    text: str
    opens_section: bool


_HAN = "[一-鿿]"
_NAME_OF = {
    phrase: name for name, listed in GRAMMAR["headings"].items() for phrase in phrases(listed)
}
_HEADINGS = any_of(",".join(_NAME_OF))
_MAIN = any_of(",".join(GRAMMAR["headings"][name] for name in ("findings", "impression")))
_SIDE = rf"[ (]{{0,3}}(?:{any_of(','.join(GRAMMAR['sides'].values()))})(?: *eye|眼)?[ )]{{0,3}}"
_START = rf"(?:^|(?<=[.;。,:])|(?<=  )|(?<=\d )|(?<={_HAN} ))[ #*\[【]{{0,6}}"
_HEADING = re.compile(
    rf"{_START}(?:(?P<side>{_SIDE}):? *)?(?P<name>{_HEADINGS})(?:\(s\))?(?P<after>{_SIDE})?"
    rf"[ *]*(?::|[\]】]:?|[-–—]+ |(?<={_HAN}) )"
    rf"|^[ #*]{{0,6}}(?P<alone>{_HEADINGS})[ *]*$"
    rf"|(?<![a-z])(?:(?P<ahead>(?:right|left) eye) )?(?P<within>{_MAIN}) *:"
    rf"|{_START}(?P<signed>{any_of(GRAMMAR['layout']['signed'])})",
    re.MULTILINE,
)
_CONCLUDING = re.compile(
    rf" *(?:{any_of(GRAMMAR['layout']['concluding'])})"
    rf"(?:(?<={_HAN})|,|(?: \w+){{0,3}} (?:{any_of(GRAMMAR['words']['link'])})\b)"
)
_VALUE_BELOW = re.compile(r":\n(?=[a-z一-鿿][^\n:]*$)", re.MULTILINE)
_END = re.compile(
    r"[。;!]|(?<!\bvs)(?<!\bdr)(?<!\bapprox)(?<!\bvit)(?<!\b[a-z])\.(?!\d)|\.$|\.(?= \d)"
)
_ITEM = re.compile(rf"(?:^|(?<=[ :])|(?<={_HAN}))\(?\d{{1,2}}[.)、](?!\d)|[•·]")


def sentences(text: str) -> list[Sentence]:
    """Takes normalised text."""
    parts = list(_under_headings(text))
    found = list[Sentence]()
    for index, (name, body) in enumerate(parts):
        later = {name for name, _ in parts[index + 1 :]}
        lines = [
            pieces
            for line in _VALUE_BELOW.sub(": ", body).split("\n")
            if (pieces := _sentences_of(line))
        ]
        pieces = [piece for line in lines for piece in line]
        if name == "diagnosis":
            name = "indication" if later & {"findings", "impression"} else "impression"
        if name == "remark":
            name = "impression" if any(s.section is Section.IMPRESSION for s in found) else ""
        own, concluding = len(pieces), False
        described = "findings" in later or any(s.section is Section.IMPRESSION for s in found)
        if name in ("indication", "signature") and lines and not described:
            # Findings with no heading of their own follow on the next line, or in the same one.
            own = len(lines[0]) if len(lines) > 1 else 1
        for place, piece in enumerate(pieces):
            section = Section(name or "findings") if place < own else Section.FINDINGS
            if index == 0 and "findings" in later:
                section = Section.INDICATION  # a letterhead or a title
            if later and place == len(pieces) - 1 and re.fullmatch(rf"{_SIDE}:? *", lines[-1][0]):
                section = Section.FINDINGS  # an eye's name above its own headings
            if section is Section.FINDINGS and "impression" not in later:
                concluding = concluding or bool(_CONCLUDING.match(piece))
                section = Section.IMPRESSION if concluding else section
            found.append(Sentence(section, piece, place in (0, own)))
    return found


def _under_headings(text: str) -> Iterator[tuple[str, str]]:
    name, start, side = "", 0, ""
    for match in _HEADING.finditer(text):
        yield name, side + text[start : match.start()]
        heading = match["name"] or match["alone"] or match["within"]
        name = _NAME_OF[heading.replace("-", " ")] if heading else "signature"
        named = (match["side"] or match["ahead"] or match["after"] or "").strip(" ()")
        start, side = match.end(), named and f"{named}: "
    yield name, side + text[start:]


def _sentences_of(line: str) -> list[str]:
    line = re.sub(r"\bo\.([dsu])\b\.?(?=[: ,])|\bo\.([dsu])\b", r"o\1\2", _ITEM.sub(";", line))
    line = re.sub(rf" [-–] |—|(?<={_HAN}) +(?={_HAN})|(?<=\w)  +(?=[a-z ]+:)", ",", line)
    return [piece for piece in _END.split(line) if re.search(r"[^\W\d_]", piece)]
