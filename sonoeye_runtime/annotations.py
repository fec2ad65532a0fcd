"""What typed words say about a picture: its eye, and whether it is a B-scan at all.

The words themselves are in data/annotations.toml.
"""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from importlib.resources import files

from sonoeye_runtime.categories import Eye

BOTH = Eye.UNKNOWN

_DATA = tomllib.loads((files(__package__) / "data/annotations.toml").read_text("utf-8"))
_SIDES = {"right": Eye.RIGHT, "left": Eye.LEFT, "both": BOTH}
_SPELLING = re.compile("|".join(sorted(_DATA["spellings"], key=len, reverse=True)))


def _plain(text: str) -> str:
    """Respelt, and without accents."""
    text = _SPELLING.sub(lambda found: f" {_DATA['spellings'][found[0]]} ", text)
    text = text.replace("œ", "oe").replace("Œ", "OE")
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


def _by_word(table: dict[str, list[str]]) -> dict[str, Eye]:
    return {_plain(word): _SIDES[side] for side, words in table.items() for word in words}


_ABBREVIATIONS, _DIRECTIONS = _by_word(_DATA["abbreviations"]), _by_word(_DATA["directions"])
_WORDS = {name: set(words) for name, words in (_DATA["words"] | _DATA["also_words"]).items()}
_OF_A_LABEL = {*_WORDS["scan"], *_WORDS["eye"], *_ABBREVIATIONS, *_DIRECTIONS}
_KNOWN = _OF_A_LABEL | _WORDS["findings"]
_LONG_WORDS = "|".join(word for word in _WORDS["scan"] | _WORDS["eye"] if len(word) > 2)
_RUN_TOGETHER = re.compile(
    rf"\b(?:(O[DS])({_LONG_WORDS})|(right|left|rt|lt|(?-i:[RL](?=EYE)))(eye)|(eye)(O[DS]|right|left))\b",
    re.I,
)


class ScanKind(StrEnum):
    A_SCAN = "a_scan"
    UBM = "ubm"
    B_SCAN = "b_scan"


@dataclass(frozen=True)
class Mention:
    eye: Eye
    """`BOTH` for both."""
    is_label: bool
    """The text says little else. A side within a sentence is less sure."""


def mentions(
    text: str, *, names: Collection[str] = (), in_motion: bool = False
) -> Iterator[Mention]:
    """Yields each eye that the text gives as its picture's.

    `names` are words in small letters that name a person. `in_motion` says that text nearby
    speaks of gaze or of the probe's motion, so that a bare "left" is no eye.
    """
    text = _tidied(text)
    is_label = all(word.lower() in _OF_A_LABEL for word in _words(text))
    in_motion = in_motion or speaks_of_motion(text)
    for clause in re.split(r"[;|\n]|(?<=[a-z]{4})[.,](?=\s|$)", text):
        words = _words(clause)
        small = ["", *(word.lower() for word in words), ""]
        for place, word in enumerate(words, 1):
            before, own, after = small[place - 1 : place + 2]
            if own in names or not _is_of_this_picture(small, place):
                continue
            if own in _DIRECTIONS:
                bare = is_label and not in_motion and own not in _WORDS["only_beside_eye"]
                if bare or _qualifies_eye(small, place):
                    yield Mention(_DIRECTIONS[own], is_label)
            elif own in _ABBREVIATIONS and _is_abbreviation(word, before, after, text, is_label):
                yield Mention(_ABBREVIATIONS[own], is_label)


def speaks_of_motion(text: str) -> bool:
    return any(word.lower() in _WORDS["motion"] for word in _words(_tidied(text)))


def scan_kind(texts: Iterable[str]) -> ScanKind | None:
    """The kind of scan that the texts name. Any word of a B-scan wins."""
    lines = [" ".join(re.findall(r"[^\W\d_]+|\d+", _plain(text).lower())) for text in texts]
    named = {
        kind
        for kind, patterns in _DATA["kinds"].items()
        if any(re.search(pattern, line) for pattern in patterns for line in lines)
    }
    if "low_frequency" in named:
        named.discard(ScanKind.UBM)
    return next((kind for kind in reversed(ScanKind) if kind in named), None)


def _tidied(text: str) -> str:
    text = re.sub(r"(?<![^\W_])([Oo0RL])\. ?([DdSsUuGIE])\b\.?", r"\1\2", _plain(text))
    text = re.sub(r"(?<![\w.,])(?<!\d:)0([DS])\b", r"O\1", text)  # an O, read as a zero
    text = re.sub(r"(?i)\b(pre|post)[ -]op\b", r"\1op", text)  # "op" alone is the operator
    return _RUN_TOGETHER.sub(lambda found: " ".join(filter(None, found.groups())), text)


def _words(text: str) -> list[str]:
    return re.findall(r"[A-Za-z]+|[^\W\d_A-Za-z]+", text)


def _is_of_this_picture(words: list[str], place: int) -> bool:
    earlier, later = words[max(0, place - 5) : place], words[place + 1 : place + 4]
    return _WORDS["elsewhere"].isdisjoint(earlier) and _WORDS["elsewhere_after"].isdisjoint(later)


def _qualifies_eye(words: list[str], place: int) -> bool:
    """Whether a direction goes with "eye": in "right eye left gaze", only the first does."""
    before, _, after = words[place - 1 : place + 2]
    if after in _WORDS["eye"]:
        return True
    taken = place > 1 and words[place - 2] in _DIRECTIONS
    return before in _WORDS["eye"] and not taken and after not in _WORDS["motion"]


def _is_abbreviation(word: str, before: str, after: str, text: str, is_label: bool) -> bool:
    own = word.lower()
    if own in _WORDS["never_alone"]:
        return is_label and word.isupper() and bool(before) and not after
    if re.search(rf"\b{word}(-|: )(?!\d)", text) and own == "re" and after not in _WORDS["eye"]:
        return False  # "RE-SCAN", "RE: mass"
    if is_label or not word.isupper():
        return is_label and (word.isupper() or own not in _WORDS["abbreviations"])
    known_before, known_after = (not other or other in _KNOWN for other in (before, after))
    if own in _WORDS["abbreviations"]:
        return known_before and known_after and not re.search(rf"\b{word},", text)
    person = re.search(r"\b([A-Z]\w+), ?OD\b", text)
    if own == "od" and (
        before in _WORDS["landmark"] or (person and person[1].lower() not in _KNOWN)
    ):
        return False  # the optic disc, or an optometrist's degree
    # In capitals, the Portuguese "OS" and the Polish "OD" start a phrase.
    return not text.isupper() or known_after or (bool(before) and known_before)
