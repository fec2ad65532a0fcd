"""Trains the detector, on a frozen backbone or with it, and scores the frames that it never saw."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from torch import Tensor

from sonoeye_training.datasets.frame_store import FrameStore, fingerprint
from sonoeye_training.datasets.samples import DataSet, Labels
from sonoeye_training.datasets.splits import Fold
from sonoeye_training.detector.bags import Bag, make_bags
from sonoeye_training.detector.frozen import TokenCache
from sonoeye_training.detector.model import Detector, frame_logits
from sonoeye_training.encoder.batches import Batches
from sonoeye_training.encoder.image import ImageEncoder
from sonoeye_training.encoder.inference import Precision, batches_of, has_bfloat16
from sonoeye_training.encoder.loop import Loop
from sonoeye_training.encoder.losses import Learner
from sonoeye_training.encoder.text import TextEncoder
from sonoeye_training.progress import say
from sonoeye_training.recipe import Recipe

# These bound time and memory, however large the data set is.
_PRINCIPAL_FRAMES = 96
_AUGMENTED_FRAMES, _MAX_AUGMENTATIONS = 5000, 7
_WARM_UP_EYES = 600
_EXAMPLE_EYES, _HELD_OUT_EYES = 700, 4000
_RARE_EYES = 3


@dataclass(frozen=True)
class Scored:
    """What the trained model makes of the eyes of `folds`."""

    detectors: list[Detector]
    folds: list[Fold]
    row_of: dict[int, int]
    """Each frame's row in the two tensors."""
    logits: Tensor
    """A held-out frame's are from a detector that never saw its patient."""
    summaries: Tensor


def start_accelerator(recipe: Recipe) -> Accelerator:
    gpu = torch.cuda.is_available()
    bfloat16 = (
        has_bfloat16("cuda" if gpu else "cpu") if recipe.bfloat16 is None else recipe.bfloat16
    )
    return Accelerator(
        cpu=not gpu,
        mixed_precision="bf16" if bfloat16 else "fp16" if gpu else "no",
        kwargs_handlers=[
            DistributedDataParallelKwargs(find_unused_parameters=True),
            # The other processes wait while the first decodes every image.
            InitProcessGroupKwargs(timeout=timedelta(days=1)),
        ],
    )


@dataclass(frozen=True)
class Trainer:
    accelerator: Accelerator
    image: ImageEncoder
    text: TextEncoder | None
    dataset: DataSet
    store: FrameStore
    recipe: Recipe
    work: Path

    def cross_fit(self, folds: list[Fold]) -> Scored:
        """Fits a detector to each fold, on the frozen backbone. Their ensemble is what serves."""
        frames = self._frames([eye for fold in folds for eye in fold.held_out])
        wanted = int(np.clip(_AUGMENTED_FRAMES // len(frames), 1, _MAX_AUGMENTATIONS))
        stated = self.recipe.augmentations
        members, logits = [], []
        with closing(self._encoded(frames, wanted if stated is None else stated)) as cache:
            for number, fold in enumerate(folds, 1):
                seed, title = self.recipe.seed + number, f"Fitting fold {number} of {len(folds)}"
                members.append(cache.fit_detector(self._bags(fold.training), seed, title))
                logits.append(cache.score(members[-1], self._frames(fold.held_out)))
        return Scored(members, folds, _rows(frames), torch.cat(logits), cache.summaries)

    def fine_tune(self, fold: Fold) -> Detector:
        recipe, accelerator, text = self.recipe, self.accelerator, self.text
        key = fingerprint(
            self.dataset, recipe.model_dump(exclude={"name", "version", "sensitivity"})
        )
        checkpoint, detector = self.work / f"encoder-{key}.pt", Detector(self.image.width)
        if recipe.swinv2 is None and not checkpoint.exists():
            # An untrained head's gradients would undo what the backbone knows.
            eyes = self._some(fold.training, _WARM_UP_EYES)
            with closing(self._encoded(self._frames(eyes), 0)) as cache:
                detector = cache.fit_detector(self._bags(eyes), recipe.seed, "Warming up")
        batches = Batches(self.dataset, self.store, recipe.text_language)
        if text and recipe.freeze_text:
            text.model.requires_grad_(False)
            reader = recipe.checkpoint or recipe.text_encoder
            name = f"reports-{fingerprint(self.dataset, reader, recipe.text_language)}.npy"
            with accelerator.main_process_first(), accelerator.autocast():
                batches.read_reports_once(text, self.work / name)
        learner, backbone = Learner(self.image, detector, text), self.image.backbone
        plain = backbone.forward
        if recipe.compile:
            backbone.forward = torch.compile(plain, dynamic=False)
        Loop(accelerator, learner, batches, recipe, checkpoint).run(self._bags(fold.training))
        backbone.forward = plain
        return detector

    @torch.no_grad()
    def score(self, detector: Detector, fold: Fold) -> Scored:
        """Scores the held-out eyes, and enough of the others to give the prototypes."""
        few = Fold(
            self._some(fold.training, _EXAMPLE_EYES), self._some(fold.held_out, _HELD_OUT_EYES)
        )
        frames, logits, summaries = self._frames(few.training + few.held_out), [], []
        for records in batches_of(self.store, frames, "Scoring"):
            encoded = self.image(torch.tensor(records["frame"], device=self.accelerator.device))
            logits.append(frame_logits(detector(encoded.tokens)).cpu())
            summaries.append(encoded.summary().cpu())
        return Scored([detector], [few], _rows(frames), torch.cat(logits), torch.cat(summaries))

    def _encoded(self, frames: list[int], augmentations: int) -> TokenCache:
        say(f"Stage: the frozen backbone, on {len(frames)} frames")
        device, seed = self.accelerator.device, self.recipe.seed
        precision = Precision(device, self.accelerator.mixed_precision == "bf16")
        some = np.random.default_rng(seed).permutation(frames)[:_PRINCIPAL_FRAMES].tolist()
        batches = batches_of(self.store, some, "Finding the principal components")
        pixels = (torch.tensor(records["frame"], device=device) for records in batches)
        self.image.fit_reduction(pixels, with_projection=not self.recipe.checkpoint)
        return TokenCache(
            self.image,
            self.store,
            frames,
            precision,
            augmentations=augmentations,
            folder=self.work,
            seed=seed,
        )

    def _some(self, eyes: list[list[int]], count: int) -> list[list[int]]:
        """Picks at most `count` eyes, at random but for a few of each set of labels."""
        shuffled = [eyes[n] for n in np.random.default_rng(self.recipe.seed).permutation(len(eyes))]
        seen, turns = Counter[Labels](), []
        for eye in shuffled:
            seen[labels := self.dataset.eye_labels(eye)] += 1
            turns.append(seen[labels] > _RARE_EYES)
        return [shuffled[n] for n in np.argsort(turns, kind="stable")[:count]]

    def _bags(self, eyes: list[list[int]]) -> list[Bag]:
        return make_bags(self.dataset, self.store, eyes)

    def _frames(self, eyes: list[list[int]]) -> list[int]:
        return self.store.frames_of(index for eye in eyes for index in eye)


def _rows(frames: Sequence[int]) -> dict[int, int]:
    return {frame: row for row, frame in enumerate(frames)}
