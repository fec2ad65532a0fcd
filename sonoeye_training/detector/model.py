"""From a frame's tokens to independent logits for each finding, at each place."""

from collections.abc import Sequence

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

    def __init__(
        self, width: int, hidden_size: int = _HIDDEN_SIZE, *, dropout: float = 0.4
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.hidden = nn.Linear(width, hidden_size)
        self.output = nn.Linear(hidden_size, ABNORMAL + 1)
        nn.init.constant_(self.output.bias, -3)

    def forward(self, tokens: Tensor) -> Tensor:
        """Maps (batch, places, width) to logits of shape (batch, findings + 1, places)."""
        if self.training:  # whole channels, since neighbouring tokens would give a place away
            kept = torch.rand_like(tokens[:, :1]) >= self.dropout
            tokens = tokens * (kept / (1 - self.dropout)).to(tokens.dtype)
        raw = self.output(self.hidden(tokens).relu()).transpose(1, 2).float().contiguous()
        kinds, abnormal = raw.split([ABNORMAL, 1], dim=1)
        return torch.cat([kinds - softplus(-2 - abnormal), abnormal], dim=1)

    @classmethod
    @torch.no_grad()
    def averaged(cls, members: Sequence["Detector"]) -> "Detector":
        """Joins an ensemble into one wider detector, whose last layer gives the members' mean."""
        sizes = members[0].hidden.in_features, sum(m.hidden.out_features for m in members)
        joined = cls(*sizes)
        joined.hidden.weight.copy_(torch.cat([m.hidden.weight for m in members]))
        joined.hidden.bias.copy_(torch.cat([m.hidden.bias for m in members]))
        joined.output.weight.copy_(torch.cat([m.output.weight for m in members], 1) / len(members))
        joined.output.bias.copy_(torch.stack([m.output.bias for m in members]).mean(0))
        return joined.eval()


def frame_logits(token_logits: Tensor) -> Tensor:
    """Pools (batch, columns, places) to (batch, columns): the mean of the strongest places."""
    return token_logits.topk(min(_TOP_K, token_logits.shape[-1])).values.mean(-1)
