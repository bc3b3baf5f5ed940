"""Giving data that is being read the dtype that was asked for. Floats round; nothing else gives."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fartensor_formats.advice import refusal, way
from fartensor_formats.payload import Payload
from fartensor_protos.chunks import chunks
from fartensor_protos.dtypes import BOOL, DType, kind, widened
from fartensor_protos.errors import DTypeError
from fartensor_protos.spec import Shape, Spec


def convert(values: NDArray[Any], dtype: DType, place: Callable[[int], str]) -> NDArray[Any]:
    """`values` as `dtype`. To refuse one, it asks `place` what to call that flat position."""
    if values.dtype == dtype:
        return values
    values = values.astype(widened(values.dtype), copy=False)
    with np.errstate(all="ignore"):
        kept = values if kind(dtype) == "c" else values.real
        converted = kept.astype(dtype)
        if kind(dtype) in "fc":
            lost = np.isfinite(kept) & ~np.isfinite(converted)
        else:
            # The upper bound is exclusive, since a power of two is exact in any float.
            low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            exact = kept.view(np.uint8) if kept.dtype == BOOL else kept
            lost = (converted != kept) | (exact < low) | (exact >= high + 1)
        if values.dtype.kind == "c" and kind(dtype) != "c":
            lost |= values.imag != 0
    if lost.any():
        position = int(lost.argmax())
        raise DTypeError(f"{place(position)} is {values.flat[position]}, which {dtype} cannot hold")
    return converted


def converted(payload: Payload, dtype: DType, transposed: bool = False) -> Payload:
    """The same data as `dtype`, converted a piece at a time. `transposed` is for messages."""
    shape, stored = payload.spec.shape, payload.spec.dtype

    def pieces() -> Iterator[memoryview]:
        done = 0
        for chunk in payload.chunks:
            values = np.frombuffer(chunk, stored)
            place = lambda at, done=done: element_at(done + at, shape, transposed)  # noqa: E731
            yield from chunks(convert(values, dtype, place), dtype)
            done += values.size

    return payload if dtype == stored else Payload(Spec(shape, dtype), pieces())


def unfit(problem: str, holder: str = "float64") -> DTypeError:
    """The refusal of a value, in text, that the dtype asked for cannot hold."""
    return refusal(DTypeError(problem), way(f"{holder} will do", dtype=holder), remedy="correct it")


def rounded(subject: str, exact: int | Decimal, dtype: DType) -> DTypeError:
    """The refusal of an integer that a float would change, where nobody asked for floats."""
    return refusal(
        DTypeError(f"{subject}, which {dtype} would round"),
        way("it may round", dtype=dtype.name),
        way("every digit counts", dtype="int64" if exact < 2**63 else "uint64"),
    )


def element_at(position: int, shape: Shape, transposed: bool = False) -> str:
    """What a message calls the element at a flat position."""
    if not shape:
        return "the value"
    indices = np.unravel_index(position, shape)[:: -1 if transposed else 1]
    return "the element at " + "".join(f"[{i}]" for i in indices)
