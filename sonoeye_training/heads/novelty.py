"""How far a frame lies from everything that the model was trained on.

The last stage knows anatomy, but it was trained to find an eye in whatever it is shown. The early
stages know texture, and tell other organs apart far better. A frame must be near in both.
"""

import math
from collections.abc import Sequence
from statistics import median

import torch
from sklearn.covariance import ledoit_wolf
from torch import Tensor, nn

from sonoeye_training.datasets.samples import DataError

_KEPT = 0.99
_WIDEST_MARGIN = 0.25


class Novelty(nn.Module):
    units: Tensor

    def __init__(self, taught: Sequence[Tensor], width: int) -> None:
        """Takes the summaries of each category's frames; `width` is that of the last stage."""
        super().__init__()
        columns = slice(2 * width), slice(2 * width, None)
        self.parts = nn.ModuleList(_Distance(part, taught) for part in columns)
        self.register_buffer("units", torch.ones(len(columns)))

    def distances(self, summaries: Tensor) -> Tensor:
        """Gives (frames, 2): the distance in the last stage, and in the early ones."""
        return torch.stack([part(summaries) for part in self.parts], -1)

    def calibrate(self, held_out: Sequence[Tensor]) -> float:
        """Scales the distances by those of each category's held-out frames; gives the threshold."""
        self.units = torch.stack([group.quantile(_KEPT, dim=0) for group in held_out]).amax(0)
        # At 1, 99% of each category's held-out frames are near; the fewer, the less sure that is.
        return 1 + min(_WIDEST_MARGIN, 2 / math.sqrt(median(map(len, held_out))))

    def forward(self, summaries: Tensor) -> Tensor:
        return (self.distances(summaries) / self.units).amax(-1)


class _Distance(nn.Module):
    """Mahalanobis distance to the nearest category, so that a rare one is as near as any."""

    whitening: Tensor
    centres: Tensor

    def __init__(self, columns: slice, taught: Sequence[Tensor]) -> None:
        super().__init__()
        self.columns = columns
        groups = [group[:, columns] for group in taught]
        spread = torch.cat(groups).std(0)
        if not spread.any():
            raise DataError("every training frame is the same picture")
        spread += 0.05 * spread.mean()  # or FP16's rounding of a still feature would count
        residuals = torch.cat([(group - group.mean(0)) / spread for group in groups])
        covariance, _ = ledoit_wolf(residuals.double().numpy(), assume_centered=True)
        values, vectors = torch.linalg.eigh(torch.tensor(covariance))
        whitening = (vectors / values.clamp(min=1e-3).sqrt()).float() / spread[:, None]
        self.register_buffer("whitening", whitening)
        self.register_buffer("centres", torch.stack([g.mean(0) for g in groups]) @ whitening)

    def forward(self, summaries: Tensor) -> Tensor:
        offsets = (summaries[:, self.columns] @ self.whitening)[:, None] - self.centres
        return offsets.square().mean(-1).amin(-1).sqrt()
