"""Words that the rules lack, where they could be a finding or could take one back."""

import re
from collections.abc import Iterator
from itertools import groupby

from sonoeye_runtime.clinic_reports.phrase import CURRENT, Phrase, Stance
from sonoeye_runtime.clinic_reports.rules import MEDICINE, SETTINGS
from sonoeye_runtime.clinic_reports.sections import Section
from sonoeye_runtime.clinic_reports.sides import Statement
from sonoeye_runtime.clinic_reports.tokens import Kind, Token, is_everyday

_ADJECTIVE = re.compile(r"[a-z]{3,}(?:al|ic|ar|ous|ive|oid|ly|form|ian|ing|ent|ant|ed)")


def may_hide_a_finding(statement: Statement) -> bool:
    phrase = statement.phrase
    if phrase.held(Stance.REQUEST) and not phrase.has_abnormal():  # "neuroimaging advised"
        return False
    unknown = (at for at, token in enumerate(phrase.tokens) if token.kind is Kind.UNKNOWN)
    return any(
        phrase.stances[at] in CURRENT and not _only_describes(statement, at) for at in unknown
    )


def unknown_phrases(phrase: Phrase) -> Iterator[str]:
    """Yields each run of unknown words, with any lone Chinese characters that touch it."""

    def belongs(token: Token) -> bool:
        is_character = len(token.units) == 1 and not token.units[0].isascii()
        return token.kind is Kind.UNKNOWN or (token.kind is Kind.FILLER and is_character)

    for _, group in groupby(phrase.held(*CURRENT), belongs):
        run = list(group)
        if any(token.kind is Kind.UNKNOWN for token in run):
            text = " ".join(unit for token in run for unit in token.units)
            yield re.sub(r"(?<=[一-鿿]) | (?=[一-鿿])", "", text)


def _only_describes(statement: Statement, at: int) -> bool:
    tokens = statement.phrase.tokens
    word, head, tail = tokens[at].name, tokens[:at], tokens[at + 1 :]
    later = statement.from_here[at:]
    link = next((index for index, token in enumerate(later) if token.is_word("link")), len(later))
    if any(token.kind is Kind.FINDING for token in later[link:]):
        return True  # it leads up to a diagnosis
    last = next((t for t in reversed(head) if t.is_word("preposition", "link")), None)
    if last and last.is_word("preposition"):
        return True
    own = tokens[head.index(last) :] if last else tokens
    is_chinese, is_adjective = "一" <= word <= "鿿", bool(_ADJECTIVE.fullmatch(word))
    if any(token.kind is Kind.FINDING for token in own):
        if is_chinese:
            return word not in SETTINGS["telling_characters"]
        return (
            is_everyday(word)
            or word.endswith("ly")
            or (is_adjective and any(t.kind is Kind.FINDING for t in tail))
        )
    if any(t.kind in (Kind.SIGN, Kind.JUDGEMENT) or t.is_word("feature") for t in own):
        return True
    is_graded_noun = len(own) <= 3 and any(token.kind is Kind.GRADE for token in own)
    if is_everyday(word) and not last and not is_graded_noun:  # but for "dense snow"
        return True
    if is_chinese and statement.section is Section.FINDINGS and not last:
        is_about_a_part = any(
            t.kind is Kind.GRADE or (t.kind is Kind.PART and t.name in MEDICINE["findings_of"])
            for t in own
        )
        return word not in SETTINGS["telling_characters"] and not is_about_a_part
    modifies_a_noun = is_adjective and bool(tail) and tail[0].kind is Kind.FILLER
    return modifies_a_noun and any(phrase.has_abnormal() for phrase in statement.sentence)
