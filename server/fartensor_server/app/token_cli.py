"""`fartensor token`. It joins the command line through the `fartensor.commands` entry point."""

import json
import re
import secrets
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fartensor_protos.errors import AuthError, Error, quote
from fartensor_protos.names import user_name
from fartensor_protos.sizes import parse_size
from fartensor_server.app.joining import notices
from fartensor_server.users.token_file import Scope, digest

if TYPE_CHECKING:
    from fartensor_server.users.users_file import Roll

token = typer.Typer(help="Give, list and revoke users' tokens. A running server follows at once.")

_Name = Annotated[str, typer.Argument(help="The user.")]
_File = Annotated[Path, typer.Option(envvar="FARTENSOR_USERS", help="The server's file of users.")]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
_SECONDS, _MICROSECONDS = "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S.%fZ"


@token.command()
def add(
    name: _Name,
    users: _File,
    label: Annotated[str, typer.Option(help="What the token is for, such as laptop.")] = "",
    expires: Annotated[
        str | None, typer.Option(help="When: in 90d, 12h or 30m, or on a date such as 2030-01-31.")
    ] = None,
    scope: Annotated[
        Scope, typer.Option(help="read changes nothing that lasts; metrics only reads /metrics.")
    ] = Scope.full,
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
    # Slow, as in `_editing`.
    from fartensor_server.users.users_file import Token, User, checked_label

    secret, now = secrets.token_hex(24), datetime.now(UTC)
    try:
        name = user_name(name)
        new = Token(
            digest=digest(secret),
            label=checked_label(label),
            created=now.strftime(_SECONDS),
            expires=None if expires is None else _expiry(expires, now).strftime(_SECONDS),
            scope=scope,
        )
        quotas = {
            k: parse_size(x) for k, x in (("memory", memory), ("disk", disk)) if x is not None
        }
    except (Error, ValueError) as error:
        raise typer.BadParameter(str(error)) from None
    if keep_data and delete_data:
        raise typer.BadParameter("give only one of --keep-data and --delete-data")
    if delete_data:
        _refuse_owner(name)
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
        user = known.get(name) or User(added=datetime.now(UTC).strftime(_MICROSECONDS))
        if keep_data and former and name not in known:
            # As the same holder, so that what was to be deleted before their time still is.
            user = User(added=former.added, earlier_data=former.earlier_data or "keep")
        elif keep_data or delete_data:
            user.earlier_data = "keep" if keep_data else "delete"
        given = {"tokens": (*user.tokens, new), "admin": admin, **quotas}
        known[name] = user.model_copy(update={k: x for k, x in given.items() if x is not None})
    typer.echo(secret)


@token.command("list")
def list_tokens(
    users: _File,
    name: Annotated[str | None, typer.Argument(help="Only this user's.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON.")] = False,
) -> None:
    """Show each token's id, scope, dates and label. The tokens themselves are not kept."""
    from fartensor_server.users import users_file  # Slow, as in `_editing`.

    with _complaining():
        roll = users_file.read(users)
        chosen = roll.users if name is None else {user_name(name): roll.user(user_name(name))}
    tokens = [
        {"user": user, "id": x.id, **x.model_dump(exclude={"digest"}), "expired": x.has_expired}
        for user, entry in chosen.items()
        for x in entry.tokens
    ]
    if as_json:
        typer.echo(json.dumps({"tokens": tokens}))
        return
    columns = "user", "id", "scope", "created", "expires", "label"
    for x in tokens:
        x["expires"] = f"{x['expires']} (expired)" if x["expired"] else x["expires"] or "never"
    rows = [
        [x.upper() for x in columns],
        *[[str(x[key] or "-") for key in columns] for x in tokens],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    typer.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


@token.command()
def revoke(
    name: _Name,
    users: _File,
    token_id: Annotated[
        str | None, typer.Option("--id", help="Only this token, by its id in `token list`.")
    ] = None,
    delete_data: Annotated[
        bool, typer.Option("--delete-data", help="Have the server delete their tensors and shares.")
    ] = False,
) -> None:
    """Revoke one token, or remove a user with all theirs. That ends the sessions that use them."""
    from fartensor_server.users.users_file import User  # Slow, as in `_editing`.

    if delete_data and token_id is not None:
        raise typer.BadParameter("give only one of --id and --delete-data")
    if delete_data:
        _refuse_owner(name)
    with _editing(users) as roll:
        name = user_name(name)
        if token_id is not None:
            roll.revoke_token(name, token_id)
        elif name in roll.users or not (
            delete_data and (name in roll.revoked or _store_that_knows(name, users, None))
        ):
            roll.revoke(name)
        if delete_data:  # As a later holder with no token, who has all that came before deleted.
            added = datetime.now(UTC).strftime(_MICROSECONDS)
            roll.revoked[name] = User(added=added, earlier_data="delete")


def _expiry(text: str, now: datetime) -> datetime:
    try:
        if span := re.fullmatch(r"([0-9]+) ?([smhd])", text.strip()):
            when = now + timedelta(**{_UNITS[span[2]]: int(span[1])})
        else:
            when = datetime.fromisoformat(text.strip())
            when = when.astimezone(UTC) if when.tzinfo else when.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"--expires takes a span such as 90d or 12h, or a date such as 2030-01-31, not {text!r}"
        ) from None
    if when <= now:
        raise ValueError(f"--expires {text} is not in the future")
    return when


def _refuse_owner(name: str) -> None:
    """Every server with a single token still stores as that user."""
    from fartensor_server.users.registry import OWNER  # Slow, as in `_editing`.

    if name == OWNER:
        raise typer.BadParameter(
            f"{OWNER} has what was stored under a single token; add the name with --keep-data, "
            "and then delete what you wish with its token"
        )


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

    with _complaining(), users_file.editing(path) as roll:
        yield roll


@contextmanager
def _complaining() -> Iterator[None]:
    try:
        yield
    except (Error, OSError) as error:
        typer.echo(f"fartensor token: {error}", err=True)
        raise typer.Exit(1) from None
