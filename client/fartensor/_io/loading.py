"""`load`: tensors from a file on this machine."""

from __future__ import annotations

import errno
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
from fartensor._io.file_access import PATH_TYPES, File, name_of, reading, size_left
from fartensor._io.file_transfer import upload
from fartensor._io.mapped import MappedArray, OpenFile, OwnFiles
from fartensor._io.remarks import remarks
from fartensor._link.sites import known_as
from fartensor._numpy.creation import DeviceLike
from fartensor_formats import csv, gzipped, json, npy, npz, safetensors, shards
from fartensor_formats.advice import Spell
from fartensor_formats.conversion import converted
from fartensor_formats.detect import detect
from fartensor_formats.parts import boxes, contents
from fartensor_formats.parts.sources import Source
from fartensor_formats.parts.zarr_arrays import DOCUMENTS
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
    `allow_pickle` and `fix_imports` say.

    HDF5, a Zarr group and Parquet give a dict of their numeric datasets, arrays or columns. With
    `mmap_mode="r"` and a path, a binary format but `.npz` gives `MappedArray`s in place of
    tensors, which read only what is indexed. With "c", the tensor is a copy.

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
        if isinstance(file, PATH_TYPES):
            wants_parts = mmap_mode in ("r", "readonly") and (
                os.path.isfile(label) or os.path.isdir(label)
            )
            if wants_parts and (mapped := _mapped(label, device, options, key)) is not None:
                return mapped
            if os.path.isdir(label):
                return load_folder(label, device, options, key, None)
        stream = opened.enter_context(reading(file))
        value, table = load_stream(stream, device, options, _as_keyword, key, None)
        if isinstance(value, NpzFile):
            value._adopt(label, opened.pop_all())  # noqa: SLF001
    if table and (said := remarks(table.skipped, bool(table.columns))):
        warnings.warn(f"load: {label}: skipped {said}", stacklevel=2)
    return value


def load_stream(
    stream: IO[bytes],
    device: DeviceLike,
    options: csv.Options,
    spell: Spell,
    key: str | None,
    option: str | None,
) -> Loaded:
    """`load` without its warning or the file's name. An `NpzFile` needs `stream` to stay open.

    Of a file with named tensors, only that of `key` is loaded, if it is given. A caller that needs
    one tensor in any case says by which `option` its user gives a key.
    """
    choose = None
    if option or key is not None:
        choose = partial(safetensors.chosen_name, key=key, option=option or "key=")
    reader = Reader(stream, size_left(stream))
    if other := contents.library_format(reader):
        _check_options(options, other)
        with ExitStack() as opened:
            found = contents.by_library(other, stream, opened)
            return Loaded(_upload_contents(found, device, options.dtype, key, option))
    if compressed := gzipped.is_gzipped(reader):
        reader = gzipped.inflated(reader)
    kind = detect(reader, options.encoding)
    _check_options(options, kind)
    document = json.parse(reader.peek(sys.maxsize), options.encoding) if kind == "json" else None
    index = shards.index_in(document)
    if key is not None and index is None and kind not in ("npz", "safetensors"):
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


def load_folder(
    path: str, device: DeviceLike, options: csv.Options, key: str | None, option: str | None
) -> Any:
    """As `load_stream`, for Zarr."""
    if not any(os.path.exists(os.path.join(path, x)) for x in DOCUMENTS):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    _check_options(options, "Zarr")
    return _upload_contents(contents.of_zarr(OwnFiles(), path), device, options.dtype, key, option)


def _upload_contents(
    found: contents.Contents,
    device: DeviceLike,
    dtype: DType | None,
    key: str | None,
    option: str | None,
) -> Any:
    place = connections.resolve_device(device)
    return _for_each(
        found,
        key,
        option,
        lambda x: _upload_array(x.payload(boxes.whole(x.spec.shape)), False, place, dtype),
    )


def _mapped(path: str, device: DeviceLike, options: csv.Options, key: str | None) -> Any:
    """None if the file is to be loaded as without an `mmap_mode`."""
    file = OpenFile(path)
    found = contents.of_path(OwnFiles(), path, file.opened, options.encoding)
    if isinstance(found, Reader) or (not isinstance(found, Source) and found.is_archive):
        return None
    _check_options(options, "binary")
    place = connections.resolve_device(device)
    return _for_each(found, key, None, lambda x: MappedArray(file, x, place, options.dtype))


def _for_each(
    found: contents.Contents, key: str | None, option: str | None, make: Callable[[Source], Any]
) -> Any:
    if isinstance(found, Source) or option or key is not None or found.is_lone:
        return make(contents.chosen(found, key, option or "key="))
    return {name: make(source) for name, source in contents.everything(found).items()}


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
