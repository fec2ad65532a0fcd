"""The fine-tuning loop: seeded, resumable, and on as many processes as were started."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.optim import Optimizer

from sonoeye_training.datasets.samples import DataError
from sonoeye_training.detector.bags import Bag, Sampler
from sonoeye_training.encoder.batches import Batches
from sonoeye_training.encoder.losses import Batch, Learner
from sonoeye_training.progress import say, track
from sonoeye_training.recipe import Recipe

_SAVE_SECONDS = 120
_MIN_LOSS_SCALE = 1.0
"""FP16's scale starts at 65,536, and is halved at each step whose gradients overflow."""


@dataclass
class Loop:
    accelerator: Accelerator
    learner: Learner
    batches: Batches
    recipe: Recipe
    checkpoint: Path

    def run(self, bags: Sequence[Bag]) -> None:
        """Trains the learner in place."""
        recipe, accelerator = self.recipe, self.accelerator
        per_device_batch_size = recipe.batch_size // accelerator.num_processes
        if per_device_batch_size < 1:
            raise DataError("there are more processes than images in a batch")
        sampler = Sampler(bags, per_device_batch_size)
        per_epoch = math.ceil(sampler.epoch_size / recipe.batch_size)
        steps = per_epoch * recipe.epochs
        model, *optimizers = accelerator.prepare(self.learner, *self._optimizers())
        totals: dict[str, list[float]] = defaultdict(list)
        saved_at = time.monotonic()

        for step in track(range(self._resume(optimizers), steps), "Training the encoder"):
            # Seeded by the step, so that a resumed run goes exactly as an unbroken one.
            rng = np.random.default_rng([recipe.seed, step, accelerator.process_index])
            torch.manual_seed(int(rng.integers(2**62)))
            batch = self.batches.batch(sampler.draw(rng), accelerator.device, rng)
            losses = self._learn(model, optimizers, batch, self._lr_scale(step, steps))
            for name, loss in losses.items():
                totals[name].append(loss)

            epoch, place = divmod(step + 1, per_epoch)
            if not place:
                figures = ", ".join(f"{name} {np.mean(totals.pop(name)):.3f}" for name in losses)
                say(f"Epoch {epoch} of {recipe.epochs}, loss: {figures}")
            if not place or time.monotonic() - saved_at > _SAVE_SECONDS:
                self._save(step + 1, optimizers)
                saved_at = time.monotonic()
        self.learner.eval()

    def _lr_scale(self, step: int, steps: int) -> float:
        warmup = min(self.recipe.warmup_steps, steps // 5)
        return min((step + 1) / (warmup + 1), (steps - step) / (steps - warmup))

    def _learn(
        self, model: torch.nn.Module, optimizers: list[Optimizer], batch: Batch, lr_scale: float
    ) -> dict[str, float]:
        accelerator, losses = self.accelerator, model.train()(batch)
        accelerator.backward(sum(losses.values()))
        norm = accelerator.clip_grad_norm_(model.parameters(), 1.0)
        check_gradients(float(norm), accelerator.scaler and accelerator.scaler.get_scale())
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * lr_scale
            optimizer.step()
            optimizer.zero_grad()
        return {name: loss.item() for name, loss in losses.items()}

    def _optimizers(self) -> list[Optimizer]:
        recipe = self.recipe
        groups: dict[tuple[bool, float, float], list[Tensor]] = {}
        for name, parameter in self.learner.named_parameters():
            if not parameter.requires_grad:
                continue
            body = name.startswith(("image.backbone", "image.reduction", "text.model"))
            matrix = parameter.ndim == 2 and "position_bias" not in name
            # From random weights, Muon needs far fewer images than AdamW. Its steps are
            # unguarded against FP16 overflow when a second optimizer shares the scaler.
            muon = recipe.swinv2 is not None and matrix and name.startswith("image.backbone")
            muon = muon and self.accelerator.scaler is None
            peak = recipe.learning_rate if body else recipe.head_learning_rate
            groups.setdefault((muon, peak, recipe.weight_decay * matrix), []).append(parameter)
        adamw, muons = (
            [
                {"params": parameters, "peak": peak, "weight_decay": decay}
                for (muon, peak, decay), parameters in groups.items()
                if muon == wanted
            ]
            for wanted in (False, True)
        )
        optimizers: list[Optimizer] = [torch.optim.AdamW(adamw, fused=True)]
        if muons:
            optimizers.append(torch.optim.Muon(muons, adjust_lr_fn="match_rms_adamw"))
        return optimizers

    def _weights(self) -> dict[str, Tensor]:
        frozen = {name for name, p in self.learner.named_parameters() if not p.requires_grad}
        weights = self.learner.state_dict().items()
        return {name: value.to("cpu", copy=True) for name, value in weights if name not in frozen}

    def _save(self, step: int, optimizers: list[Optimizer]) -> None:
        if self.accelerator.is_main_process:
            moments = [optimizer.state_dict() for optimizer in optimizers]
            state = {"step": step, "weights": self._weights(), "moments": moments}
            torch.save(state, partial := self.checkpoint.with_suffix(".partial"))
            partial.replace(self.checkpoint)

    def _resume(self, optimizers: list[Optimizer]) -> int:
        """Loads the checkpoint, if there is one, and gives the number of steps done."""
        if not self.checkpoint.exists():
            return 0
        state: dict[str, Any] = torch.load(self.checkpoint, "cpu", weights_only=True)
        self.learner.load_state_dict(state["weights"], strict=False)
        for optimizer, moments in zip(optimizers, state["moments"], strict=True):
            optimizer.load_state_dict(moments)
        say(f"Resuming after step {state['step']}")
        return int(state["step"])


def check_gradients(norm: float, loss_scale: float | None) -> None:
    """Stops a run that learns nothing. In FP16 a step that overflows is skipped, silently."""
    if loss_scale is None and not math.isfinite(norm):
        raise DataError("training diverged: lower learning_rate in the recipe")
    if loss_scale is not None and loss_scale < _MIN_LOSS_SCALE:
        raise DataError(
            "the gradients overflow FP16 at every loss scale: keep the backbone's own image_size, "
            "or use a GPU that has BF16"
        )
