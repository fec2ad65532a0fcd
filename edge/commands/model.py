"""`model show`, `model import` and `model compile`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edge.commands.bundle_summary import describe
from edge.commands.options import Config, Json, ModelFolder, settings_from, show
from edge.commands.training import Data, NewBundle, RecipeFile, make_bundle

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
