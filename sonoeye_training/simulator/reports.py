"""An exam's report as a clinic writes it: in sections, eye by eye, with what is absent too."""

import tomllib
from collections.abc import Mapping, Sequence
from importlib.resources import files

import numpy as np

from sonoeye_runtime.categories import Eye

_PHRASES = tomllib.loads((files(__package__) / "phrases.toml").read_text("utf-8"))
LANGUAGES = tuple(_PHRASES)
_WORTH_EXCLUDING = ("retinal_detachment", "intraocular_tumor", "intraocular_foreign_body")


def write_report(eyes: Mapping[Eye, Sequence[str]], language: str, rng: np.random.Generator) -> str:
    """`eyes` has the findings of each eye that was scanned, and none for a normal one."""
    phrases = _PHRASES[language]

    def any_of(options: Sequence[str]) -> str:
        return options[int(rng.integers(len(options)))]

    def named(finding: str) -> str:
        return any_of(phrases["findings"][finding]["named"])

    def description(findings: Sequence[str]) -> str:
        seen = [any_of(phrases["findings"][name]["seen"]) for name in findings]
        absent = [name for name in _WORTH_EXCLUDING if name not in findings and rng.random() < 0.3]
        denials = [any_of(phrases["absent"]).format(named(name)) for name in absent]
        sentences = [*(seen or [any_of(phrases["clear"])]), *denials]
        return "".join(sentence + phrases["stop"] for sentence in sentences).strip()

    def impression(findings: Sequence[str]) -> str:
        names = [named(findings[index]) for index in rng.permutation(len(findings))]
        return str(phrases["comma"].join(names or [any_of(phrases["normal"])]))

    style = phrases["styles"][int(rng.integers(len(phrases["styles"])))]
    described = [style["eye"].format(style[eye], description(eyes[eye])) for eye in eyes]
    concluded = [
        style["item"].format(number=number, eye=style[eye], findings=impression(eyes[eye]))
        for number, eye in enumerate(eyes, 1)
    ]
    sections = [
        style["indication"] + any_of(phrases["indications"]),
        style["findings"] + style["break"].join(described),
        style["impression"] + style["break"].join(concluded),
        *([any_of(phrases["advice"])] if rng.random() < 0.5 else []),
        phrases["signature"],
    ]
    return "\n".join(sections)
