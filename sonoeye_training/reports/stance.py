"""Says whether each word of a sentence is affirmed, denied, doubted or of the past.

A cue reaches to the end of its phrase and on along a list, as in ConText (Harkema et al., 2009).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise

from sonoeye_training.reports.tokens import CUES, Kind, Token


class Stance(StrEnum):
    """Most are the names of cues in grammar.toml."""

    AFFIRMED = "affirmed"
    DENIED = "denied"
    DOUBTED = "doubted"
    """The writer is not sure."""
    AMBIGUOUS = "ambiguous"
    """The grammar allows two readings."""
    ASIDE = "aside"
    REQUEST = "request"
    PAST = "past"
    OPERATED = "operated"
    GONE = "gone"


STILL = "still"
_OVER = (Stance.PAST, Stance.OPERATED, Stance.GONE)
_SUBSTANCE = (Kind.FINDING, Kind.SIGN, Kind.PART, Kind.JUDGEMENT, Kind.UNKNOWN)
_ABNORMAL = Token(Kind.SIGN, "abnormal")


@dataclass
class Phrase:
    """What lies between two commas or conjunctions."""

    join: str
    """The kind of the one before it."""
    tokens: list[Token] = field(default_factory=list)
    stances: list[Stance] = field(default_factory=list)

    def held(self, *stances: Stance) -> list[Token]:
        pairs = zip(self.tokens, self.stances, strict=True)
        return [token for token, stance in pairs if stance in stances]

    def has(self, *kinds: Kind) -> bool:
        return any(token.kind in kinds for token in self.tokens)

    def has_word(self, *names: str) -> bool:
        return any(token.is_word(*names) for token in self.tokens)

    @property
    def is_abnormal(self) -> bool:
        return self.has(Kind.FINDING, Kind.SIGN)

    @property
    def stands_alone(self) -> bool:
        """Has a verb or a cue of its own, and so is no mere item of a list."""
        healthy = any(token.is_healthy for token in self.tokens)
        return healthy or self.has(*CUES) or self.has_word("verb", "shows", "link")


def phrases_of(tokens: Sequence[Token]) -> list[Phrase]:
    """Splits a sentence, and gives each token its stance."""
    phrases = list(_split(_resolve_not(tokens)))
    carried = Stance.AFFIRMED
    for index, phrase in enumerate(phrases):
        carried = _read_forwards(phrase, _carried_into(phrases[index:], carried))
    for index in range(len(phrases)):
        _read_backwards(phrases[: index + 1])
    _doubt_alternatives(phrases)
    return phrases


def is_substance(token: Token) -> bool:
    return token.kind in _SUBSTANCE and (token.kind, token.name) != (Kind.PART, "eye")


def _resolve_not(tokens: Sequence[Token]) -> list[Token]:
    """Reads "not" by what follows it: "not seen", "not attached", "not resolved", "not mobile"."""
    tokens = list(tokens)
    for index, token in enumerate(tokens):
        is_denial = (token.kind, token.name) == (Kind.BEFORE, Stance.DENIED)
        if not token.is_word("not") and not is_denial:
            continue
        rest = range(index + 1, len(tokens))
        telling = (i for i in rest if tokens[i].kind not in (Kind.FILLER, Kind.GRADE))
        at = next((i for i in telling if not tokens[i].is_word("modifier")), index)
        following = tokens[at]
        if following.is_healthy:
            tokens[index], tokens[at] = _as(token, Kind.FILLER), _as(following, *_ABNORMAL[:2])
        elif following.kind is Kind.EITHER and following.name in _OVER:
            tokens[index], tokens[at] = _as(token, Kind.FILLER), _as(following, Kind.EITHER, STILL)
        elif is_denial:
            continue
        elif following.kind is Kind.UNKNOWN:
            tokens[index] = _as(token, Kind.EITHER, Stance.DOUBTED)
        elif is_substance(following) or following.is_word("verb", "shows", "link"):
            tokens[index] = _as(token, Kind.BEFORE, Stance.DENIED)
        elif index + 1 == len(tokens) or tokens[index + 1].name == "comma":
            tokens[index] = _as(token, Kind.EITHER, Stance.DENIED)
        else:
            tokens[index] = _as(token, Kind.FILLER)
    return tokens


def _as(token: Token, kind: Kind, name: str = "") -> Token:
    return Token(kind, name, token.units)


def _split(tokens: Sequence[Token]) -> Iterator[Phrase]:
    """Cuts at each join, and between two eyes where no join parts them."""
    phrase = Phrase("but")
    for token in tokens:
        side = next((i for i, t in enumerate(phrase.tokens) if t.kind is Kind.SIDE), None)
        if token.kind is Kind.JOIN:
            if any(earlier.kind is not Kind.JOIN for earlier in phrase.tokens):
                yield phrase
                phrase = Phrase(token.name)
            elif token.name != "comma" and phrase.join != "but":  # ", or"
                phrase.join = token.name
        elif (
            token.kind is Kind.SIDE and side is not None and token.name != phrase.tokens[side].name
        ):
            trails = any(map(is_substance, phrase.tokens[:side]))
            cut = side + 1 if trails else len(phrase.tokens)
            yield Phrase(phrase.join, phrase.tokens[:cut])
            phrase = Phrase("but", phrase.tokens[cut:])
        phrase.tokens.append(token)
    yield phrase


def _carried_into(phrases: Sequence[Phrase], stance: Stance) -> Stance:
    """What the last phrase's cue makes of the first of these."""
    phrase, affirmed = phrases[0], Stance.AFFIRMED
    if stance is affirmed or phrase.join == "but":
        return affirmed
    if stance is Stance.REQUEST:
        reports = phrase.join == "comma" and (phrase.is_abnormal or phrase.stands_alone)
        return Stance.AMBIGUOUS if reports and not _is_list(phrases) else stance
    if phrase.join in ("or", "list", "versus"):
        return stance
    if phrase.join == "with":
        passed = {Stance.PAST: Stance.AMBIGUOUS, Stance.DOUBTED: stance, Stance.ASIDE: stance}
        return passed.get(stance, affirmed)
    if phrase.join == "comma" and _is_list(phrases) and stance not in _OVER[1:]:
        return stance
    if phrase.stands_alone or phrase.has(Kind.SIDE):
        return affirmed
    if phrase.join == "and" and stance is not Stance.DENIED:
        return stance
    if phrase.has(Kind.GRADE) or phrase.has_word("modifier"):  # "no tear, large mass"
        return affirmed
    return (
        Stance.AMBIGUOUS if stance in (Stance.DENIED, Stance.PAST, Stance.AMBIGUOUS) else affirmed
    )


def _is_list(phrases: Sequence[Phrase]) -> bool:
    """These go on to an "or", as "mass, tear or detachment" does."""
    for phrase in phrases:
        if phrase.join != "comma":
            return phrase.join == "or"
        if phrase.stands_alone:
            return False
    return False


def _read_forwards(phrase: Phrase, stance: Stance) -> Stance:
    """Applies the cues that come before their words, and returns the one that is left open."""
    open_cue, named = stance, False
    if stance is Stance.AMBIGUOUS and phrase.stands_alone:
        open_cue = stance = Stance.AFFIRMED
    for index, token in enumerate(phrase.tokens):
        if token.kind in CUES and token.name != STILL and _looks_forwards(phrase, index):
            if stance is not Stance.REQUEST:
                open_cue = stance = Stance(token.name)
            named = False
        elif token.is_word("shows") and (named or stance is not Stance.DENIED):
            open_cue = stance = Stance.AFFIRMED
        elif token.is_word("link"):
            open_cue = stance = Stance.AFFIRMED if open_cue in _OVER else open_cue
        elif stance is Stance.DENIED and (
            token.is_word("feature", "change") or (named and token.is_word("preposition", "of"))
        ):
            stance = Stance.AMBIGUOUS  # "no calcium in the mass" takes the mass for granted
            if token.is_word("change"):
                phrase.stances = [stance if s is Stance.DENIED else s for s in phrase.stances]
        named |= token.is_abnormal or token.kind is Kind.UNKNOWN
        phrase.stances.append(stance)
    return open_cue


def _looks_forwards(phrase: Phrase, at: int) -> bool:
    cue, head, tail = phrase.tokens[at], phrase.tokens[:at], phrase.tokens[at + 1 :]
    if cue.kind is Kind.EITHER:
        return any(t.is_abnormal for t in tail) and not any(t.is_abnormal for t in head)
    if cue.kind is Kind.BEFORE and cue.name in (Stance.DENIED, Stance.DOUBTED):
        # Unless it ends the phrase, as in "tear not seen in the macula" and "网脱未见".
        for token in tail:
            if token.is_word("preposition") and any(t.is_abnormal for t in head):
                break
            if is_substance(token) or token.is_word("feature", "change") or token.name == STILL:
                return True
        return bool(tail) and not any(map(is_substance, head)) and not phrase.has_word("verb")
    return cue.kind is Kind.BEFORE


def _read_backwards(phrases: Sequence[Phrase]) -> None:
    """Applies the last phrase's cues that come after their words."""
    phrase = phrases[-1]
    cues = [(at, token) for at, token in enumerate(phrase.tokens) if token.kind in CUES]
    is_remark = not any(map(is_substance, phrase.tokens)) and not phrase.has_word("feature")
    for at, cue in cues:
        if cue.name == STILL or _looks_forwards(phrase, at):
            continue
        stance = Stance(cue.name)
        if not _cover(phrase, at, stance):
            continue
        if is_remark and len(phrases) > 1 and phrase.join in ("comma", "but"):  # "tear, repaired"
            if cue.kind is not Kind.AFTER:
                _cover(phrases[-2], len(phrases[-2].tokens), stance)
            continue
        listed = False
        for later, earlier in zip(phrases[:0:-1], phrases[-2::-1], strict=True):
            listed |= later.join == "or"
            reached = later.join in ("or", "list", "and") or (listed and later.join == "comma")
            if not reached or earlier.stands_alone:
                break
            sure = listed or (later.join == "list" and stance is Stance.DENIED)
            sure |= stance is Stance.ASIDE or phrase.has_word("verb")
            _cover(earlier, len(earlier.tokens), stance if sure else Stance.AMBIGUOUS)
    if any(cue.name == STILL and phrase.stances[at] is not Stance.DENIED for at, cue in cues):
        for each in phrases[-2:] if is_remark else [phrase]:
            each.stances = [Stance.AFFIRMED if s in _OVER else s for s in each.stances]


def _cover(phrase: Phrase, end: int, stance: Stance) -> bool:
    """Gives the words before `end` a stance, and says whether it reached the phrase's start."""
    for index in reversed(range(end)):
        token = phrase.tokens[index]
        if (
            token.is_word("feature")
            or (stance is not Stance.DENIED and token.is_word("link"))
            or (stance is Stance.OPERATED and token.is_word("preposition"))
            or phrase.stances[index] is Stance.REQUEST
        ):
            return False
        if phrase.stances[index] in (Stance.AFFIRMED, Stance.AMBIGUOUS, *_OVER[:2]):
            phrase.stances[index] = stance
    return True


def _doubt_alternatives(phrases: Sequence[Phrase]) -> None:
    """Neither side of "detachment or membrane" is affirmed, unless both are the same finding."""
    for pair in pairwise(phrases):
        one, other = ({t.name for t in p.held(Stance.AFFIRMED) if t.is_abnormal} for p in pair)
        is_or = pair[1].join == "or" and other and pair[1].tokens[0].units != ("/",)
        if one and one != other and (is_or or pair[1].join == "versus"):
            for phrase in pair:
                _cover(phrase, len(phrase.tokens), Stance.DOUBTED)
