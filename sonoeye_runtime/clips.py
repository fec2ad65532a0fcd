"""From all the scored frames of one view to the few that stand for it.

A bundle's thresholds are set on eyes of a few images. Among hundreds of frames, speckle will
somewhere resemble a lesion. A real lesion has thickness, though, and stays in the plane for more
than a frame. So a frame counts in full as far as its neighbours bear it out, or if the
sonographer froze on it. Otherwise its odds are divided by how many times more frames there were
than in an ordinary exam: of n frames of a normal eye, few reach n times the odds that one does.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from sonoeye_runtime.arrays import Flags, Floats
from sonoeye_runtime.scores import ScoredFrame

ORDINARY_FRAMES = 8
"""A view with no more frames than this stands as it is."""
_MAX_DISCOUNT = 16
"""So that even one frame among thousands is reported, from a probability of 0.95."""
_FROZEN = 2.5
"""A frame was frozen if it stays on the screen this many times as long as the one before."""
_NEARLY_FAMILIAR = 1.25


@dataclass
class KeyFrames:
    """Takes a view's frames in order. Of most, it keeps only a row of probabilities."""

    novelty_limit: float
    _numbers: list[int] = field(default_factory=list)
    _novelty: list[float] = field(default_factory=list)
    _rows: list[Floats] = field(default_factory=list)
    _kept: dict[int, ScoredFrame] = field(default_factory=dict)

    def add(self, frame: ScoredFrame, novelty: float) -> None:
        self._kept[len(self._rows)] = frame
        self._numbers.append(frame.number)
        self._novelty.append(novelty)
        self._rows.append(_evidence(frame.probabilities))
        if len(self._kept) > 8 * ORDINARY_FRAMES:
            own, borne_out = self._supported(self._numbers[-1])
            latest = range(len(own) - 3, len(own))  # their neighbours are yet to come
            settled = latest[0]
            best = {*own[:settled].argmax(0), *borne_out[:settled].argmax(0), *latest}
            self._kept = {index: f for index, f in self._kept.items() if index in best}

    @property
    def judged(self) -> int:
        return int(self._familiar().sum())

    @property
    def unfamiliar(self) -> int:
        return len(self._rows) - self.judged

    def choose(self, last_number: int) -> tuple[ScoredFrame, ...]:
        """The strongest frame for each finding, with the probabilities that it counts for."""
        familiar = self._familiar()
        if len(familiar) <= ORDINARY_FRAMES or not familiar.any():
            return tuple(frame for index, frame in self._kept.items() if familiar[index])
        own, borne_out = self._supported(last_number)
        discounted = own / (own + (1 - own) * min(len(own) / ORDINARY_FRAMES, _MAX_DISCOUNT))
        counted = np.maximum(discounted, borne_out)
        kept = np.array([index for index in self._kept if familiar[index]])
        return tuple(
            replace(self._kept[index], probabilities=_evidence(counted[index]))
            for index in sorted(set(kept[counted[kept].argmax(0)].tolist()))
        )

    def _familiar(self) -> Flags:
        """In a long clip, a frame just past the limit is familiar if those beside it are."""
        novelty = np.array(self._novelty)
        familiar = novelty <= self.novelty_limit
        if len(novelty) <= ORDINARY_FRAMES:
            return familiar
        beside = np.pad(familiar, 1, constant_values=True)
        near = novelty <= _NEARLY_FAMILIAR * self.novelty_limit
        return np.asarray(familiar | (near & beside[:-2] & beside[2:]))

    def _supported(self, last_number: int) -> tuple[Floats, Floats]:
        """Each frame's own evidence, and as much of it as a neighbour or a freeze bears out."""
        own = np.where(self._familiar()[:, None], np.stack(self._rows), -1e-9)
        beside = np.pad(own, ((1, 1), (0, 0)))
        shown = np.diff(self._numbers, append=last_number + 1)
        frozen = shown >= _FROZEN * np.r_[1, shown[:-1]]
        borne_out = np.minimum(own, np.maximum(beside[:-2], beside[2:]))
        return own, np.where(frozen[:, None], own, borne_out)


def _evidence(probabilities: Floats) -> Floats:
    """Turns the last column, "normal", into "abnormal", or back."""
    return np.asarray([*probabilities[:-1], 1 - probabilities[-1]], np.float32)
