"""Fits the fusion, AttnMIL and the age thresholds, on eyes that the detector never saw."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as bce
from torch.nn.utils.rnn import pad_sequence

from sonoeye_runtime.categories import FINDINGS, AgeGroup
from sonoeye_runtime.scores import COLUMN
from sonoeye_training.datasets.samples import Labels
from sonoeye_training.detector.bags import target_of
from sonoeye_training.detector.model import ABNORMAL
from sonoeye_training.heads.attnmil import AttnMIL
from sonoeye_training.heads.head import Fusion

_STEPS = 200
_BATCH_SIZE = 256
_AGES = list(AgeGroup)
# Each is the weight of a squared parameter, beside the loss summed over the eyes.
_FUSION_PRIOR, _ATTNMIL_PRIOR, _AGE_PRIOR = 0.3, 1.0, 1.5


@dataclass(frozen=True)
class HeldOutEye:
    patient: str
    labels: Labels
    age: AgeGroup
    logits: Tensor
    """The detector's, a row for each frame."""
    shares: Tensor
    """The same, from the prototypes and prompts."""
    file_sizes: tuple[int, ...]
    """How many of the frames each of its files gave."""


def fit_fusion(eyes: Sequence[HeldOutEye], findings: Collection[str]) -> Fusion:
    """Platt scaling of each eye's strongest frame. It starts from the detector as it is."""
    fusion = Fusion(findings)
    nn.init.constant_(fusion.weight, 0.1)  # its absolute value has no gradient at zero
    logits, shares = (torch.cat([getattr(e, part) for e in eyes]) for part in ("logits", "shares"))
    owners = torch.arange(len(eyes)).repeat_interleave(torch.tensor([len(e.logits) for e in eyes]))
    targets = torch.tensor([target_of(eye.labels) for eye in eyes])
    counted = torch.cat([~fusion.untaught, torch.tensor([True])])
    optimizer = torch.optim.Adam(fusion.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, _STEPS)
    for _ in range(_STEPS):
        fused = fusion(logits, shares)
        rows = owners[:, None].expand_as(fused)
        strongest = targets.scatter_reduce(0, rows, fused, "amax", include_self=False)
        loss = bce(strongest, targets, counted.float(), reduction="sum")
        _step(optimizer, loss + _FUSION_PRIOR * _size(fusion))
        schedule.step()
    return fusion.requires_grad_(False)


@dataclass(frozen=True)
class Pooler:
    attnmil: AttnMIL
    thresholds: Tensor
    """(age groups, findings)"""

    def margins(self, probabilities: Tensor, age: AgeGroup) -> Tensor:
        return torch.as_tensor(self.attnmil(probabilities)) - self.thresholds[_AGES.index(age)]

    def by_age(self, findings: Collection[str]) -> dict[AgeGroup, dict[str, float]]:
        rows = zip(_AGES, self.thresholds.tolist(), strict=True)
        return {age: {name: round(row[COLUMN[name]], 4) for name in findings} for age, row in rows}


def fit_pooler(eyes: Sequence[HeldOutEye], probabilities: Sequence[Tensor], seed: int) -> Pooler:
    """Trains AttnMIL on each eye's probabilities, with a threshold for each finding and age."""
    torch.manual_seed(seed)
    attnmil, thresholds = AttnMIL(), nn.Parameter(torch.zeros(len(_AGES), len(FINDINGS)))
    targets = torch.tensor([target_of(eye.labels)[:ABNORMAL] for eye in eyes])
    ages = torch.tensor([_AGES.index(eye.age) for eye in eyes])
    last_layers = nn.ModuleList([attnmil.attention[2], attnmil.decide[2]])
    optimizer = torch.optim.AdamW([*attnmil.parameters(), thresholds], weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, _STEPS)
    for _ in range(_STEPS if eyes else 0):
        rows = torch.randperm(len(eyes))[:_BATCH_SIZE]
        padded = pad_sequence([probabilities[row] for row in rows.tolist()], batch_first=True)
        age = torch.where(torch.rand(len(rows)) < 0.2, _AGES.index(AgeGroup.UNKNOWN), ages[rows])
        margins = attnmil(padded, ~padded.any(-1, keepdim=True)) - thresholds[age]
        loss = bce(margins, targets[rows], reduction="sum") * len(eyes) / len(rows)
        prior = _ATTNMIL_PRIOR * _size(last_layers) + _AGE_PRIOR * thresholds.square().sum()
        _step(optimizer, loss + prior)
        schedule.step()
    return Pooler(attnmil.eval().requires_grad_(False), thresholds.detach())


def _size(module: nn.Module) -> Tensor:
    return torch.stack([parameter.square().sum() for parameter in module.parameters()]).sum()


def _step(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    torch.autograd.backward(loss)
    optimizer.step()
