"""`fartensor connect-info`. It joins the command line through `fartensor.commands`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from fartensor_protos import rpc
from fartensor_protos.errors import AuthError
from fartensor_server.app.joining import notices
from fartensor_server.app.joining.invitation import invitation
from fartensor_server.users.token_file import digest, read_token

NO_SERVER = 3  # As for the commands that talk to one.


def checked_host(host: str | None) -> str | None:
    if host is not None and not rpc.is_host(host):
        raise typer.BadParameter(f"{host!r} is not a host's name or address; give no port")
    return host


def connect_info(
    host: Annotated[
        str | None,
        typer.Argument(help="The name or address to show in the lines.", callback=checked_host),
    ] = None,
) -> None:
    """Show the lines that connect to each server that you run on this machine, with its token."""
    running = notices.of_running_servers()
    if not running:
        typer.echo(
            "fartensor connect-info: no server is running here, or it is still starting; run this "
            "as the user who started it, and in its container if it has one",
            err=True,
        )
        raise typer.Exit(NO_SERVER)
    shown = [
        invitation(notice._replace(token_file=None, hosts=[host] if host else notice.hosts), token)
        for notice, token in zip(running, map(_token_of, running), strict=True)
    ]
    typer.echo("\n\n".join(shown))


def _token_of(notice: notices.Notice) -> str | None:
    """From the file that the server follows; or this process's variable, if the server has that."""
    if notice.token_file:
        with suppress(AuthError):
            return read_token(Path(notice.token_file))
    token = os.environ.get("FARTENSOR_TOKEN", "").strip()
    return token if digest(token) == notice.token_digest else None
