"""Functions that rearrange and join tensors."""

from collections.abc import Sequence

import numpy as np

from fartensor import _dispatch
from fartensor._prepare import params_of, prepare_view
from fartensor._tensor import Axis, Operand, ShapeLike, Tensor
from fartensor_protos.errors import ArgumentError


def reshape(x: Operand, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """The elements of `x`, in row-major order, under another shape. One length may be -1.

    The result is a view where the layout allows. `copy=True` always copies; `copy=False` raises
    rather than copy.
    """
    x, params = _dispatch.as_tensor(x), params_of(shape=shape)
    if copy is not None:
        _, spec, layout = prepare_view(x.device, "reshape", params, x._spec, x._layout)
        if layout is None and not copy:
            raise ArgumentError(f"reshape: this view cannot take shape {spec.shape} without a copy")
        if layout is not None and copy:
            x = x.copy()
    return _dispatch.view("reshape", x, params)


def permute_dims(x: Operand, /, axes: Sequence[int] | None = None) -> Tensor:
    """A view with the axes in the given order, or reversed."""
    return _dispatch.view("permute_dims", x, params_of(axes=axes))


def transpose(x: Operand, /, axes: Sequence[int] | None = None) -> Tensor:
    """NumPy's name for `permute_dims`."""
    return permute_dims(x, axes)


def expand_dims(x: Operand, /, axis: ShapeLike = 0) -> Tensor:
    """A view with new axes of length 1 at these positions."""
    return _dispatch.view("expand_dims", x, params_of(axis=axis))


def squeeze(x: Operand, /, axis: Axis = None) -> Tensor:
    """A view without these axes, which must have length 1; by default, without all such."""
    return _dispatch.view("squeeze", x, params_of(axis=axis))


def take(x: Operand, indices: Operand, /, axis: int | None = None) -> Tensor:
    """The elements at `indices` along an axis; with no axis, those of the flattened tensor.

    If an index is out of range, reading the result raises `OutOfRangeError`.
    """
    if isinstance(indices, list | tuple) and not indices:
        indices = np.empty(0, np.int32)  # An empty list would be floats.
    if axis is None:
        x = reshape(x, -1)
    return _dispatch.apply("take", (x, indices), params_of(axis=axis))


def concat(arrays: Sequence[Operand], /, axis: int | None = 0) -> Tensor:
    """Tensors joined along an existing axis. With `axis=None` they are flattened first."""
    params = (("axis", None),) if axis is None else params_of(axis=axis)
    return _dispatch.apply("concat", tuple(arrays), params)


def stack(arrays: Sequence[Operand], /, axis: int = 0) -> Tensor:
    """Tensors of one shape, joined along a new axis."""
    # Here a Python number is an array of its default dtype, and does not adopt the others'.
    operands = [np.asarray(x) if isinstance(x, int | float | complex) else x for x in arrays]
    return _dispatch.apply("stack", operands, params_of(axis=axis))
