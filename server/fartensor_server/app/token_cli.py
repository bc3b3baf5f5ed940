"""`fartensor token`. It joins the command line through the `fartensor.commands` entry point."""

import secrets
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fartensor_protos.errors import AuthError, Error, quote
from fartensor_protos.names import user_name
from fartensor_protos.sizes import parse_size
from fartensor_server.app.joining import notices
from fartensor_server.users.token_file import digest

if TYPE_CHECKING:
    from fartensor_server.users.users_file import Roll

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
    keep_data: Annotated[
        bool, typer.Option("--keep-data", help="Give them an earlier holder's tensors and shares.")
    ] = False,
    delete_data: Annotated[
        bool, typer.Option("--delete-data", help="Have the server delete those.")
    ] = False,
    data_dir: Annotated[
        Path | None,
        typer.Option(envvar="FARTENSOR_DATA_DIR", help="The server's, to look for such data."),
    ] = None,
) -> None:
    """Print a new token. A user who has others keeps them, and any setting that is not given."""
    from fartensor_server.users.registry import OWNER  # Slow, as in `_editing`.
    from fartensor_server.users.users_file import User

    secret = secrets.token_hex(24)
    try:
        name = user_name(name)
        quotas = {
            k: parse_size(x) for k, x in (("memory", memory), ("disk", disk)) if x is not None
        }
    except Error as error:
        raise typer.BadParameter(str(error)) from None
    if keep_data and delete_data:
        raise typer.BadParameter("give only one of --keep-data and --delete-data")
    if delete_data and name == OWNER:  # Every server with a single token still stores as that user.
        raise typer.BadParameter(
            f"{OWNER} has what was stored under a single token; give --keep-data, and then delete "
            "what you wish with the new token"
        )
    with _editing(users) as roll:
        known, revoked = roll.users, roll.revoked
        if delete_data and name in known:
            raise AuthError(
                f"{quote(name)} is a user now, whose data and other tokens would stay; to delete "
                "the data, revoke the name first"
            )
        if not (name in known or keep_data or delete_data):
            _refuse_if_used(name, users, revoked, data_dir)
        former = revoked.pop(name, None)
        user = known.get(name) or User(added=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}")
        if keep_data and former and name not in known:
            # As the same holder, so that what was to be deleted before their time still is.
            user = User(added=former.added, earlier_data=former.earlier_data or "keep")
        elif keep_data or delete_data:
            user.earlier_data = "keep" if keep_data else "delete"
        given = {"tokens": (*user.tokens, digest(secret)), "admin": admin, **quotas}
        known[name] = user.model_copy(update={k: x for k, x in given.items() if x is not None})
    typer.echo(secret)


@token.command()
def revoke(name: _Name, users: _File) -> None:
    """Remove a user and all their tokens, which ends their sessions. What they stored stays."""
    with _editing(users) as roll:
        roll.revoke(user_name(name))


def _refuse_if_used(name: str, users: Path, revoked: Container[str], chosen: Path | None) -> None:
    """This is to tell the admin early. Of a name that it misses, the server guards the data."""
    if name in revoked:
        reason = "was revoked, and may have left tensors and shares"
    elif store := _store_that_knows(name, users, chosen):
        reason = f"has left tensors or shares in {str(store)!r}"
    else:
        return
    raise AuthError(
        f"an earlier user named {quote(name)} {reason}; give --keep-data to hand them to whoever "
        "gets the new token, or --delete-data to delete them"
    )


def _store_that_knows(name: str, users: Path, chosen: Path | None) -> Path | None:
    from fartensor_server.store.directory import Directory  # Slow, as in `_editing`.

    running = notices.of_running_servers()
    served = [x.data_dir for x in running if x.users and Path(x.users).resolve() == users.resolve()]
    for place in [chosen] if chosen or not served else [Path(x) if x else None for x in served]:
        directory = Directory(place)
        with suppress(OSError):
            if directory.census().tensors[name] or any(name in x for *_, x in directory.shares()):
                return directory.root
    return None


@contextmanager
def _editing(path: Path) -> Iterator["Roll"]:
    from fartensor_server.users import users_file  # Slow, and other commands do not need it.

    try:
        with users_file.editing(path) as roll:
            yield roll
    except (Error, OSError) as error:
        typer.echo(f"fartensor token: {error}", err=True)
        raise typer.Exit(1) from None
