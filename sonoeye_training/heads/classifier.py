"""The paper's classifier of a whole frame: prototypes, fused with prompts where there are any."""

import torch
from torch import Tensor, nn

from sonoeye_training.encoder.losses import TEMPERATURE

_PROTOTYPE_WEIGHT, _WEIGHT_WHEN_FAR, _FAR = 0.7, 0.5, 0.3
_NEVER = -1e4


class Classifier(nn.Module):
    prototypes: Tensor
    prompts: Tensor | None
    absent: Tensor

    def __init__(self, prototypes: Tensor, prompts: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("prototypes", prototypes)
        self.register_buffer("prompts", prompts)
        self.register_buffer("absent", _NEVER * ~prototypes.flatten(1).any(-1))
        self.empty = not prototypes.any()

    def forward(self, embeddings: Tensor) -> Tensor:
        cosines = embeddings @ self.prototypes.flatten(0, 1).T
        best = torch.unflatten(cosines, 1, self.prototypes.shape[:2]).amax(-1) + self.absent
        by_prototype = (best / TEMPERATURE).softmax(-1)
        if self.prompts is None:
            return torch.zeros_like(by_prototype) if self.empty else by_prototype
        by_text = ((embeddings @ self.prompts.T + self.absent) / TEMPERATURE).softmax(-1)
        near = best.amax(-1, keepdim=True) > _FAR
        weight = torch.where(near, _PROTOTYPE_WEIGHT, _WEIGHT_WHEN_FAR)
        return weight * by_prototype + (1 - weight) * by_text
