"""The rules in data/report_rules/, as typed tables."""

import re
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from sonoeye_runtime.wording import Language


def _load(name: str) -> dict[str, Any]:
    path = files("sonoeye_runtime") / f"data/report_rules/{name}.toml"
    return tomllib.loads(path.read_text("utf-8"))


MEDICINE = _load("findings") | _load("signs")
GRAMMAR, VOCABULARY = _load("grammar"), _load("vocabulary")
ABBREVIATIONS, STANDARD = _load("abbreviations"), _load("standard")
SETTINGS = MEDICINE["settings"]

INCIDENTAL, GRADED = "incidental", "graded"
MILD: str = SETTINGS[GRADED]["mild"]
MARKED: str = SETTINGS[GRADED]["marked"]


@dataclass(frozen=True)
class Condition:
    words: str
    alone: str
    of: dict[str, str] = field(default_factory=dict)
    follows: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sign:
    words: str = ""
    explained_by: list[str] | None = None
    means: str = ""
    suggests: str = ""
    unless: list[str] = field(default_factory=list)


CONDITIONS = {name: Condition(**row) for name, row in MEDICINE["conditions"].items()}
SIGNS = {name: Sign(**row) for name, row in MEDICINE["signs"].items()}


def phrases(listed: str) -> list[str]:
    return re.split(r"\s*,\s*", listed.strip()) if listed else []


def any_of(listed: str) -> str:
    """Returns a regular expression for the listed phrases, longest first."""
    longest_first = sorted(phrases(listed), key=len, reverse=True)
    return "|".join(re.escape(phrase).replace(r"\ ", "[ -]") for phrase in longest_first)


def standard_name(category: str, language: Language) -> str:
    return str(STANDARD["findings"][category][language])
