"""Bags of frames with their labels, masks and standardised reports, a batch at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sonoeye_runtime.categories import TUMOR, TUMOR_SUBTYPES
from sonoeye_runtime.wording import Language
from sonoeye_training.datasets.frame_store import FrameStore
from sonoeye_training.datasets.samples import DataSet
from sonoeye_training.detector.bags import Bag
from sonoeye_training.detector.losses import Targets
from sonoeye_training.encoder.augment import augmented
from sonoeye_training.encoder.losses import Batch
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

    def batch(self, bags: Sequence[Bag], device: torch.device, rng: np.random.Generator) -> Batch:
        records = augmented(self.store.read(frame for bag in bags for frame in bag.frames), rng)
        texts = self.text_of[[bag.sample for bag in bags]]

        def tensor(values: object) -> torch.Tensor:
            return torch.tensor(values, device=device)

        frozen = self.features
        return Batch(
            frames=tensor(records["frame"]),
            targets=Targets.of(bags, tensor(records["mask"])),
            subtypes=tensor([self._subtype(bag) for bag in bags]),
            reports=[self.texts[n] for n in texts] if frozen is None else tensor(frozen[texts]),
            has_report=tensor([self._is_described(bag) for bag in bags]),
        )

    def _subtype(self, bag: Bag) -> int:
        subtype = self.samples[bag.sample].tumor_subtype
        return TUMOR_SUBTYPES.index(subtype) if subtype and TUMOR in bag.labels else _NO_SUBTYPE

    def _is_described(self, bag: Bag) -> bool:
        """A report is about the whole eye, and does not fit a view that misses its findings."""
        return set(self.samples[bag.sample].standard_report.findings) == set(bag.labels)
