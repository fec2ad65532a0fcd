"""The same eye as another scanner might have shown it."""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, avg_pool2d, grid_sample


def augment(frames: Tensor, masks: Tensor, random: torch.Generator) -> tuple[Tensor, Tensor]:
    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(len(frames)).uniform_(low, high, generator=random)

    def sometimes() -> Tensor:
        return uniform(0, 1) < 0.5

    frames = frames.float()[:, None]
    mirrored, down = sometimes(), _beam_runs_down(frames)
    # Resampling blurs the faintest dots, so half the frames keep their own pixels.
    moved = sometimes()
    zoom, turn = (uniform(-0.12, 0.12) * moved).exp(), uniform(-0.12, 0.12) * moved
    x, y = zoom * (1 - 2 * (mirrored & down)), zoom * (1 - 2 * (mirrored & ~down))
    rows = [
        [x * turn.cos(), -x * turn.sin(), uniform(-0.08, 0.08) * moved],
        [y * turn.sin(), y * turn.cos(), uniform(-0.08, 0.08) * moved],
    ]
    affine = torch.stack([torch.stack(row, -1) for row in rows], 1)
    # Probes are drawn at the left or at the top.
    affine = torch.where(sometimes()[:, None, None], affine[..., [1, 0, 2]], affine)

    frames = _resample(frames, affine, "bilinear")
    gamma, gain = (uniform(-0.15, 0.15).exp()[:, None, None] for _ in range(2))
    frames = (255 * gain * (frames / 255) ** gamma).clamp(max=255)
    if masks.numel():
        masks = _resample(masks.float()[:, None], affine, "nearest").int()
    return frames, masks


def _beam_runs_down(frames: Tensor) -> Tensor:
    """A B-scan is roughly symmetric about its beam, and only that mirror image is a B-scan too."""
    coarse = avg_pool2d(frames, 16)
    across, along = ((coarse - coarse.flip(axis)).abs().mean((1, 2, 3)) for axis in (3, 2))
    return across < along


def _resample(images: Tensor, affine: Tensor, mode: str) -> Tensor:
    grid = affine_grid(affine, list(images.shape), align_corners=False)
    return grid_sample(images, grid, mode, align_corners=False)[:, 0]
