"""Changes of rows, which follow the data in a stored tensor's file. `docs/store.md` has the format.

An entry is written as pending, and marked as whole only once it is on the disk. So what a crash
leaves is told from damage, and no byte that a reader needs is ever written again.
"""

import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import IO, NamedTuple, TypeAlias

from fartensor_formats.reader import Reader, checked_spec
from fartensor_protos.errors import FormatError
from fartensor_protos.limits import CHUNK_BYTES, MAX_LOGGED_RUNS
from fartensor_protos.spec import Spec

Runs: TypeAlias = Sequence[tuple[int, int]]
"""Where the data of a change goes: each offset in the tensor, and length, in bytes."""

_PENDING, _WHOLE = b"ftrows1?", b"ftrows1!"
_HEAD = struct.Struct("<8sQQ")
_RUN = struct.Struct("<QQ")
_CHECKSUM_BYTES = 4


class Piece(NamedTuple):
    offset: int
    length: int
    position: int
    """Of its data in the file."""


class Log(NamedTuple):
    spec: Spec
    """Of the tensor, after all the changes."""
    pieces: list[Piece]
    bounds: list[int]
    """Where each entry starts in the file, and the last one ends."""


class Tail(NamedTuple):
    """All that the next write has to know of a log."""

    end: int
    runs: int

    def is_too_long(self, spec: Spec) -> bool:
        return self.runs > MAX_LOGGED_RUNS or self.end > 2 * spec.nbytes + CHUNK_BYTES


def scan(file: IO[bytes], spec: Spec) -> Log:
    """The log of a file that is at the start of its data, where it is left."""
    start, size = file.tell(), os.fstat(file.fileno()).st_size
    pieces, bounds = list[Piece](), [start + spec.nbytes]
    while bounds[-1] < size:
        file.seek(bounds[-1])
        head = file.read(_HEAD.size)
        is_unwritten = head == bytes(_HEAD.size) and file.tell() == size  # As after a power cut.
        if is_unwritten or _PENDING.startswith(head[: len(_PENDING)]):
            break
        if len(head) < _HEAD.size or not head.startswith(_WHOLE) or not spec.shape:
            raise _damaged()
        _, rows, count = _HEAD.unpack(head)
        before, spec = spec.nbytes, checked_spec((rows, *spec.shape[1:]), spec.dtype)
        position = file.tell() + count * _RUN.size
        if position > size or not before <= spec.nbytes <= size:
            raise _damaged()
        for offset, length in _RUN.iter_unpack(file.read(count * _RUN.size)):
            if offset + length > spec.nbytes:
                raise _damaged()
            pieces.append(Piece(offset, length, position))
            position += length
        bounds.append(position + _CHECKSUM_BYTES)
        if bounds[-1] > size:
            raise _damaged()
    file.seek(start)
    return Log(spec, pieces, bounds)


def append(
    file: IO[bytes], tail: Tail, rows: int, runs: Runs, chunks: Iterable[bytes | memoryview]
) -> Tail:
    """Return once the change will last. `rows` is the tensor's length after it."""
    head, table = _HEAD.pack(_PENDING, rows, len(runs)), b"".join([_RUN.pack(*x) for x in runs])
    file.truncate(tail.end)
    file.seek(tail.end)
    file.write(head)
    _sync(file)  # Or a power cut could leave data with no head, which would pass for damage.
    checksum = zlib.crc32(head[len(_PENDING) :])
    for chunk in chain([table], chunks):
        file.write(chunk)
        checksum = zlib.crc32(chunk, checksum)
    file.write(checksum.to_bytes(_CHECKSUM_BYTES, "little"))
    end = file.tell()
    _sync(file)
    file.seek(tail.end)
    file.write(_WHOLE)
    _sync(file)
    return Tail(end, tail.runs + len(runs))


def applied(file: IO[bytes], log: Log, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The data with its changes. `chunks` is the data without, in pieces of `CHUNK_BYTES`."""
    if len(log.bounds) == 1:
        yield from chunks
        return
    touching = defaultdict[int, list[Piece]](list)
    for x in log.pieces:
        for start in range(x.offset - x.offset % CHUNK_BYTES, x.offset + x.length, CHUNK_BYTES):
            touching[start].append(x)
    for start in range(0, log.spec.nbytes, CHUNK_BYTES):
        end = min(start + CHUNK_BYTES, log.spec.nbytes)
        chunk, resume = bytearray(next(chunks, b"").ljust(end - start, b"\0")), file.tell()
        for offset, length, position in touching.pop(start, ()):
            low, high = max(offset, start), min(offset + length, end)
            file.seek(position + low - offset)
            chunk[low - start : high - start] = file.read(high - low)
        file.seek(resume)
        yield bytes(chunk)
    next(chunks, None)  # Its end is where its checksum is compared.
    for start, end in pairwise(log.bounds):
        file.seek(start + len(_WHOLE))
        checksum = 0
        for data in Reader(file).chunks(end - _CHECKSUM_BYTES - file.tell()):
            checksum = zlib.crc32(data, checksum)
        if file.read(_CHECKSUM_BYTES) != checksum.to_bytes(_CHECKSUM_BYTES, "little"):
            raise _damaged()


def placed(runs: Runs, chunks: Iterable[bytes | memoryview]) -> Iterator[tuple[int, memoryview]]:
    """The data of a change, in pieces, each with its offset in the tensor."""
    source, rest = iter(chunks), memoryview(b"")
    for offset, length in runs:
        end = offset + length
        while offset < end:
            rest = rest or memoryview(next(source))
            piece, rest = rest[: end - offset], rest[end - offset :]
            yield offset, piece
            offset += len(piece)


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _damaged() -> FormatError:
    return FormatError("what follows its data does not match its checksum")
