"""SwinV2 for export: the same weights and results as transformers', with its constants folded.

Tokens stay in window order from block to block, so that shifting, partitioning and their
reverses, and the merging of patches, each become part of a single gather.
"""

import math
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

_EPSILON = 1e-20
"""An attribute of the normalisation, where no optimiser takes it for zero."""


def can_fold(model: Any, size: int) -> bool:
    """Not when a stage would have to be padded to whole windows."""
    config = model.config
    if config.model_type != "swinv2" or config.use_absolute_embeddings or config.image_size != size:
        return False
    blocks = [block for stage in model.encoder.layers for block in stage.blocks]
    side = model.embeddings.patch_grid[0]
    halves_evenly = side % 2 ** (len(model.encoder.layers) - 1) == 0
    return halves_evenly and all(b.input_resolution[0] % b.window_size == 0 for b in blocks)


class FoldedSwinV2(nn.Module):
    @torch.no_grad()
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.patches = model.embeddings.patch_embeddings.projection
        layers: list[nn.Module] = [model.embeddings.norm]
        side = model.embeddings.patch_grid[0]
        order = torch.arange(side * side)  # the place in the grid of each token, as they lie now
        self.stages = nn.ModuleList()
        for stage in model.encoder.layers:
            for block in stage.blocks:
                wanted = _window_order(side, block.window_size, block.shift_size)
                layers += [*_reorder(order, wanted), _Block(block, side)]
                order = wanted
            if stage.downsample is not None:
                quartets = torch.arange(side * side).view(side // 2, 2, side // 2, 2)
                layers += _reorder(order, quartets.permute(0, 2, 3, 1).flatten())
                layers += [_Merge(), stage.downsample.reduction, stage.downsample.norm]
                side //= 2
                order = torch.arange(side * side)
            self.stages.append(nn.Sequential(*layers))
            layers = []
        self.last = nn.Sequential(*_reorder(order, torch.arange(side * side)), model.layernorm)

    def forward(self, pixel_values: Tensor, **_: bool) -> SimpleNamespace:
        states = [self.patches(pixel_values).flatten(2).transpose(1, 2)]
        for stage in self.stages:
            states.append(stage(states[-1]))
        return SimpleNamespace(hidden_states=states, last_hidden_state=self.last(states[-1]))


def _window_order(side: int, window: int, shift: int) -> Tensor:
    places = torch.arange(side * side).view(side, side).roll((-shift, -shift), (0, 1))
    return places.view(side // window, window, side // window, window).transpose(1, 2).flatten()


def _reorder(order: Tensor, wanted: Tensor) -> list[nn.Module]:
    return [] if torch.equal(order, wanted) else [_Gather(order.argsort()[wanted])]


class _Gather(nn.Module):
    index: Tensor

    def __init__(self, index: Tensor) -> None:
        super().__init__()
        self.register_buffer("index", index)

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.index_select(1, self.index)


class _Merge(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(-1, tokens.shape[1] // 4, 4 * tokens.shape[2])


class _Block(nn.Module):
    query_scale: Tensor
    key_scale: Tensor
    bias: Tensor

    def __init__(self, block: Any, side: int) -> None:
        super().__init__()
        attention = block.attention.self
        self.heads, self.width = attention.num_attention_heads, attention.attention_head_size
        self.area, self.tokens = block.window_size**2, side * side
        self.query, self.key, self.value = attention.query, attention.key, attention.value
        self.merge_heads, self.attention_norm = block.attention.output.dense, block.layernorm_before
        self.mlp = nn.Sequential(block.intermediate, block.output.dense, block.layernorm_after)

        # A unit vector is its RMS-normalised self over the root of its width.
        scale = attention.logit_scale.clamp(max=math.log(100)).exp().view(-1, 1) / self.width
        self.register_buffer("query_scale", scale.expand(-1, self.width).contiguous())
        self.register_buffer("key_scale", torch.ones(self.width))
        table = attention.continuous_position_bias_mlp(attention.relative_coords_table)
        bias = 16 * table.view(-1, self.heads)[attention.relative_position_index].sigmoid()
        bias = bias.permute(2, 0, 1)[None]
        if (mask := block.get_attn_mask(side, side, bias.dtype)) is not None:
            bias = bias + 2 * mask[:, None]  # twice, as transformers adds it
        self.register_buffer("bias", bias.contiguous())

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, 1)
        shape = -1, self.area, self.heads, self.width
        query = rms_norm(self.query(rows).view(shape), [self.width], self.key_scale, _EPSILON)
        key = rms_norm(self.key(rows).view(shape), [self.width], self.key_scale, _EPSILON)
        scores = (query * self.query_scale).transpose(1, 2) @ key.permute(0, 2, 3, 1)
        weights = (scores.view(-1, *self.bias.shape) + self.bias).softmax(-1).flatten(0, 1)
        mixed = (weights @ self.value(rows).view(shape).transpose(1, 2)).transpose(1, 2)
        rows = rows + self.attention_norm(self.merge_heads(mixed.reshape(-1, rows.shape[1])))
        return torch.as_tensor(rows + self.mlp(rows)).view(-1, self.tokens, rows.shape[1])
