"""One stored tensor as one safetensors file. `docs/store.md` specifies it."""

import zlib
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from fartensor_formats import safetensors
from fartensor_formats.reader import Reader, checked_spec, parse_shape
from fartensor_protos import dtypes
from fartensor_protos.dtypes import COMPLEX128, FLOAT64
from fartensor_protos.errors import FormatError, UnsupportedError, quote
from fartensor_protos.spec import Spec
from fartensor_server.store import row_log

VERSION = "1"

_TENSOR = "tensor"
_UNSEALED = "00000000"


class Record(NamedTuple):
    """What a file says of its tensor."""

    user: str
    name: str
    spec: Spec
    device: str
    added: str = ""
    """When the user was added, which tells them from other holders of that name."""
    tail: row_log.Tail | None = None
    """Of a file that has been read."""


def write(file: IO[bytes], record: Record, chunks: Iterable[bytes | memoryview]) -> None:
    """Fill a new file."""
    header = _header(record, _UNSEALED)
    file.write(header)
    checksum = zlib.crc32(header)
    for chunk in chunks:
        file.write(chunk)
        checksum = zlib.crc32(chunk, checksum)
    assert file.tell() == len(header) + record.spec.nbytes  # Or it could never be read back.
    file.seek(0)
    file.write(_header(record, f"{checksum:08x}"))


def read(file: IO[bytes]) -> tuple[Record, Iterator[bytes]]:
    """The record, and the data. A wrong length or checksum is raised only as the data is read."""
    payloads, metadata = safetensors.read(Reader(file))
    match metadata:
        case {"fartensor_store": version} if version != VERSION:
            raise UnsupportedError(
                f"it is in format {quote(version)}, and this release reads {VERSION}"
            )
        case {
            "fartensor_store": _,
            "user": str(user),
            "name": str(name),
            "dtype": str(dtype),
            "shape": str(lengths),
            "device": str(device),
            "crc32": str(checksum),
        } if payloads.keys() == {_TENSOR}:
            spec = checked_spec(parse_shape(lengths), dtypes.dtype_named(dtype))
            if _as_written(spec) == payloads[_TENSOR].spec:
                data = _checked(file, payloads[_TENSOR].chunks, checksum)
                log, added = row_log.scan(file, spec), str(metadata.get("added", ""))
                tail = row_log.Tail(log.bounds[-1], max(len(log.pieces), len(log.bounds) - 1))
                record = Record(user, name, log.spec, device, added, tail)
                return record, row_log.applied(file, log, data)
    raise FormatError("its header is not that of a stored tensor")


def _checked(
    file: IO[bytes], chunks: Iterable[bytes | memoryview], expected: str
) -> Iterator[bytes]:
    length = file.tell()
    file.seek(0)
    checksum = zlib.crc32(file.read(length).replace(_field(expected), _field(_UNSEALED)))
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
        yield bytes(chunk)
    if f"{checksum:08x}" != expected:
        raise FormatError("it does not match its checksum")


def _field(checksum: str) -> bytes:
    return f'"crc32":"{checksum}"'.encode(errors="replace")


def _header(record: Record, checksum: str) -> bytes:
    metadata = {
        "fartensor_store": VERSION,
        "user": record.user,
        "name": record.name,
        "dtype": dtypes.name_of(record.spec.dtype),
        "shape": ",".join(map(str, record.spec.shape)),
        "device": record.device,
        **({"added": record.added} if record.added else {}),
        "crc32": checksum,
    }
    return safetensors.header({_TENSOR: _as_written(record.spec)}, metadata)


def _as_written(spec: Spec) -> Spec:
    """safetensors has no complex128, so it is written as a list of pairs."""
    return Spec((spec.size, 2), FLOAT64) if spec.dtype == COMPLEX128 else spec
