"""Free-text reports, as untidy as a sonographer's: any order, synonyms, and what is absent."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files

import numpy as np

_PHRASES = tomllib.loads((files(__package__) / "phrases.toml").read_text("utf-8"))
LANGUAGES = tuple(_PHRASES)
_WORTH_EXCLUDING = ("retinal_detachment", "intraocular_tumor", "intraocular_foreign_body")


def write_report(findings: Sequence[str], language: str, rng: np.random.Generator) -> str:
    phrases = _PHRASES[language]

    def any_of(options: Sequence[str]) -> str:
        return options[int(rng.integers(len(options)))]

    present = [phrases["findings"][findings[index]] for index in rng.permutation(len(findings))]
    sentences = [any_of(finding["seen"]) for finding in present if rng.random() < 0.8]
    if not findings:
        sentences.append(any_of(phrases["clear"]))
    for name in _WORTH_EXCLUDING:
        if name not in findings and rng.random() < 0.25:
            named = any_of(phrases["findings"][name]["named"])
            sentences.append(any_of(phrases["absent"]).format(named))
    names = [any_of(finding["named"]) for finding in present] or [any_of(phrases["normal"])]
    sentences.append(any_of(phrases["impression"]) + "; ".join(names))
    return "".join(sentence + phrases["stop"] for sentence in sentences).strip()
