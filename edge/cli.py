"""The `sonoeye-edge` command."""

import sqlite3
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from edge.commands import (
    analyze,
    appliance,
    backup,
    demo,
    exams,
    inspect,
    model,
    pull,
    reports,
    serve,
    simulate,
    training,
    users,
    validation,
)
from sonoeye_runtime.errors import SonoEyeError

_TRAINING_MODULES = {"accelerate", "matplotlib", "scipy", "sklearn", "torch", "transformers"}

app = typer.Typer(
    help="Reads ophthalmic B-scans and returns Eye-RADS reports to the PACS.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo.demo, serve.serve, analyze.analyze, inspect.inspect),
    *(simulate.simulate, training.train, training.evaluate),
    *(
        appliance.init,
        appliance.doctor,
        validation.validation,
        pull.pull,
        backup.backup,
        backup.restore,
    ),
):
    app.command()(command)
app.add_typer(model.app, name="model")
app.add_typer(exams.app, name="exams")
app.add_typer(users.app, name="users")
app.add_typer(reports.app, name="reports")


def _show_version(asked: bool) -> None:
    if asked:
        print(version("sonoeye-edge"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except SonoEyeError as error:
        _fail(str(error), error.exit_status)
    except OSError as error:
        _fail(str(error), 1)
    except sqlite3.DatabaseError as error:
        _fail(f"the data folder's database cannot be used: {error}", 1)
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_MODULES:
            raise
        _fail(f"this command needs {error.name}: install sonoeye-edge with its [train] extra", 1)


def _fail(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
