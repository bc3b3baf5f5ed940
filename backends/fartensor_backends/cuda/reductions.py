"""Reductions, as generated kernels, so that NaNs, ties and half precision are as on the CPU.

Each thread folds at most `_RUN` elements into a partial result, and further launches fold those.
No thread waits for another, so the result is the same on every run, and a sum's error grows only
with the logarithm of its length.
"""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fartensor_backends.cuda.arrays import GpuArray, Operand, index_type, merge_axes, struct_of
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.programs import converted
from fartensor_backends.cuda.transfers import value_of
from fartensor_backends.interface import Kernel
from fartensor_protos import dtypes
from fartensor_protos.dtypes import INT8, INT64, DType, name_of
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Spec

_RUN = 64

# For each op that only folds: how, and its result for no elements.
_FOLDS = {
    "sum": ("add", 0),
    "prod": ("multiply", 1),
    "min": ("minimum", 0),
    "max": ("maximum", 0),
    "all": ("logical_and", 1),
    "any": ("logical_or", 0),
}
OPS = frozenset({*_FOLDS, "mean", "var", "std", "argmin", "argmax", "count_nonzero"})


class _Fold(NamedTuple):
    """A reduction in C++."""

    state: str
    """The type of a partial result."""
    state_bytes: int
    enter: str
    """A state, from the element `x`, its `index` among those reduced, and their `center`."""
    combine: str
    """The op that makes one state of two."""
    empty: str = "State{}"
    leave: str = "total"
    """The result, from the state `total` and the argument `divisor`."""


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    name, axes, (spec,) = bound.op.name, bound.params["axis"], bound.inputs
    loop = dtypes.widened(bound.loop[0])
    count = prod(spec.shape[axis] for axis in axes)
    fold = _fold(name, loop)
    centers = Spec(bound.outputs[0].shape, loop)

    def run(x: Operand, out: GpuArray) -> None:
        x = x if isinstance(x, GpuArray) else converted(gpu, x, spec)
        if name not in ("var", "std"):
            _reduce(gpu, fold, x, axes, out, count)
            return
        means = gpu.allocate(centers)
        _reduce(gpu, _fold("mean", loop), x, axes, means, count)
        _reduce(gpu, fold, x, axes, out, max(count - bound.params["correction"], 0), means)

    partials = centers.size * _parts(count) * max(fold.state_bytes, loop.itemsize) * (count > _RUN)
    workspace = 2 * partials + centers.nbytes * (name in ("var", "std"))
    return Kernel(run, lambda x: workspace)


def extreme(gpu: Gpu, name: str, x: Operand, dtype: DType | None = None) -> int:
    """The "min" or "max" of integers, as `dtype`. They must not be empty. It waits for the GPU."""
    dtype = x.dtype if dtype is None else dtype
    if not isinstance(x, GpuArray):
        return int(x.astype(dtype))
    return int(_reduce_to_host(gpu, _fold(name, dtype), x, dtype))


def all_finite(gpu: Gpu, x: GpuArray) -> bool:
    """It waits for the GPU."""
    fold = _fold("all", dtypes.BOOL)._replace(enter="op::isfinite(widen(x))")
    return bool(_reduce_to_host(gpu, fold, x, dtypes.BOOL))


def _reduce_to_host(gpu: Gpu, fold: _Fold, x: GpuArray, dtype: DType) -> Any:
    out = gpu.allocate(Spec((), dtype))
    _reduce(gpu, fold, x, tuple(range(len(x.shape))), out)
    return value_of(gpu, out)


def add_up(gpu: Gpu, vector: GpuArray, out: GpuArray) -> None:
    _reduce(gpu, _fold("sum", vector.dtype), vector, (0,), out)


def whole_workspace(spec: Spec) -> int:
    """The bytes that each of the functions above takes."""
    return 2 * _parts(spec.size) * max(spec.dtype.itemsize, INT64.itemsize)


@lru_cache(maxsize=256)
def _fold(name: str, loop: DType) -> _Fold:
    state, value = name_of(loop), f"cast<{name_of(loop)}>(x)"
    tagged = 2 * max(loop.itemsize, INT64.itemsize)  # A value and an int64.
    if name == "prod" and loop.kind in "fc":
        one, leave = f"{{cast<{state}>(1), 0}}", "op::unscaled(total)"
        return _Fold(
            f"op::Scaled<{state}>", tagged, f"op::rescaled({value}, 0)", "product", one, leave
        )
    if name in _FOLDS:
        combine, empty = _FOLDS[name]
        leave = "op::add(total, State{})" if name == "sum" else "total"  # NumPy starts from +0.
        return _Fold(state, loop.itemsize, value, combine, f"cast<State>({empty})", leave)
    if name == "count_nonzero":
        return _Fold("int64", INT64.itemsize, value, "add")
    if name in ("argmin", "argmax"):
        return _Fold(
            f"op::Found<{state}>", tagged, f"{{{value}, index}}", name, leave="total.index"
        )
    if name == "mean":
        wide = "complex128" if loop.kind == "c" else "float64"
        leave = f"op::divide(cast<{wide}>(total), cast<{wide}>(divisor))"
        return _Fold(state, loop.itemsize, value, "add", leave=leave)
    real = dtypes.real_part(loop)
    enter = f"op::squared_length(op::subtract({value}, *(const {state}*)center))"
    leave = "op::sqrt(State(total / divisor))" if name == "std" else "total / divisor"
    return _Fold(name_of(real), real.itemsize, enter, "add", leave=leave)


def _parts(count: int) -> int:
    return max(-(-count // _RUN), 1)


def _reduce(
    gpu: Gpu,
    fold: _Fold,
    x: GpuArray,
    axes: tuple[int, ...],
    out: GpuArray,
    divisor: float = 1,
    centers: GpuArray | None = None,
) -> None:
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    kept, (kept_strides,) = merge_axes(x.shape, [x.strides], others)
    folded, (folded_strides,) = merge_axes(x.shape, [x.strides], sorted(axes))
    outputs, count = prod(kept), prod(folded)
    index = index_type(outputs * max(count, 1))
    source = _source(fold, x.dtype, out.dtype, len(kept), len(folded), index)
    layout = [kept, kept_strides, folded, folded_strides]
    # Neighbouring threads take the parts of one result, or one part of neighbouring results:
    # whichever lie closer in memory.
    parts_adjoin = outputs == 1 or abs(folded_strides[-1]) < abs(kept_strides[-1])
    centers, values, first = centers or out, x, True
    while True:
        parts = _parts(count)
        nbytes = outputs * parts * fold.state_bytes
        partials = out if parts == 1 else gpu.allocate(Spec((nbytes,), INT8))
        geometry = struct_of(
            outputs, count, parts, parts_adjoin, first, centers.dtype.itemsize, *layout
        )
        arguments = (geometry, values, centers, partials, np.array(divisor, np.float64))
        gpu.launch(source, outputs * parts, arguments)
        if parts == 1:
            return
        values, count, first = partials, parts, False


@lru_cache(maxsize=1024)
def _source(fold: _Fold, given: DType, result: DType, kept: int, folded: int, index: str) -> str:
    return f"""
using State = {fold.state};
using Index = {index};
static_assert(sizeof(State) == {fold.state_bytes});

struct Geometry {{
  int64 outputs, count, parts, parts_adjoin, first, center_bytes;
  int64 kept[{kept}], kept_strides[{kept}], folded[{folded}], folded_strides[{folded}];
}};

template <class Read> State fold(const Geometry& g, Index part, Read read) {{
  State total = read(part);
#pragma unroll 4
  for (Index index = part + g.parts; index < g.count; index += g.parts) {{
    total = op::{fold.combine}(total, read(index));
  }}
  return total;
}}

extern "C" __global__ void kernel(
    const Geometry g, const char* values, const char* centers, void* out, const double divisor) {{
  if (thread_index() >= g.outputs * g.parts) return;
  const Index thread = thread_index(), outputs = g.outputs, parts = g.parts;
  const Index output = g.parts_adjoin ? thread / parts : thread % outputs;
  const Index part = g.parts_adjoin ? thread % parts : thread / outputs;

  State total = {fold.empty};
  if (!g.first) {{
    total = fold(g, part, [&](int64 index) {{
      const int64 at = g.parts_adjoin ? output * g.count + index : index * outputs + output;
      return ((const State*)values)[at];
    }});
  }} else if (g.count) {{
    const char* row = values + Position<{kept}, Index>(g.kept, output).offset(g.kept_strides);
    [[maybe_unused]] const char* center = centers + output * g.center_bytes;
    total = fold(g, part, [&](int64 index) -> State {{
      const Position<{folded}, Index> at(g.folded, index);
      const auto x = *(const {name_of(given)}*)(row + at.offset(g.folded_strides));
      return {fold.enter};
    }});
  }}
  if (parts > 1) ((State*)out)[thread] = total;
  else (({name_of(result)}*)out)[output] = cast<{name_of(result)}>({fold.leave});
}}
"""
