"""One tensor on its way into or out of a file."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.chunks import Block, blocks, chunks
from fartensor_protos.spec import Spec


class Payload(NamedTuple):
    """A spec, and data that is fetched only as it is iterated, once."""

    spec: Spec
    chunks: Iterable[bytes | memoryview]
    """The elements, row-major and in native byte order. No piece splits an element."""

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Payload":
        return cls(Spec(array.shape, array.dtype), chunks(array, array.dtype))

    def blocks(self, most: int) -> Iterator[tuple[Block, NDArray[Any]]]:
        """The data as `chunks.blocks` cuts it: each index, with a new array of what it selects."""
        outline = np.broadcast_to(False, self.spec.shape)
        pieces, rest = iter(self.chunks), np.empty(0, self.spec.dtype)
        for block in blocks(self.spec.shape, most):
            array = np.empty(outline[block].shape, self.spec.dtype)
            unfilled = array.reshape(-1)
            while unfilled.size:
                if not rest.size:
                    rest = np.frombuffer(next(pieces), self.spec.dtype)
                count = min(unfilled.size, rest.size)
                unfilled[:count] = rest[:count]
                unfilled, rest = unfilled[count:], rest[count:]
            yield block, array
