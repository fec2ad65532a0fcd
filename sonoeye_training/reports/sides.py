"""Says which eye each phrase of a report is about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sonoeye_runtime.categories import Eye
from sonoeye_training.reports.sections import BODY, Section, Sentence
from sonoeye_training.reports.stance import Phrase, Stance, is_substance
from sonoeye_training.reports.tokens import Kind, Token

Eyes = frozenset[Eye]

NONE, BOTH = Eyes(), Eyes({Eye.RIGHT, Eye.LEFT})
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


def without_yardsticks(tokens: Sequence[Token]) -> list[Token]:
    """Drops the side in "smaller than the left eye"."""
    kept, compared = [], False
    for token in tokens:
        kept.append(
            token._replace(kind=Kind.FILLER) if compared and token.kind is Kind.SIDE else token
        )
        compared = token.is_word("compared") or (compared and token.kind is Kind.FILLER)
    return kept


def by_eye(report: Sequence[tuple[Sentence, Sequence[Phrase]]]) -> dict[Eye, list[Statement]]:
    """Shares the findings and the impression out. `Eye.UNKNOWN` gets what cannot be placed."""
    asked = NONE.union(
        *(
            _NAMED.get(token.name, NONE)
            for sentence, phrases in report
            for phrase in phrases
            for token in phrase.tokens
            if sentence.section is Section.INDICATION and token.kind is Kind.SIDE
        )
    )
    statements = list(_statements(report, asked))
    named = NONE.union(*(statement.eyes for statement in statements)) - {Eye.UNKNOWN}
    placed = [s for s in statements if s.eyes and s.phrase.held(Stance.AFFIRMED)]
    abnormal = NONE.union(*(s.eyes for s in placed if _affirms_abnormal(s)))
    is_abnormal = any(map(_affirms_abnormal, statements))
    if not named:
        named = Eyes({Eye.UNKNOWN}) if not asked or (asked == BOTH and is_abnormal) else asked
    shares: dict[Eye, list[Statement]] = {eye: [] for eye in Eye if eye in named}
    for statement in statements:
        if statement.eyes == {Eye.UNKNOWN}:  # "the other eye", of an eye that is not named
            continue
        eyes = statement.eyes or named
        if not statement.eyes and named == BOTH and _affirms_abnormal(statement):
            eyes = abnormal if len(abnormal) == 1 else Eyes({Eye.UNKNOWN})
        for eye in eyes:
            shares.setdefault(eye, []).append(replace(statement, eyes=eyes))
    return shares


def _affirms_abnormal(statement: Statement) -> bool:
    held = statement.phrase.held(Stance.AFFIRMED, Stance.DOUBTED, Stance.AMBIGUOUS)
    return any(token.is_abnormal for token in held)


def _statements(
    report: Sequence[tuple[Sentence, Sequence[Phrase]]], asked: Eyes
) -> Iterator[Statement]:
    body = [(sentence, phrases) for sentence, phrases in report if sentence.section in BODY]
    sides = {t.name for _, ps in body for p in ps for t in p.tokens if t.kind is Kind.SIDE}
    single = asked if len(asked) == 1 else NONE
    carried, block, last_single = single if sides else NONE, NONE, single
    for number, (sentence, phrases) in enumerate(body):
        if sentence.opens_section and number:
            carried = block
        stated = []
        for phrase in phrases:
            side = next((token.name for token in phrase.tokens if token.kind is Kind.SIDE), "")
            other = BOTH - last_single if last_single else Eyes({Eye.UNKNOWN})
            stated.append(other if side == "other" else _NAMED.get(side, NONE))
            last_single = stated[-1] if side in ("right", "left") else last_single
        for place in range(len(phrases)):
            eyes = _eyes_of(phrases, stated, place, carried)
            yield Statement(sentence.section, phrases, place, eyes)
        if any(stated):
            carried = next(filter(None, reversed(stated)))
            is_title = not any(is_substance(t) for phrase in phrases for t in phrase.tokens)
            heads_sections = number + 1 < len(body) and body[number + 1][0].opens_section
            block = carried if is_title and heads_sections else block if block == carried else NONE
            last = next(p for p, eyes in zip(phrases[::-1], stated[::-1], strict=True) if eyes)
            if carried == BOTH and not is_title and (sides != {"both"} or _trails(last)):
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
        only_a_side = not any(map(is_substance, phrases[after].tokens))
        follows = before is not None and (leads or phrases[at].join == "with")
        if chained or (not follows and (only_a_side or before is not None or not carried)):
            return stated[after]
    return carried if before is None else stated[before]


def _trails(phrase: Phrase, *, first: bool = False) -> bool:
    at = next(index for index, token in enumerate(phrase.tokens) if token.kind is Kind.SIDE)
    if not any(map(is_substance, phrase.tokens)):
        return not first
    return any(map(is_substance, phrase.tokens[:at]))
