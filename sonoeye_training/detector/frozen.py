"""With a frozen backbone, frames are encoded once, and detectors are fitted to the saved tokens."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sonoeye_training.datasets.frame_store import FrameStore, read_records
from sonoeye_training.detector.bags import Bag, Sampler
from sonoeye_training.detector.losses import Targets, detector_losses
from sonoeye_training.detector.model import Detector, frame_logits
from sonoeye_training.encoder.augment import augmented
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.encoder.inference import Precision, batches_of
from sonoeye_training.progress import track

_BATCH_SIZE = 32
_LR = 4e-3
_DROPOUT = 0.55
"""More than in fine-tuning, since the same few forms of each frame come again and again."""
_EPOCHS = 30
_MIN_STEPS, _MAX_STEPS = 300, 4000


class TokenCache:
    """The tokens of each frame, as it is and in `augmentations` other forms, in a nameless file."""

    def __init__(
        self,
        image: ImageEncoder,
        store: FrameStore,
        frames: Sequence[int],
        precision: Precision,
        *,
        augmentations: int,
        folder: Path,
        seed: int,
    ) -> None:
        self.precision, self._forms, self._width = precision, 1 + augmentations, image.width
        self._row_of = {frame: row for row, frame in enumerate(frames)}
        shape = image.grid**2, image.width
        self._record = np.dtype([("tokens", "i2", shape), ("mask", store.record["mask"])])
        self._file = TemporaryFile(dir=folder)  # noqa: SIM115 (it lives as long as the cache)
        rng, summaries = np.random.default_rng(seed), []
        for form in range(self._forms):
            for records in batches_of(store, frames, f"Encoding, pass {form + 1} of {self._forms}"):
                records = augmented(records, rng) if form else records
                with torch.no_grad(), precision.autocast():
                    encoded = image(torch.tensor(records["frame"], device=precision.device))
                self._append(encoded.tokens, records["mask"])
                if not form:
                    summaries.append(encoded.summary().cpu())
        self._file.flush()
        self.summaries = torch.cat(summaries)
        """Of the frames as they are, in the order given."""

    def close(self) -> None:
        self._file.close()

    def _append(self, tokens: Tensor, masks: NDArray[Any]) -> None:
        records = np.empty(len(tokens), self._record)
        records["tokens"] = tokens.bfloat16().view(torch.int16).cpu().numpy()
        records["mask"] = masks
        self._file.write(records.data)

    def _read(self, frames: Iterable[int], forms: NDArray[Any] | int) -> tuple[Tensor, Tensor]:
        rows = np.array([self._row_of[frame] for frame in frames]) + forms * len(self._row_of)
        records = read_records(self._file, self._record, rows)
        tokens, masks = (
            torch.from_numpy(np.ascontiguousarray(records[name])).to(self.precision.device)
            for name in ("tokens", "mask")
        )
        tokens = tokens.view(torch.bfloat16)
        return tokens if self.precision.bfloat16 else tokens.float(), masks

    def fit_detector(self, bags: Sequence[Bag], seed: int, description: str) -> Detector:
        torch.manual_seed(seed)
        rng, sampler = np.random.default_rng(seed), Sampler(bags, _BATCH_SIZE)
        steps = int(np.clip(_EPOCHS * sampler.epoch_size / _BATCH_SIZE, _MIN_STEPS, _MAX_STEPS))
        detector = Detector(self._width, dropout=_DROPOUT).to(self.precision.device)
        optimizer = torch.optim.AdamW(detector.parameters(), weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LR, steps, pct_start=0.1)
        for _ in track(range(steps), description):
            batch = sampler.draw(rng)
            frames = (frame for bag in batch for frame in bag.frames)
            tokens, masks = self._read(frames, rng.integers(self._forms, size=_BATCH_SIZE))
            with self.precision.autocast():
                logits = detector(tokens)
            losses = detector_losses(logits, Targets.of(batch, masks))
            optimizer.zero_grad()
            torch.autograd.backward(list(losses.values()))
            optimizer.step()
            schedule.step()
        return detector.eval()

    @torch.no_grad()
    def score(self, detector: Detector, frames: Sequence[int]) -> Tensor:
        """Gives the frames' logits: (frames, findings + 1)."""
        parts = (frames[n : n + _BATCH_SIZE] for n in range(0, len(frames), _BATCH_SIZE))
        return torch.cat([frame_logits(detector(self._read(p, 0)[0].float())).cpu() for p in parts])
