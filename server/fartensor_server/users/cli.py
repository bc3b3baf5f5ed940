"""`fartensor token`. It joins the command line through the `fartensor.commands` entry point."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fartensor_protos.errors import Error, NotFoundError, quote
from fartensor_protos.names import user_name
from fartensor_protos.sizes import parse_size
from fartensor_server.users import users_file
from fartensor_server.users.users_file import User

token = typer.Typer(help="Give and revoke users' tokens. A running server follows at once.")

_Name = Annotated[str, typer.Argument(help="The user.")]
_File = Annotated[Path, typer.Option(envvar="FARTENSOR_USERS", help="The server's file of users.")]


@token.command()
def add(
    name: _Name,
    users: _File,
    memory: Annotated[str | None, typer.Option(help="The quota on each device, as 2GiB.")] = None,
    disk: Annotated[str | None, typer.Option(help="The quota of stored bytes, as 50GiB.")] = None,
    admin: Annotated[
        bool | None, typer.Option(help="May read /metrics, and see and end any session.")
    ] = None,
) -> None:
    """Print a new token. A user who has others keeps them, and any setting that is not given."""
    secret = secrets.token_hex(24)
    try:
        name = user_name(name)
        quotas = [None if size is None else parse_size(size) for size in (memory, disk)]
    except Error as error:
        raise typer.BadParameter(str(error)) from None
    with _editing(users) as known:
        old = known.get(name, User())
        known[name] = User(
            (*old.tokens, users_file.digest(secret)),
            old.memory if quotas[0] is None else quotas[0],
            old.disk if quotas[1] is None else quotas[1],
            old.admin if admin is None else admin,
        )
    typer.echo(secret)


@token.command()
def revoke(name: _Name, users: _File) -> None:
    """Remove a user and all their tokens, which ends their sessions. What they stored stays."""
    with _editing(users) as known:
        if known.pop(user_name(name), None) is None:
            raise NotFoundError(f"there is no user {quote(name)}; there are {quote(sorted(known))}")


@contextmanager
def _editing(path: Path) -> Iterator[dict[str, User]]:
    try:
        with users_file.editing(path) as users:
            yield users
    except (Error, OSError) as error:
        typer.echo(f"fartensor token: {error}", err=True)
        raise typer.Exit(1) from None
