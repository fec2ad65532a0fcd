"""Weighs what a report says of one eye. A wrong label does more harm than none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sonoeye_runtime.categories import NORMAL, by_rank
from sonoeye_runtime.clinic_reports.grades import grade_of
from sonoeye_runtime.clinic_reports.normal import (
    calls_the_eye_normal,
    clears_every_part,
    speaks_against_normal,
    unjudged_part,
)
from sonoeye_runtime.clinic_reports.phrase import CURRENT, OPEN, OVER, PERSISTS, Stance
from sonoeye_runtime.clinic_reports.rules import GRADED, MARKED, MEDICINE, MILD, SETTINGS, SIGNS
from sonoeye_runtime.clinic_reports.sections import Section
from sonoeye_runtime.clinic_reports.sides import Statement, named
from sonoeye_runtime.clinic_reports.tokens import Kind
from sonoeye_runtime.clinic_reports.unknown import may_hide_a_finding, unknown_phrases

Statements = Sequence[Statement]

_OPACITIES = {name for name, sign in SIGNS.items() if GRADED in (sign.means, sign.suggests)}
UNNAMED = "something is described, and no finding is named"


@dataclass
class UnclearError(Exception):
    """The report gives this eye no label."""

    reason: str
    unknown_phrases: tuple[str, ...] = ()


def labels_of(statements: Statements) -> tuple[str, ...]:
    """Returns the findings by rank, or just `normal`.

    The conclusion is the impression, or else all that is said. It must be understood in full.
    """
    statements = _without_answered_question(statements)
    impression = [s for s in statements if s.section is Section.IMPRESSION and _concludes(s)]
    conclusion = impression or statements
    _check_known(conclusion)
    findings = _with_signs(_named_findings(statements, conclusion), statements, conclusion)
    _check_nothing_left_open(findings, statements, conclusion)
    if not findings:
        _check_normal(statements, impression)
        return (NORMAL,)
    _check_consistent(findings, statements, conclusion)
    return tuple(by_rank(findings))


def _findings(statements: Iterable[Statement], *stances: Stance) -> set[str]:
    return named(statements, Kind.FINDING, *stances)


def _without_answered_question(statements: Statements) -> Statements:
    """Drops an opening "Suspected foreign body" or "Rule out tear" that the rest denies."""
    opening = [s for s in statements if s.sentence is statements[0].sentence]
    rest, asked = statements[len(opening) :], _findings(opening, *CURRENT)
    first = next((t for s in opening for t in s.phrase.tokens if t.kind is not Kind.FILLER), None)
    if not asked or not first or not (first.is_word("link") or first.name == Stance.DOUBTED):
        return statements
    is_normal = any(calls_the_eye_normal(statement, outright=True) for statement in rest)
    is_denied = all(_denies(rest, name) for name in asked)
    return rest if is_denied or (is_normal and first.kind is not Kind.EITHER) else statements


def _concludes(statement: Statement) -> bool:
    """Says more than "see above" or "please correlate"."""
    said = statement.phrase.held(*CURRENT, *OVER, Stance.DENIED)
    return any(token.is_subject for token in said)


def _check_known(statements: Statements) -> None:
    unclear = filter(may_hide_a_finding, statements)
    if unknown := dict.fromkeys(run for s in unclear for run in unknown_phrases(s.phrase)):
        raise UnclearError(f"the rules do not know '{next(iter(unknown))}'", tuple(unknown))


def _named_findings(statements: Statements, conclusion: Statements) -> set[str]:
    found = _findings(statements, Stance.AFFIRMED)
    concluded = MARKED in _findings(conclusion, Stance.AFFIRMED)
    grade = grade_of(conclusion, MARKED) if concluded else grade_of(conclusion, *_OPACITIES)
    if MARKED in found and (grade or grade_of(statements, MARKED)) == MILD:  # "mild hemorrhage"
        found = found - {MARKED} | {MILD}
    put_in = _findings(statements, Stance.OPERATED) & set(SETTINGS["implanted"])
    found |= put_in - _findings(statements, Stance.GONE, Stance.DENIED)
    withdrawn = _findings(conclusion, Stance.DOUBTED, Stance.GONE)
    return found - (withdrawn - _findings(conclusion, Stance.AFFIRMED))


def _with_signs(
    named_findings: set[str], statements: Statements, conclusion: Statements
) -> set[str]:
    """Adds the findings that signs stand for, where no other finding accounts for them."""
    found, seen, concluded = set(named_findings), _signs(statements), _signs(conclusion)
    considered = _findings(conclusion, *OPEN, Stance.PAST, Stance.OPERATED)
    for name, sign in SIGNS.items():
        if name not in seen or sign.explained_by is None:
            continue
        if found.intersection([*sign.explained_by, sign.means, sign.suggests]):
            continue
        is_backed = name in concluded or sign.suggests in considered
        meaning = sign.means or (sign.suggests if is_backed else "")
        if meaning == GRADED:
            grade = grade_of(conclusion, *_OPACITIES) or grade_of(statements, *_OPACITIES, "echo")
            found.add(grade or (MILD if seen.isdisjoint(SETTINGS["marked_beside"]) else MARKED))
        elif meaning and found.isdisjoint(sign.unless):
            found.add(meaning)
        elif name in concluded or sign.means or sign.suggests not in ("", GRADED):
            raise UnclearError(f"no finding accounts for the {name.replace('_', ' ')}")
    return found - {MILD} if MARKED in found else found


def _signs(statements: Statements) -> set[str]:
    """Returns the affirmed signs, but for a "mass, consistent with" something else."""
    signs = set()
    for statement in statements:
        rest, phrase = statement.from_here, statement.phrase
        link = next((at for at, token in enumerate(rest) if token.is_word("link")), len(rest))
        is_explained = any(token.is_abnormal for token in rest[link:])
        for at, token in enumerate(phrase.tokens):
            is_seen = token.kind is Kind.SIGN and phrase.stances[at] is Stance.AFFIRMED
            if is_seen and not (is_explained and at < link and SIGNS[token.name].suggests):
                signs.add(token.name)
    return signs


def _check_nothing_left_open(
    findings: set[str], statements: Statements, conclusion: Statements
) -> None:
    lasting = _findings(conclusion, Stance.PAST, Stance.OPERATED) & set(SETTINGS["lasting"])
    left_open = lasting - _findings(statements, Stance.GONE, Stance.DENIED)
    left_open |= _findings(conclusion, *OPEN)
    for sign in (SIGNS[name] for name in named(conclusion, Kind.SIGN, *OPEN)):
        meaning = sign.means or sign.suggests
        if meaning and findings.isdisjoint(sign.explained_by or ()):
            left_open.add(MILD if meaning == GRADED else meaning)
    if left_open - findings:
        raise UnclearError(f"{by_rank(left_open - findings)[0]} is left open")


def _check_consistent(findings: set[str], statements: Statements, conclusion: Statements) -> None:
    for name in by_rank(findings):
        if _denies(statements, name):
            raise UnclearError(f"{name} is both affirmed and denied")
    for statement in statements:
        # A bare name that the impression leaves out may be the history, under no heading.
        phrase = statement.phrase
        is_seen = phrase.is_described or phrase.stands_alone or phrase.join != "but"
        left_out = phrase.names(Kind.FINDING, Stance.AFFIRMED) - _findings(conclusion)
        if statement.sentence is statements[0].sentence and not is_seen and left_out & findings:
            raise UnclearError(f"the impression leaves {min(left_out & findings)} out")
    for statement in conclusion:
        if calls_the_eye_normal(statement, outright=True):
            raise UnclearError("the eye is called both normal and not")
        # Everyday words can describe a finding too: "the retina floats in the cavity".
        part = None if statement.phrase.has_word("feature") else unjudged_part(statement)
        if findings.isdisjoint(MEDICINE["findings_of"].get(part, findings)):
            raise UnclearError(f"no finding accounts for what is said of the {part}")


def _denies(statements: Statements, finding: str) -> bool:
    """Outright, which "no other tear" and "the upper retina is attached" do not."""
    for statement in statements:
        phrase = statement.phrase
        is_narrowed = phrase.has_word("modifier", "preposition") or PERSISTS in phrase.names(
            Kind.EITHER
        )
        if is_narrowed or any(each.has_word("otherwise") for each in statement.sentence):
            continue
        denied = phrase.names(Kind.FINDING, Stance.DENIED)
        is_mended = phrase.held(Stance.GONE) and not phrase.has_abnormal()
        if is_mended or "attached" in phrase.names(Kind.JUDGEMENT, Stance.AFFIRMED):
            denied |= {SETTINGS["attached"].get(part, "") for part in phrase.names(Kind.PART)}
        if finding in denied:
            return True
    return False


def _check_normal(statements: Statements, impression: Statements) -> None:
    if any(speaks_against_normal(statement.phrase) for statement in statements):
        raise UnclearError(UNNAMED)
    if not any(calls_the_eye_normal(statement, outright=True) for statement in impression):
        _check_known(statements)
        if any(map(unjudged_part, statements)):
            raise UnclearError(UNNAMED)
    # With a past and no impression, "normal" may mean no more than "as expected".
    is_called_normal = any(map(calls_the_eye_normal, statements)) and (
        bool(impression) or not _findings(statements, *OVER)
    )
    if not is_called_normal and not clears_every_part(statements):
        raise UnclearError("no finding is named, and the eye is not called normal")
