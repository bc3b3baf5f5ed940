"""`x[key]` and `x[key] = value`."""

from typing import Any

import numpy as np

from fartensor._core import recorder, uploads, views
from fartensor._core.prepare import SCALAR_SPECS
from fartensor._core.recorder import to
from fartensor._core.tensor import Tensor, check_writeable, live
from fartensor._core.views import doubt
from fartensor._numpy import keys
from fartensor_protos import scalars
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import name_of
from fartensor_protos.errors import ShapeError
from fartensor_protos.ops.arguments import broadcasts_to
from fartensor_protos.ops.views import ELLIPSIS


def get(x: Tensor, key: Any) -> Tensor:
    entries = None if type(key) is Tensor else keys.basic(key)
    if entries is None:
        view, axis, indices = keys.select(x, key, writing=False)
        if not indices:
            asks_for_view = isinstance(key, tuple) and any(item is ... for item in key)
            return view if view.ndim or asks_for_view else view[()]
        taken = recorder.apply("take", (view, *indices), (("axis", axis),) if axis else ())
        return doubt(taken) if axis else taken  # NumPy puts the indexed axes outermost.
    view = recorder.view("index", x, (("key", entries),))
    # As in NumPy, an element is a value of its own, unless `...` asked for a 0-d view.
    return view if view.ndim or ELLIPSIS in entries else recorder.apply("copy", (view,))


def put(x: Tensor, key: Any, value: Any) -> None:
    check_writeable(x)
    entries = None if type(key) is Tensor else keys.basic(key)
    if entries is None:
        scatter(x, key, value)
        return
    params: Params = (("key", entries),)
    # `x[key] += 1` ends by assigning the view that it has just written to itself.
    if not views.is_view(value, x, "index", params):
        assign(views.alias("index", x, params), value)


def assign(target: Tensor, value: Any) -> Tensor:
    """`target[...] = value`: broadcast, and convert to the target's dtype whatever it is."""
    if type(value) not in (int, float):
        value = _fitted(_held(value, live(target)), target.shape)
    return recorder.apply("astype", (value,), (("dtype", name_of(target.dtype)),), out=target)


def scatter(x: Tensor, key: Any, value: Any, combine: str | None = None) -> None:
    """Assign through any key; or join each value to its element with the op `combine`."""
    value = _held(value, x)
    if not combine and _put_where(x, key, value):
        return
    view, axis, indices = keys.select(x, key, writing=True)
    if not indices:
        assign(view, recorder.apply(combine, (view, value)) if combine else value)
        return
    rank = view.ndim - len(indices) + max(index.ndim for index in indices)
    if type(value) is Tensor and value.ndim > rank and set(value.shape[: value.ndim - rank]) == {1}:
        value = value.reshape(value.shape[value.ndim - rank :])
    recorder.apply("put", (value, *indices), (("axis", axis), ("combine", combine)), out=view)


def _put_where(x: Tensor, key: Any, value: Any) -> bool:
    """Do `x[mask] = value` elementwise, with no wait, where that gives the same."""
    if type(key) is not Tensor or key.dtype != bool or key.shape != x.shape[: key.ndim]:
        return False
    rest = x.shape[key.ndim :]
    if type(value) is Tensor:
        if value.ndim > len(rest) or not broadcasts_to(value.shape, rest):
            return False
        value = value if value.dtype == x.dtype else value.astype(x.dtype)
    elif not isinstance(value, np.generic):
        value = scalars.unpack(scalars.packer(x.dtype)(value), x.dtype)[()]
    elif value.dtype != x.dtype:
        return _put_where(x, key, recorder.from_host(value, None, x.device))
    recorder.apply("where", (key[(..., *[None] * len(rest))] if rest else key, value, x), out=x)
    return True


def _held(value: Any, target: Tensor) -> Any:
    """A value to assign, as a scalar or a tensor."""
    if type(value) is Tensor:
        return value
    if isinstance(value, np.generic) and target.dtype.kind == "i":
        return value.item()  # NumPy checks its range, as it does a Python number's.
    if type(value) in SCALAR_SPECS:
        return value
    return recorder.from_host(uploads.plain(value), target.dtype, target.device)


def _fitted(value: Any, shape: tuple[int, ...]) -> Any:
    """A value that broadcasts to `shape`, once it has lost any leading axes of length 1."""
    if type(value) is not Tensor:
        return value
    extra = max(value.ndim - len(shape), 0)
    if not broadcasts_to(value.shape, (1,) * extra + shape):
        raise ShapeError(f"cannot put a value of shape {value.shape} into shape {shape}")
    return value.reshape(value.shape[extra:]) if extra else value


def copy_into(x: Tensor, source: Any) -> None:
    if isinstance(source, Tensor) and source.device is not x.device:
        if source.dtype not in x.device.dtypes:
            source = source.astype(x.dtype)
        source = to(source, x.device)
    assign(x, source)
