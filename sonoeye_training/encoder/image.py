"""The image encoder: any backbone, mean pooling and a linear projection."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from transformers import AutoImageProcessor, AutoModel, Swinv2Config, Swinv2Model

from sonoeye_training.recipe import Recipe


class ImageEncoder(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        backbone: nn.Module,
        size: int,
        mean: Sequence[float],
        deviation: Sequence[float],
        embedding_size: int,
    ) -> None:
        super().__init__()
        self.backbone, self.size = backbone.eval(), size
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, -1, 1, 1))
        self.register_buffer("deviation", 255 * torch.tensor(deviation).view(1, -1, 1, 1))
        with torch.no_grad():
            _, self.grid, _, width = self.tokens(torch.zeros(1, size, size)).shape
        self.projection = nn.Linear(width, embedding_size)

    def tokens(self, frames: Tensor) -> Tensor:
        """Grey frames of 0 to 255, to the last stage's grid: batch, rows, columns, width."""
        return _as_grid(self.backbone(pixel_values=self._scaled(frames)).last_hidden_state)

    def stages(self, frames: Tensor) -> list[Tensor]:
        """The grids of two early stages, and then the last one's."""
        found = self.backbone(pixel_values=self._scaled(frames), output_hidden_states=True)
        return [_as_grid(stage) for stage in (*found.hidden_states[1:3], found.last_hidden_state)]

    def _scaled(self, frames: Tensor) -> Tensor:
        return (frames.float()[:, None] - self.mean) / self.deviation

    def forward(self, frames: Tensor) -> Tensor:
        return self.embed(self.tokens(frames).mean((1, 2)))

    def embed(self, pooled: Tensor) -> Tensor:
        return normalize(self.projection(pooled), dim=-1)

    def class_maps(self, tokens: Tensor, directions: Tensor) -> Tensor:
        """Grad-CAM of `embedding · direction`, in closed form: batch, directions, rows, columns."""
        projected = self.projection(tokens.mean((1, 2)))
        length = projected.norm(dim=-1)[:, None, None]
        embedding = projected[:, None] / length
        across = directions - (directions * embedding).sum(-1, keepdim=True) * embedding
        weights = across @ self.projection.weight / length
        maps: Tensor = weights @ tokens.flatten(1, 2).transpose(1, 2)
        return torch.unflatten(maps, 2, (self.grid, self.grid))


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
