"""Says which eye each phrase of a report is about."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from sonoeye_runtime.categories import Eye
from sonoeye_runtime.clinic_reports.phrase import CURRENT, Phrase, Stance
from sonoeye_runtime.clinic_reports.sections import BODY, Section, Sentence
from sonoeye_runtime.clinic_reports.tokens import Kind, Token

Eyes = frozenset[Eye]
Report = Sequence[tuple[Sentence, Sequence[Phrase]]]

NONE, BOTH = Eyes(), Eyes({Eye.RIGHT, Eye.LEFT})
_NO_SIDE = Eyes({Eye.UNKNOWN})
_NAMED = {"right": Eyes({Eye.RIGHT}), "left": Eyes({Eye.LEFT}), "both": BOTH}


@dataclass(frozen=True)
class Statement:
    section: Section
    sentence: Sequence[Phrase]
    place: int
    eyes: Eyes
    """Empty where the report does not say."""

    @property
    def phrase(self) -> Phrase:
        return self.sentence[self.place]

    @property
    def from_here(self) -> list[Token]:
        """Its own tokens, and those of the rest of its sentence."""
        return [token for phrase in self.sentence[self.place :] for token in phrase.tokens]


def named(statements: Iterable[Statement], kind: Kind, *stances: Stance) -> set[str]:
    return {name for statement in statements for name in statement.phrase.names(kind, *stances)}


def without_other_sides(tokens: Sequence[Token]) -> list[Token]:
    """Drops the sides in "smaller than the left eye" and "cancer of the left lung"."""
    kept, compared = [], False
    for token, following in zip_longest(tokens, tokens[1:]):
        is_elsewhere = following and (following.kind, following.name) == (Kind.PART, "body")
        is_dropped = token.kind is Kind.SIDE and (compared or is_elsewhere)
        kept.append(token.read_as(Kind.FILLER) if is_dropped else token)
        compares = token.is_word("compared") or token.name == Stance.ASIDE
        compared = compares or (compared and token.kind is Kind.FILLER)
    return kept


def by_eye(report: Report) -> dict[Eye, list[Statement]]:
    """Shares the findings and the impression out. `Eye.UNKNOWN` gets what cannot be placed."""
    sides = _sides_in(report, [Section.INDICATION])
    asked = NONE.union(*(_NAMED.get(side, NONE) for side in sides))
    statements = list(_statements(report, asked if len(asked) == 1 else NONE))
    abnormal = [statement for statement in statements if statement.phrase.has_abnormal(*CURRENT)]
    abnormal_eyes = NONE.union(*(statement.eyes for statement in abnormal))
    examined = NONE.union(*(statement.eyes for statement in statements)) - _NO_SIDE
    if not examined:
        examined = asked if asked and not (asked == BOTH and abnormal) else _NO_SIDE
    shares: dict[Eye, list[Statement]] = {eye: [] for eye in Eye if eye in examined}
    for statement in statements:
        if statement.eyes == _NO_SIDE:  # "the other eye", of an eye that is not named
            continue
        eyes = statement.eyes or examined
        if not statement.eyes and examined == BOTH and statement.phrase.has_abnormal(*CURRENT):
            eyes = abnormal_eyes if len(abnormal_eyes) == 1 else _NO_SIDE
        for eye in eyes:
            shares.setdefault(eye, []).append(replace(statement, eyes=Eyes({eye})))
    return shares


def _sides_in(report: Report, sections: Sequence[Section]) -> set[str]:
    phrases = (p for sentence, phrases in report if sentence.section in sections for p in phrases)
    return {side for phrase in phrases for side in phrase.names(Kind.SIDE)}


def _statements(report: Report, asked: Eyes) -> Iterator[Statement]:
    """A side holds until the next, or the section's end; one above a heading, beyond that."""
    body = [(sentence, phrases) for sentence, phrases in report if sentence.section in BODY]
    sides = _sides_in(report, BODY)
    carried, above_headings, last_eye = asked if sides else NONE, NONE, asked
    for number, (sentence, phrases) in enumerate(body):
        if sentence.opens_section and number:
            carried = above_headings
        stated = []
        for phrase in phrases:
            side = min(phrase.names(Kind.SIDE), default="")
            other = BOTH - last_eye if last_eye else _NO_SIDE
            stated.append(other if side == "other" else _NAMED.get(side, NONE))
            last_eye = stated[-1] if side in ("right", "left") else last_eye
        for place in range(len(phrases)):
            eyes = _eyes_of(phrases, stated, place, carried)
            yield Statement(sentence.section, phrases, place, eyes)
        if not any(stated):
            continue
        last = max(place for place, eyes in enumerate(stated) if eyes)
        if "other" in phrases[last].names(Kind.SIDE) and _trails(phrases[last]):
            continue  # "a tear in the fellow eye" is said in passing
        carried, is_title = stated[last], not any(phrase.has_subject for phrase in phrases)
        if is_title and number + 1 < len(body) and body[number + 1][0].opens_section:
            above_headings = carried
        elif above_headings != carried:
            above_headings = NONE
        if carried == BOTH and not is_title and (sides != {"both"} or _trails(phrases[last])):
            carried = NONE  # "PVD in both eyes. Small tear." has a tear in which?


def _eyes_of(phrases: Sequence[Phrase], stated: Sequence[Eyes], at: int, carried: Eyes) -> Eyes:
    """A phrase that names no side takes "right eye: ..." before it, or "..., left eye" after."""
    if stated[at]:
        return stated[at]
    before = next((index for index in reversed(range(at)) if stated[index]), None)
    after = next((index for index in range(at + 1, len(phrases)) if stated[index]), None)
    leads = before is not None and not _trails(phrases[before], first=before == 0)
    if after is not None and _trails(phrases[after]):
        chained = all(phrase.join not in ("comma", "but") for phrase in phrases[at + 1 : after + 1])
        only_a_side = not phrases[after].has_subject
        follows = before is not None and (leads or phrases[at].join == "with")
        if chained or (not follows and (only_a_side or before is not None or not carried)):
            return stated[after]
    return carried if before is None else stated[before]


def _trails(phrase: Phrase, *, first: bool = False) -> bool:
    at = next(index for index, token in enumerate(phrase.tokens) if token.kind is Kind.SIDE)
    if not phrase.has_subject:
        return not first
    return any(token.is_subject for token in phrase.tokens[:at])
