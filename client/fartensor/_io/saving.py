"""`save`, `savez` and `savez_compressed`: tensors to a file on this machine."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from fartensor._core.tensor import Operand, Tensor, handle_of, spec_of
from fartensor._io.file_access import PATH_TYPES, File, name_of, writing
from fartensor._io.file_transfer import download, saving
from fartensor_formats import csv, json, npy, npz, safetensors
from fartensor_formats.detect import Format
from fartensor_formats.payload import Payload
from fartensor_protos import dtypes
from fartensor_protos.chunks import chunks
from fartensor_protos.errors import (
    ArgumentError,
    DTypeError,
    Error,
    HandleError,
    ShapeError,
    about,
    quote,
)
from fartensor_protos.spec import Spec

_Written: TypeAlias = Literal[Format, "csv", "json"]
_FORMATS: tuple[_Written, ...] = get_args(_Written)


def save(
    file: File,
    arr: Operand | Mapping[str, Operand],
    allow_pickle: bool = True,
    *,
    format: _Written | None = None,
) -> None:
    """Write a tensor, or a mapping of names to them, as `.npy`, `.npz`, safetensors, CSV or JSON.

    The format is `format`, or else the name's suffix. With neither it is `.npy`, which is added to
    a path. The data is streamed, and if the save fails, a file at that path stays as it was.
    Nothing is ever pickled, so `allow_pickle` does nothing.
    """
    if format is None:
        format = next((x for x in _FORMATS if name_of(file).endswith(f".{x}")), None)
    if format is None:
        format, file = "npy", _with_suffix(file, ".npy")
    with about(name_of(file)):
        if format not in _FORMATS:
            raise ArgumentError(f"format must be one of {_FORMATS}, not {quote(format)}")
        with saving(arr.values() if isinstance(arr, Mapping) else [arr]), writing(file) as stream:
            match format, arr:
                case "npy" | "csv" | "json", Mapping():
                    raise ArgumentError(f".{format} holds one array; use .npz or .safetensors")
                case "csv" | "json", _:
                    for piece in (csv if format == "csv" else json).encode(_payload(arr)):
                        stream.write(piece)
                case "npy", _:
                    npy.write(stream, _payload(arr))
                case "npz", Mapping() as named:
                    npz.write(stream, _payloads(named))
                case "npz", _:
                    npz.write(stream, {"arr_0": _payload(arr)})
                case "safetensors", Mapping() as named:
                    safetensors.write(stream, _payloads(named))
                case "safetensors", _:
                    safetensors.write_lone(stream, _payload(arr))


def savez(file: File, *args: Operand, allow_pickle: bool = True, **kwds: Operand) -> None:
    """Write a `.npz` archive, as `save` does. Positional arrays are named `arr_0`, `arr_1`, ..."""
    _savez(file, args, kwds, compress=False)


def savez_compressed(
    file: File, *args: Operand, allow_pickle: bool = True, **kwds: Operand
) -> None:
    """`savez`, with each array deflated."""
    _savez(file, args, kwds, compress=True)


def _savez(
    file: File, args: tuple[Operand, ...], kwds: dict[str, Operand], *, compress: bool
) -> None:
    file = _with_suffix(file, ".npz")
    with about(name_of(file)):
        numbered = {f"arr_{i}": x for i, x in enumerate(args)}
        if taken := numbered.keys() & kwds:
            raise ArgumentError(f"{min(taken)!r} is the name of a positional array too")
        payloads = _payloads(kwds | numbered)
        with saving([*args, *kwds.values()]), writing(file) as stream:
            npz.write(stream, payloads, compress=compress)


def _with_suffix(file: File, suffix: str) -> File:
    return name_of(file).removesuffix(suffix) + suffix if isinstance(file, PATH_TYPES) else file


def _payloads(named: Mapping[Any, object]) -> dict[str, Payload]:
    payloads = {}
    for name, value in named.items():
        with about(quote(name)):
            if not isinstance(name, str):
                raise ArgumentError("a name must be a string")
            payloads[name] = _payload(value)
    return payloads


def _payload(value: object) -> Payload:
    """A tensor's data, or that of an array, which need not go to the server and back."""
    if isinstance(value, Tensor):
        if not handle_of(value):
            raise HandleError("the tensor has been freed")
        return Payload(spec_of(value), download(value))
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ArgumentError("no format holds a mask; save its filled() values, or data and mask")
    try:
        array = np.asarray(value)
    except ValueError as error:
        if isinstance(error, Error):  # From a tensor in a list.
            raise
        raise ShapeError(error) from None
    if array.dtype.hasobject:
        raise DTypeError(f"this {type(value).__name__} would need pickling, which is never done")
    dtype = dtypes.as_dtype(array.dtype)
    return Payload(Spec(array.shape, dtype), chunks(array, dtype))
