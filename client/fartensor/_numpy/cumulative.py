"""Running totals, differences and their kin, along one axis."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, datatypes, joining, manipulation, precision
from fartensor._numpy.outputs import deliver
from fartensor_protos.dtypes import kind, promote
from fartensor_protos.errors import ArgumentError, ShapeError

__all__ = [
    "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "diff", "ediff1d", "gradient",
    "trapezoid",
]  # fmt: skip


def cumsum(
    a: Operand,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running sum along an axis; by default, of the flattened tensor."""
    return scan("cumulative_sum", a, axis, dtype, out)


def cumprod(
    a: Operand,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The running product along an axis; by default, of the flattened tensor."""
    return scan("cumulative_prod", a, axis, dtype, out)


def cumulative_sum(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along an axis, which only a vector may leave out. It can start with 0."""
    return deliver(_standard("cumulative_sum", x, axis, dtype, 0 if include_initial else None), out)


def cumulative_prod(
    x: Operand,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along an axis, which only a vector may leave out. It can start with 1."""
    return deliver(
        _standard("cumulative_prod", x, axis, dtype, 1 if include_initial else None), out
    )


def scan(
    op: str, x: Operand, axis: int | None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    x = recorder.as_tensor(x)
    x = x.reshape(-1) if axis is None or not x.ndim else x
    if dtype is None and isinstance(out, Tensor) and kind(out.dtype) in "fc":
        x = x.astype(promote((x.dtype, out.dtype)), copy=False)  # A wider `out` widens the totals.
    return deliver(recorder.apply(op, (x,), params_of(axis=axis, dtype=dtype)), out)


def _standard(
    op: str, x: Operand, axis: int | None, dtype: DTypeLike | None, initial: int | None
) -> Tensor:
    x = recorder.as_tensor(x)
    if axis is None and x.ndim > 1:
        raise ArgumentError(f"give an axis of shape {x.shape}")
    totals = scan(op, x, axis, dtype)
    if initial is None:
        return totals
    axis = (axis or 0) % totals.ndim
    first = creation.full(
        dimensions.resized(totals.shape, axis, 1), initial, totals.dtype, device=x.device
    )
    return joining.concat([first, totals], axis)


def diff(
    a: Operand,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Tensor:
    """The differences between neighbours along an axis, taken `n` times."""
    a = recorder.as_tensor(a)
    if dimensions.integers("n", n) < (0,):
        raise ArgumentError(f"n must not be negative, but is {n}")
    if n == 0:
        return a
    axis = dimensions.axis_of(axis, a.ndim)
    if prepend is not None or append is not None:
        parts = recorder.as_tensors(*[part for part in (prepend, a, append) if part is not None])
        end = dimensions.resized(a.shape, axis, 1)
        a = joining.concat(
            [p if p.ndim else manipulation.broadcast_to(p, end) for p in parts], axis
        )
    for _ in range(min(n, a.shape[axis] + 1)):
        later, earlier = _neighbours(a, axis)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


def ediff1d(ary: Operand, to_end: Operand | None = None, to_begin: Operand | None = None) -> Tensor:
    """The differences between neighbours in the flattened tensor, with values around them."""
    later, earlier = _neighbours(recorder.as_tensor(ary).reshape(-1), 0)
    parts = [x for x in (to_begin, later - earlier, to_end) if x is not None]
    return joining.concat(recorder.as_tensors(*parts), None, dtype=later.dtype)


def trapezoid(y: Operand, x: Operand | None = None, dx: Operand = 1.0, axis: int = -1) -> Tensor:
    """The integral along an axis by the trapezoidal rule, given the points `x` or their spacing."""
    y = recorder.as_tensor(y, beside=x)
    axis = dimensions.axis_of(axis, y.ndim)
    if x is not None:
        x = recorder.as_tensor(x, beside=y)
        dx = diff(x, axis=axis) if x.ndim > 1 else _spread(diff(x), axis, y.ndim)
    later, earlier = _neighbours(y, axis)
    return ((later + earlier) * dx / 2.0).sum(axis)


def gradient(f: Operand, *spacings: Operand, axis: Axis = None, edge_order: int = 1) -> Any:
    """The derivative along each axis, by central differences. Several axes give a tuple.

    Each axis has a spacing, which is a number or a vector of coordinates; or one number is for all.
    """
    f = precision.as_floating(f)
    axes = dimensions.axes_of(axis, f.ndim)
    if edge_order not in (1, 2):
        raise ArgumentError(f"edge_order must be 1 or 2, not {edge_order}")
    shared = not spacings or (len(spacings) == 1 and not datatypes.ndim(spacings[0]))
    if not shared and len(spacings) != len(axes):
        raise ArgumentError(f"{len(spacings)} spacings do not suit {len(axes)} axes")
    steps = spacings if len(spacings) == len(axes) else (spacings or (1.0,)) * len(axes)
    results = [
        _derivative(f, step, along, edge_order) for step, along in zip(steps, axes, strict=True)
    ]
    return results[0] if len(results) == 1 else tuple(results)


def _derivative(f: Tensor, spacing: Operand, axis: int, edge_order: int) -> Tensor:
    if f.shape[axis] <= edge_order:
        raise ShapeError(f"axis {axis} of shape {f.shape} is too short")
    step = precision.as_floating(recorder.as_tensor(spacing, beside=f))
    if step.shape not in ((), (f.shape[axis],)):
        raise ShapeError(f"coordinates of shape {step.shape} do not suit axis {axis} of {f.shape}")
    step = _spread(diff(step), axis, f.ndim) if step.ndim else step
    # At an even spacing, only the slopes at the ends are needed.
    ends = (f[dimensions.along(axis, end)] for end in (slice(2), slice(-2, None)))
    slopes = diff(f if step.ndim else joining.concat(list(ends), axis), axis=axis) / step
    across = f[dimensions.along(axis, slice(2, None))] - f[dimensions.along(axis, slice(-2))]
    if step.ndim:
        # The nearer neighbour weighs more.
        (ahead, behind), (far, near) = _neighbours(slopes, axis), _neighbours(step, axis)
        inner = (ahead * near + behind * far) / (near + far)
        # At even steps an element cancels out of its own derivative, even a NaN or an infinity.
        cancelled = (inner != inner) & (far == near).all()
        inner = recorder.apply("where", (cancelled, across / (near + far), inner))
    else:
        inner = across / (2 * step)
    first, last = (slopes[dimensions.along(axis, end)] for end in (slice(1), slice(-1, None)))
    if edge_order == 2:
        # A parabola's slope is linear, and a step's slope is that at its middle.
        first = 2 * first - inner[dimensions.along(axis, slice(1))]
        last = 2 * last - inner[dimensions.along(axis, slice(-1, None))]
    return joining.concat([first, inner, last], axis, dtype=f.dtype)


def _neighbours(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    return x[dimensions.along(axis, slice(1, None))], x[dimensions.along(axis, slice(-1))]


def _spread(vector: Tensor, axis: int, ndim: int) -> Tensor:
    return vector.reshape(dimensions.resized((1,) * ndim, axis, len(vector)))
