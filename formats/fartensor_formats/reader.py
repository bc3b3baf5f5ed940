"""Reading a stream front to back, with no trust in the lengths that it states."""

import re
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import IO, cast

from fartensor_protos.dtypes import DType
from fartensor_protos.errors import FormatError, LimitError, quote
from fartensor_protos.limits import CHUNK_BYTES, MAX_RANK, MAX_TENSOR_BYTES
from fartensor_protos.spec import Shape, Spec


class Reader:
    """Takes no more from the stream than is asked for, so another array may follow in it."""

    def __init__(self, stream: IO[bytes], size: int | None = None) -> None:
        self.left = size
        """The bytes still to be read, if that is known."""
        self._stream = stream
        self._ahead = b""

    def peek(self, count: int) -> bytes:
        """The next `count` bytes, or all that there are. They stay to be read."""
        pieces, have = [self._ahead] if self._ahead else [], len(self._ahead)
        while have < count and (piece := self._stream.read(min(count - have, CHUNK_BYTES))):
            pieces.append(piece)
            have += len(piece)
        self._ahead = b"".join(pieces)
        return self._ahead[:count]

    def read(self, count: int, what: str) -> bytes:
        self.expect(count, what)
        data = self.peek(count)
        if len(data) < count:
            raise FormatError(f"it is truncated: it ends within {what}")
        self._ahead = self._ahead[count:]
        if self.left is not None:
            self.left -= count
        return data

    def read_some(self, count: int) -> bytes:
        """The next `count` bytes, or all that there are."""
        return self.read(len(self.peek(count)), "the data")

    def chunks(self, count: int) -> Iterator[bytes]:
        """The next `count` bytes, in pieces that split no element."""
        for start in range(0, count, CHUNK_BYTES):
            yield self.read(min(count - start, CHUNK_BYTES), "the data")

    def expect(self, count: int, what: str, *, last: bool = False) -> None:
        """Where the size is known, refuse a wrong length before anything is allocated for it."""
        if self.left is None:
            return
        if count > self.left:
            raise FormatError(f"it is truncated: {what} needs {count} bytes, and has {self.left}")
        if last and count < self.left:
            raise FormatError(f"it has {self.left - count} stray bytes after {what}")


def stream_of(read: Callable[[int], bytes]) -> IO[bytes]:
    """A stream that can only be read, which is all that `Reader` and gzip ask of one."""
    return cast(IO[bytes], SimpleNamespace(read=read))


def parse_shape(text: str) -> Shape:
    """A shape as people write it: `2,3`, `(2, 3)` or `2x3`. No text at all is that of one value."""
    inner = text.strip().strip("()[]").strip().removesuffix(",")
    lengths = [part.strip() for part in re.split("[,x]", inner)] if inner else []
    if not all(re.fullmatch("[0-9]{1,20}", length) for length in lengths):
        raise FormatError(f"{quote(text)} is not a shape; write its lengths like 2,3")
    return tuple(map(int, lengths))


def checked_spec(shape: object, dtype: DType) -> Spec:
    """The spec that a header states, if a tensor can have it."""
    if not isinstance(shape, list | tuple) or not all(type(n) is int and n >= 0 for n in shape):
        raise FormatError(f"{quote(shape)} is not a shape")
    if len(shape) > MAX_RANK:
        raise LimitError(f"it has {len(shape)} dimensions; the limit is {MAX_RANK}")
    # As in NumPy, an empty array's other lengths have to fit too.
    if Spec(tuple(n or 1 for n in shape), dtype).nbytes > MAX_TENSOR_BYTES:
        raise LimitError(f"its shape is too large: the limit is {MAX_TENSOR_BYTES} bytes")
    return Spec(tuple(shape), dtype)
