"""Frames with their labels, masks and standardised reports, a batch at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sonoeye_runtime.categories import NORMAL, TUMOR, TUMOR_SUBTYPES
from sonoeye_runtime.wording import Language
from sonoeye_training.datasets.frame_store import FrameStore
from sonoeye_training.datasets.samples import DataSet, Sample
from sonoeye_training.encoder.augment import augment
from sonoeye_training.encoder.losses import Batch, label_row
from sonoeye_training.encoder.text import TextEncoder

_NO_SUBTYPE = -100  # the target that cross_entropy ignores


class Batches:
    def __init__(self, dataset: DataSet, store: FrameStore, language: Language) -> None:
        self.samples, self.store = dataset.samples, store
        numbers: dict[str, int] = {}
        wording = (s.standard_report.text(language) for s in self.samples)
        self.text_of = np.array([numbers.setdefault(text, len(numbers)) for text in wording])
        self.texts = list(numbers)
        self.features: NDArray[Any] | None = None

    def read_reports_once(self, text: TextEncoder, path: Path) -> None:
        if not path.exists():
            text.save_features(self.texts, path)
        self.features = np.load(path, mmap_mode="r")
        if not text.pooler:  # a language model's features all lie far to one side
            text.centre.copy_(torch.tensor(self.features[:10_000].mean(0, np.float32)))

    def batch(
        self, frames: NDArray[Any], device: torch.device, random: torch.Generator | None = None
    ) -> Batch:
        """With `random`, the frames are augmented."""
        records, indices = self.store.read(frames), self.store.sample_of[frames]
        samples, texts = [self.samples[index] for index in indices], self.text_of[indices]
        pixels, masks = torch.tensor(records["frame"]).float(), torch.tensor(records["mask"])
        if random:
            pixels, masks = augment(pixels, masks, random)

        def tensor(values: object) -> torch.Tensor:
            return torch.tensor(values, device=device)

        frozen = self.features
        return Batch(
            frames=pixels.to(device),
            labels=tensor([label_row(sample.findings) for sample in samples]),
            subtypes=tensor([_subtype(sample) for sample in samples]),
            masks=masks.to(device),
            has_mask=tensor([bool(s.masks) or s.findings == (NORMAL,) for s in samples]),
            reports=[self.texts[n] for n in texts] if frozen is None else tensor(frozen[texts]),
            has_report=tensor([bool(sample.standard_report.findings) for sample in samples]),
        )


def _subtype(sample: Sample) -> int:
    shown = sample.tumor_subtype and TUMOR in sample.findings
    return TUMOR_SUBTYPES.index(sample.tumor_subtype) if shown else _NO_SUBTYPE
