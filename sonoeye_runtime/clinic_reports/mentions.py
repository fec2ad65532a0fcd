"""Puts each condition with its part: "retinal and choroidal detachment" names two findings."""

from collections.abc import Iterator, Sequence

from sonoeye_runtime.categories import CATEGORIES
from sonoeye_runtime.clinic_reports.rules import (
    CONDITIONS,
    GRAMMAR,
    INCIDENTAL,
    MEDICINE,
    Condition,
    phrases,
)
from sonoeye_runtime.clinic_reports.tokens import Kind, Token, units_of

_INSIDE = {units_of(phrase) for phrase in phrases(GRAMMAR["layout"]["inside"])}
_LISTING = ("and", "or", "list")
_NAMES_SOMETHING = (Kind.CONDITION, Kind.FINDING, Kind.SIGN)


def name_findings(tokens: Sequence[Token]) -> list[Token]:
    """Replaces each condition in a sentence with the findings or signs that it stands for."""
    named, shared = list[list[Token]](), set[int]()
    for index, token in enumerate(tokens):
        if token.kind is not Kind.CONDITION:
            named.append([token, *_misplaced(tokens, index)])
            continue
        condition = CONDITIONS[token.name]
        parts = _parts(tokens, index, condition)
        if len(parts) > 1:  # the parts are one phrase, so a cue on either side covers them all
            shared.update(i for i in range(min(parts), max(parts)) if tokens[i].kind is Kind.JOIN)
        meanings = [condition.of.get(tokens[part].name, condition.alone) for part in parts]
        first, *rest = (
            _token(_qualified(meaning, tokens, index))
            for meaning in dict.fromkeys(meanings or [condition.alone])
        )
        named.append([first._replace(units=token.units), *rest])
    return [
        token._replace(kind=Kind.FILLER) if index in shared else token
        for index, group in enumerate(named)
        for token in group
    ]


def _token(meaning: str) -> Token:
    if meaning == INCIDENTAL:
        return Token(Kind.JUDGEMENT, meaning)
    return Token(Kind.FINDING if meaning in CATEGORIES else Kind.SIGN, meaning)


def _misplaced(tokens: Sequence[Token], at: int) -> Iterator[Token]:
    """As in "the lens lies on the retina", whose last word this may be."""
    head = [tokens[index] for index in _within_phrase(tokens, at, -1)]
    part = next((token for token in head if token.kind in (Kind.PART, *_NAMES_SOMETHING)), None)
    rule = part and part.kind is Kind.PART and MEDICINE["misplaced"].get(part.name)
    if part and rule and tokens[at].kind is Kind.PART and tokens[at].name in rule["places"]:
        between = head[: head.index(part)]
        if any(token.is_word("preposition") and token.units in _INSIDE for token in between):
            yield _token(rule["means"])


def _qualified(meaning: str, tokens: Sequence[Token], at: int) -> str:
    after = _within_phrase(tokens, at, 1)
    remark = _within_phrase(tokens, after.stop, 1)  # "choroidal detachment (hemorrhagic)"
    is_remark = not any(tokens[index].is_subject for index in remark)
    for index in (*_within_phrase(tokens, at, -1), *after, *(remark if is_remark else ())):
        if tokens[index].kind is Kind.QUALIFIER:
            return str(MEDICINE["qualifiers"][tokens[index].name].get(meaning, meaning))
    return meaning


def _within_phrase(tokens: Sequence[Token], at: int, step: int) -> range:
    end = at + step
    while 0 <= end < len(tokens) and tokens[end].kind is not Kind.JOIN:
        end += step
    return range(at + step, end, step)


def _parts(tokens: Sequence[Token], at: int, condition: Condition) -> list[int]:
    """Finds where the parts are that a condition is said of. The first rule that fits decides."""

    def is_part(index: int) -> bool:
        name = tokens[index].name
        return tokens[index].kind is Kind.PART and (
            name in condition.of or name not in ("eye", "size")
        )

    def fits(index: int) -> bool:
        return tokens[index].kind is Kind.PART and tokens[index].name in condition.of

    before, after = _within_phrase(tokens, at, -1), _within_phrase(tokens, at, 1)
    nearest = next(filter(is_part, before), None)
    if nearest is not None and (nearest == at - 1 or fits(nearest)):
        between = tokens[nearest:at]
        if not any(
            t.is_word("preposition", "link", "shows") or t.kind in _NAMES_SOMETHING for t in between
        ):
            return _with_listed(tokens, nearest, -1)  # "retinal tear", "the retina is torn"
    following = next(filter(is_part, after), None)
    if following is not None and fits(following) and _leads_to(tokens, at, following):
        return _with_listed(tokens, following, 1)  # "detachment of the retina"
    if (subject := next(filter(fits, before), None)) is not None:
        return [subject]  # "the vitreous shows opacities"
    has_a_part = nearest is not None or (following is not None and _leads_to(tokens, at, following))
    return [] if has_a_part else _earlier_part(tokens, at, condition)


def _leads_to(tokens: Sequence[Token], at: int, part: int) -> bool:
    """As "in" does, and "near" does not."""
    between = tokens[at + 1 : part]
    return all(
        token.units in _INSIDE if token.is_word("preposition") else not token.is_word("link")
        for token in between
    )


def _with_listed(tokens: Sequence[Token], part: int, step: int) -> list[int]:
    """Adds the parts that are listed with this one, and have nothing said of them alone."""
    parts, joined, is_list = [part], False, False
    for index in range(part + step, len(tokens) if step > 0 else -1, step):
        token = tokens[index]
        if token.kind is Kind.JOIN and (
            token.name in _LISTING or (is_list and token.name == "comma")
        ):
            joined = is_list = True
        elif token.kind is Kind.PART and joined:
            rest = [tokens[other] for other in _within_phrase(tokens, index, step)]
            if any(_says_something(other, step) for other in rest):
                break
            parts.append(index)
            joined = False
        elif token.kind not in (Kind.FILLER, Kind.QUALIFIER) and not token.is_word("modifier"):
            break
    return parts


def _says_something(token: Token, step: int) -> bool:
    if token.kind in (*_NAMES_SOMETHING, Kind.JUDGEMENT):
        return True
    return token.is_word("preposition") and step < 0


def _earlier_part(tokens: Sequence[Token], at: int, condition: Condition) -> list[int]:
    """As in "retinal tear and detachment", or "vitreous: mobile, dense opacities"."""
    earlier = range(at - 1, -1, -1)
    part = next((i for i in earlier if tokens[i].kind in (Kind.PART, Kind.SIDE)), None)
    if part is None or tokens[part].kind is Kind.SIDE or tokens[part].name not in condition.of:
        return []
    between = tokens[part + 1 : at]
    listed = all(
        token.name in _LISTING if token.kind is Kind.JOIN else not token.is_word("modifier")
        for token in between
    )
    # "Vitreous hemorrhage with a detachment" is none of the vitreous.
    beside = [tokens[index] for index in _within_phrase(tokens, part, -1)]
    taken = any(
        token.kind in (*_NAMES_SOMETHING, Kind.JUDGEMENT) and token.name not in condition.follows
        for token in (*beside, *between)
    )
    changes_nothing = condition.of[tokens[part].name] not in CATEGORIES
    return [part] if listed or not taken or changes_nothing else []
