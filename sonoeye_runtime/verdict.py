"""What a bundle's validation means for a clinic: whether to serve it, and what would improve it."""

import math
from dataclasses import dataclass
from enum import StrEnum

from sonoeye_runtime.bundle import MIN_POSITIVE_EYES, Manifest
from sonoeye_runtime.categories import CATEGORIES, FINDINGS

_MIN_CLEARED = 1 / 3
"""Of normal eyes. A bundle that clears fewer sends nearly everyone to review."""
_MIN_FOUND = 0.5
_MAX_SERIOUS_CLEARED = 0.05


class Fitness(StrEnum):
    FIT = "fit to serve"
    LIMITED = "fit to serve, with limits"
    UNFIT = "not fit to serve"


@dataclass(frozen=True)
class Verdict:
    fitness: Fitness
    reason: str
    eyes_needed: dict[str, int]
    """For each finding that it cannot rule out, the fewest further labelled eyes that could do."""

    def __str__(self) -> str:
        return f"{self.fitness.capitalize()}: {self.reason}."


def verdict(manifest: Manifest) -> Verdict:
    share = manifest.validation.share_held_out
    needed = {
        name: math.ceil(max(1, manifest.eyes_lacking(name)) / share)
        for name in manifest.cannot_rule_out
    }
    if faults := _faults(manifest):
        return Verdict(Fitness.UNFIT, "; ".join(faults), needed)
    if needed:
        ruled_out = f"it rules out {len(manifest.rules_out)} of the {len(FINDINGS)} findings"
        reason = f"{ruled_out}, so a clear eye is 'limited' and never Eye-RADS 1"
        return Verdict(Fitness.LIMITED, reason, needed)
    return Verdict(Fitness.FIT, "it rules out every finding, so a clear eye is Eye-RADS 1", needed)


def _faults(manifest: Manifest) -> list[str]:
    checked, faults = manifest.validation, []
    normal = checked.eyes - checked.abnormal_eyes
    if min(normal, checked.abnormal_eyes) < MIN_POSITIVE_EYES:
        counts = f"{normal} normal and {checked.abnormal_eyes} abnormal"
        faults.append(f"it was checked on only {counts} eyes")
    cleared = checked.normal_cleared
    if cleared is None:  # format 1 counted only those that screened normal
        cleared = round((checked.specificity or 0) * normal)
    if cleared < _MIN_CLEARED * normal:
        faults.append(f"it cleared only {cleared} of {normal} normal eyes")
    if not manifest.rules_out:
        faults.append("it can rule out no finding")
    if checked.found:
        found, present = sum(checked.found.values()), sum(checked.positive_eyes.values())
        if found < _MIN_FOUND * present:
            faults.append(f"it named only {found} of {present} findings")
        serious = [name for name in manifest.findings if CATEGORIES[name].tier >= 3]
        missed, present = (
            sum(counts[name] for name in serious)
            for counts in (checked.called_clear, checked.positive_eyes)
        )
        if missed > _MAX_SERIOUS_CLEARED * present:
            faults.append(f"it called {missed} of {present} serious findings clear")
    return faults
