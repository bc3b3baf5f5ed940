"""Writing a tensor as plain CSV: commas, decimal points, line feeds and no header."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.payload import Payload
from fartensor_protos.dtypes import FLOAT64, kind, widened
from fartensor_protos.errors import ShapeError

_BLOCK_CELLS = 4096  # A few milliseconds of formatting.


def encode(payload: Payload) -> Iterator[bytes]:
    """The file's bytes, in pieces. A vector is one column. A bad rank is refused before any."""
    shape = payload.spec.shape
    if len(shape) > 2:
        raise ShapeError(
            f"CSV holds at most 2 dimensions, and the shape is {shape}; "
            "reshape or slice it, or use .npy or safetensors"
        )
    return _pieces(payload, shape[1] if len(shape) == 2 else 1)


def _pieces(payload: Payload, width: int) -> Iterator[bytes]:
    done = 0
    for _, block in payload.blocks(_BLOCK_CELLS):  # Whole rows, or a part of one.
        cells = _cells(block.reshape(-1))
        done += len(cells)
        rows = (",".join(cells[i : i + width]) for i in range(0, len(cells), width))
        yield ("\n".join(rows) + ("," if done % width else "\n")).encode()


def _cells(values: NDArray[Any]) -> list[str]:
    match kind(values.dtype):
        case "c":
            parts = zip(_cells(values.real), _cells(values.imag), strict=True)
            return [f"{real}{'' if imag[0] == '-' else '+'}{imag}j" for real, imag in parts]
        case "f" if values.dtype != FLOAT64:
            with np.errstate(invalid="ignore"):  # A signalling NaN.
                return _singles(values.astype(widened(values.dtype)))
        case "b":
            values = values.astype(np.uint8)
    return list(map(repr, values.tolist()))


def _singles(values: NDArray[Any]) -> list[str]:
    """The fewest digits that give the float32 back, even when they are read by way of float64."""
    cells: list[str] = values.astype(str).tolist()
    reread = np.array(list(map(float, cells))).astype(values.dtype)
    for i in np.flatnonzero((reread != values) & ~np.isnan(values)):  # As 7.038531e-26 is.
        cells[i] = repr(float(values[i]))
    return cells
