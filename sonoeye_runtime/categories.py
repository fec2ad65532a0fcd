"""The 19 categories, their Eye-RADS tiers, the two eyes and the age groups."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from importlib.resources import files

NORMAL = "normal"
TUMOR = "intraocular_tumor"
UNCATEGORISED = "uncategorised"
"""A label for what is abnormal in a way that none of the categories names."""


@dataclass(frozen=True)
class Category:
    id: str
    tier: int
    rank: int
    snomed: str | None = None
    same_day: bool = False
    diffuse: bool = False


_TABLE = tomllib.loads((files(__package__) / "data/categories.toml").read_text("utf-8"))

CATEGORIES = {name: Category(name, **row) for name, row in _TABLE["categories"].items()}
FINDINGS = tuple(name for name in CATEGORIES if name != NORMAL)
TUMOR_SUBTYPES: tuple[str, ...] = tuple(
    name for names in _TABLE["tumor_subtypes"].values() for name in names
)


def highest_tier(findings: Iterable[str]) -> int:
    """Not the best-ranked finding's tier: silicone oil must not hide a retinal detachment."""
    return max((CATEGORIES[name].tier for name in findings), default=1)


def by_rank(findings: Iterable[str]) -> list[str]:
    present = set(findings)
    return sorted((n for n in CATEGORIES if n in present), key=lambda n: CATEGORIES[n].rank)


class Eye(StrEnum):
    RIGHT = "right"
    LEFT = "left"
    UNKNOWN = "unknown"


class AgeGroup(StrEnum):
    CHILD = "0-17"
    YOUNG = "18-39"
    MIDDLE = "40-59"
    OLD = "60+"
    UNKNOWN = "unknown"

    @classmethod
    def of(cls, years: float | None) -> "AgeGroup":
        if years is None:
            return cls.UNKNOWN
        limits = ((18, cls.CHILD), (40, cls.YOUNG), (60, cls.MIDDLE))
        return next((group for limit, group in limits if years < limit), cls.OLD)
