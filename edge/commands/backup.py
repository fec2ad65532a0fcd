"""`backup` and `restore`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from edge.commands.options import Config, settings_from, show


def backup(folder: Annotated[Path, typer.Argument(file_okay=False)], config: Config = None) -> None:
    """Copy the data folder to a new folder, also while the node runs."""
    from edge.store.backup import back_up
    from edge.store.database import Store

    count = back_up(Store(settings_from(config).data_dir, create=False), folder)
    show(f"The database and {count} objects are in {folder}. They hold patient data.")


def restore(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False)], config: Config = None
) -> None:
    """Bring a backup back, into a data folder that is new or has lost its database."""
    from edge.store.backup import restore

    restore(folder, data_dir := settings_from(config).data_dir, time.time, show)
    show(f"Restored {data_dir}. Start the node.")
