"""`model show`, `model import` and `model compile`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edge.commands.options import Config, Json, ModelFolder, settings_from, show, show_fields
from edge.commands.training import Data, NewBundle, RecipeFile, make_bundle

if TYPE_CHECKING:
    from sonoeye_runtime.bundle import Bundle

app = typer.Typer(help="Bundles and engines.", no_args_is_help=True)

Folder = Annotated[
    Path | None, typer.Argument(exists=True, file_okay=False, help="The same as --model.")
]


class EngineName(StrEnum):
    AUTO = "auto"
    TENSORRT = "tensorrt"
    CPU = "cpu"


@app.command("show")
def show_model(
    folder: Folder = None, model: ModelFolder = None, as_json: Json = False, config: Config = None
) -> None:
    """What a bundle can find, what it can rule out, and what that rests on."""
    from sonoeye_runtime.bundle import open_bundle

    bundle = open_bundle(folder or model or settings_from(config).model.path)
    if as_json:
        print(bundle.manifest.model_dump_json())
    else:
        describe(bundle)


def describe(bundle: "Bundle") -> None:
    from sonoeye_runtime.categories import FINDINGS

    manifest = bundle.manifest
    checked, trained, known = manifest.validation, manifest.training, manifest.findings
    few = [name for name in known if name not in manifest.rules_out]
    sensitivity, specificity = (
        "not measured" if share is None else f"{share:.1%}"
        for share in (checked.sensitivity, checked.specificity)
    )
    fields = {
        "Bundle": f"{manifest.name} {manifest.version}, in {bundle.folder}",
        "Kind": "simulated: assesses synthetic images only" if manifest.simulated else "clinical",
        "Stages": "; ".join(trained.stages),
        "Data": f"{trained.images} images of {trained.patients} patients",
        "Screening": f"threshold {manifest.thresholds.screening:.3f}, set on "
        f"{checked.abnormal_eyes} abnormal of {checked.eyes} validation eyes, "
        f"where sensitivity is {sensitivity} and specificity {specificity}",
        "Rules out": ", ".join(manifest.rules_out) or "nothing",
        "Finds, but cannot rule out": ", ".join(few),
        "Lacks": ", ".join(name for name in FINDINGS if name not in known),
        "Tumor subtypes": ", ".join(manifest.tumor_subtypes),
        "Notes": " ".join(trained.notes),
    }
    show_fields({name: text for name, text in fields.items() if text})


@app.command("import")
def import_model(
    checkpoint: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="In the authors' format.")
    ],
    data: Data,
    out: NewBundle,
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Train it further.")] = False,
    recipe: RecipeFile = None,
) -> None:
    """Make a bundle whose encoder is the authors' checkpoint. DATA gives the later stages."""
    make_bundle(data, out, recipe, checkpoint=checkpoint, freeze=not fine_tune)


@app.command("compile")
def compile_model(
    folder: Folder = None,
    model: ModelFolder = None,
    engine: EngineName = EngineName.TENSORRT,
    out: Annotated[Path | None, typer.Option(help="By default, the node's own cache.")] = None,
    config: Config = None,
) -> None:
    """Build a bundle's TensorRT FP16 engines ahead of time, and prove them where there is a GPU."""
    from engines.building import load_library
    from engines.cache import PlanCache
    from engines.cuda import gpu_name
    from engines.interface import EngineError
    from engines.selection import MOST_ROWS, open_engine
    from sonoeye_runtime.bundle import open_bundle

    settings = settings_from(config)
    bundle = open_bundle(folder or model or settings.model.path)
    out = out or settings.data_dir / "engines"
    if engine is not EngineName.TENSORRT:
        opened = open_engine(bundle, "cpu" if engine is EngineName.CPU else "auto", out)
        show(f"The {opened.name} engine passes the bundle's probes. {opened.fallback}".strip())
        return
    library = load_library()
    try:
        gpu = gpu_name()
    except EngineError:
        gpu = ""
    else:
        open_engine(bundle, "tensorrt", out)
    plans = PlanCache(out, bundle, library, gpu)
    for graph, most_rows in MOST_ROWS.items():
        show(f"{plans.path(graph)}  {len(plans.plan(graph, most_rows)):,} bytes")
    proof = (
        f"They pass the probes on {gpu}." if gpu else "There is no GPU here, so they were not run."
    )
    show(f"Built in FP16 with {library.version}. {proof}")
