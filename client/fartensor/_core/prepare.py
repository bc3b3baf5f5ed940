"""Runs an op's rule on the client, and remembers the answer for the next call like it."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fartensor._core.compact import compact_params
from fartensor._core.session import Device
from fartensor_protos import dtypes, ops, scalars
from fartensor_protos.call_codec import encode_call
from fartensor_protos.commands import Call, Params, Value
from fartensor_protos.errors import ArgumentError, Error, UnsupportedError, quote
from fartensor_protos.spec import Layout, Spec, contiguous

SCALAR_SPECS: dict[type, Spec] = {
    **{python: Spec((), np.dtype(python), weak=True) for python in (bool, int, float, complex)},
    **{dtype.type: Spec((), dtype) for dtype in dtypes.NUMPY_DTYPES},
    # Equal dtypes can have different scalar types.
    **{c: Spec((), dtypes.as_dtype(c)) for c in (np.intc, np.uintc, np.longlong, np.ulonglong)},
}

_REAL_PARAMS = frozenset({"start", "stop", "step", "correction"})

_PLAIN = frozenset({int, bool, str})

CACHE_ENTRIES = 4096
_MAX_CACHED_KEY = 24


class Prepared(NamedTuple):
    """A checked call, with its results' specs and a packer for each of its scalars."""

    call: Call
    outputs: tuple[Spec, ...]
    packers: tuple[Callable[[Any], bytes], ...]


def prepare(device: Device, key: tuple[Any, ...]) -> Prepared:
    """For `key = (op, params, writes, *operand keys)`, with the target's spec last if it writes."""
    prepared, _ = _bind(device, *key)
    _remember(device, key, prepared)
    return prepared


def for_any_shape(
    device: Device, name: str, operands: Sequence[Any], target: dtypes.DType | None
) -> tuple[Prepared, ops.Bound] | None:
    """For an op whose call does not depend on shapes. An operand is a dtype, or a scalar's type."""
    keys = [x if isinstance(x, type) else Spec((1,), x) for x in operands]
    params: Params = ()
    if target is not None:
        keys.append(Spec((1,), target))
        params = (("dtype", dtypes.name_of(target)),) if name == "astype" else ()
    try:
        return _bind(device, name, params, target is not None, *keys)
    except Error:
        return None


def _bind(
    device: Device, name: str, params: Params, writes: bool, *keys: Any
) -> tuple[Prepared, ops.Bound]:
    operands, target = (keys[:-1], keys[-1]) if writes else (keys, None)
    specs = tuple([x if isinstance(x, Spec) else _scalar_spec(x, device) for x in operands])
    if device.session.promotion == "compact":
        params = compact_params(name, specs, params, device.dtypes)
    bound = ops.bind(ops.lookup(name), specs, params, target, device.dtypes)
    _check_support(device, name, bound.inputs + bound.outputs)
    sent = [at for at, x in enumerate(operands) if not isinstance(x, Spec)]
    call = _checked(bound.call(device.name, params, sent, writes))
    packers = tuple([scalars.packer(dtype) for _, dtype in call.scalars])
    return Prepared(call, bound.outputs, packers), bound


def prepare_view(
    device: Device, name: str, params: Params, spec: Spec, layout: Layout | None
) -> tuple[Spec, Layout | None]:
    """The spec and the layout of a view. With no layout, only a copy can have that shape."""
    key = (name, params, spec, layout)
    viewed: tuple[Spec, Layout | None] | None = device._prepared.get(key)
    if viewed is None:
        viewed = ops.bind_view(ops.lookup(name), spec, layout or contiguous(spec), params)
        check_dtype(device, viewed[0].dtype)
        _remember(device, key, viewed)
    return viewed


def params_of(**given: object) -> Params:
    """A caller's keyword arguments as plain values. None means the rule's default."""
    params: list[tuple[str, Any]] = []
    for name, value in given.items():
        if value is None:
            continue
        if name == "dtype":
            value = dtypes.name_of(dtypes.as_asked(value))
        elif type(value) not in _PLAIN:
            value = plain(value, name)
        params.append((name, value))
    return tuple(params)


def plain(value: Any, name: str) -> Value:
    """`value` in the builtins that can cross the wire."""
    if type(value) is float and name not in _REAL_PARAMS:
        # The rule would refuse it too, but 3.0 == 3 would find the cached answer first.
        raise ArgumentError(f"{name} must be an integer, not {value}")
    if value is None or type(value) in (int, bool, float, str):
        return value  # type: ignore[no-any-return]
    if isinstance(value, tuple | list | range):
        if _PLAIN.issuperset(map(type, value)):
            return tuple(value)
        return tuple([plain(item, name) for item in value])
    if hasattr(value, "tolist") and not isinstance(value, type):
        listed = value.tolist()
        if type(listed) is not type(value):
            return plain(listed, name)
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} cannot be {quote(value)}") from None


def check_dtype(device: Device, dtype: dtypes.DType) -> None:
    if dtype not in device.dtypes:
        twin = dtypes.narrowed(dtype, device.dtypes)
        hint = "" if twin == dtype else f"; use {twin}"
        raise UnsupportedError(f"device {device} does not have dtype {dtype}{hint}")


def _scalar_spec(kind: type, device: Device) -> Spec:
    spec = SCALAR_SPECS[kind]
    return spec._replace(dtype=dtypes.narrowed(spec.dtype, device.dtypes))


def _check_support(device: Device, name: str, specs: Iterable[Spec]) -> None:
    if name not in device.ops:
        able = next((other for other in device.session.devices() if name in other.ops), None)
        raise UnsupportedError(
            f"device {device} does not have this op"
            + (f'; move the tensors with to("{able}")' if able else "")
        )
    for spec in specs:
        check_dtype(device, spec.dtype)


def _checked(call: Call) -> Call:
    """Encode the call now, so that a limit is raised to the caller, not on the sending thread."""
    encode_call(call)
    return call


def _remember(device: Device, key: tuple[Any, ...], prepared: object) -> None:
    cache = device._prepared
    if len(cache) >= CACHE_ENTRIES:
        cache.clear()
    if len(key) > _MAX_CACHED_KEY:  # Only the last: lists that grow in step are joined in a row.
        cache.pop(cache.get(None), None)
        cache[None] = key
    cache[key] = prepared
