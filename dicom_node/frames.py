"""What every decoder returns: the frames of one file that the model will see."""

from dataclasses import dataclass

from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.box import Box

FRAMES_PER_CLIP = 8


@dataclass(frozen=True)
class Frame:
    number: int
    """From 1, as DICOM counts."""
    pixels: Pixels
    crop: Box


@dataclass(frozen=True)
class Decoded:
    pictures: dict[int, Pixels]
    """By frame number."""
    total: int
    damaged: bool = False
    """Some frames were lost; these are the good ones."""


def spread(total: int) -> list[int]:
    """Frame numbers evenly through a clip, from its first to its last."""
    count = min(total, FRAMES_PER_CLIP)
    return [1 + round(step * (total - 1) / max(1, count - 1)) for step in range(count)]
