"""What the commands that talk to a server share: their options, their output, their exit codes."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from inspect import Signature, signature
from typing import Annotated, Any

import typer

from fartensor._core.session import Session
from fartensor._display.markup import text_table
from fartensor._link.endpoint import Endpoint, Metadata
from fartensor._link.transport import Transport
from fartensor_protos.errors import Error, UnavailableError
from fartensor_protos.rpc import DEFAULT_PORT

REFUSED, NO_SERVER = 1, 3  # 2 is for a mistake in the command line.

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


@dataclass
class Remote:
    """A command's name, and the options that all of them have."""

    command: str
    url: Url = f"grpc://127.0.0.1:{DEFAULT_PORT}"
    token: Token = field(default=None, repr=False)
    ca_cert: CaCert = None
    insecure: Insecure = False
    as_json: AsJson = False

    @contextmanager
    def connected(self, metadata: Metadata = ()) -> Iterator[Session]:
        """A session. Any error ends the command with one line on standard error."""
        status = NO_SERVER
        try:
            endpoint = Endpoint(self.url, self.token, self.ca_cert, metadata, self.insecure or None)
            with closing(Session(Transport(endpoint, _RECONNECT_SECONDS))) as session:
                status = REFUSED
                yield session
        except BrokenPipeError:
            raise  # As from `fartensor ls | head`, which Typer ends quietly.
        except (Error, OSError) as error:
            typer.echo(self._complaint(error), err=True)
            raise typer.Exit(NO_SERVER if isinstance(error, UnavailableError) else status) from None

    def _complaint(self, error: Error | OSError) -> str:
        detail = str(error)
        for argument, flag in _FLAGS.items():
            detail = detail.replace(argument, flag)
        if not isinstance(error, Error) and error.filename:
            detail = f"{os.fsdecode(error.filename)!r}: {error.strerror}"
        problem = {"title": type(error).__name__, "detail": detail}
        return json.dumps(problem) if self.as_json else f"fartensor {self.command}: {detail}"


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """For Typer, put the options of a `Remote` in place of the first parameter."""
    _, *own = signature(function).parameters.values()
    _, *shared = signature(Remote).parameters.values()

    @wraps(function)
    def command(**given: Any) -> None:
        function(Remote(function.__name__, *[given.pop(x.name) for x in shared]), **given)

    vars(command)["__signature__"] = Signature([*own, *shared])
    return command


def show_json(document: object) -> None:
    typer.echo(json.dumps(document))


def show_table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    typer.echo("\n".join(text_table(heads, rows)))
