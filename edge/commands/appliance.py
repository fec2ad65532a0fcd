"""`init` and `doctor`."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from edge.commands.options import Config, settings_from, show
from sonoeye_runtime.errors import WrongCallError


def init(
    file: Annotated[Path, typer.Argument(dir_okay=False)] = Path("sonoeye.toml"),
    data_dir: Annotated[str, typer.Option(help="Relative to the file.")] = "sonoeye-data",
) -> None:
    """Write a commented settings file."""
    import json

    if file.exists():
        raise WrongCallError(f"{file} exists, and is left as it is")
    text = (files("edge") / "data/settings.toml").read_text("utf-8")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(mode=0o600)  # it may come to hold passwords
    file.write_text(
        text.replace('"sonoeye-data"', json.dumps(data_dir, ensure_ascii=False)), "utf-8"
    )
    show(f"Wrote {file}. Edit it, then run: sonoeye-edge doctor --config {file}")


def doctor(config: Config = None) -> None:
    """Check the settings, data folder, bundle, engine, certificates and destinations."""
    from edge.service.checkup import Level, check_up

    levels = set()
    for level, subject, text in check_up(settings_from(config)):
        show(f"{level:<5} {subject}: {text}")
        levels.add(level)
    raise typer.Exit(int(Level.FAULT in levels))
