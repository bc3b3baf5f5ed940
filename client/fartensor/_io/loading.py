"""`load`: tensors from a file on this machine."""

from __future__ import annotations

import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from fartensor._core import connections
from fartensor._core.session import Device
from fartensor._core.tensor import Tensor
from fartensor._io.file_access import File, name_of, reading, size_left
from fartensor._io.file_transfer import upload
from fartensor._link.sites import known_as
from fartensor._numpy.creation import DeviceLike
from fartensor_formats import csv, gzipped, json, npy, npz, safetensors, shards
from fartensor_formats.advice import Spell
from fartensor_formats.conversion import converted
from fartensor_formats.detect import detect
from fartensor_formats.payload import Payload
from fartensor_formats.reader import Reader
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import (
    ArgumentError,
    FormatError,
    HandleError,
    NotFoundError,
    about,
    quote,
)

# What the reader skips for these reasons is no loss, so a notebook need not hear of it.
_UNREMARKABLE = {"blank", "header", "sep", "skip_rows"}
_MOST_REMARKS = 3

_JSON_OPTIONS = {"dtype", "encoding", "missing"}
_PICKLE_ENCODINGS = ("ascii", "iso8859-1")  # What NumPy's callers pass for any file.


class Loaded(NamedTuple):
    value: Any
    """What `load` gives."""
    table: csv.Table | None = None
    """For CSV, the reader's report. Its payload is spent."""


def load(
    file: File,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str | None = None,
    *,
    device: DeviceLike = None,
    dtype: Any = None,
    key: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    columns: str | None = None,
    missing: str | Sequence[str | float] | None = None,
    empty_rows: str | None = None,
) -> Any:
    """A `Tensor` from `.npy`, CSV or JSON, an `NpzFile` from `.npz`, a dict from safetensors.

    The content decides the format, which may be gzip-compressed, and is streamed to `device`. A
    safetensors file that `save` made of one tensor gives that tensor, and a sharded checkpoint's
    index the tensors of all its shards. `key` picks one tensor of several. `dtype` converts the
    values, and refuses one that it cannot hold. Pickled content is always refused, whatever
    `allow_pickle` and `fix_imports` say. With an `mmap_mode` of "r" or "c", the tensor is a copy.

    CSV gives a matrix, of float64 by default. `encoding`, `delimiter`, `decimal`, `thousands`,
    `header`, `skip_rows`, `empty_rows` and `columns` (such as "1,3-5", counted from 1, or header
    names) are worked out unless they are given; where a file is ambiguous, the error says which to
    give. If more than a header and blank lines was left out, a warning says what. `missing` names
    more markers of a missing value, such as `["-", -999]`, in CSV or JSON.
    """
    label = name_of(file)
    with about(label), ExitStack() as opened:
        if mmap_mode not in (None, "r", "c", "readonly", "copyonwrite"):
            raise ArgumentError(
                f"mmap_mode must be None, 'r' or 'c', not {quote(mmap_mode)}: "
                "writes to a tensor cannot reach the file, so save it afterwards"
            )
        options = csv.Options(
            dtype=dtype,
            delimiter=delimiter,
            decimal=decimal,
            thousands=thousands,
            header=header,
            skip_rows=skip_rows,
            columns=columns,
            missing=missing,
            empty_rows=empty_rows,
            encoding=None if encoding == "bytes" else encoding,  # NumPy's, for old pickles.
        )
        stream = opened.enter_context(reading(file))
        choose = None if key is None else partial(safetensors.chosen_name, key=key, option="key=")
        value, table = load_stream(stream, device, options, _as_keyword, choose, key is not None)
        if isinstance(value, NpzFile):
            value._adopt(label, opened.pop_all())  # noqa: SLF001
    if table and (remarks := _remarks(table)):
        warnings.warn(f"load: {label}: skipped {remarks}", stacklevel=2)
    return value


def load_stream(
    stream: IO[bytes],
    device: DeviceLike,
    options: csv.Options,
    spell: Spell,
    choose: Callable[[list[str]], str] | None,
    needs_names: bool,
) -> Loaded:
    """`load` without its warning or the file's name. An `NpzFile` needs `stream` to stay open.

    Of a file with named tensors, only the one that `choose` picks is loaded, if that is given.
    With `needs_names`, any other file is refused.
    """
    reader = Reader(stream, size_left(stream))
    if compressed := gzipped.is_gzipped(reader):
        reader = gzipped.inflated(reader)
    kind = detect(reader, options.encoding)
    _check_options(options, kind)
    document = json.parse(reader.peek(sys.maxsize), options.encoding) if kind == "json" else None
    index = shards.index_in(document)
    if needs_names and index is None and kind not in ("npz", "safetensors"):
        raise ArgumentError(f"it is {kind}, whose tensor has no name, so a key does not apply")
    place, dtype = connections.resolve_device(device), options.dtype
    match kind:
        case "csv":
            table = csv.read(reader, options, spell, place.memory_limit)
            return Loaded(_upload_array(table.payload, False, place, None), table)
        case "json" if index is not None:
            _check_options(replace(options, encoding=None), "safetensors")
            if not choose:
                return Loaded(_load_shards(stream, index, place, dtype))
            name = choose(list(index))
            return Loaded(_load_shards(stream, {name: index[name]}, place, dtype)[name])
        case "json":
            array = json.read(document, dtype, place.dtypes, options.markers, spell)
            return Loaded(_upload_array(Payload.of(array), False, place, None))
        case "npy":
            return Loaded(_upload_array(*npy.read(reader), place, dtype))
        case "npz":
            if compressed:
                raise FormatError("a .npz cannot be read through gzip; decompress it first")
            archive = NpzFile(npz.Index(stream), place, dtype)
            return Loaded(archive[choose(archive.files)] if choose else archive)
        case "safetensors":
            payloads, metadata = safetensors.read(reader, choose and (lambda x: [choose(x)]))
            tensors = _upload_named(payloads, place, dtype)
            if choose:
                return Loaded(next(iter(tensors.values())))
            return Loaded(safetensors.unwrapped(tensors, metadata))


def _check_options(options: csv.Options, kind: str) -> None:
    for name, value in vars(options).items():
        applies = kind == "csv" or name == "dtype" or (kind == "json" and name in _JSON_OPTIONS)
        if not (applies or value is None or (name == "encoding" and value in _PICKLE_ENCODINGS)):
            formats = "CSV and JSON" if name in _JSON_OPTIONS else "CSV"
            raise ArgumentError(f"{name} is an option for {formats}, and this file is {kind}")


def _load_shards(
    index_file: IO[bytes], index: dict[str, str], device: Device, dtype: DType | None
) -> dict[str, Tensor]:
    """Every shard is checked before any data is sent."""
    if not os.path.isfile(path := name_of(index_file)):
        raise FormatError("it is the index of a sharded checkpoint; give its path, to find them by")
    payloads: dict[str, Payload] = {}
    with ExitStack() as opened:
        for shard in dict.fromkeys(index.values()):
            stream = opened.enter_context(reading(shards.locate(Path(path), shard)))
            with about(quote(shard)):
                names = [name for name, file in index.items() if file == shard]
                payloads |= _read_shard(Reader(stream, size_left(stream)), names)
        tensors = _upload_named(payloads, device, dtype)
    return {name: tensors[name] for name in index}


def _read_shard(reader: Reader, names: list[str]) -> dict[str, Payload]:
    if (kind := detect(reader)) != "safetensors":
        raise FormatError(f"it is {'a zip archive' if kind == 'npz' else kind}, not safetensors")
    payloads, _ = safetensors.read(reader, lambda _: names)
    if absent := [name for name in names if name not in payloads]:
        raise FormatError(f"it lacks {quote(absent[0])}, which the index says it has")
    return payloads


class NpzFile(Mapping[str, Tensor]):
    """An open `.npz` archive, from `load`. As in NumPy, each lookup reads its array anew."""

    __module__ = "fartensor"

    def __init__(self, index: npz.Index, device: Device, dtype: DType | None) -> None:
        self.files = list(index.members)
        """The names of the arrays."""
        self._index = index
        self._device = device
        self._dtype = dtype
        self._label = "the archive"
        self._opened = ExitStack()
        self._close = weakref.finalize(self, self._opened.close)

    def _adopt(self, label: str, opened: ExitStack) -> None:
        """Take the file's name for messages, and the duty to close it."""
        self._label = label
        self._opened.push(opened)

    @known_as("load")
    def __getitem__(self, name: str) -> Tensor:
        with about(f"{self._label}: {quote(name)}"):
            if not self._close.alive:
                raise HandleError("the archive is closed")
            if (member := self._index.find(name)) is None:
                raise NotFoundError(f"there is no such array; there are {quote(self.files)}")
            with self._index.open(member) as (payload, transposed):
                return _upload_array(payload, transposed, self._device, self._dtype)

    def __contains__(self, name: object) -> bool:
        return self._index.find(name) is not None  # Mapping's own would upload the array.

    def __iter__(self) -> Iterator[str]:
        return iter(self._index.members)

    def __len__(self) -> int:
        return len(self._index.members)

    def close(self) -> None:
        """Close the file, if `load` opened it. Tensors already read stay valid."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<NpzFile of {quote(self.files)}>"


def _upload_array(
    payload: Payload, transposed: bool, device: Device, dtype: DType | None
) -> Tensor:
    (tensor,) = upload([_as(dtype, payload, transposed)], device)
    return tensor.T if transposed else tensor


def _upload_named(
    payloads: dict[str, Payload], device: Device, dtype: DType | None
) -> dict[str, Tensor]:
    uploaded = upload((_as(dtype, x) for x in payloads.values()), device)
    return dict(zip(payloads, uploaded, strict=True))


def _as(dtype: DType | None, payload: Payload, transposed: bool = False) -> Payload:
    return payload if dtype is None else converted(payload, dtype, transposed)


def _as_keyword(option: str, value: str) -> str:
    literal = value.capitalize() if option in ("header", "skip_rows") else repr(value)
    return f"{option}={literal}"


def _remarks(table: csv.Table) -> str:
    # Under a header, a column with no name and no values is surely no data.
    quiet = _UNREMARKABLE | ({"margin"} if table.columns else set())
    remarks = [_remark(*x) for x in table.skipped if x.reason not in quiet]
    return ", ".join(remarks[:_MOST_REMARKS]) + (" and more" if remarks[_MOST_REMARKS:] else "")


def _remark(row: int, reason: str, text: str) -> str:
    match reason:
        case "margin":
            return f"the empty {text}"
        case "index":
            return f"the index in {text}"
    return f"the {reason} {quote(text)} in row {row}"
