"""`users ...`: the console's accounts, whether or not the node is running."""

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from edge.commands.options import Config, settings_from, show

if TYPE_CHECKING:
    from edge.store.users import Users

app = typer.Typer(help="Who may use the console.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="To sign in with, and to sign reports under.")]
FromStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password from standard input.")
]


@app.command()
def add(
    name: Name,
    role: Annotated[Literal["clinician", "operator"], typer.Option()],
    password_stdin: FromStdin = False,
    config: Config = None,
) -> None:
    """Add a user. Once there is one, the console asks everybody to sign in."""
    from edge.store.users import Role

    _users(config, create=True).add(name, Role(role), _password(password_stdin), _actor())
    show(f"{name} can sign in as {role}")


@app.command("list")
def list_users(config: Config = None) -> None:
    """List the users and their roles."""
    show(*(f"{user.role:<9}  {user.name}" for user in _users(config).all()))


@app.command()
def passwd(name: Name, password_stdin: FromStdin = False, config: Config = None) -> None:
    """Set a user's password, and sign them out."""
    (users := _users(config)).named(name)
    users.change_password(name, _password(password_stdin), _actor())
    show(f"{name} has a new password, and is signed out")


@app.command()
def remove(name: Name, config: Config = None) -> None:
    """Remove a user. What they read and signed keeps their name."""
    _users(config).remove(name, _actor())
    show(f"{name} is removed")


def _users(config: Path | None, *, create: bool = False) -> "Users":
    from edge.store.database import Store
    from edge.store.users import Users

    return Users(Store(settings_from(config).data_dir, create=create))


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))


def _actor() -> str:
    return f"{getpass.getuser()} (command line)"
