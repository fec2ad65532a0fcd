"""Where and in what precision training runs the encoder, and how it walks through frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray

from sonoeye_training.datasets.frame_store import FrameStore
from sonoeye_training.progress import track

_BATCH_SIZE = 8


@dataclass(frozen=True)
class Precision:
    device: torch.device
    bfloat16: bool

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)


def has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(present for name, present in torch.cpu.get_capabilities().items() if "bf16" in name)


def batches_of(
    store: FrameStore, frames: Sequence[int], description: str
) -> Iterator[NDArray[Any]]:
    for start in track(range(0, len(frames), _BATCH_SIZE), description):
        yield store.read(frames[start : start + _BATCH_SIZE])
