"""`fartensor ls`, `put`, `get` and `rm`."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import PurePath
from typing import IO, Annotated, Any, Literal, cast

import typer
from tqdm import tqdm

from fartensor._cli.remote import Remote, show_json, show_table
from fartensor._core.connections import resolve_device
from fartensor._core.store import StoredTensor
from fartensor._io.file_access import reading, size_left, writing
from fartensor._io.loading import load_folder, load_stream
from fartensor._io.saving import save
from fartensor._link.progress import hidden
from fartensor_formats import csv
from fartensor_protos.errors import about
from fartensor_protos.names import new_name
from fartensor_protos.sizes import format_size

_STANDARD = "-"
_PROGRESS_DELAY_SECONDS = 0.2

Name = Annotated[str, typer.Argument(help="Its name in the store.")]


class Format(StrEnum):
    npy = "npy"
    npz = "npz"
    safetensors = "safetensors"
    csv = "csv"
    json = "json"


def _for_csv(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="CSV, where the file is ambiguous")


def ls(
    remote: Remote,
    prefix: Annotated[str, typer.Argument(help="Only names that start with this.")] = "",
    shared: Annotated[
        bool, typer.Option("--shared", help="Those that others share with you.")
    ] = False,
) -> None:
    """List the stored tensors."""
    with remote.connected() as session:
        found = session.store.list(prefix, shared=shared)
    if remote.as_json:
        show_json({"tensors": list(map(_described, found))})
    elif found:
        show_table(
            ("NAME", "SHAPE", "DTYPE", "DEVICE", ">SIZE"),
            [(x.name, x.shape, x.dtype, x.device, format_size(x.nbytes)) for x in found],
        )


def put(
    remote: Remote,
    name: Name,
    file: Annotated[
        str, typer.Argument(help="In any format that `load` reads; - for standard input.")
    ],
    dtype: Annotated[str | None, typer.Option(help="Convert to this, such as float32.")] = None,
    device: Annotated[str | None, typer.Option(help="Default: the server's first.")] = None,
    key: Annotated[str | None, typer.Option(help="Which tensor, if the file has several.")] = None,
    delimiter: Annotated[str | None, _for_csv("comma, semicolon, tab, space or pipe.")] = None,
    decimal: Annotated[str | None, _for_csv("point or comma.")] = None,
    thousands: Annotated[str | None, _for_csv("point, comma, space or none.")] = None,
    header: Annotated[bool | None, _for_csv("Whether the first row names the columns.")] = None,
    skip_rows: Annotated[int | None, _for_csv("Lines to skip at the top.")] = None,
    columns: Annotated[str | None, _for_csv("Which to keep, as 1,3-5 or by name.")] = None,
    encoding: Annotated[str | None, _for_csv("Such as cp1252.")] = None,
    missing: Annotated[str | None, _for_csv("More markers of no value, as in -,-999.")] = None,
    empty_rows: Annotated[str | None, _for_csv("missing or skip.")] = None,
) -> None:
    """Store a file's tensor under a name. The file's content decides its format."""
    with remote.connected() as session:
        name = new_name(name)
        options = csv.Options(
            dtype=cast(Any, dtype),
            delimiter=delimiter,
            decimal=decimal,
            thousands=thousands,
            header=header,
            skip_rows=skip_rows,
            columns=columns,
            encoding=encoding,
            missing=missing,
            empty_rows=empty_rows,
        )
        place = resolve_device(device, session)
        with about(repr(file)):
            if file != _STANDARD and os.path.isdir(file):
                tensor, table = load_folder(file, place, options, key, "--key"), None
            else:
                with (
                    reading(sys.stdin.buffer if file == _STANDARD else file) as stream,
                    _progress(stream, "read", name, size_left(stream)) as watched,
                ):
                    tensor, table = load_stream(watched, place, options, _as_flag, key, "--key")
        session.store[name] = tensor
    stored = StoredTensor(name, tensor.shape, tensor.dtype, place.name, tensor.nbytes)
    if remote.as_json:
        return show_json(_described(stored) | (table.report() if table else {}))
    for row, reason, text in table.skipped if table else ():
        typer.echo(f"skipped row {row} ({reason}): {text!r}", err=True)
    if table and table.missing:
        typer.echo(f"cells with no value, read as NaN: {table.missing}", err=True)
    return typer.echo(_summary(stored))


def get(
    remote: Remote,
    name: Name,
    file: Annotated[str, typer.Argument(help="Where to write it; - for standard output.")],
    format: Annotated[
        Format | None, typer.Option(help="Default: by the suffix; with none, npy.")
    ] = None,
) -> None:
    """Write a stored tensor to a file. If that fails, a file that was there stays as it was."""
    suffix = PurePath(file).suffix.lstrip(".").lower()
    chosen = format or Format.__members__.get(suffix or Format.npy)
    if chosen is None:
        raise typer.BadParameter(f"the suffix {suffix!r} names no format; give --format")
    binary = chosen not in (Format.csv, Format.json)
    if file == _STANDARD and (remote.as_json or (binary and sys.stdout.isatty())):
        raise typer.BadParameter("to print the values, give --format csv or --format json")
    with remote.connected() as session:
        tensor = session.store[name]
        with (
            writing(sys.stdout.buffer if file == _STANDARD else file) as stream,
            _progress(stream, "write", name, tensor.nbytes if binary else None) as watched,
        ):
            named = chosen in (Format.npz, Format.safetensors)
            save(watched, {name: tensor} if named else tensor, format=chosen.value)
    stored = StoredTensor(name, tensor.shape, tensor.dtype, tensor.device.name, tensor.nbytes)
    if remote.as_json:
        show_json(_described(stored) | {"file": file, "format": chosen})
    elif file != _STANDARD and os.path.isfile(file):
        typer.echo(_summary(stored))


def rm(
    remote: Remote, names: Annotated[list[str], typer.Argument(help="Names in the store.")]
) -> None:
    """Delete stored tensors. If one of the names is not there, none is deleted."""
    names = list(dict.fromkeys(names))
    with remote.connected() as session:
        for name in names:
            if name not in session.store:
                session.store.describe(name)  # It raises, with the reason.
        for name in names:
            del session.store[name]
    if remote.as_json:
        show_json({"deleted": names})


@contextmanager
def _progress(
    stream: IO[bytes], method: Literal["read", "write"], name: str, total: int | None
) -> Iterator[IO[bytes]]:
    """The stream, with a bar on standard error if that is a terminal."""
    bar: dict[str, Any] = {"desc": name, "leave": False, "delay": _PROGRESS_DELAY_SECONDS}
    if not sys.stderr.isatty():
        yield stream
        return
    with hidden(), tqdm.wrapattr(stream, method, total, **bar) as watched:
        yield cast(IO[bytes], watched)


def _as_flag(option: str, value: str) -> str:
    if option == "header":
        return "--header" if value == "true" else "--no-header"
    return f"--{option.replace('_', '-')} {shlex.quote(value)}"


def _described(stored: StoredTensor) -> dict[str, object]:
    return stored._asdict() | {"dtype": stored.dtype.name}


def _summary(x: StoredTensor) -> str:
    return f"{x.name}: {x.dtype} {x.shape} on {x.device}, {format_size(x.nbytes)}"
