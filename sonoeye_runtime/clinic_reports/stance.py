"""Says whether each word of a sentence is affirmed, denied, doubted or of the past.

A cue reaches to the end of its phrase and on along a list, much as in the ConText algorithm.
"""

from collections.abc import Sequence
from itertools import pairwise

from sonoeye_runtime.clinic_reports.phrase import (
    OVER,
    PENDING,
    STEADY,
    STILL,
    Phrase,
    Stance,
    split_phrases,
)
from sonoeye_runtime.clinic_reports.rules import SETTINGS
from sonoeye_runtime.clinic_reports.tokens import CUES, Kind, Token, is_everyday

_ACROSS_WITH = {
    Stance.PAST: Stance.AMBIGUOUS,  # "history of trauma with retinal detachment"
    Stance.ASIDE: Stance.AMBIGUOUS,
    Stance.DOUBTED: Stance.DOUBTED,
}
_ENDS_AT_A_COMMA = (Stance.OPERATED, Stance.GONE)


def phrases_of(tokens: Sequence[Token]) -> list[Phrase]:
    """Splits a sentence, and gives each token its stance."""
    phrases = list(split_phrases(tokens))
    carried = Stance.AFFIRMED
    for index, phrase in enumerate(phrases):
        carried = _read_forwards(phrase, _carried_into(phrases, index, carried))
        needs_an_object = carried not in (Stance.DENIED, Stance.REQUEST, Stance.AMBIGUOUS)
        if needs_an_object and not any(map(_is_a_diagnosis, phrase.held(carried))):
            carried = Stance.AFFIRMED  # "as on the prior scan"
    for index in range(len(phrases)):
        _read_backwards(phrases[: index + 1])
        _keep_in_the_present(phrases[: index + 1])
    _doubt_alternatives(phrases)
    return phrases


def _is_a_diagnosis(token: Token) -> bool:
    is_a_term = token.kind is Kind.UNKNOWN and not is_everyday(token.name)
    return token.is_abnormal or token.kind is Kind.JUDGEMENT or is_a_term


def _carried_into(sentence: Sequence[Phrase], at: int, stance: Stance) -> Stance:
    """Returns what an earlier phrase's cue makes of this one."""
    phrase, affirmed = sentence[at], Stance.AFFIRMED
    if stance is affirmed or phrase.join == "but":
        return affirmed
    if stance is Stance.REQUEST:
        if phrase.join == "comma" and phrase.has_healthy():
            return affirmed
        interrupted = any(earlier.has_abnormal(affirmed) for earlier in sentence[:at])
        is_apart = interrupted or (phrase.join == "comma" and not _is_listed(sentence, at))
        may_report = is_apart and phrase.has_abnormal() and not phrase.has(Kind.BEFORE)
        return Stance.AMBIGUOUS if may_report else stance
    if phrase.join in ("or", "list", "versus"):
        return stance
    if phrase.join == "with":
        return _ACROSS_WITH.get(stance, affirmed)
    is_closed = stance in _ENDS_AT_A_COMMA or _denies_its_subject(sentence[at - 1])
    if phrase.join == "comma" and is_closed:
        return affirmed
    if _is_listed(sentence, at):
        return stance
    if phrase.stands_alone or phrase.has(Kind.SIDE):
        return affirmed
    if phrase.join == "and" and stance is not Stance.DENIED:
        return Stance.AMBIGUOUS if phrase.is_described else stance
    return affirmed if phrase.is_described else Stance.AMBIGUOUS  # "no tear, large mass"


def _denies_its_subject(phrase: Phrase) -> bool:
    """As "retina not detached" does, which begins no list."""
    parts = phrase.names(Kind.PART, Stance.AFFIRMED) - {"eye"}
    return bool(parts and phrase.held(Stance.DENIED)) and not phrase.has_word("colon", "shows")


def _is_listed(sentence: Sequence[Phrase], at: int) -> bool:
    """The list goes on to an "or", or is three or more bare names."""
    rest, previous = sentence[at:], sentence[at - 1]
    for phrase in rest:
        if phrase.join == "or":
            return True
        if phrase.join not in ("comma", "and") or phrase.stands_alone:
            return False
    is_bare = all(p.has_abnormal() and not p.is_described and not p.has(Kind.SIDE) for p in rest)
    # Chinese has a comma of its own for lists.
    is_english = all("".join(token.units).isascii() for p in rest for token in p.tokens)
    is_third = previous.join == "comma" and not previous.has(*CUES)
    return is_bare and is_english and (len(rest) > 1 or is_third)


def _read_forwards(phrase: Phrase, stance: Stance) -> Stance:
    """Applies the cues that come before their words, and returns the one that is left open."""
    if stance is Stance.AMBIGUOUS and phrase.stands_alone:
        stance = Stance.AFFIRMED
    open_cue, has_object = stance, False
    for index, token in enumerate(phrase.tokens):
        if token.kind in CUES and token.name not in STILL and _looks_forwards(phrase, index):
            open_cue = stance = stance if stance is Stance.REQUEST else Stance(token.name)
            has_object = False
        elif token.is_word("shows") and (has_object or stance is not Stance.DENIED):
            open_cue = stance = Stance.AFFIRMED
        elif token.is_word("colon") and stance is Stance.REQUEST:  # "repeat scan: ..."
            is_title = phrase.tokens[index - 1].kind in (Kind.PART, Kind.SIDE)
            open_cue = stance = Stance.AFFIRMED if is_title else Stance.AMBIGUOUS
        elif token.is_word("link"):
            open_cue = stance = Stance.AFFIRMED if open_cue in OVER else open_cue
        elif stance is Stance.DENIED and token.is_word("change"):  # "no tumor growth"
            stance = Stance.AMBIGUOUS
            phrase.stances = [stance if s is Stance.DENIED else s for s in phrase.stances]
        elif stance is Stance.DENIED and (
            token.is_word("feature") or (has_object and token.is_word("preposition", "of", "verb"))
        ):
            stance = Stance.AMBIGUOUS  # "no calcium in the mass" takes the mass for granted
        has_object |= token.is_abnormal or token.kind is Kind.UNKNOWN
        phrase.stances.append(stance)
    return open_cue


def _looks_forwards(phrase: Phrase, at: int) -> bool:
    cue, head, tail = phrase.tokens[at], phrase.tokens[:at], phrase.tokens[at + 1 :]
    follows_one = any(token.is_abnormal for token in head)
    if cue.kind is Kind.EITHER:
        return any(token.is_abnormal for token in tail) and not follows_one
    if cue.kind is Kind.AFTER or cue.name not in (Stance.DENIED, Stance.DOUBTED):
        return cue.kind is Kind.BEFORE
    for token in tail:
        if token.is_word("preposition") and follows_one:  # "tear not seen in the macula"
            break
        if token.is_subject or token.is_word("feature", "change") or token.name in STILL:
            return True
    return bool(tail) and not any(t.is_subject for t in head) and not phrase.has_word("verb")


def _is_remark(phrases: Sequence[Phrase]) -> bool:
    """The last phrase is about the one before it, as in "tear, repaired"."""
    last = phrases[-1]
    is_about_more = last.has_subject or last.has(Kind.SIDE) or last.has_word("feature", "otherwise")
    return len(phrases) > 1 and last.join in ("comma", "but") and not is_about_more


def _read_backwards(phrases: Sequence[Phrase]) -> None:
    """Applies the last phrase's cues that come after their words."""
    phrase = phrases[-1]
    for at, cue in enumerate(phrase.tokens):
        if cue.kind not in CUES or cue.name in STILL or _looks_forwards(phrase, at):
            continue
        stance = Stance(cue.name)
        if not _cover(phrase, stance, end=at):
            continue
        if not _is_remark(phrases):
            _cover_list(phrases, stance)
        elif stance is Stance.DENIED:
            if not phrase.has(Kind.FILLER):  # "tear, test negative" denies no tear
                _cover(phrases[-2], stance)
        elif cue.kind is Kind.EITHER:
            _cover(phrases[-2], stance)


def _cover_list(phrases: Sequence[Phrase], stance: Stance) -> None:
    """As in "tear, mass or detachment is not seen"."""
    has_or, has_verb = False, phrases[-1].has_word("verb")
    for later, earlier in pairwise(reversed(phrases)):
        has_or |= later.join == "or"
        reached = later.join in ("or", "list", "and") or (has_or and later.join == "comma")
        if not reached or earlier.stands_alone:
            return
        is_denied_list = later.join == "list" and stance is Stance.DENIED
        is_sure = has_or or has_verb or is_denied_list or stance is Stance.ASIDE
        _cover(earlier, stance if is_sure else Stance.AMBIGUOUS)


def _cover(phrase: Phrase, stance: Stance, end: int | None = None) -> bool:
    """Gives the words before `end` a stance, and says whether it reached the phrase's start."""
    for index, token in reversed(list(enumerate(phrase.tokens[:end]))):
        if (
            token.is_word("feature")
            or (stance is not Stance.DENIED and token.is_word("link"))
            or (stance is Stance.OPERATED and token.is_word("preposition"))
            or phrase.stances[index] is Stance.REQUEST
        ):
            return False
        if phrase.stances[index] in (
            Stance.AFFIRMED,
            Stance.AMBIGUOUS,
            Stance.PAST,
            Stance.OPERATED,
        ):
            phrase.stances[index] = stance
    return True


def _keep_in_the_present(phrases: Sequence[Phrase]) -> None:
    """As in "the previous detachment persists", but not in "repair of a persistent detachment"."""

    def affirm(phrase: Phrase, stances: Sequence[Stance], end: int | None) -> None:
        phrase.stances[:end] = [
            Stance.AFFIRMED if s in stances else s for s in phrase.stances[:end]
        ]

    last = phrases[-1]
    for at, cue in enumerate(last.tokens):
        if cue.kind in CUES and cue.name in STILL and last.stances[at] is not Stance.DENIED:
            lasts = not last.names(Kind.FINDING).isdisjoint(SETTINGS["lasting"])
            steady = [Stance.PAST, Stance.OPERATED] if lasts else [Stance.PAST]
            affirm(
                last, steady if cue.name == STEADY else OVER, None if cue.name == PENDING else at
            )
            if cue.name != STEADY and _is_remark(phrases):
                affirm(phrases[-2], OVER, None)


def _doubt_alternatives(phrases: Sequence[Phrase]) -> None:
    """Neither side of "detachment or membrane" is affirmed, unless both are the same finding."""
    for pair in pairwise(phrases):
        one, other = ({t.name for t in p.held(Stance.AFFIRMED) if t.is_abnormal} for p in pair)
        is_or = pair[1].join == "or" and other and pair[1].tokens[0].units != ("/",)
        if one and one != other and (is_or or pair[1].join == "versus"):
            for phrase in pair:
                _cover(phrase, Stance.DOUBTED)
