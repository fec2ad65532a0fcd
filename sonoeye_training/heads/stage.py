"""Fits everything that stands on the trained encoder and detector."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from sonoeye_runtime.arrays import Floats
from sonoeye_runtime.bundle import Thresholds
from sonoeye_runtime.categories import CATEGORIES, FINDINGS, NORMAL, TUMOR, TUMOR_SUBTYPES, AgeGroup
from sonoeye_runtime.scores import COLUMN
from sonoeye_training.datasets.splits import FOLDS
from sonoeye_training.detector.bags import make_bags
from sonoeye_training.encoder.stage import Scored, Trainer
from sonoeye_training.heads.attnmil import AttnMIL
from sonoeye_training.heads.calibration import HeldOutEye, Pooler, fit_fusion, fit_pooler
from sonoeye_training.heads.classifier import Classifier
from sonoeye_training.heads.head import Fusion, Head, as_probabilities
from sonoeye_training.heads.novelty import Novelty
from sonoeye_training.heads.prototypes import best_prompt, prototypes
from sonoeye_training.heads.validation import Trial, beats_guessing, key_rows
from sonoeye_training.progress import track

_MAX_EXAMPLES = 400
"""Of a category."""

Examples = dict[str, list[int]]
"""For each category and tumor subtype, the rows of frames that show it."""


@dataclass(frozen=True)
class Heads:
    categories: list[str]
    subtypes: list[str]
    prompts: dict[str, str]
    head: Head
    attnmil: AttnMIL
    thresholds: Thresholds
    """The two that `validated` sets are still open."""
    held_out: list[Trial]


def fit_heads(trainer: Trainer, scored: Scored) -> Heads:
    fitter, seed = _Fitter(trainer, scored), trainer.recipe.seed
    eyes, distances = list[HeldOutEye](), defaultdict[str, list[Tensor]](list)
    suggestions = list[tuple[str, str]]()
    for fold in track(scored.folds, "Scoring the held-out eyes"):
        examples = fitter.examples(fold.training)
        classifier, novelty = fitter.classifier(examples)[0], fitter.novelty(examples)
        eyes += fitter.held_out(fold.held_out, classifier)
        suggestions += fitter.suggestions(examples, fitter.examples(fold.held_out))
        for name, rows in fitter.frames_by_label(fold.held_out).items():
            distances[name].append(novelty.distances(scored.summaries[rows]))

    taught = {eye[0]: eye for fold in scored.folds for eye in fold.training}
    examples = fitter.examples(list(taught.values()))
    (classifier, prompts), novelty = fitter.classifier(examples), fitter.novelty(examples)
    limit = novelty.calibrate([torch.cat(parts) for parts in distances.values()])
    subtypes = [n for n in TUMOR_SUBTYPES if n in examples] if beats_guessing(suggestions) else []
    subtyper = Classifier(fitter.prototypes({n: examples[n] for n in subtypes}, TUMOR_SUBTYPES))

    findings = [name for name in FINDINGS if name in examples]
    fusion = fit_fusion(eyes, findings)
    probabilities = [_as_served(eye, fusion) for eye in eyes]
    pooler = fit_pooler(eyes, probabilities, seed)
    return Heads(
        categories=[*findings, NORMAL],
        subtypes=subtypes,
        prompts=prompts,
        head=Head(scored.detectors, classifier, fusion, subtyper, novelty),
        attnmil=pooler.attnmil,
        thresholds=Thresholds(screening=0, novelty=limit, findings=pooler.by_age(findings)),
        held_out=_trials(eyes, probabilities, seed),
    )


def _as_served(eye: HeldOutEye, fusion: Fusion) -> Tensor:
    files = torch.split(as_probabilities(fusion(eye.logits, eye.shares)), list(eye.file_sizes))
    return torch.cat([torch.tensor(key_rows(rows.numpy())) for rows in files])


def _trials(eyes: list[HeldOutEye], probabilities: list[Tensor], seed: int) -> list[Trial]:
    """Cross-fits AttnMIL too, so that no eye is judged by anything that learnt from it."""
    patients = list(dict.fromkeys(eye.patient for eye in eyes))
    trials = []
    for start in track(range(FOLDS), "Validating"):
        tried = set(patients[start::FOLDS])
        rest = [row for row, eye in enumerate(eyes) if eye.patient not in tried]
        pooler = fit_pooler([eyes[r] for r in rest], [probabilities[r] for r in rest], seed)
        for eye, own in zip(eyes, probabilities, strict=True):
            if eye.patient in tried:
                trials.append(Trial(eye.labels, own.numpy(), partial(_margins, pooler, eye.age)))
    return trials


def _margins(pooler: Pooler, age: AgeGroup, probabilities: Floats) -> Floats:
    return pooler.margins(torch.from_numpy(probabilities), age).numpy()


class _Fitter:
    """Fits the parts that rest on whole frames, to whichever eyes it is given."""

    @torch.no_grad()
    def __init__(self, trainer: Trainer, scored: Scored) -> None:
        self.trainer, self.scored = trainer, scored
        summaries = scored.summaries.to(trainer.accelerator.device)
        self.embeddings = trainer.image.embed(summaries).cpu()

    def examples(self, eyes: list[list[int]]) -> Examples:
        """Takes from each bag the frame that shows each of its labels most."""
        dataset, found = self.trainer.dataset, defaultdict(list)
        for bag in make_bags(dataset, self.trainer.store, eyes):
            rows = [self.scored.row_of[frame] for frame in bag.frames]
            for name in filter(CATEGORIES.__contains__, bag.labels):
                found[name].append(
                    row := rows[int(self.scored.logits[rows, COLUMN[name]].argmax())]
                )
                if name == TUMOR and (subtype := dataset.samples[bag.sample].tumor_subtype):
                    found[subtype].append(row)
        return {name: rows[:: len(rows) // _MAX_EXAMPLES + 1] for name, rows in found.items()}

    def prototypes(self, examples: Examples, names: Sequence[str]) -> Tensor:
        embeddings = {name: self.embeddings[rows] for name, rows in examples.items()}
        return prototypes(embeddings, names, self.embeddings.shape[1])

    def classifier(self, examples: Examples) -> tuple[Classifier, dict[str, str]]:
        """Also gives the prompt that was chosen for each category."""
        table, text = self.prototypes(examples, list(CATEGORIES)), self.trainer.text
        if not text:
            return Classifier(table), {}
        prompts, embeddings, language = (
            {},
            torch.zeros_like(table[:, 0]),
            self.trainer.recipe.text_language,
        )
        for name in filter(examples.__contains__, CATEGORIES):
            images = self.embeddings[examples[name]]
            prompts[name], embeddings[COLUMN[name]] = best_prompt(name, images, text, language)
        return Classifier(table, embeddings), prompts

    def suggestions(self, taught: Examples, tried: Examples) -> list[tuple[str, str]]:
        """Pairs each tried tumor's subtype with the one that would be suggested."""
        subtyper = Classifier(self.prototypes(taught, TUMOR_SUBTYPES))
        return [
            (name, TUMOR_SUBTYPES[column])
            for name in filter(tried.__contains__, TUMOR_SUBTYPES)
            for column in subtyper(self.embeddings[tried[name]]).argmax(-1).tolist()
        ]

    def novelty(self, examples: Examples) -> Novelty:
        groups = [self.scored.summaries[examples[name]] for name in CATEGORIES if name in examples]
        return Novelty(groups, self.trainer.image.projection.in_features)

    def frames_by_label(self, eyes: list[list[int]]) -> Examples:
        found: Examples = defaultdict(list)
        for bag in make_bags(self.trainer.dataset, self.trainer.store, eyes):
            for name in bag.labels:
                found[name] += (self.scored.row_of[frame] for frame in bag.frames)
        return found

    def held_out(self, eyes: list[list[int]], classifier: Classifier) -> list[HeldOutEye]:
        dataset, found = self.trainer.dataset, []
        for eye in filter(dataset.eye_labels, eyes):
            rows = [self.scored.row_of[frame] for frame in self.trainer.store.frames_of(eye)]
            patient, labels = dataset.samples[eye[0]].patient, dataset.eye_labels(eye)
            scores = self.scored.logits[rows], classifier(self.embeddings[rows])
            sizes = tuple(len(self.trainer.store.frames_of([index])) for index in eye)
            found.append(HeldOutEye(patient, labels, dataset.age_group(eye), *scores, sizes))
        return found
