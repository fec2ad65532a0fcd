"""Weighs what a report says of one eye. A wrong label does more harm than none."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from sonoeye_runtime.categories import NORMAL, by_rank
from sonoeye_training.reports.rules import GRADED, MARKED, MILD, SETTINGS, SIGNS
from sonoeye_training.reports.sections import Section
from sonoeye_training.reports.sides import Statement
from sonoeye_training.reports.stance import Phrase, Stance, is_substance
from sonoeye_training.reports.tokens import Kind, Token

_OPEN = (Stance.DOUBTED, Stance.AMBIGUOUS)
_CURRENT = (Stance.AFFIRMED, *_OPEN)
_ADJECTIVE = re.compile(r"[a-z]{3,}(?:al|ic|ar|ous|ive|oid|ly|form|ian)")
_OPACITIES = {name for name, sign in SIGNS.items() if GRADED in (sign.means, sign.suggests)}


@dataclass
class UnclearError(Exception):
    """The report gives this eye no label."""

    reason: str
    unknown_phrases: tuple[str, ...] = ()


def labels_of(statements: Sequence[Statement]) -> tuple[str, ...]:
    """Returns the findings by rank, or just `normal`."""
    impression = [s for s in statements if s.section is Section.IMPRESSION and _concludes(s.phrase)]
    conclusion = impression or statements
    _check_known(s for s in conclusion if _may_hide_a_finding(s.phrase))
    findings = _findings(statements, conclusion)
    _check_settled(findings, statements, conclusion)
    if findings:
        return tuple(by_rank(findings))
    _check_normal(statements, impression)
    return (NORMAL,)


def named(statements: Iterable[Statement], kind: Kind, *stances: Stance) -> set[str]:
    return {t.name for s in statements for t in s.phrase.held(*stances) if t.kind is kind}


def _concludes(phrase: Phrase) -> bool:
    """Says more than "see above" or "please correlate"."""
    return any(map(is_substance, phrase.held(*set(Stance) - {Stance.REQUEST, Stance.ASIDE})))


def _findings(statements: Sequence[Statement], conclusion: Sequence[Statement]) -> set[str]:
    found = {
        _graded(name, s) for s in statements for name in named([s], Kind.FINDING, Stance.AFFIRMED)
    }
    if MARKED in found and MILD in found and (grade := _grade(conclusion, MARKED)):
        found -= {MARKED, MILD} - {grade}
    ended = named(statements, Kind.FINDING, Stance.GONE, Stance.DENIED)
    put_in = named(statements, Kind.FINDING, Stance.OPERATED) & set(SETTINGS["implanted"])
    found |= put_in - ended
    hedged = named(conclusion, Kind.FINDING, Stance.DOUBTED, Stance.GONE)
    found -= hedged - named(conclusion, Kind.FINDING, Stance.AFFIRMED)
    considered = named(conclusion, Kind.FINDING, *_OPEN, Stance.PAST, Stance.OPERATED)
    seen, concluded = (_signs(part) for part in (statements, conclusion))
    for name, sign in SIGNS.items():
        if name not in seen or sign.explained_by is None:
            continue
        if found.intersection([*sign.explained_by, sign.means, sign.suggests]):
            continue
        is_backed = name in concluded or sign.suggests in considered
        meaning = sign.means or (sign.suggests if is_backed else "")
        if meaning and found.isdisjoint(sign.unless):
            grade = _grade(conclusion, *_OPACITIES) or _grade(statements, *_OPACITIES, "echo")
            found.add(meaning if meaning != GRADED else grade or MILD)
        elif name in concluded or sign.means or sign.suggests not in ("", GRADED):
            raise UnclearError(f"no finding accounts for the {name.replace('_', ' ')}")
    return found - {MILD} if MARKED in found else found


def _signs(statements: Iterable[Statement]) -> set[str]:
    """The signs that are affirmed, but for a "mass, consistent with" something else."""
    signs = set()
    for statement in statements:
        rest = [
            token for phrase in statement.sentence[statement.place :] for token in phrase.tokens
        ]
        link = next((at for at, token in enumerate(rest) if token.is_word("link")), len(rest))
        is_explained = any(token.is_abnormal for token in rest[link:])
        for at, token in enumerate(statement.phrase.tokens):
            affirmed = token.kind is Kind.SIGN and statement.phrase.stances[at] is Stance.AFFIRMED
            if affirmed and not (is_explained and at < link and SIGNS[token.name].suggests):
                signs.add(token.name)
    return signs


def _graded(finding: str, statement: Statement) -> str:
    return _grade([statement], MARKED) or finding if finding == MARKED else finding


def _grade(statements: Iterable[Statement], *names: str) -> str | None:
    """The highest grade that is given to any of these, beside it or in a remark after it."""
    grades = set()
    for statement in statements:
        if any(t.is_abnormal and t.name in names for t in statement.phrase.held(Stance.AFFIRMED)):
            sentence, place = statement.sentence, statement.place
            around = [*sentence[place + 1 : place + 2], *sentence[max(place - 1, 0) : place]]
            near = [statement.phrase, *(p for p in around if not any(map(is_substance, p.tokens)))]
            near = [phrase for phrase in near if not phrase.has_word("feature")] or near[:1]
            grades |= {t.name for phrase in near for t in phrase.tokens if t.kind is Kind.GRADE}
    if "moderate" in grades and "marked" not in grades:
        return MARKED if MARKED in names else MILD
    return MARKED if "marked" in grades else MILD if grades else None


def _check_settled(
    findings: set[str], statements: Sequence[Statement], conclusion: Sequence[Statement]
) -> None:
    """Refuses an eye with a finding that is left open, or is both affirmed and denied."""
    past = named(conclusion, Kind.FINDING, Stance.PAST, Stance.OPERATED) & set(SETTINGS["lasting"])
    past -= named(statements, Kind.FINDING, Stance.GONE, Stance.DENIED)
    doubted = (SIGNS[name] for name in named(conclusion, Kind.SIGN, *_OPEN))
    implied = {
        MILD if meaning == GRADED else meaning
        for sign in doubted
        if (meaning := sign.means or sign.suggests) and findings.isdisjoint(sign.explained_by or ())
    }
    left_open = (named(conclusion, Kind.FINDING, *_OPEN) | past | implied) - findings
    if left_open:
        raise UnclearError(f"{by_rank(left_open)[0]} is left open")
    for name in by_rank(findings):
        if _denies(statements, name):
            raise UnclearError(f"{name} is both affirmed and denied")
    if findings and any(_calls_the_eye_normal(s, strictly=True) for s in conclusion):
        raise UnclearError("the eye is called both normal and not")


def _denies(statements: Iterable[Statement], finding: str) -> bool:
    """Outright, which "no other tear" and "the upper retina is attached" do not."""
    for statement in statements:
        phrase = statement.phrase
        narrowed = phrase.has_word("modifier", "otherwise", "preposition") or phrase.has(
            Kind.EITHER
        )
        if narrowed or any(earlier.has_word("otherwise") for earlier in statement.sentence):
            continue
        denied = named([statement], Kind.FINDING, Stance.DENIED)
        if "attached" in named([statement], Kind.JUDGEMENT, Stance.AFFIRMED):
            parts = named([statement], Kind.PART, Stance.AFFIRMED)
            denied |= {SETTINGS["attached"].get(part, "") for part in parts}
        if finding in denied:
            return True
    return False


def _check_normal(statements: Sequence[Statement], impression: Sequence[Statement]) -> None:
    for statement in statements:
        tokens = statement.phrase.held(Stance.AFFIRMED, Stance.DOUBTED)
        unhealthy = any(token.is_healthy for token in statement.phrase.held(Stance.DENIED))
        if (
            unhealthy
            or any(token.is_abnormal for token in tokens)
            or _is_out_of_range(statement.phrase)
        ):
            raise UnclearError("something is described, and no finding is named")
    if not any(_calls_the_eye_normal(statement, strictly=True) for statement in impression):
        _check_known(s for s in statements if not _reassures(s.phrase))
        if any(map(_is_unjudged, statements)):
            raise UnclearError("something is described, and no finding is named")
    has_a_past = named(statements, Kind.FINDING, Stance.PAST, Stance.OPERATED, Stance.GONE)
    if not _every_part_is_cleared(statements) and (
        (has_a_past and not impression) or not any(map(_calls_the_eye_normal, statements))
    ):
        raise UnclearError("no finding is named, and the eye is not called normal")


def _calls_the_eye_normal(statement: Statement, *, strictly: bool = False) -> bool:
    """As "unremarkable" does, and "orbit unremarkable" does not."""
    phrase = statement.phrase
    nothing = {"abnormality"} if strictly else {"abnormality", "echo"}
    if not (
        named([statement], Kind.SIGN, Stance.DENIED) & nothing
        or "normal" in named([statement], Kind.JUDGEMENT, Stance.AFFIRMED)
    ):
        return False
    sentence, place = statement.sentence, statement.place
    own = {token.name for token in phrase.tokens if token.kind is Kind.PART}
    sided = own or phrase.has(Kind.SIDE) or phrase.has_word("otherwise", "link")
    about = [phrase] if sided else sentence[: place + 1]
    if place + 1 < len(sentence) and not own and sentence[place + 1].join in ("and", "list"):
        about = [*about, sentence[place + 1]]
    parts = {token.name for each in about for token in each.tokens if token.kind is Kind.PART}
    if parts - {"eye"} or phrase.has(Kind.UNKNOWN) or phrase.has_word("feature"):
        return False
    is_an_exception = any(
        each.has_word("otherwise") or (each.join == "but" and index)
        for index, each in enumerate(sentence)
    )
    return not (strictly and is_an_exception)


def _every_part_is_cleared(statements: Sequence[Statement]) -> bool:
    cleared = set()
    for statement in statements:
        phrase, sentence = statement.phrase, statement.sentence
        if (
            any(t.is_healthy for t in phrase.held(Stance.AFFIRMED))
            or any(t.is_abnormal for t in phrase.held(Stance.DENIED))
            or "gone" in (t.name for t in phrase.tokens)
        ):
            listed = [phrase, *(other for other in sentence if not other.stands_alone)]
            cleared |= {t.name for each in listed for t in each.tokens if t.kind is Kind.PART}
    return all(cleared.intersection(group) for group in SETTINGS["normal_needs"])


def _reassures(phrase: Phrase) -> bool:
    return any(token.is_healthy for token in phrase.tokens)


def _is_unjudged(statement: Statement) -> bool:
    """Names a part, as "lens in the vitreous" does, in a sentence that clears nothing."""
    parts = named([statement], Kind.PART, *_CURRENT, Stance.DENIED) - {"eye", "size", "artery"}
    return bool(parts - {"implant"}) and not any(
        phrase.has(Kind.JUDGEMENT, Kind.FINDING, Kind.SIGN)
        or phrase.held(Stance.REQUEST)
        or phrase.has(Kind.EITHER)
        for phrase in statement.sentence
    )


def _is_out_of_range(phrase: Phrase) -> bool:
    text = " ".join(unit for token in phrase.tokens for unit in token.units)
    length = re.search(r"(?:axial length|\bal|\baxl|轴)\D*(\d\d(?:\.\d+)?)", text)
    shortest, longest = SETTINGS["normal_axial_length_mm"]
    return bool(length and not shortest <= float(length[1]) <= longest)


def _may_hide_a_finding(phrase: Phrase) -> bool:
    """Has an unknown word that could be a finding, or could take one back."""
    tokens = phrase.held(*_CURRENT)
    finding = next((at for at, token in enumerate(tokens) if token.kind is Kind.FINDING), None)
    has_subject = phrase.has(Kind.SIGN, Kind.JUDGEMENT) or phrase.has_word("feature")
    for at, token in enumerate(tokens):
        if token.is_word("link"):  # what follows is the diagnosis
            has_subject = any(t.kind in (Kind.SIGN, Kind.JUDGEMENT) for t in tokens[at:])
        if token.kind is not Kind.UNKNOWN:
            continue
        words = [t.name for t in tokens[:at] if t.is_word("preposition", "link")]
        if words[-1:] == ["preposition"] or (finding is None and has_subject):
            continue
        describes = _ADJECTIVE.fullmatch(token.name) or not token.name.isascii()
        if finding is None or not (describes and at < finding):
            return True
    return False


def _check_known(statements: Iterable[Statement]) -> None:
    if unknown := tuple(dict.fromkeys(run for s in statements for run in _unknown_runs(s.phrase))):
        raise UnclearError(f"the rules do not know '{unknown[0]}'", unknown)


def _unknown_runs(phrase: Phrase) -> Iterator[str]:
    def is_part_of_one(token: Token) -> bool:
        lone_character = token.kind is Kind.FILLER and not "".join(token.units).isascii()
        return token.kind is Kind.UNKNOWN or (lone_character and len(token.units) == 1)

    for _, group in groupby(phrase.held(*_CURRENT), is_part_of_one):
        run = list(group)
        if any(token.kind is Kind.UNKNOWN for token in run):
            text = " ".join(unit for token in run for unit in token.units)
            yield re.sub(r"(?<=[一-鿿]) | (?=[一-鿿])", "", text)
