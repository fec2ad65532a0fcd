"""The encoder's training loop: seeded, resumable, and on as many processes as were started."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from numpy.typing import NDArray
from torch import Tensor
from torch.optim import Optimizer

from sonoeye_training.datasets.samples import DataError
from sonoeye_training.encoder.batches import Batches
from sonoeye_training.encoder.losses import Learner
from sonoeye_training.progress import say, track
from sonoeye_training.recipe import Recipe

_SAVE_SECONDS = 120
_MOST_VALIDATION_FRAMES = 2048


@dataclass
class Loop:
    accelerator: Accelerator
    learner: Learner
    batches: Batches
    recipe: Recipe
    checkpoint: Path

    def run(self, training: NDArray[Any], validation: NDArray[Any]) -> None:
        """Leaves the learner with the weights that had the least validation loss."""
        recipe, accelerator = self.recipe, self.accelerator
        each = min(recipe.batch_size, len(training)) // accelerator.num_processes
        if each < 1:
            raise DataError("there are more processes than images in a batch")
        per_epoch = len(training) // (each * accelerator.num_processes)
        steps = per_epoch * recipe.epochs
        model, *optimizers = accelerator.prepare(self.learner, *self._optimizers())
        state = self._resume(optimizers)
        saved_at = time.monotonic()

        for step in track(range(state["step"], steps), "Training the encoder"):
            epoch, place = divmod(step, per_epoch)
            order = np.random.default_rng([recipe.seed, epoch]).permutation(training)
            frames = self._share(order, place, each)
            # Seeded by the step, so that a resumed run goes exactly as an unbroken one.
            seed = np.random.default_rng([recipe.seed, step, accelerator.process_index])
            random = torch.manual_seed(int(seed.integers(2**62)))
            self._learn(model, optimizers, frames, random, self._pace(step, steps))

            state["step"] = step + 1
            if epoch_ends := place == per_epoch - 1:
                losses = self._validate(validation, each)
                figures = ", ".join(f"{name} {loss:.3f}" for name, loss in losses.items())
                say(f"Epoch {epoch + 1} of {recipe.epochs}, validation loss: {figures}")
                if not math.isfinite(total := sum(losses.values())):
                    raise DataError("training diverged: lower learning_rate in the recipe")
                if total < state["least_loss"]:
                    state |= {"least_loss": total, "best": self._weights()}
            if epoch_ends or time.monotonic() - saved_at > _SAVE_SECONDS:
                self._save(state, optimizers)
                saved_at = time.monotonic()
        self.learner.load_state_dict(state["best"], strict=False)
        self.learner.eval()

    def _share(self, frames: NDArray[Any], batch: int, each: int) -> NDArray[Any]:
        start = (batch * self.accelerator.num_processes + self.accelerator.process_index) * each
        return np.take(frames, np.arange(start, start + each), mode="wrap")

    def _pace(self, step: int, steps: int) -> float:
        warmup = min(self.recipe.warmup_steps, steps // 5)
        return min((step + 1) / (warmup + 1), (steps - step) / (steps - warmup))

    def _learn(
        self,
        model: torch.nn.Module,
        optimizers: list[Optimizer],
        frames: NDArray[Any],
        random: torch.Generator,
        pace: float,
    ) -> None:
        losses = model.train()(self.batches.batch(frames, self.accelerator.device, random))
        self.accelerator.backward(sum(losses.values()))
        self.accelerator.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak"] * pace
            optimizer.step()
            optimizer.zero_grad()

    @torch.no_grad()
    def _validate(self, frames: NDArray[Any], each: int) -> dict[str, float]:
        chosen = np.random.default_rng(0).permutation(frames)[:_MOST_VALIDATION_FRAMES]
        count = math.ceil(len(chosen) / (each * self.accelerator.num_processes))
        totals: dict[str, float] = defaultdict(float)
        for number in range(count):
            batch = self.batches.batch(self._share(chosen, number, each), self.accelerator.device)
            for name, loss in self.learner.eval()(batch).items():
                totals[name] += self.accelerator.reduce(loss, "mean").item() / count
        return totals

    def _optimizers(self) -> list[Optimizer]:
        recipe = self.recipe
        groups: dict[tuple[bool, float, float], list[Tensor]] = {}
        for name, parameter in self.learner.named_parameters():
            if not parameter.requires_grad:
                continue
            body = name.startswith(("image.backbone", "text.model"))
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

    def _save(self, state: dict[str, Any], optimizers: list[Optimizer]) -> None:
        if self.accelerator.is_main_process:
            moving = {"weights": self._weights(), "moments": [o.state_dict() for o in optimizers]}
            torch.save(state | moving, partial := self.checkpoint.with_suffix(".partial"))
            partial.replace(self.checkpoint)

    def _resume(self, optimizers: list[Optimizer]) -> dict[str, Any]:
        if not self.checkpoint.exists():
            return {"step": 0, "least_loss": math.inf}
        state: dict[str, Any] = torch.load(self.checkpoint, "cpu", weights_only=True)
        self.learner.load_state_dict(state.pop("weights"), strict=False)
        for optimizer, moments in zip(optimizers, state.pop("moments"), strict=True):
            optimizer.load_state_dict(moments)
        say(f"Resuming after step {state['step']}")
        return state
