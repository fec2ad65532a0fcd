"""Reads a report: by section, by sentence, by eye."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from sonoeye_runtime.categories import NORMAL, Eye, by_rank
from sonoeye_runtime.clinic_reports.mentions import name_findings
from sonoeye_runtime.clinic_reports.negation import resolve_not
from sonoeye_runtime.clinic_reports.phrase import CURRENT, Phrase, Stance
from sonoeye_runtime.clinic_reports.rules import GRAMMAR, STANDARD, phrases, standard_name
from sonoeye_runtime.clinic_reports.sections import BODY, sentences
from sonoeye_runtime.clinic_reports.sides import Statement, by_eye, named, without_other_sides
from sonoeye_runtime.clinic_reports.site_phrases import NO_PHRASES, SitePhrases
from sonoeye_runtime.clinic_reports.stance import phrases_of
from sonoeye_runtime.clinic_reports.tokens import (
    Kind,
    Lexicon,
    expand_shorthand,
    tokenise,
    units_of,
)
from sonoeye_runtime.clinic_reports.verdict import UNNAMED, UnclearError, labels_of
from sonoeye_runtime.wording import Language

MAX_CHARACTERS = 20_000
MAX_SENTENCE = 600
_ANNOUNCING = {units_of(phrase) for phrase in phrases(GRAMMAR["layout"]["announcing"])}


@dataclass(frozen=True, slots=True)
class EyeReport:
    """What a report says of one eye."""

    findings: tuple[str, ...] = ()
    """By rank. Just `normal` when the report says so; empty when it is unclear."""
    descriptors: tuple[str, ...] = ()
    locations: tuple[str, ...] = ()
    unclear: str = ""
    """Why there are no findings."""
    mentioned: tuple[str, ...] = ()
    """The findings that an unclear report affirms or leaves open."""
    unknown_phrases: tuple[str, ...] = ()
    """Those that cost the label."""

    def text(self, language: Language) -> str:
        """The standard wording. Empty without findings: descriptors would pass for the whole."""
        parts = [
            *(standard_name(name, language) for name in self.findings),
            *(phrases(STANDARD["descriptors"][name][language])[0] for name in self.descriptors),
            *(phrases(STANDARD["locations"][name][language])[0] for name in self.locations),
        ]
        return {"zh": "，", "en": ", "}[language].join(parts)


@dataclass(frozen=True)
class Reading:
    eyes: dict[Eye, EyeReport]
    """Each eye that the report speaks of; `Eye.UNKNOWN` alone if it names no side."""

    @property
    def labels(self) -> dict[Eye, tuple[str, ...]]:
        return {eye: report.findings for eye, report in self.eyes.items() if report.findings}

    def of(self, eye: Eye, scanned: Collection[Eye]) -> EyeReport:
        """What holds for the images of `eye`, among all those that the report goes with."""
        only_eye, first = len(set(scanned)) == 1, next(iter(self.eyes.values()))
        if Eye.UNKNOWN in self.eyes:
            if only_eye or first.findings in ((), (NORMAL,)):
                return first
            return EyeReport(unclear="it does not say which eye", mentioned=first.findings)
        if eye is not Eye.UNKNOWN:
            return self.eyes.get(eye, EyeReport(unclear=f"it says nothing of the {eye} eye"))
        alike = len({report.findings for report in self.eyes.values()}) == 1
        if alike and (only_eye or len(self.eyes) == 2):
            return first
        return EyeReport(unclear="the images do not say which eye they show")


@lru_cache(maxsize=20_000)  # the console reads all of a site's reports for a page
def read_report(text: str, site_phrases: SitePhrases = NO_PHRASES) -> Reading:
    if len(text) > MAX_CHARACTERS:
        return _unclear(f"it has more than {MAX_CHARACTERS:,} characters")
    found = sentences(site_phrases.translate(expand_shorthand(text)))
    if any(len(sentence.text) > MAX_SENTENCE for sentence in found):
        return _unclear(f"a sentence has more than {MAX_SENTENCE:,} characters")
    report = [(sentence, _phrases(sentence.text)) for sentence in found]
    if any(_dangles(parts) for s, parts in report if s.section in BODY):
        return _unclear("a denial on a line of its own may be about other lines")
    shares = by_eye(report)
    unplaced = shares.pop(Eye.UNKNOWN) if Eye.UNKNOWN in shares and len(shares) > 1 else []
    eyes = {eye: _eye_report(statements) for eye, statements in shares.items()}
    if _sections_disagree(shares):
        eyes = dict.fromkeys(
            eyes, EyeReport(unclear="it describes one eye and concludes on the other")
        )
    elif unplaced:
        placed = {name for eye in eyes.values() for name in eye.findings}
        rest = _eye_report(unplaced)
        if loose := {*rest.findings, *rest.mentioned} - placed:
            reason = f"it does not say which eye has {by_rank(loose)[0]}"
            eyes = dict.fromkeys(eyes, EyeReport(unclear=reason, mentioned=tuple(by_rank(loose))))
    return Reading(eyes)


def agreed(reports: Sequence[EyeReport]) -> EyeReport:
    """Weighs several reports on one eye, such as a draft, its PDF and a scanner's printout."""
    clear = next((report for report in reports if report.findings), None)
    if clear is None:
        return max(reports, key=lambda report: len(report.mentioned), default=EyeReport())
    names = {name for report in reports for name in (*report.findings, *report.mentioned)}
    differ = any(report.findings not in ((), clear.findings) for report in reports)
    is_doubted = clear.findings == (NORMAL,) and any(r.unclear == UNNAMED for r in reports)
    if differ or is_doubted or names != set(clear.findings):
        return EyeReport(unclear="its reports disagree", mentioned=tuple(by_rank(names - {NORMAL})))
    return clear


def category_titled(title: str) -> str | None:
    """The one category that a title names, if it says nothing else: "Non RD" names none."""
    qualified = title.endswith(("-", *"0123456789"))  # as in "RD-" and "tumor_0"
    findings = read_report(title).labels.get(Eye.UNKNOWN, ())
    if qualified or len(findings) != 1:
        return None
    tokens = tokenise(expand_shorthand(title))
    says_more = any(token.is_word("link", "not") for token in tokens) or (
        findings != (NORMAL,) and any(t.kind in (Kind.BEFORE, Kind.EITHER) for t in tokens)
    )
    return None if says_more else findings[0]


def _unclear(reason: str) -> Reading:
    return Reading({Eye.UNKNOWN: EyeReport(unclear=reason)})


@lru_cache(maxsize=4096)  # a clinic's reports are made of the same sentences
def _phrases(sentence: str) -> list[Phrase]:
    return phrases_of(name_findings(resolve_not(without_other_sides(tokenise(sentence)))))


def _dangles(sentence: Sequence[Phrase]) -> bool:
    """Is a denial and nothing else, as "No evidence of:" is."""
    tokens = [token for phrase in sentence for token in phrase.tokens]
    denials = [t for t in tokens if t.kind is Kind.BEFORE and t.name == Stance.DENIED]
    rest = [t for t in tokens if t not in denials and not t.is_word("verb", "shows", "of", "colon")]
    return bool(denials) and all(t.units in _ANNOUNCING for t in rest)


def _sections_disagree(shares: dict[Eye, list[Statement]]) -> bool:
    sections = [{statement.section for statement in share} for share in shares.values()]
    return sorted(map(len, sections)) == [1, 1] and sections[0] != sections[1]


def _eye_report(statements: Sequence[Statement]) -> EyeReport:
    try:
        findings = labels_of(statements)
    except UnclearError as error:
        mentioned = tuple(by_rank(named(statements, Kind.FINDING, *CURRENT)))
        return EyeReport((), (), (), error.reason, mentioned, error.unknown_phrases)
    if findings == (NORMAL,):
        return EyeReport(findings)
    units = tuple(
        unit
        for statement in statements
        if not any(t.is_abnormal for t in statement.phrase.held(*set(Stance) - {Stance.AFFIRMED}))
        for token in statement.phrase.tokens
        for unit in token.units
    )
    said = {name for _, name in _standard_lexicon().split(units)}
    descriptors, locations = (
        tuple(name for name in STANDARD[kind] if name in said)
        for kind in ("descriptors", "locations")
    )
    return EyeReport(findings, descriptors, locations)


@cache
def _standard_lexicon() -> Lexicon[str]:
    return Lexicon(
        {
            units_of(expand_shorthand(phrase)): name
            for name, languages in (STANDARD["descriptors"] | STANDARD["locations"]).items()
            for listed in languages.values()
            for phrase in phrases(listed)
        }
    )
