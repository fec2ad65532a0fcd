"""AttnMIL: from the probabilities of an eye's frames to its findings."""

import torch
from torch import Tensor, nn

from sonoeye_runtime.categories import CATEGORIES, FINDINGS

_WIDTH = 32
_SHARPNESS = 4.0
_LEAST = 1e-6


class AttnMIL(nn.Module):
    """Attends for each finding on its own, to the frames that show it most.

    Untrained, it gives each finding nearly the logit of its strongest frame. What is learnt moves
    that by less than one, so no finding can hide another, and no number of clear frames a lesion.
    """

    def __init__(self) -> None:
        super().__init__()
        self.instance = nn.Linear(len(CATEGORIES), _WIDTH)
        self.attention = _bounded_mlp(_WIDTH)
        self.exact = _Pooling()  # the name keeps it in FP32 on a GPU
        self.decide = _bounded_mlp(len(FINDINGS))

    def forward(self, probabilities: Tensor, padding: Tensor | None = None) -> Tensor:
        """Maps (..., frames, 19) to logits of shape (..., 18)."""
        scores = self.attention(self.instance(probabilities))
        if padding is not None:
            scores = scores.masked_fill(padding, -torch.inf)
        logits, shares = self.exact(probabilities, scores)
        return torch.as_tensor(logits + self.decide(shares)).squeeze(-2)


class _Pooling(nn.Module):
    def forward(self, probabilities: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        shares = probabilities[..., : len(FINDINGS)]
        logits = shares.clamp(min=_LEAST).log() - (1 - shares).clamp(min=_LEAST).log()
        pooled = ((_SHARPNESS * logits + scores).softmax(-2) * logits).sum(-2, keepdim=True)
        return pooled, pooled.sigmoid()


def _bounded_mlp(width: int) -> nn.Sequential:
    last = nn.Linear(_WIDTH, len(FINDINGS))
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(width, _WIDTH), nn.Tanh(), last, nn.Tanh())
