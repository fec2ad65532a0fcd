"""How far a frame lies from everything that the model was trained on."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.covariance import ledoit_wolf
from torch import Tensor, nn

_KEPT = 0.99
_MARGIN = 1.1


def summarise(tokens: Tensor) -> Tensor:
    """The mean of a frame's tokens, then their spread."""
    flat = tokens.flatten(1, 2)
    mean = flat.mean(1, keepdim=True)
    return torch.cat([mean[:, 0], (flat - mean).square().mean(1).sqrt()], -1)


class Novelty(nn.Module):
    """Mahalanobis distance to the nearest category, so that a rare one is as near as any."""

    whitening: Tensor
    centres: Tensor

    def __init__(self, summaries: Sequence[Tensor]) -> None:
        super().__init__()
        spread = torch.cat(list(summaries)).std(0) + 1e-6
        residuals = torch.cat([(group - group.mean(0)) / spread for group in summaries])
        covariance, _ = ledoit_wolf(residuals.double().numpy(), assume_centered=True)
        values, vectors = torch.linalg.eigh(torch.tensor(covariance))
        whitening = (vectors / values.clamp(min=1e-4).sqrt()).float() / spread[:, None]
        self.register_buffer("whitening", whitening)
        self.register_buffer("centres", torch.stack([g.mean(0) for g in summaries]) @ whitening)

    def forward(self, summaries: Tensor) -> Tensor:
        offsets = (summaries @ self.whitening)[:, None] - self.centres
        return offsets.square().mean(-1).amin(-1).sqrt()


def novelty_threshold(distances: Sequence[Tensor]) -> float:
    """From held-out frames, by category: far enough for the most varied of them."""
    return _MARGIN * max(float(np.quantile(group, _KEPT)) for group in distances)
