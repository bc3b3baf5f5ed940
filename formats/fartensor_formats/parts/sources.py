"""What every format's reader gives, and what it is given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from math import prod
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.parts import boxes
from fartensor_formats.parts.boxes import Box
from fartensor_formats.payload import Payload
from fartensor_protos.chunks import chunks
from fartensor_protos.dtypes import BOOL
from fartensor_protos.errors import Error, FormatError, OutOfMemoryError, UnsupportedError, quote
from fartensor_protos.limits import FILE_WINDOW_BYTES, MAX_FILE_BLOCK_BYTES
from fartensor_protos.spec import Shape, Spec


class Files(Protocol):
    """The only way by which a reader gets to a file. Paths have "/" between their parts."""

    def open(self, path: str) -> IO[bytes]:
        """Raises `FileNotFoundError` if there is none."""

    def is_folder(self, path: str) -> bool: ...

    def listdir(self, path: str) -> list[str]:
        """Folders end with "/"."""

    def shard(self, index: str, name: str) -> str:
        """The path of a file that an index names."""


class Source(NamedTuple):
    """An array in a file that is open."""

    spec: Spec
    read: Callable[[Box], NDArray[Any]]
    """For a box that is not empty. The values may be in any layout and byte order."""
    chunk: Shape = ()
    """The shape of the pieces that have to be decoded whole, if there are such."""
    overhead: int = 0
    """The bytes that decoding takes."""

    def workspace(self, box: Box) -> int:
        """The memory that reading a box takes: a block as it is read, and as it is passed on."""
        size = min(self._block(box), prod(boxes.shape_of(box)))
        return size and 2 * size * self.spec.dtype.itemsize + self.overhead

    def payload(self, box: Box) -> Payload:
        dtype = self.spec.dtype

        def pieces() -> Iterator[memoryview]:
            for block in boxes.cut(box, self._block(box)):
                with refusing_damage():
                    values = np.asarray(self.read(block)).reshape(boxes.shape_of(block))
                # A byte may hold more than a bool can.
                yield from chunks(values.view(np.uint8) != 0 if dtype == BOOL else values, dtype)

        return Payload(Spec(boxes.shape_of(box), dtype), pieces())

    def _block(self, box: Box) -> int:
        """Whole bands of chunks where they are not too large, so that few are decoded twice."""
        size = self.spec.dtype.itemsize
        band = max(self.chunk[0] * prod(boxes.shape_of(box)[1:]), 1) if self.chunk else 1
        return min(max(FILE_WINDOW_BYTES // size // band, 1) * band, MAX_FILE_BLOCK_BYTES // size)


class Named(NamedTuple):
    """The arrays of a file that has names for them."""

    names: Callable[[], list[str]]
    find: Callable[[str], Source | None]
    is_archive: bool = False
    """It is `.npz`, whose arrays may have to be decompressed from their start."""
    is_lone: bool = False
    """It has one array, whose name was nobody's choice."""


def library(name: str, reads: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise UnsupportedError(f"reading {reads} needs `pip install 'fartensor[data]'`") from None


@contextmanager
def refusing_damage() -> Iterator[None]:
    """A library may raise anything at a damaged file."""
    try:
        yield
    except Error:
        raise
    except MemoryError:
        raise OutOfMemoryError("there is no room to decode it") from None
    except Exception as error:
        reason = getattr(error, "strerror", None) or quote(error)
        raise FormatError(f"it is damaged or cannot be read: {reason}") from error
