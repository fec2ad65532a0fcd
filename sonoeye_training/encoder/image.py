"""The image encoder: any backbone, its tokens for the detector, and the paper's embedding."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad
from transformers import AutoImageProcessor, AutoModel, Swinv2Config, Swinv2Model

from sonoeye_training.recipe import Recipe

_MAX_WIDTH = 384
_MAX_GRID = 20
"""Stages with more tokens a side than this are too shallow to be worth their cost."""
_LEVEL, _MIN_LEVEL = 120.0, 20.0


@dataclass(frozen=True)
class Encoded:
    tokens: Tensor
    """For the detector: (batch, places, width)."""
    stages: list[Tensor]
    """Two early stages and the last, each (batch, rows, columns, width)."""

    def summary(self) -> Tensor:
        """Gives the mean and the spread of each stage's tokens, the last stage first."""
        parts = []
        for stage in reversed(self.stages):
            tokens = stage.flatten(1, 2).float()
            # As a product, a mean takes ONNX Runtime a fraction of the time.
            average = tokens.new_full((1, tokens.shape[1]), 1 / tokens.shape[1])
            offsets = tokens - (mean := average @ tokens)
            parts += [mean, (average @ (offsets * offsets)).sqrt()]
        return torch.cat(parts, -1)[:, 0]


class ImageEncoder(nn.Module):
    mean: Tensor
    deviation: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        size: int,
        mean: Sequence[float],
        deviation: Sequence[float],
        embedding_size: int,
        *,
        levels_gain: bool = True,
    ) -> None:
        super().__init__()
        self.backbone, self.size, self.levels_gain = backbone.eval(), size, levels_gain
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(1, -1, 1, 1))
        with torch.no_grad():
            stacked, stages = self._stacked(torch.zeros(1, size, size))
        _, places, depth = stacked.shape
        self.grid, self.width = math.isqrt(places), min(_MAX_WIDTH, depth)
        self.register_buffer("centre", torch.zeros(depth))
        self.register_buffer("spread", torch.ones(depth))
        self.reduction = nn.Linear(depth, self.width, bias=False)
        self.projection = nn.Linear(stages[-1].shape[-1], embedding_size)

    def forward(self, frames: Tensor) -> Encoded:
        """Encodes grey frames of 0 to 255, of shape (batch, size, size)."""
        stacked, stages = self._stacked(frames)
        return Encoded(self.reduction((stacked - self.centre) * self.spread.reciprocal()), stages)

    def embed(self, summaries: Tensor) -> Tensor:
        """Gives the paper's embedding, from the mean token with which each summary starts."""
        return normalize(self.projection(summaries[:, : self.projection.in_features]), dim=-1)

    def _stacked(self, frames: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Stacks the stages a quarter, half, three quarters and all of the way down.

        The last alone knows what a thing is, but has lost the faint dots and thin lines.
        """
        frames = level_gain(frames.float()) if self.levels_gain else frames.float()
        pixels = (frames[:, None] - self.mean) / self.deviation
        found = self.backbone(pixel_values=pixels, output_hidden_states=True)
        states, last = found.hidden_states, _as_grid(found.last_hidden_state)
        depths = sorted({(len(states) - 1) * quarter // 4 for quarter in (1, 2, 3)} - {0})
        grids = (_as_grid(states[depth]) for depth in depths)
        chosen = [*(g for g in grids if g.shape[1] <= max(_MAX_GRID, last.shape[1])), last]
        stacked = torch.cat([_enlarged(grid, chosen[0].shape[1]) for grid in chosen], -1)
        return stacked, [*map(_as_grid, states[1:3]), last]

    @torch.no_grad()
    def fit_reduction(self, batches: Iterable[Tensor], *, with_projection: bool) -> None:
        """Points the linear layers along the principal components of these frames.

        No label is used, so they serve every fold alike.
        """
        parts = [
            (tokens, stages[-1].mean((1, 2))) for tokens, stages in map(self._stacked, batches)
        ]
        stacked, pooled = (torch.cat(column).float() for column in zip(*parts, strict=True))
        stacked = stacked.flatten(0, 1)
        self.centre.copy_(stacked.mean(0))
        self.spread.copy_(stacked.std(0) + 0.01 * stacked.std(0).mean())
        self.reduction.weight.copy_(_components((stacked - self.centre) / self.spread, self.width))
        if with_projection:
            weight = _components(pooled - pooled.mean(0), self.projection.out_features)
            self.projection.load_state_dict(
                {"weight": weight, "bias": -(weight * pooled.mean(0)).sum(1)}
            )


def level_gain(frames: Tensor) -> Tensor:
    """Scales each frame so that its echoes are equally bright at any gain.

    The level is the mean brightness weighted by itself, to which black borders add nothing.
    """
    level = (frames * frames).mean((1, 2), keepdim=True) / frames.mean((1, 2), True).clamp(min=0.01)
    return (frames * (_LEVEL / level.clamp(min=_MIN_LEVEL))).clamp(max=255)


def _components(centred: Tensor, count: int) -> Tensor:
    """Gives the leading principal axes as rows, half whitened, and zeros if they run out."""
    with torch.autocast(centred.device.type, enabled=False):
        variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(centred))
    variances = variances[-count:].clamp(min=1e-4 * float(variances[-1]) + 1e-12)
    rows = (axes[:, -count:] / variances**0.25 / variances.sqrt().mean().sqrt()).T.float()
    return pad(rows, (0, 0, 0, count - len(rows)))


def _enlarged(grid: Tensor, side: int) -> Tensor:
    """Gives each place of a finer grid the token that covers it: (batch, places, width)."""
    if grid.shape[1] == side:
        return grid.flatten(1, 2)
    nearest = np.arange(side) * grid.shape[1] // side
    covering = torch.tensor(np.add.outer(nearest * grid.shape[1], nearest).ravel())
    return grid.flatten(1, 2).index_select(1, covering.to(grid.device))


def _as_grid(found: Tensor) -> Tensor:
    if found.ndim == 4:
        return found if found.shape[1] == found.shape[2] else found.permute(0, 2, 3, 1)
    side = math.isqrt(found.shape[1])  # class and register tokens come first
    return torch.unflatten(found[:, -side * side :], 1, (side, side))


def image_encoder(recipe: Recipe) -> ImageEncoder:
    if recipe.swinv2 is not None:
        swin = untrained_swinv2(recipe.swinv2)
        channels, size = swin.config.num_channels, recipe.swinv2.get("image_size", 224)
        return ImageEncoder(swin, size, [0.2] * channels, [0.25] * channels, recipe.embedding_size)
    size, mean, deviation = expected_input(AutoImageProcessor.from_pretrained(recipe.backbone))
    backbone = AutoModel.from_pretrained(recipe.backbone, dtype=torch.float32)
    return ImageEncoder(backbone, recipe.image_size or size, mean, deviation, recipe.embedding_size)


def expected_input(processor: Any) -> tuple[int, Sequence[float], Sequence[float]]:
    if timm := getattr(processor, "data_config", None):
        return timm["input_size"][-1], timm["mean"], timm["std"]
    size = processor.crop_size if getattr(processor, "do_center_crop", False) else processor.size
    return size.get("height") or size["shortest_edge"], processor.image_mean, processor.image_std


def untrained_swinv2(arguments: dict[str, Any]) -> Swinv2Model:
    model = Swinv2Model(Swinv2Config(**arguments))
    patches = model.embeddings.patch_embeddings.projection
    # Without a bias, the norm that follows would erase how bright a patch is.
    patches.reset_parameters()
    for name, parameter in model.named_parameters():
        if name.endswith(("layernorm_before.weight", "layernorm_after.weight")):
            nn.init.constant_(parameter, 0.2)  # each block starts close to doing nothing
    return model
