"""A sweep: the probe tilts across the eye, and each lesion enters the plane and leaves it again."""

import numpy as np

from sonoeye_training.simulator.cohort import AT_THE_DISC, IN_EVERY_VIEW, Plane, SimulatedEye, View
from sonoeye_training.simulator.lesions import Cut

_REACH = 0.22
"""How far the plane moves to either side, as a share of the eye's length."""
_DISC_HALF_MM = 1.5
_SMALL = frozenset({"intraocular_foreign_body", "retinal_tear", "choroidal_defect"})


def plan_sweep(
    eye: SimulatedEye,
    view: View,
    frames: int,
    rng: np.random.Generator,
    *,
    lesion_frames: int | None = None,
) -> list[Cut]:
    """The plane of each frame. `lesion_frames` fixes in how many a local finding shows."""
    offsets = np.linspace(-1, 1, frames) * _REACH * eye.length_mm
    at_disc = int(rng.integers(frames // 4, frames - frames // 4))
    sections: list[dict[str, float]] = [{} for _ in offsets]
    through_disc = np.abs(offsets - offsets[at_disc]) <= _DISC_HALF_MM
    for name in view.findings:
        if name in IN_EVERY_VIEW:
            spanned, profile = range(frames), np.ones(frames)
        else:
            share = rng.uniform(0.08, 0.25) if name in _SMALL else rng.uniform(0.15, 0.7)
            usual = int(through_disc.sum()) if name in AT_THE_DISC else round(share * frames)
            count = min(frames, lesion_frames or max(1, usual))
            middle = at_disc if name in AT_THE_DISC else int(rng.integers(frames))
            first = int(np.clip(middle - count // 2, 0, frames - count))
            spanned = range(first, first + count)
            profile = np.sqrt(1 - np.linspace(-1, 1, count + 2)[1:-1] ** 2)
            through_disc[spanned] |= name in AT_THE_DISC
        for index, section in zip(spanned, profile.tolist(), strict=True):
            sections[index][name] = section
    return [
        Cut(view.plane if disc else Plane.TRANSVERSE, seen, offset)
        for disc, seen, offset in zip(through_disc, sections, offsets.tolist(), strict=True)
    ]
