"""Whether a vitreous opacity is mild or marked."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from sonoeye_runtime.clinic_reports.phrase import STEADY, Phrase, Stance
from sonoeye_runtime.clinic_reports.rules import MARKED, MILD
from sonoeye_runtime.clinic_reports.sides import Statement
from sonoeye_runtime.clinic_reports.tokens import Kind


def grade_of(statements: Iterable[Statement], *names: str) -> str | None:
    """Returns the finding for the highest grade that is given to any of these findings or signs."""
    grades = {
        grade
        for statement in statements
        if any(t.is_abnormal and t.name in names for t in statement.phrase.held(Stance.AFFIRMED))
        for phrase in (statement.phrase, *_remarks(statement))
        for grade in _grades(phrase)
    }
    if "marked" in grades or ("moderate" in grades and MARKED in names):
        return MARKED
    return MILD if grades else None


def _remarks(statement: Statement) -> Iterator[Phrase]:
    """As in "opacities (dense)" and "dense, mobile opacities"."""
    sentence, place = statement.sentence, statement.place
    for outwards in (sentence[place + 1 :], sentence[:place][::-1]):
        for remark in takewhile(lambda phrase: not phrase.has_subject, outwards):
            if remark.names(Kind.SIDE) <= statement.eyes:
                yield remark


def _grades(phrase: Phrase) -> Iterator[str]:
    """But for those of a movement or a change: "marked aftermovement", "slightly improved"."""
    tokens = [token for token in phrase.held(Stance.AFFIRMED) if token.kind is not Kind.FILLER]
    for at, token in enumerate(tokens):
        before, after = tokens[max(at - 1, 0)], tokens[min(at + 1, len(tokens) - 1)]
        is_change = after.is_word("change") or after.name == STEADY
        is_movement = before.is_word("feature") or after.is_word("feature")
        if token.kind is Kind.GRADE and not is_change and not is_movement:
            yield token.name
