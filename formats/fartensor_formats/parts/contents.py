"""Tells a file's format, and gives its arrays. Only headers are read, except of text."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO, Literal, TypeAlias

from fartensor_formats import json, npy, npz, safetensors, shards
from fartensor_formats.detect import detect, signed_format
from fartensor_formats.gzipped import is_gzipped
from fartensor_formats.parts import hdf5, parquet, strided, zarr_arrays
from fartensor_formats.parts.sources import Files, Named, Source, refusing_damage
from fartensor_formats.reader import Reader
from fartensor_protos.errors import ArgumentError, FormatError, about, quote
from fartensor_protos.limits import MAX_METADATA_BYTES

Contents: TypeAlias = Source | Named

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_STARTS = (0, 512, 1024, 2048, 4096)  # It may follow a block of the user's, as MATLAB's does.
_PARQUET = b"PAR1\x15"  # With the start of a Thrift struct, since "PAR1" may head a column of CSV.


def library_format(reader: Reader) -> Literal["HDF5", "Parquet"] | None:
    """None of the data is consumed."""
    if signed_format(reader.peek(10)):
        return None
    head = reader.peek(_HDF5_STARTS[-1] + len(_HDF5))
    if any(head.startswith(_HDF5, start) for start in _HDF5_STARTS):
        return "HDF5"
    return "Parquet" if head.startswith(_PARQUET) else None


def by_library(kind: str, stream: IO[bytes], opened: ExitStack) -> Named:
    if not stream.seekable():
        raise FormatError(f"it is {kind}, which cannot be read without seeking")
    with refusing_damage():
        return hdf5.read(stream, opened) if kind == "HDF5" else parquet.read(stream)


def of_zarr(files: Files, path: str) -> Contents:
    with refusing_damage():
        return zarr_arrays.read(files, path)


def of_path(files: Files, path: str, opened: ExitStack, encoding: str | None) -> Contents | Reader:
    """Its arrays, good while `opened` is. Text or gzip has no parts, and gives a reader."""
    if files.is_folder(path):
        return of_zarr(files, path)
    stream = opened.enter_context(files.open(path))
    with refusing_damage():
        reader = _reader(stream)
        if is_gzipped(reader):
            return reader
        if kind := library_format(reader):
            return by_library(kind, stream, opened)
        match detect(reader, encoding):
            case "npy":
                return _npy(stream, _reader(stream))
            case "npz":
                return _npz(npz.Index(stream), opened)
            case "safetensors":
                return _safetensors(stream)
            case "json" if b'"weight_map"' in (text := reader.peek(MAX_METADATA_BYTES)):
                if (index := shards.index_in(json.parse(text, encoding))) is not None:
                    return _sharded(files, path, index, opened)
    return reader


def chosen(contents: Contents, key: str | None, option: str) -> Source:
    """The array of that name; with none, the only one. `option` is how a user gives a key."""
    if isinstance(contents, Source):
        if key is not None:
            raise ArgumentError("its tensor has no name, so a key does not apply")
        return contents
    with refusing_damage():
        name = safetensors.chosen_name(contents.names(), None, option) if key is None else key
        with about(quote(name)):
            found = contents.find(name)
        if found is None:
            known = quote(contents.names())
            raise ArgumentError(f"it has no {quote(name)}, but {known}; choose one with {option}")
    return found


def everything(contents: Named) -> dict[str, Source]:
    with refusing_damage():
        return {name: chosen(contents, name, "a key") for name in contents.names()}


def _reader(stream: IO[bytes]) -> Reader:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return Reader(stream, size)


def _npy(stream: IO[bytes], reader: Reader) -> Source:
    spec, stored, transposed = npy.read_header(reader)
    return strided.source(stream, stream.tell(), spec, stored, transposed)


def _npz(index: npz.Index, opened: ExitStack) -> Named:
    def find(name: str) -> Source | None:
        if (member := index.find(name)) is None:
            return None
        stream = opened.enter_context(index.stream(member))
        return _npy(stream, Reader(stream, member.file_size))

    return Named(lambda: list(index.members), find, is_archive=True)


def _safetensors(stream: IO[bytes]) -> Named:
    entries, metadata = safetensors.read_entries(_reader(stream))
    start = stream.tell()

    def find(name: str) -> Source | None:
        if name not in entries:
            return None
        if isinstance(spec := entries[name].spec, Exception):
            raise spec
        return strided.source(stream, start + entries[name].start, spec, spec.dtype, False)

    return Named(lambda: list(entries), find, is_lone=safetensors.is_lone(entries, metadata))


def _sharded(files: Files, path: str, index: dict[str, str], opened: ExitStack) -> Named:
    finders: dict[str, Callable[[str], Source | None]] = {}

    def find(name: str) -> Source | None:
        if (shard := index.get(name)) is None:
            return None
        with about(quote(shard)):
            if shard not in finders:
                stream = opened.enter_context(files.open(files.shard(path, shard)))
                finders[shard] = _safetensors(stream).find
            if (found := finders[shard](name)) is None:
                raise FormatError("it lacks the tensor, which the index says it has")
        return found

    return Named(lambda: list(index), find)
