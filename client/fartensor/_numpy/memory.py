"""Questions about how tensors lie in memory, and views that are made from strides."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fartensor._core import axis_order, dimensions, recorder
from fartensor._core import tensor as core
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Operand, ShapeLike, Tensor, layout_of, spec_of, storage_of
from fartensor._numpy import creation
from fartensor_protos.errors import ArgumentError, NotFoundError, quote
from fartensor_protos.leaving import left_to_numpy
from fartensor_protos.ops import check_within
from fartensor_protos.ops.arguments import shape_of
from fartensor_protos.spec import Spec, contiguous, is_row_major, repeats_elements

__all__ = ["isfortran", "may_share_memory", "require", "shares_memory"]

_LETTERS = {
    "C": "c_contiguous",
    "F": "f_contiguous",
    "O": "owndata",
    "W": "writeable",
    "A": "aligned",
    "X": "writebackifcopy",
}


class Flags:
    """`Tensor.flags`. They can be had as attributes, or by NumPy's keys."""

    __slots__ = ("_x",)

    aligned = True
    writebackifcopy = False

    def __init__(self, x: Tensor) -> None:
        self._x = core.live(x)

    @property
    def c_contiguous(self) -> bool:
        return is_row_major(spec_of(self._x), layout_of(self._x))

    @property
    def f_contiguous(self) -> bool:
        return axis_order.is_column_major(spec_of(self._x), layout_of(self._x))

    contiguous, fortran = c_contiguous, f_contiguous

    @property
    def forc(self) -> bool:
        return self.f_contiguous or self.c_contiguous

    @property
    def fnc(self) -> bool:
        return self.f_contiguous and not self.c_contiguous

    @property
    def owndata(self) -> bool:
        return core.owner_of(self._x) is self._x

    @property
    def writeable(self) -> bool:
        return not (core.is_read_only(self._x) or core.is_scalar(self._x))

    @writeable.setter
    def writeable(self, writeable: bool) -> None:
        x, owner = self._x, core.owner_of(self._x)
        repeats = (layout := layout_of(x)) and repeats_elements(spec_of(x), layout)
        is_bound = repeats or (owner is not x and core.is_read_only(owner))
        if core.is_scalar(x) or (writeable and is_bound):
            raise ArgumentError("a scalar, a broadcast or a view of a read-only tensor stays so")
        core.set_read_only(x, not writeable)

    @property
    def carray(self) -> bool:
        return self.c_contiguous and self.writeable

    @property
    def farray(self) -> bool:
        return self.fnc and self.writeable

    behaved = writeable

    def __getitem__(self, key: str) -> bool:
        return bool(getattr(self, _flag_named(key)))

    def __setitem__(self, key: str, value: bool) -> None:
        setattr(self, _flag_named(key), value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Flags and all(self[key] == other[key] for key in _LETTERS)

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {self[key]}\n" for key, name in _LETTERS.items())


def _flag_named(key: str) -> str:
    name = _LETTERS.get(key, key.lower())
    if not (key.isupper() and hasattr(Flags, name)):
        raise NotFoundError(f"there is no flag {quote(key)}")
    return name


def strides_shown(x: Tensor) -> tuple[int, ...]:
    """A layout has no stride for an axis of length 1, where NumPy has that of a longer axis."""
    strides, by_columns = list(core.strides_of(x)), Flags(x).fnc
    step = x.itemsize if x.size else 0
    for axis in range(x.ndim)[:: 1 if by_columns else -1]:
        strides[axis] = step if x.shape[axis] == 1 else strides[axis]
        step = strides[axis] * x.shape[axis]
    return tuple(strides)


def resized(x: Tensor, shape: ShapeLike) -> Tensor:
    """What `Tensor.resize` makes of it, in the order of its memory."""
    flags, lengths = Flags(x), shape_of(dimensions.integers("shape", shape))
    order: Any = "F" if flags.fnc else "C"
    if not flags.forc or not (flags.owndata or prod(lengths) == x.size):
        raise ArgumentError("a view cannot be resized; use fartensor.resize")
    if prod(lengths) == x.size:
        return x.reshape(lengths, order=order)
    result, kept = creation.zeros(lengths, x.dtype, order, like=x), min(x.size, prod(lengths))
    result.ravel(order)[:kept] = x.ravel(order)[:kept]
    return result


def isfortran(a: Tensor) -> bool:
    """Whether it is column-major, and not row-major too."""
    return a.flags.fnc


def require(
    a: Any,
    dtype: DTypeLike | None = None,
    requirements: Iterable[str] | None = None,
    *,
    like: object = None,
) -> Tensor:
    """`asarray`, copied unless the `flags` with these keys are set."""
    keys = {key.upper() for key in requirements or ()} - {"E", "ENSUREARRAY"}
    names = {_flag_named(key) for key in keys}
    by_rows = names & {"c_contiguous", "contiguous"}
    by_columns = names & {"f_contiguous", "fortran"}
    if by_columns and by_rows:
        raise ArgumentError("cannot require both orders")
    x = creation.asarray(a, dtype, "F" if by_columns else "C" if by_rows else "A", like=like)
    return x if all(x.flags[key] for key in keys) else x.copy("F" if by_columns else "A")


def may_share_memory(a: object, b: object, /, max_work: int = 0) -> bool:
    """Whether two tensors are views of one storage, within the same span of it.

    A read-only array may be the `numpy.asarray` of a tensor. Libraries ask so as to copy it.
    """
    for array, tensor in ((a, b), (b, a)):
        if isinstance(array, np.ndarray) and isinstance(tensor, Tensor):
            return not array.flags.writeable
    return _overlap(np.may_share_memory, a, b, max_work)


def shares_memory(a: object, b: object, /, max_work: int = -1) -> bool:
    """Whether two tensors have an element in common."""
    return _overlap(np.shares_memory, a, b, max_work)


def _overlap(test: Any, a: object, b: object, max_work: int) -> bool:
    if not (isinstance(a, Tensor) and isinstance(b, Tensor)):
        return Tensor not in (type(a), type(b)) and bool(test(a, b, max_work))
    return storage_of(a) is storage_of(b) and bool(test(_outline(a), _outline(b), max_work))


def _outline(x: Tensor) -> NDArray[Any]:
    """An array whose addresses lie as the elements of `x` do. There is no memory at them."""
    strides, offset = layout_of(x) or contiguous(spec_of(x))
    form = {"shape": x.shape, "strides": strides, "typestr": f"V{x.itemsize}"}
    return np.asarray(SimpleNamespace(__array_interface__=form | {"data": (1 + offset, True)}))


def as_strided(
    x: Operand,
    shape: ShapeLike | None = None,
    strides: ShapeLike | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> Tensor:
    """A view with any strides, in bytes, that stays within the storage of `x`.

    If it may show an element twice, it is read-only.
    """
    if isinstance(x, np.ndarray):  # An upload need not lie as it does.
        raise left_to_numpy(ArgumentError("takes a tensor; make one with asarray"))
    x = recorder.as_tensor(x)
    spec = Spec(x.shape if shape is None else dimensions.integers("shape", shape), x.dtype)
    if strides is None:
        strides = contiguous(spec).strides if Flags(x).c_contiguous else core.strides_of(x)
    view = recorder.view("strided", x, params_of(shape=spec.shape, strides=strides))
    check_within(spec, layout_of(view) or contiguous(spec), core.family_of(view).spec.nbytes)
    return view if writeable else core.set_read_only(view, True)
