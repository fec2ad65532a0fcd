"""EyeReportTokenizer: a free-text report to standard findings, descriptors and locations."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

from sonoeye_runtime.categories import NORMAL, by_rank
from sonoeye_runtime.wording import Language

_RULES = tomllib.loads((files(__package__) / "data/report_rules.toml").read_text("utf-8"))
_MARKED_AMOUNTS = frozenset(_RULES.pop("grading")["marked"])
_MILD, _MARKED = "mild_vitreous_opacity", "marked_vitreous_opacity"


class _Token(NamedTuple):
    kind: str
    name: str


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).lower()
    return re.sub(r"[ \t]+", " ", re.sub(r"(?<!\()[-~–—]", " ", folded))


_LEXICON = {
    _plain(phrase): _Token(kind, name)
    for kind, entries in _RULES.items()
    for name, languages in entries.items()
    for phrases in languages.values()
    for phrase in phrases
}
_LONGEST_FIRST = sorted(_LEXICON, key=len, reverse=True)
_ENGLISH = "|".join(re.escape(p) for p in _LONGEST_FIRST if p.isascii() and p[0].isalpha())
_OTHER = "|".join(re.escape(p) for p in _LONGEST_FIRST if not (p.isascii() and p[0].isalpha()))
_PHRASE = re.compile(rf"(?<![a-z])({_ENGLISH})s?(?![a-z])|({_OTHER})")
_SENTENCE_END = re.compile(r"[。;!?\n]|\.(?!\d)")
_BEFORE, _AFTER, _BUT, _OR = (_Token("negation", n) for n in ("before", "after", "but", "or"))


@dataclass(frozen=True)
class Report:
    findings: tuple[str, ...]
    """Primary first. Just `normal` when the report says so; empty when it says neither."""
    descriptors: tuple[str, ...]
    locations: tuple[str, ...]

    def text(self, language: Language) -> str:
        parts = [
            *(standard_name(name, language) for name in self.findings),
            *(_RULES["descriptors"][name][language][0] for name in self.descriptors),
            *(_RULES["locations"][name][language][0] for name in self.locations),
        ]
        return {"zh": "，", "en": ", "}[language].join(parts)


def standard_name(category: str, language: Language) -> str:
    return str(_RULES["normal" if category == NORMAL else "findings"][category][language][0])


def standardise(text: str) -> Report:
    said = {token for part in _SENTENCE_END.split(_plain(text)) for token in _affirmed(part)}

    def named(kind: str) -> tuple[str, ...]:
        return tuple(name for name in _RULES[kind] if _Token(kind, name) in said)

    findings = set(named("findings"))
    if named("ungraded") and not findings & {_MILD, _MARKED}:
        findings.add(_MARKED if _MARKED_AMOUNTS.intersection(named("descriptors")) else _MILD)
    if _MARKED in findings:
        findings.discard(_MILD)
    ranked = tuple(by_rank(findings)) or named("normal")
    return Report(ranked, named("descriptors"), named("locations"))


def _affirmed(sentence: str) -> Iterator[_Token]:
    """The sentence's tokens, less those that it denies."""
    clauses = [_tokens(clause) for clause in sentence.split(",")]
    denying = False
    for index, tokens in enumerate(clauses):
        denying = denying and _continues_a_list(clauses[index:])
        kept: list[_Token] = []
        for token in tokens:
            if token == _AFTER:
                kept = _without_last_finding(kept)
            elif token == _BEFORE:
                denying = True
            elif token == _BUT:
                yield from kept
                kept, denying = [], False
            elif not denying:
                kept.append(token)
        yield from kept


def _tokens(clause: str) -> list[_Token]:
    matches = list(_PHRASE.finditer(clause))
    tokens = [_LEXICON[match[1] or match[2]] for match in matches]
    # A denial with nothing after it points backwards: "视网膜脱离未见", "Retinal tear: no".
    if tokens[-1:] == [_BEFORE] and not clause[matches[-1].end() :].strip():
        tokens[-1] = _AFTER
    return tokens


def _without_last_finding(tokens: list[_Token]) -> list[_Token]:
    """With those joined to it: "tear or detachment not seen"."""
    if _OR in tokens:
        return []
    last = max((i for i, t in enumerate(tokens) if t.kind in ("findings", "ungraded")), default=0)
    return tokens[:last]


def _continues_a_list(clauses: list[list[_Token]]) -> bool:
    """True in "no tear, mass or detachment"; false in "no tear, dense hemorrhage"."""
    cues = (token for tokens in clauses for token in tokens if token.kind == "negation")
    return next(cues, None) == _OR
