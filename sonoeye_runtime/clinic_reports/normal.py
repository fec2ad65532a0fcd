"""What it takes for a report to call an eye normal."""

import re
from collections.abc import Sequence
from itertools import takewhile

from sonoeye_runtime.clinic_reports.phrase import CURRENT, OVER, Phrase, Stance
from sonoeye_runtime.clinic_reports.rules import MEDICINE, SETTINGS
from sonoeye_runtime.clinic_reports.sides import Statement, named
from sonoeye_runtime.clinic_reports.tokens import Kind

_NEEDS_NO_JUDGEMENT = {"eye", "size", "artery", "front", "body", "implant"}


def calls_the_eye_normal(statement: Statement, *, outright: bool = False) -> bool:
    """As "unremarkable" does, and "orbit unremarkable" does not.

    "Otherwise normal" and "no abnormal echo" do, but not outright.
    """
    phrase, sentence = statement.phrase, statement.sentence
    nothing = {"abnormality"} if outright else {"abnormality", "echo"}
    is_normal = "normal" in phrase.names(Kind.JUDGEMENT, Stance.AFFIRMED)
    if not is_normal and nothing.isdisjoint(phrase.names(Kind.SIGN, Stance.DENIED)):
        return False
    has_exception = any(each.has_word("otherwise") for each in sentence) or any(
        each.join == "but" for each in sentence[1:]
    )
    return _is_about_the_eye(statement) and not (outright and has_exception)


def _is_about_the_eye(statement: Statement) -> bool:
    phrase, sentence, place = statement.phrase, statement.sentence, statement.place
    if phrase.has(Kind.UNKNOWN) or phrase.has_word("feature"):
        return False
    if place and phrase.join in ("and", "list"):  # "globe and orbit are normal"
        first = sentence[place - 1]
        if first.has(Kind.PART) and not first.has_subject:
            return True
    stands_apart = phrase.has(Kind.PART, Kind.SIDE) or phrase.has_word("otherwise", "link")
    about = [phrase] if stands_apart else list(sentence[: place + 1])
    if not phrase.has(Kind.PART):
        about += [
            later for later in sentence[place + 1 : place + 2] if later.join in ("and", "list")
        ]
    return all(each.names(Kind.PART) <= {"eye"} for each in about)


def clears_every_part(statements: Sequence[Statement]) -> bool:
    cleared = set[str]()
    for statement in statements:
        phrase = statement.phrase
        is_mended = phrase.held(Stance.GONE) and not phrase.has_abnormal()  # "retina reattached"
        if phrase.has_healthy(Stance.AFFIRMED) or phrase.has_abnormal(Stance.DENIED) or is_mended:
            listed = (other for other in statement.sentence if not other.stands_alone)
            cleared = cleared.union(*(each.names(Kind.PART) for each in (phrase, *listed)))
    denied = named(statements, Kind.FINDING, Stance.DENIED)
    denied |= named(statements, Kind.SIGN, Stance.DENIED)
    is_thorough = (
        any(statement.phrase.has_healthy(Stance.AFFIRMED) for statement in statements)
        or not denied.isdisjoint(("echo", "dots", "opacity"))
        or len(denied) >= SETTINGS["normal_needs_denials"]
    )
    return is_thorough and all(cleared.intersection(group) for group in SETTINGS["normal_needs"])


def speaks_against_normal(phrase: Phrase) -> bool:
    text = " ".join(unit for token in phrase.tokens for unit in token.units)
    is_out_of_range = any(
        not least <= float(match[1]) <= most
        for words, (least, most) in MEDICINE["measurements"].items()
        for match in re.finditer(rf"\b(?:{words})\b\D*(\d+(?:\.\d+)?)\b(?! cm)", text)
    )
    is_abnormal = phrase.has_abnormal(Stance.AFFIRMED, Stance.DOUBTED)
    is_abnormal |= not phrase.names(Kind.FINDING, *OVER).isdisjoint(SETTINGS["leave_a_mark"])
    return is_abnormal or phrase.has_healthy(Stance.DENIED) or is_out_of_range


def unjudged_part(statement: Statement) -> str | None:
    """Returns the part that a phrase speaks of in no words that say whether it is healthy."""
    phrase = statement.phrase
    parts = phrase.names(Kind.PART, *CURRENT, Stance.DENIED) - _NEEDS_NO_JUDGEMENT
    head = list(takewhile(lambda token: token.name not in parts, phrase.tokens))
    is_measured = any(token.units == ("mm",) for token in phrase.tokens)
    is_a_place = any(token.is_word("preposition", "verb") for token in head)
    is_a_place |= phrase.join == "list" and phrase.has_word("preposition")  # 与视盘相连
    if not parts or is_measured or is_a_place:
        return None
    # A bare name shares what is said of the others in its list.
    is_bare = not phrase.has(Kind.GRADE, Kind.UNKNOWN) and not phrase.has_word(
        "verb", "preposition"
    )
    for each in statement.sentence:
        is_shared = each is phrase or is_bare or each.names(Kind.PART) <= {"eye", "size", *parts}
        judges = each.has(Kind.JUDGEMENT, Kind.FINDING, Kind.SIGN, Kind.EITHER)
        if is_shared and (judges or each.held(Stance.REQUEST)):
            return None
    return phrase.tokens[len(head)].name
