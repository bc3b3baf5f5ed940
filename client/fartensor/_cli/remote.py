"""What the commands that talk to a server share: their options, their output, their exit codes."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from fartensor._core.session import Session
from fartensor._link.endpoint import Endpoint, Metadata
from fartensor._link.transport import Transport
from fartensor_protos.errors import Error, UnavailableError
from fartensor_protos.rpc import DEFAULT_PORT

REFUSED, NO_SERVER = 1, 3  # 2 is for a mistake in the command line.

DEFAULT_URL = f"grpc://127.0.0.1:{DEFAULT_PORT}"

_RECONNECT_SECONDS = 10
_FLAGS = {"pass token=": "pass --token", "ca_cert=": "--ca-cert", "insecure=True": "--insecure"}

Url = Annotated[str, typer.Option(envvar="FARTENSOR_URL", help="The server's, with its pin.")]
Token = Annotated[str | None, typer.Option(envvar="FARTENSOR_TOKEN", help="The server's token.")]
CaCert = Annotated[
    str | None, typer.Option(help="For grpcs://, certificates to trust. Or FARTENSOR_CA_CERT.")
]
Insecure = Annotated[
    bool,
    typer.Option(
        "--insecure", help="Send the token in clear beyond loopback. Or FARTENSOR_INSECURE=1."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for a program to read.")]


@contextmanager
def connected(
    command: str,
    url: str,
    token: str | None,
    ca_cert: str | None,
    insecure: bool,
    as_json: bool,
    metadata: Metadata = (),
) -> Iterator[Session]:
    """A session. Any error ends the command with one line on standard error."""
    status = NO_SERVER
    try:
        endpoint = Endpoint(url, token, ca_cert, metadata, insecure or None)
        session = Session(Transport(endpoint, _RECONNECT_SECONDS))
        with closing(session):
            status = REFUSED
            yield session
    except BrokenPipeError:
        raise  # As from `fartensor ls | head`, which Typer ends quietly.
    except (Error, OSError) as error:
        detail = str(error)
        for argument, flag in _FLAGS.items():
            detail = detail.replace(argument, flag)
        if not isinstance(error, Error) and error.filename:
            detail = f"{os.fsdecode(error.filename)!r}: {error.strerror}"
        problem = {"title": type(error).__name__, "detail": detail}
        typer.echo(json.dumps(problem) if as_json else f"fartensor {command}: {detail}", err=True)
        raise typer.Exit(NO_SERVER if isinstance(error, UnavailableError) else status) from None


def show_json(document: object) -> None:
    typer.echo(json.dumps(document))


def show_table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns with two spaces between them. A head that starts with `>` aligns to the right."""
    lines = [[head.lstrip(">") for head in heads], *[list(map(str, row)) for row in rows]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, heads, widths, strict=True)
        padded = [x.rjust(n) if head.startswith(">") else x.ljust(n) for x, head, n in cells]
        typer.echo("  ".join(padded).rstrip())
