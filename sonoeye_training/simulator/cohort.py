"""Who is scanned: patients, their eyes, and what each view of an eye passes through."""

import tomllib
from dataclasses import dataclass
from enum import Enum, auto
from importlib.resources import files
from typing import Any

import numpy as np

from sonoeye_runtime.categories import CATEGORIES, TUMOR, Eye, by_rank

CLINIC = tomllib.loads((files(__package__) / "clinic.toml").read_text("utf-8"))

AT_THE_DISC = frozenset({"optic_disc_edema", "optic_disc_calcification"})
# Of the diffuse findings, only a few floaters can miss a plane.
IN_EVERY_VIEW = frozenset(n for n, c in CATEGORIES.items() if c.diffuse) - {"mild_vitreous_opacity"}


class Plane(Enum):
    AXIAL = auto()  # through the lens and the nerve
    LONGITUDINAL = auto()  # past the lens, the nerve to one side
    TRANSVERSE = auto()  # past both


@dataclass(frozen=True)
class View:
    plane: Plane
    findings: tuple[str, ...]


@dataclass(frozen=True)
class SimulatedEye:
    side: Eye
    findings: tuple[str, ...]
    tumor_subtype: str | None
    length_mm: float
    views: tuple[View, ...]
    seed: int
    """Fixes each lesion's size and shape, so that all views show the same lesion."""


@dataclass(frozen=True)
class Patient:
    id: str
    age: int
    sex: str
    eyes: tuple[SimulatedEye, ...]


def draw_patient(patient_id: str, rng: np.random.Generator) -> Patient:
    group = int(rng.choice(len(CLINIC["age_groups"]), p=CLINIC["age_shares"]))
    sides = [(Eye.RIGHT,), (Eye.LEFT,), (Eye.RIGHT, Eye.LEFT)][rng.choice(3, p=[0.25, 0.25, 0.5])]
    return Patient(
        id=patient_id,
        age=int(rng.integers(*CLINIC["age_groups"][group])),
        sex="FM"[rng.integers(2)],
        eyes=tuple(draw_eye(side, _draw_findings(group, rng), group, rng) for side in sides),
    )


def draw_eye(
    side: Eye, findings: tuple[str, ...], age_group: int, rng: np.random.Generator
) -> SimulatedEye:
    if "phthisis_bulbi" in findings:
        length = rng.uniform(13, 18)
    elif "posterior_staphyloma" in findings:
        length = rng.uniform(26, 29)
    else:
        length = rng.uniform(22, 25)
    subtype = _pick(CLINIC["tumors"], age_group, rng) if TUMOR in findings else None
    return SimulatedEye(
        side, findings, subtype, length, _draw_views(findings, rng), int(rng.integers(2**62))
    )


def _draw_findings(age_group: int, rng: np.random.Generator) -> tuple[str, ...]:
    if rng.random() < CLINIC["normal_share"]:
        return ()
    first = _pick(CLINIC["presentations"], age_group, rng)
    companions = CLINIC["presentations"][first].get("with", {})
    findings = {first} | {name for name, chance in companions.items() if rng.random() < chance}
    if "marked_vitreous_opacity" in findings:
        findings.discard("mild_vitreous_opacity")
    return tuple(by_rank(findings))


def _draw_views(findings: tuple[str, ...], rng: np.random.Generator) -> tuple[View, ...]:
    count = 1 + min(int(rng.poisson(2.6)), 9) if rng.random() < 0.85 else int(rng.integers(1, 11))
    planes = [Plane(n + 1) for n in rng.choice(3, size=count, p=[0.4, 0.3, 0.3])]
    # The sonographer keeps at least one picture of whatever they saw.
    kept_in = {name: int(rng.integers(count)) for name in findings}
    for name in AT_THE_DISC.intersection(findings):
        planes[kept_in[name]] = Plane.AXIAL

    def is_seen(name: str, index: int) -> bool:
        if name in AT_THE_DISC:
            return planes[index] is not Plane.TRANSVERSE
        return name in IN_EVERY_VIEW or kept_in[name] == index or rng.random() < 0.6

    return tuple(
        View(plane, tuple(name for name in findings if is_seen(name, index)))
        for index, plane in enumerate(planes)
    )


def _pick(table: dict[str, Any], age_group: int, rng: np.random.Generator) -> str:
    weights = np.array([row["weights"][age_group] for row in table.values()], dtype=float)
    return list(table)[rng.choice(len(table), p=weights / weights.sum())]
