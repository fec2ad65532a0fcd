"""What the detector learns from: each bag's labels and, where there are any, masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import (
    adaptive_max_pool2d,
    binary_cross_entropy_with_logits,
    max_pool2d,
    softplus,
)

from sonoeye_runtime.categories import FINDINGS
from sonoeye_training.detector.bags import Bag, target_of
from sonoeye_training.detector.model import ABNORMAL, frame_logits

_SMOOTHING = 0.05
"""Some labels are wrong, and a lesion is not in every picture that is filed under it."""


@dataclass(frozen=True)
class Targets:
    members: Tensor
    """(bags, frames): whether the frame is in the bag."""
    labels: Tensor
    """(bags, findings + 1)"""
    masks: Tensor
    """(frames, rows, columns), with a bit for each finding. Empty if the data has no masks."""

    @classmethod
    def of(cls, bags: Sequence[Bag], masks: Tensor) -> Self:
        sizes = torch.tensor([len(bag.frames) for bag in bags], device=masks.device)
        members = torch.eye(len(bags), dtype=torch.bool, device=masks.device)
        labels = torch.tensor([target_of(bag.labels) for bag in bags], device=masks.device)
        return cls(members.repeat_interleave(sizes, dim=1), labels, masks)

    def by_bag(self, logits: Tensor) -> Tensor:
        """Spreads (frames, columns) to (bags, frames, columns), with -inf outside each bag."""
        return torch.where(self.members[..., None], logits, -torch.inf)


def detector_losses(token_logits: Tensor, targets: Targets) -> dict[str, Tensor]:
    """A bag's odds of a finding are the sum of its frames' odds."""
    pooled = targets.by_bag(frame_logits(token_logits)).logsumexp(1)
    doubt = torch.full_like(pooled, _SMOOTHING / len(FINDINGS))
    doubt[:, ABNORMAL] = _SMOOTHING
    smoothed = torch.where(targets.labels > 0, 1 - _SMOOTHING, doubt)
    label_loss = binary_cross_entropy_with_logits(pooled, smoothed, reduction="none")
    losses = {"labels": label_loss.sum(1).mean()}
    if targets.masks.numel():
        losses["masks"] = _mask_loss(token_logits[:, :ABNORMAL], targets.masks)
    return losses


def _mask_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Where a finding is outlined, its tokens show it, and those well clear of it do not."""
    bits = 1 << torch.arange(len(FINDINGS), device=masks.device, dtype=torch.int32)
    planes = (masks[:, None] & bits[:, None, None]).bool()
    outlined = planes.flatten(2).any(-1)
    side = round(logits.shape[-1] ** 0.5)
    inside = adaptive_max_pool2d(planes[outlined].float()[:, None], side)
    clear = max_pool2d(inside, 3, stride=1, padding=1).flatten(1) == 0
    inside, own = inside.flatten(1), logits[outlined]
    missed = (softplus(-own) * inside).sum(-1) / inside.sum(-1)
    misplaced = (softplus(own) * clear).mean(-1)
    return (missed + 4 * misplaced).sum() / len(masks)
