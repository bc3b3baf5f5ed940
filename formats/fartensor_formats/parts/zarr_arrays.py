"""Zarr 2 and 3, through its library, which is handed each file and opens none itself."""

import json
import os
from collections.abc import Iterator
from math import prod
from typing import Any

from fartensor_formats.detect import pickled
from fartensor_formats.parts.boxes import as_slices
from fartensor_formats.parts.sources import Files, Named, Source, library
from fartensor_formats.reader import checked_spec
from fartensor_protos import limits
from fartensor_protos.dtypes import as_dtype
from fartensor_protos.errors import FormatError, LimitError, UnsupportedError, quote

DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
_CHUNKS_AT_ONCE = 10  # The library's default.

# Those that only transform numbers. Others, such as "pickle", could run code.
_CODECS = frozenset({
    "adler32", "astype", "bitround", "blosc", "bytes", "bz2", "crc32", "crc32c", "delta",
    "fixedscaleoffset", "fletcher32", "gzip", "lz4", "lzma", "packbits", "quantize",
    "sharding_indexed", "shuffle", "transpose", "zlib", "zstd",
})  # fmt: skip


def read(files: Files, root: str) -> Source | Named:
    zarr = library("zarr", "Zarr")

    def node(key: str) -> Any:
        folder = _Folder(files, "/".join([root, *filter(None, key.split("/"))]), zarr)
        store = zarr.storage.MemoryStore(folder, read_only=True)
        if not (document := next((x for x in DOCUMENTS if folder.get(x)), None)):
            return None
        if document == ".zgroup" or folder.document(document).get("node_type") == "group":
            return folder
        array = zarr.open_array(store, mode="r", zarr_format=2 if document == ".zarray" else 3)
        size = prod(array.shards or array.chunks)
        index = 16 * size // max(prod(array.chunks), 1)  # A shard has two words for each chunk.
        folder.room = 2 * size * array.dtype.itemsize + index + limits.MIB
        return array

    def names(key: str = "", depth: int = 0) -> Iterator[str]:
        if depth > limits.MAX_RANK:
            raise LimitError(f"its groups are nested more than {limits.MAX_RANK} deep")
        for entry in files.listdir(f"{root}/{key}"):
            if entry.endswith("/"):
                try:
                    found = node(key + entry)
                except UnsupportedError:  # As of strings.
                    continue
                if isinstance(found, _Folder):
                    yield from names(key + entry, depth + 1)
                elif found is not None and found.dtype.kind in "biufc":
                    yield key + entry[:-1]

    def find(key: str) -> Source | None:
        found = node(key)
        return None if found is None or isinstance(found, _Folder) else _source(found)

    if (top := node("")) is None:
        raise FormatError("it is a folder, and not one of Zarr")
    return Named(lambda: list(names()), find) if isinstance(top, _Folder) else _source(top)


def _source(array: Any) -> Source:
    spec, chunk = checked_spec(array.shape, as_dtype(array.dtype)), array.shards or array.chunks
    count = prod([-(-length // step) for length, step in zip(spec.shape, chunk, strict=True)])
    overhead = 2 * min(count, _CHUNKS_AT_ONCE) * prod(chunk) * spec.dtype.itemsize
    return Source(spec, lambda box: array[as_slices(box)], chunk, overhead)


class _Folder:
    """A node's files, as the mapping that a `MemoryStore` reads."""

    def __init__(self, files: Files, path: str, zarr: Any) -> None:
        self.room = limits.MAX_METADATA_BYTES
        """The largest that a file may be."""
        self._files, self._path = files, path
        self._buffer = zarr.core.buffer.cpu.Buffer.from_bytes
        self._documents: dict[str, bytes | None] = {}

    def __getitem__(self, name: str) -> Any:
        if (data := self.get(name)) is None:
            raise KeyError(name)
        return self._buffer(data)

    def get(self, name: str) -> bytes | None:
        if name not in DOCUMENTS:
            return self._read(name)
        if name not in self._documents:  # Read once, so that what is used is what was checked.
            if data := self._read(name):
                _check_codecs(json.loads(data))
            self._documents[name] = data
        return self._documents[name]

    def document(self, name: str) -> Any:
        return json.loads(self.get(name) or b"")

    def _read(self, name: str) -> bytes | None:
        try:
            with self._files.open(f"{self._path}/{name}") as file:
                if (size := file.seek(0, os.SEEK_END)) > self.room:
                    raise FormatError(f"its file {quote(name)} is too large, at {size} bytes")
                file.seek(0)
                return file.read(size)
        except (FileNotFoundError, NotADirectoryError):
            return None


def _check_codecs(node: Any) -> None:
    for field in ("compressor", "filters", "codecs", "index_codecs"):
        given = node.get(field) or []
        for codec in given if isinstance(given, list) else [given]:
            settings = codec.get("configuration", {})
            for name in {codec.get("id"), codec.get("name"), settings.get("id")} - {None}:
                if "pickle" in name:
                    raise pickled("its chunks are pickles")
                if name.removeprefix("numcodecs.") not in _CODECS:
                    raise UnsupportedError(f"its codec {quote(name)} is not one that is read")
            _check_codecs(settings)
