"""`fartensor status`."""

from datetime import timedelta
from typing import Annotated, Literal

import typer

from fartensor._cli.remote import Remote, show_json, show_table
from fartensor._core.session import link_of
from fartensor_protos import rpc
from fartensor_protos.messages import plain
from fartensor_protos.sizes import format_size
from fartensor_protos.v1 import service_pb2 as pb

# With this a session opens even at the limit of sessions, which is when one has to be ended.
_SPARE = ((rpc.SPARE, "1"),)


def status(
    remote: Remote,
    end: Annotated[
        int | None, typer.Option(help="First end the session with this number.", min=1, max=1 << 62)
    ] = None,
) -> None:
    """Show a server's devices, and what you hold there. An admin sees what everyone does."""
    with remote.connected(_SPARE) as session:
        if end is not None:
            link_of(session).ask(pb.Request(end_session=end))
        now = link_of(session).ask(pb.Request(status=pb.Request.Empty())).status
    if remote.as_json:
        return show_json(plain(now))
    typer.echo(f"fartensor {now.version} at {session.url}, up for {_time(now.uptime_seconds)}\n")
    show_table(
        ("DEVICE", ">USED", ">LIMIT", "DESCRIPTION"),
        [
            (x.name, format_size(x.memory_used), format_size(x.memory_limit), x.description)
            for x in now.devices
        ],
    )
    typer.echo()
    heads: tuple[str, ...] = ("USER", *[f">{x.name.upper()}" for x in now.devices], ">STORED")
    show_table(heads, [_user_row(user, now) for user in now.users])
    typer.echo()
    if now.sessions:
        heads = ("SESSION", "USER", "FROM", "STATE", ">AGE", ">OPS", ">TENSORS", ">MEMORY")
        show_table(heads, list(map(_session_row, now.sessions)))
    else:
        typer.echo("No sessions.")
    store = now.store
    where = "in memory only"
    if store.durable:
        where = f"on disk, with {format_size(store.nbytes_loaded)} loaded"
    size = format_size(store.nbytes)
    return typer.echo(f"\n{now.user} has {store.tensors} stored: {size} {where}.")


def _session_row(x: pb.Status.Session) -> tuple[object, ...]:
    state = "ending" if x.ending else x.request or ("connected" if x.connected else "away")
    state += f", in {x.running}" * bool(x.running)
    held = x.ops, x.tensors, format_size(x.nbytes)
    return x.number, x.user, x.peer, state, _time(x.age_seconds), *held


def _user_row(x: pb.Status.User, now: pb.Status) -> tuple[object, ...]:
    def share(used: int, quota: Literal["memory_quota", "disk_quota"]) -> str:
        return format_size(used) + (f" of {format_size(getattr(x, quota))}" * x.HasField(quota))

    memory = [share(x.memory_used[device.name], "memory_quota") for device in now.devices]
    return x.name + " (admin)" * x.admin, *memory, share(x.disk_used, "disk_quota")


def _time(seconds: float) -> str:
    return str(timedelta(seconds=int(seconds)))
