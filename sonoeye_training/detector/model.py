"""From a frame's tokens to independent logits for each finding, at each place."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from sonoeye_runtime.categories import FINDINGS

ABNORMAL = len(FINDINGS)
"""The column after the findings: abnormal in any way."""
_HIDDEN_SIZE = 128
_TOP_K = 4


class Detector(nn.Module):
    """A two-layer head on every token.

    Findings do not compete, but each is damped where the token looks normal. So all abnormal
    eyes teach where to look, and the few eyes of a rare finding need only teach what it is.
    """

    def __init__(self, width: int, *, dropout: float = 0.4) -> None:
        super().__init__()
        self.dropout = dropout
        self.hidden = nn.Linear(width, _HIDDEN_SIZE)
        self.output = nn.Linear(_HIDDEN_SIZE, ABNORMAL + 1)
        nn.init.constant_(self.output.bias, -3)

    def forward(self, tokens: Tensor) -> Tensor:
        """Maps (batch, places, width) to logits of shape (batch, findings + 1, places)."""
        if self.training:  # whole channels, since neighbouring tokens would give a place away
            kept = torch.rand_like(tokens[:, :1]) >= self.dropout
            tokens = tokens * (kept / (1 - self.dropout)).to(tokens.dtype)
        raw = self.output(self.hidden(tokens).relu()).transpose(1, 2).float().contiguous()
        kinds, abnormal = raw.split([ABNORMAL, 1], dim=1)
        return torch.cat([kinds - softplus(-2 - abnormal), abnormal], dim=1)


def frame_logits(token_logits: Tensor) -> Tensor:
    """Pools the last axis, of places, to the mean of the strongest."""
    return token_logits.topk(min(_TOP_K, token_logits.shape[-1])).values.mean(-1)
