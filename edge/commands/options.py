"""Options and output that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from edge.assessment.pipeline import Pipeline
    from edge.settings import Settings

Config = Annotated[
    Path | None,
    typer.Option(envvar="SONOEYE_CONFIG", exists=True, dir_okay=False, help="The settings file."),
]
ModelFolder = Annotated[
    Path | None,
    typer.Option(
        exists=True, file_okay=False, help="A bundle, in place of the one in the settings."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, a line for each.")]


def settings_from(config: Path | None) -> "Settings":
    from edge.settings import load_settings

    return load_settings(config)


def open_pipeline(config: Path | None, model: Path | None) -> "Pipeline":
    from edge.assessment.pipeline import Pipeline
    from engines.selection import open_engine
    from sonoeye_runtime.bundle import open_bundle

    settings = settings_from(config)
    words = settings.reports.words()
    return Pipeline(
        open_engine(open_bundle(model or settings.model.path), settings.model.engine), words
    )


def show(*lines: str) -> None:
    """A scanner's text must not steer the terminal."""
    for line in lines:
        print("".join(letter if letter.isprintable() else "?" for letter in line), flush=True)


def show_fields(fields: dict[str, object]) -> None:
    width = max(map(len, fields))
    show(*(f"{name:<{width}}  {value}" for name, value in fields.items()))
