"""An array whose elements lie in a file as they would in memory."""

from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.parts.boxes import Box, shape_of
from fartensor_formats.parts.sources import Source
from fartensor_formats.reader import Reader
from fartensor_protos.dtypes import DType
from fartensor_protos.limits import CHUNK_BYTES, KIB
from fartensor_protos.spec import Spec, contiguous

_GAP_BYTES = 16 * KIB  # Reading through less costs no more than a seek would.


def source(stream: IO[bytes], offset: int, spec: Spec, stored: DType, transposed: bool) -> Source:
    """`spec` is that of the array as it lies, which may be the transpose of the one meant."""
    strides = contiguous(spec).strides

    def fill(out: NDArray[Any], box: Box) -> None:
        steps = [
            x.step * stride if len(x) > 1 else 0 for x, stride in zip(box, strides, strict=True)
        ]
        span, widest_gap = stored.itemsize, 0
        for x, step in zip(reversed(box), reversed(steps), strict=True):
            span, widest_gap = span + (len(x) - 1) * step, max(widest_gap, step - span)
        if span <= CHUNK_BYTES and widest_gap <= _GAP_BYTES:
            stream.seek(offset + sum(x[0] * n for x, n in zip(box, strides, strict=True)))
            data = Reader(stream).read(span, "the data")
            out[...] = np.ndarray(out.shape, stored, data, strides=steps)
            return
        axis = next(at for at, x in enumerate(box) if len(x) > 1)
        middle = len(box[axis]) // 2
        for half in (slice(middle), slice(middle, None)):
            fill(
                out[(slice(None),) * axis + (half,)],
                (*box[:axis], box[axis][half], *box[axis + 1 :]),
            )

    def read(box: Box) -> NDArray[Any]:
        box = box[::-1] if transposed else box
        fill(out := np.empty(shape_of(box), spec.dtype), box)
        return out.T if transposed else out

    meant = Spec(spec.shape[::-1], spec.dtype) if transposed else spec
    return Source(meant, read, overhead=min(spec.nbytes, CHUNK_BYTES))
