"""From data to a bundle that has passed its own probes."""

import shutil
from pathlib import Path

from engines.selection import open_engine
from sonoeye_runtime.bundle import (
    MANIFEST,
    Bundle,
    Manifest,
    Preprocessing,
    Training,
    Validation,
    open_bundle,
    seal,
)
from sonoeye_training.datasets.frame_store import FrameStore
from sonoeye_training.datasets.layouts import load
from sonoeye_training.datasets.provenance import exam_digests
from sonoeye_training.datasets.samples import DataError, DataSet
from sonoeye_training.datasets.splits import (
    Fold,
    check_labels,
    cross_folds,
    single_fold,
    training_eyes,
)
from sonoeye_training.encoder.loading import load_encoders
from sonoeye_training.encoder.stage import Trainer, start_accelerator
from sonoeye_training.export.graphs import export, try_export
from sonoeye_training.heads.stage import Heads, fit_heads
from sonoeye_training.heads.validation import validated
from sonoeye_training.progress import say
from sonoeye_training.recipe import Recipe


def train(data: Path, out: Path, recipe: Recipe) -> Bundle | None:
    """Makes a bundle, and gives it in the first process. Run again, fine-tuning resumes."""
    if out.exists() and any(out.iterdir()):
        what = "holds a bundle" if (out / MANIFEST).exists() else "is not empty"
        raise DataError(f"{out} {what}: give a new folder")
    dataset = load(data)
    _folds(dataset, training_eyes(dataset), recipe)  # to refuse bad labels before decoding
    work = out.resolve().with_name(f"{out.resolve().name}.work")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    trainer = prepare(dataset, recipe, work)
    eyes = training_eyes(dataset, lambda index: trainer.store.frames_of([index]))
    folds = _folds(dataset, eyes, recipe)

    if not recipe.freeze:
        say(f"Stage: {_first_stage(trainer)}")
        detector = trainer.fine_tune(folds[0])
    trainer.accelerator.wait_for_everyone()
    is_first = trainer.accelerator.is_main_process
    trainer.accelerator.end_training()
    if not is_first:
        return None
    scored = trainer.cross_fit(folds) if recipe.freeze else trainer.score(detector, folds[0])

    say("Stage: prototypes, AttnMIL and thresholds")
    heads = fit_heads(trainer, scored)
    say("Stage: export")
    staged = work / "bundle"
    staged.mkdir(exist_ok=True)
    export(staged, trainer.image, heads.head, heads.attnmil)
    seal(staged, _manifest(recipe.name or out.name, trainer, eyes, heads))
    open_engine(open_bundle(staged), "cpu")
    staged.replace(out)
    shutil.rmtree(work)
    return open_bundle(out)


def prepare(dataset: DataSet, recipe: Recipe, work: Path) -> Trainer:
    """Loads the encoders, proves that they can be exported, and decodes the frames."""
    accelerator = start_accelerator(recipe)
    has_reports = any(sample.standard_report.findings for sample in dataset.samples)
    image, text = load_encoders(recipe, has_reports=has_reports)
    with accelerator.main_process_first():
        if accelerator.is_main_process:
            try_export(image)
        store = FrameStore(dataset, image.size, work)
    if store.left_out:
        reasons = ", ".join(f"{r.replace('_', ' ')} {n}" for r, n in store.left_out.most_common())
        unusable = sum(not store.frames_of([index]) for index in range(len(dataset.samples)))
        say(f"Frames left out, as the node would leave them out: {reasons}.")
        say(f"Images with no usable frame: {unusable} of {len(dataset.samples)}.")
    text = text and text.to(accelerator.device)
    return Trainer(accelerator, image.to(accelerator.device), text, dataset, store, recipe, work)


def _folds(dataset: DataSet, eyes: list[list[int]], recipe: Recipe) -> list[Fold]:
    if recipe.freeze:
        folds = cross_folds(dataset, eyes, recipe.seed)
    else:
        folds = [single_fold(dataset, eyes, recipe.held_out, recipe.seed)]
    check_labels(dataset, folds)
    return folds


def _first_stage(trainer: Trainer) -> str:
    if not trainer.recipe.freeze:
        return "contrastive pre-training on reports" if trainer.text else "fine-tuning on labels"
    return "imported dual encoder, unchanged" if trainer.recipe.checkpoint else "frozen backbone"


def _manifest(name: str, trainer: Trainer, eyes: list[list[int]], heads: Heads) -> Manifest:
    used = [trainer.dataset.samples[index] for eye in eyes for index in eye]
    stages = [
        _first_stage(trainer),
        "cross-fitted detector" if trainer.recipe.freeze else "detector",
        "prototypes",
        *(["prompts and fusion"] if heads.prompts else []),
        *(["tumor subtypes"] if heads.subtypes else []),
        "AttnMIL and age thresholds",
        "screening and novelty thresholds",
    ]
    draft = Manifest(
        name=name,
        version=trainer.recipe.version,
        kind="simulated" if trainer.store.synthetic else "clinical",
        categories=heads.categories,
        tumor_subtypes=heads.subtypes,
        preprocessing=Preprocessing(image_size=trainer.image.size),
        thresholds=heads.thresholds,
        validation=Validation(eyes=0, abnormal_eyes=0, positive_eyes={}),
        training=Training(
            stages=stages,
            patients=len({sample.patient for sample in used}),
            images=len(used),
            data_checksum=trainer.dataset.checksum(),
            exams=exam_digests(trainer.dataset.folder, used),
            prompts=heads.prompts,
            notes=list(trainer.dataset.notes),
        ),
    )
    return validated(draft, heads.held_out, trainer.recipe.sensitivity, len(eyes))
