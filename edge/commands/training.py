"""`train` and `evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.bundle_summary import describe
from edge.commands.options import Config, ModelFolder, open_pipeline
from sonoeye_runtime.errors import WrongCallError

if TYPE_CHECKING:
    from edge.assessment.pipeline import Pipeline
    from sonoeye_training.datasets.samples import DataSet
    from sonoeye_training.evaluation.observations import Exam

Data = Annotated[Path, typer.Argument(exists=True, help="labels.csv, or a data set's folder.")]
NewBundle = Annotated[Path, typer.Option(file_okay=False, help="A new folder for the bundle.")]
RecipeFile = Annotated[str | None, typer.Option(help="A TOML file, or 'demonstration'.")]


def train(
    data: Data,
    out: NewBundle,
    recipe: RecipeFile = None,
    backbone: Annotated[str | None, typer.Option(help="A hub name or a folder.")] = None,
    text_encoder: Annotated[str | None, typer.Option(help="The same; '' for none.")] = None,
    freeze: Annotated[bool, typer.Option("--freeze", help="Keep the backbone as it is.")] = False,
    epochs: int | None = None,
    seed: int | None = None,
) -> None:
    """Make a bundle from labelled images, or from images and reports."""
    changes = {"backbone": backbone, "text_encoder": text_encoder, "epochs": epochs, "seed": seed}
    make_bundle(data, out, recipe, freeze=freeze or None, **changes)


def make_bundle(data: Path, out: Path, source: str | None, **changes: object) -> None:
    from pydantic import ValidationError

    from edge.settings import explain
    from sonoeye_training.recipe import Recipe

    try:
        recipe = Recipe.read(source, **changes)
    except ValidationError as error:
        raise WrongCallError("\n".join(explain(error, Recipe))) from None
    except (OSError, ValueError) as error:
        raise WrongCallError(f"{source}: {error}") from None
    from sonoeye_training.train import train

    if bundle := train(data, out, recipe):
        describe(bundle)


def evaluate(
    data: Data,
    out: Annotated[Path, typer.Option(file_okay=False, help="Gets JSON, CSV and an HTML page.")],
    model: ModelFolder = None,
    split: Annotated[str | None, typer.Option(help="Only train, val or test rows.")] = None,
    config: Config = None,
) -> None:
    """Score a bundle, through the path that serves it."""
    from sonoeye_training.datasets.layouts import load
    from sonoeye_training.evaluation.observations import Observations, rows_to_score
    from sonoeye_training.evaluation.output import write_evaluation
    from sonoeye_training.progress import say, track

    pipeline = open_pipeline(config, model)
    manifest = pipeline.engine.bundle.manifest
    dataset = rows_to_score(load(data), split, manifest)
    seen = Observations(dataset, manifest, pipeline.engine.pool)
    for exam in track(dataset.exams(), "Assessing"):
        seen.add(_assessed(pipeline, dataset, exam))
    print(json.dumps(write_evaluation(seen, out), indent=1))
    say(f"The whole evaluation is in {out / 'evaluation.html'}")


def _assessed(pipeline: "Pipeline", dataset: "DataSet", indices: list[int]) -> "Exam":
    from dataclasses import replace

    from edge.intake.files import labelled_exam
    from sonoeye_training.evaluation.observations import Exam

    samples = [dataset.samples[index] for index in indices]
    age = next((sample.age for sample in reversed(samples) if sample.age is not None), None)
    exam = labelled_exam(pipeline, [(dataset.folder / s.file, s.eye) for s in samples], age)
    ageless = tuple(replace(i, header=replace(i.header, age=None)) for i in exam.images)
    assessments = (pipeline.report(c).assessment for c in (exam, replace(exam, images=ageless)))
    return Exam(indices, [image.views for image in exam.images], *assessments)
