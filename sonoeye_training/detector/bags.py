"""Bags of frames with one label each, which is how an eye, a clip and a still all teach.

A bag has a finding if at least one of its frames shows it. Which frame is left to the pooling.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sonoeye_runtime.categories import FINDINGS, NORMAL
from sonoeye_training.datasets.frame_store import FrameStore, findings_in
from sonoeye_training.datasets.samples import DataSet, Labels

_NORMAL_SHARE = 0.35
"""Of the frames in training."""
_RARITY = 0.7
"""At 1 every finding would be drawn equally often, and at 0 as often as it occurs."""


@dataclass(frozen=True)
class Bag:
    frames: tuple[int, ...]
    labels: Labels
    sample: int
    """One of its images, for what is known of the patient and the eye."""
    weight: float = 1.0


def target_of(labels: Labels) -> list[float]:
    """The detector's columns: each finding, and then "abnormal"."""
    return [*(float(name in labels) for name in FINDINGS), float(labels != (NORMAL,))]


def make_bags(dataset: DataSet, store: FrameStore, eyes: Iterable[Sequence[int]]) -> list[Bag]:
    """Makes the smallest bags that the labels allow: frames, else images, else the eye."""
    bags = []
    for eye in eyes:
        labelled = [index for index in eye if dataset.samples[index].findings]
        for index in labelled:
            bags += _image_bags(dataset, store, index)
        labels = dataset.eye_labels(eye)
        placed = {name for index in labelled for name in dataset.samples[index].findings}
        if labels and (len(labelled) < len(eye) or not placed >= set(labels)):
            bags.append(Bag(tuple(store.frames_of(eye)), labels, eye[0]))
    return bags


def _image_bags(dataset: DataSet, store: FrameStore, index: int) -> list[Bag]:
    frames, labels = store.frames_of([index]), dataset.samples[index].findings
    if labels == (NORMAL,):
        return [Bag((frame,), labels, index, 1 / len(frames)) for frame in frames]
    if not set(findings_in(store.outlined[index])) >= set(labels):
        return [Bag(tuple(frames), labels, index)]
    shown = (findings_in(store.shown[frame]) or (NORMAL,) for frame in frames)
    return [Bag((f,), own, index, 1 / len(frames)) for f, own in zip(frames, shown, strict=True)]


class Sampler:
    """Draws batches of whole bags, with rare findings more often than they occur."""

    def __init__(self, bags: Sequence[Bag], batch_size: int) -> None:
        self.bags, self.batch_size = bags, batch_size
        self.epoch_size = sum(bag.weight * min(len(bag.frames), batch_size) for bag in bags)
        """In frames. A clip that is labelled frame by frame counts as one."""
        counts = Counter[str]()
        for bag in bags:
            counts.update(dict.fromkeys(bag.labels, bag.weight))
        rarest = np.array([min(counts[name] for name in bag.labels) for bag in bags])
        weights = np.array([bag.weight for bag in bags]) / rarest**_RARITY
        sizes = np.array([min(len(bag.frames), batch_size) for bag in bags])
        normal = np.array([bag.labels == (NORMAL,) for bag in bags])
        for group, share in ((normal, _NORMAL_SHARE), (~normal, 1 - _NORMAL_SHARE)):
            if group.any():
                weights[group] *= share / (weights * sizes)[group].sum()
        self._cumulative = np.cumsum(weights / weights.sum())

    def draw(self, rng: np.random.Generator) -> list[Bag]:
        """Gives bags with exactly `batch_size` frames in all.

        Of a bag that is larger than a batch, a random part stands for the whole.
        """
        batch, room = list[Bag](), self.batch_size
        for bag in self._candidates(rng):
            if (size := min(len(bag.frames), self.batch_size)) <= room:
                frames = rng.choice(bag.frames, size, replace=False)
                batch.append(Bag(tuple(frames.tolist()), bag.labels, bag.sample))
                room -= size
            elif batch:  # to pass it over for a smaller one would favour small bags
                break
            if not room:
                break
        # A repeated frame changes no label, and is augmented anew.
        for row in rng.integers(len(batch), size=room):
            own = batch[row]
            batch[row] = Bag((*own.frames, int(rng.choice(own.frames))), own.labels, own.sample)
        return batch

    def _candidates(self, rng: np.random.Generator) -> Iterator[Bag]:
        places = np.searchsorted(self._cumulative[:-1], rng.random(self.batch_size))
        return (self.bags[place] for place in places)
