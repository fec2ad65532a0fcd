"""The words of a result, in one language, with a site's own replacements."""

import tomllib
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from string import Formatter
from typing import Any, Literal

from sonoeye_runtime.categories import FINDINGS
from sonoeye_runtime.errors import WrongCallError

Language = Literal["en", "zh"]


@dataclass(frozen=True)
class Wording:
    language: Language
    tiers: dict[str, dict[str, str]]
    findings: dict[str, dict[str, str]]
    """Tumor subtypes too."""
    combinations: dict[str, str]
    eyes: dict[str, str]
    statuses: dict[str, str]
    doubts: dict[str, str]
    left_out: dict[str, str]
    phrases: dict[str, str]
    headings: dict[str, str]

    def say(self, phrase: str, /, **values: object) -> str:
        return self.phrases[phrase].format(**values)

    def name(self, finding: str) -> str:
        return self.findings[finding]["name"]


def load_wording(language: Language = "en", site_file: Path | None = None) -> Wording:
    table = tomllib.loads((files(__package__) / f"data/wording.{language}.toml").read_text("utf-8"))
    if site_file:
        try:
            site = tomllib.loads(site_file.read_text("utf-8-sig"))
            _replace(table, site, "")
        except (OSError, ValueError) as error:
            raise WrongCallError(f"{site_file}: {error}") from None
    return Wording(language, **table)


def _replace(table: dict[str, Any], site: dict[str, Any], path: str) -> None:
    for key, new in site.items():
        if path == "combinations." and set(key.split("+")) <= set(FINDINGS):
            table.setdefault(key, "")
        if key not in table:
            close = get_close_matches(key, table, n=1)
            raise ValueError(f"unknown key {path}{key}" + "".join(f": is it {c}?" for c in close))
        if isinstance(old := table[key], dict) and isinstance(new, dict):
            _replace(old, new, f"{path}{key}.")
        elif not (isinstance(old, str) and isinstance(new, str) and new.strip()):
            raise ValueError(f"{path}{key} must be {'text' if isinstance(old, str) else 'a table'}")
        elif _placeholders(new) != _placeholders(old):
            raise ValueError(f"{path}{key} must have the same placeholders as '{old}'")
        else:
            table[key] = new


def _placeholders(text: str) -> set[tuple[str | None, ...]]:
    return {tuple(field) for _, *field in Formatter().parse(text) if field[0] is not None}
