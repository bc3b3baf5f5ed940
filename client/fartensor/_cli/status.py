"""`fartensor status`."""

from datetime import timedelta
from typing import Any

import typer
from google.protobuf.message import Message

from fartensor._cli.remote import DEFAULT_URL, AsJson, Token, Url, connected, show_json, show_table
from fartensor_protos.sizes import format_size
from fartensor_protos.v1 import service_pb2 as pb


def status(url: Url = DEFAULT_URL, token: Token = None, as_json: AsJson = False) -> None:
    """Show a server's devices, sessions and store."""
    with connected("status", url, token, as_json) as session:
        now = session._ask(pb.Request(status=pb.Request.Empty())).status
    if as_json:
        return show_json(_plain(now))
    typer.echo(f"fartensor {now.version} at {session.url}, up for {_time(now.uptime_seconds)}\n")
    show_table(
        ("DEVICE", ">USED", ">LIMIT", "DESCRIPTION"),
        [
            (x.name, format_size(x.memory_used), format_size(x.memory_limit), x.description)
            for x in now.devices
        ],
    )
    typer.echo()
    if now.sessions:
        heads = ("SESSION", "FROM", "STATE", ">AGE", ">OPS", ">TENSORS", ">MEMORY")
        show_table(heads, list(map(_session_row, now.sessions)))
    else:
        typer.echo("No sessions.")
    store = now.store
    where = "in memory only"
    if store.durable:
        where = f"on disk, with {format_size(store.nbytes_loaded)} loaded"
    return typer.echo(f"\n{store.tensors} stored: {format_size(store.nbytes)} {where}.")


def _session_row(x: pb.Status.Session) -> tuple[object, ...]:
    state = "connected" if x.connected else "away"
    return x.number, x.peer, state, _time(x.age_seconds), x.ops, x.tensors, format_size(x.nbytes)


def _time(seconds: float) -> str:
    return str(timedelta(seconds=int(seconds)))


def _plain(value: Any) -> Any:
    """A message as `GET /v1/status` gives it. Protobuf's own JSON makes strings of the counts."""
    if isinstance(value, Message):
        return {x.name: _plain(getattr(value, x.name)) for x in value.DESCRIPTOR.fields}
    return value if isinstance(value, str | int | float) else list(map(_plain, value))
