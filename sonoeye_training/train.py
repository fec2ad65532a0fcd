"""From data to a bundle that has passed its own probes."""

import shutil
from pathlib import Path

import numpy as np

from engines.selection import open_engine
from sonoeye_runtime.arrays import Pixels
from sonoeye_runtime.bundle import (
    MANIFEST,
    Bundle,
    Manifest,
    Preprocessing,
    Training,
    open_bundle,
    seal,
)
from sonoeye_runtime.panes import find_panes
from sonoeye_runtime.preprocessing import model_input
from sonoeye_training.datasets.layouts import load, with_image_labels
from sonoeye_training.datasets.samples import DataError, DataSet
from sonoeye_training.datasets.splits import Role, assign_roles, check_labels
from sonoeye_training.encoder.stage import Encoders, start_accelerator, train_encoders
from sonoeye_training.export.graphs import Head, export
from sonoeye_training.heads.stage import Heads, fit_heads
from sonoeye_training.progress import say
from sonoeye_training.recipe import Recipe
from sonoeye_training.simulator.exams import examine, patient_of

_SIMULATED_PROBES = 6


def train(data: Path, out: Path, recipe: Recipe) -> Bundle | None:
    """None in every process but the first. Run again after an interruption, it resumes."""
    if out.exists() and any(out.iterdir()):
        what = "holds a bundle" if (out / MANIFEST).exists() else "is not empty"
        raise DataError(f"{out} {what}: give a new folder")
    dataset = with_image_labels(load(data))
    roles = assign_roles(dataset, recipe.held_out, recipe.seed)
    check_labels(dataset, roles)
    work = out.resolve().with_name(f"{out.resolve().name}.work")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)

    accelerator = start_accelerator(recipe)
    encoders = train_encoders(accelerator, dataset, roles, recipe, work)
    accelerator.wait_for_everyone()
    first = accelerator.is_main_process
    accelerator.end_training()
    if not first:
        return None

    say("Stage: prototypes, AttnMIL and thresholds")
    heads = fit_heads(encoders, dataset, recipe)
    say("Stage: export")
    staged = work / "bundle"
    staged.mkdir(exist_ok=True)
    head = Head(heads.classifier, heads.subtyper, heads.novelty)
    export(staged, encoders.image, head, heads.attnmil, probe_frames(encoders.image.size))
    seal(staged, _manifest(recipe.name or out.name, recipe, dataset, encoders, heads))
    open_engine(open_bundle(staged), "cpu")
    staged.replace(out)
    shutil.rmtree(work)
    return open_bundle(out)


def probe_frames(size: int) -> Pixels:
    """Black, white and simulated: a bundle is passed around, and must hold no patient's image."""
    screens = (
        next(examine(patient_of(0, n))).dataset.pixel_array for n in range(_SIMULATED_PROBES)
    )
    flat = [np.full((size, size), level, np.uint8) for level in (0, 255)]
    return np.stack(
        [*(model_input(screen, find_panes(screen)[0], size) for screen in screens), *flat]
    )


def _manifest(
    name: str, recipe: Recipe, dataset: DataSet, encoders: Encoders, heads: Heads
) -> Manifest:
    pairs = zip(dataset.samples, encoders.roles, strict=True)
    used = [sample for sample, role in pairs if role not in (Role.TEST, Role.LEFT_OUT)]
    stages = [
        encoders.stage,
        "prototypes",
        *(["prompts and fusion"] if heads.prompts else []),
        *(["tumor subtypes"] if heads.subtypes else []),
        "AttnMIL and age thresholds",
        "screening and novelty thresholds",
    ]
    return Manifest(
        name=name,
        version=recipe.version,
        kind="simulated" if encoders.store.synthetic else "clinical",
        categories=heads.categories,
        tumor_subtypes=heads.subtypes,
        preprocessing=Preprocessing(image_size=encoders.image.size),
        thresholds=heads.thresholds,
        validation=heads.validation,
        training=Training(
            stages=stages,
            patients=len({sample.patient for sample in used}),
            images=len(used),
            data_checksum=dataset.checksum(),
            prompts=heads.prompts,
            notes=list(dataset.notes),
        ),
    )
