"""Splits text into the phrases that the rules know, longest first."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Generic, NamedTuple, TypeVar

import snowballstemmer
from spellchecker import SpellChecker

from sonoeye_runtime.clinic_reports import rules
from sonoeye_runtime.clinic_reports.layout import plain_text
from sonoeye_runtime.clinic_reports.normalise import normalise
from sonoeye_runtime.clinic_reports.rules import GRAMMAR, MEDICINE, phrases

T = TypeVar("T")
Units = tuple[str, ...]
"""English words, Chinese characters, numbers and marks."""


class Kind(Enum):
    FINDING = auto()
    SIGN = auto()
    CONDITION = auto()
    PART = auto()
    JUDGEMENT = auto()
    QUALIFIER = auto()
    GRADE = auto()
    SIDE = auto()
    BEFORE = auto()
    AFTER = auto()
    EITHER = auto()
    JOIN = auto()
    WORD = auto()
    FILLER = auto()
    UNKNOWN = auto()


CUES = (Kind.BEFORE, Kind.AFTER, Kind.EITHER)
_SUBJECTS = (Kind.FINDING, Kind.SIGN, Kind.CONDITION, Kind.PART, Kind.JUDGEMENT, Kind.UNKNOWN)


class Token(NamedTuple):
    kind: Kind
    name: str
    units: Units = ()

    @property
    def is_abnormal(self) -> bool:
        return self.kind in (Kind.FINDING, Kind.SIGN)

    @property
    def is_healthy(self) -> bool:
        return self.kind is Kind.JUDGEMENT and self.name != rules.INCIDENTAL

    @property
    def is_subject(self) -> bool:
        """Names or judges something. The eye itself goes without saying."""
        return self.kind in _SUBJECTS and (self.kind, self.name) != (Kind.PART, "eye")

    def read_as(self, kind: Kind, name: str = "") -> "Token":
        return Token(kind, name, self.units)

    def is_word(self, *names: str) -> bool:
        return self.kind is Kind.WORD and self.name in names


_UNIT = re.compile(r"\d+(?:[.:]\d+)*|[a-z]+(?:\d[a-z\d]*)?|[一-鿿]|[^\W\d_a-z一-鿿]+|[,()/+&、:]")
_MARKS = {",": "comma", "(": "comma", ")": "comma", "/": "or", "+": "and", "&": "and", "、": "list"}
_BRITISH = re.compile(r"(?<=h)a(?=em)|(?<=n)a(?=ev)|(?:\b|(?<=papill))o(?=edem)|(?<=[mvl]o)u(?=r)")
_PREFIX = re.compile(
    "^(?:macro|micro|sub|peri|para|pre|post|retro|intra|non|hyper|hypo|semi|multi|endo)"
)
_MEDICAL = re.compile("(?:oma|itis|[^n]osis|pathy|emia)$")
_LEAST_COUNT = {2: 10_000, 3: 5_000, 4: 300}
"""By length. A short word that the dictionary has counted less often may be an abbreviation."""
_STEMMER = snowballstemmer.stemmer("english")


def expand_shorthand(text: str) -> str:
    """Returns plain, normalised text, with words for the signs and capitals that stand for them."""
    text = plain_text(text)
    for pattern, meaning in GRAMMAR["shorthand"].items():
        text = re.sub(pattern, meaning, text)
    for capitals, meaning in GRAMMAR["capitals"].items():
        among_capitals = rf"(?<![A-Z]{{3}} )(?<![A-Za-z]){capitals}(?![A-Za-z]| [A-Z]{{3}})"
        text = re.sub(among_capitals, meaning, text) if not text.isupper() else text
    return normalise(text)


def units_of(text: str) -> Units:
    american = re.sub(r"(?<=[a-z]{3})is(?=ed\b|ation|ing\b)", "iz", _BRITISH.sub("", text))
    return tuple(_UNIT.findall(re.sub(r"['’]s\b|['’]", "", american)))


class Lexicon(Generic[T]):
    def __init__(self, entries: Mapping[Units, T]) -> None:
        self.entries = entries
        self._longest: dict[str, int] = {}
        for first, *rest in entries:
            self._longest[first] = max(self._longest.get(first, 1), 1 + len(rest))

    def split(self, units: Units) -> Iterator[tuple[Units, T | None]]:
        start = 0
        while start < len(units):
            for length in range(self._longest.get(units[start], 1), 0, -1):
                phrase = units[start : start + length]
                found = self._look_up(phrase)
                if found is not None:
                    break
            yield phrase, found
            start += len(phrase)

    def _look_up(self, phrase: Units) -> T | None:
        *head, last = phrase
        singular = (last.removesuffix("s"), last.removesuffix("es")) if len(last) > 2 else ()
        forms = ((*head, form) for form in (last, *singular))
        return next((self.entries[form] for form in forms if form in self.entries), None)


def tokenise(text: str) -> list[Token]:
    """Takes normalised text."""
    return _tokenise(tuple(map(_respelt, units_of(text))), _lexicon())


def _tokenise(units: Units, lexicon: Lexicon[Sequence[Token]]) -> list[Token]:
    tokens = []
    for phrase, found in lexicon.split(units):
        first, *rest = found or [_unlisted(phrase[0])]
        tokens += [first._replace(units=phrase), *(token._replace(units=()) for token in rest)]
    return tokens


@lru_cache(maxsize=10_000)
def _unlisted(unit: str) -> Token:
    if unit in _MARKS:
        return Token(Kind.JOIN, _MARKS[unit])
    if unit == ":":
        return Token(Kind.WORD, "colon")
    if any(map(str.isdigit, unit)) or (len(unit) == 1 and unit.isascii()):
        return Token(Kind.FILLER, "")
    for word in (unit, _PREFIX.sub("", unit)):
        if token := _by_stem().get(_STEMMER.stemWord(word)):
            return token
    (token,) = _listed().get((word.removesuffix("s"),), [Token(Kind.UNKNOWN, unit)])
    return (
        token
        if token.kind is Kind.SIGN or token.name == rules.INCIDENTAL
        else Token(Kind.UNKNOWN, unit)
    )


def is_everyday(word: str) -> bool:
    """Is in an English dictionary, and so no clinic's term or abbreviation."""
    least = _LEAST_COUNT.get(len(word), 1)
    return bool(_dictionary()[word] >= least) and not _MEDICAL.search(word)


@cache
def _dictionary() -> SpellChecker:
    return SpellChecker()


@cache
def _by_stem() -> dict[str, Token]:
    """Only words that are harmless in any form: "prior" is a cue, and "priority" is not."""
    return {
        _STEMMER.stemWord(phrase[0]): token
        for phrase, (token,) in _listed().items()
        if len(phrase) == 1
        and (
            token.kind in (Kind.FILLER, Kind.GRADE) or token.is_word("modifier", "shows", "feature")
        )
    }


@lru_cache(maxsize=10_000)
def _respelt(unit: str) -> str:
    """Mends a slip in a long medical word, such as "detachement"."""
    words = _words()
    if len(unit) < 7 or unit.removesuffix("s") in words or _unlisted(unit).kind is not Kind.UNKNOWN:
        return unit
    if is_everyday(unit):
        return unit
    near = [w for w, medical in words.items() if medical and w[:2] == unit[:2]]
    near = [word for word in near if abs(len(word) - len(unit)) < 2]
    return next(iter(get_close_matches(unit, near, n=1, cutoff=0.85)), unit)


@cache
def _words() -> dict[str, bool]:
    """Every word of every phrase, and whether it is part of a finding's name."""
    medical = (Kind.FINDING, Kind.CONDITION, Kind.PART)
    entries = sorted(_listed().items(), key=lambda entry: entry[1][0].kind in medical)
    return {unit: tokens[0].kind in medical for phrase, tokens in entries for unit in phrase}


@cache
def _listed() -> dict[Units, Sequence[Token]]:
    tables: list[tuple[Kind, Mapping[str, str]]] = [
        (Kind.FILLER, {"": rules.VOCABULARY["filler"]}),
        (Kind.WORD, {"modifier": rules.VOCABULARY["modifier"], **GRAMMAR["words"]}),
        (Kind.JOIN, GRAMMAR["joins"]),
        (Kind.SIDE, GRAMMAR["sides"]),
        *(
            (kind, {name: cue.get(kind.name.lower(), "") for name, cue in GRAMMAR["cues"].items()})
            for kind in CUES
        ),
        (Kind.GRADE, MEDICINE["grades"]),
        (Kind.JUDGEMENT, MEDICINE["judgements"]),
        (Kind.QUALIFIER, {name: row["words"] for name, row in MEDICINE["qualifiers"].items()}),
        (Kind.PART, MEDICINE["parts"]),
        (Kind.SIGN, {name: sign.words for name, sign in rules.SIGNS.items()}),
        (Kind.CONDITION, {name: row.words for name, row in rules.CONDITIONS.items()}),
        (Kind.FINDING, MEDICINE["findings"]),
    ]
    return {
        units_of(phrase): [Token(kind, name)]
        for kind, table in tables
        for name, listed in table.items()
        for phrase in phrases(listed)
    }


@cache
def _lexicon() -> Lexicon[Sequence[Token]]:
    listed = Lexicon(_listed())
    expansions = {
        units_of(short): _tokenise(units_of(meaning), listed)
        for short, meaning in rules.ABBREVIATIONS.items()
    }
    return Lexicon(_listed() | expansions)
