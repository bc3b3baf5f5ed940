"""Reductions, as generated kernels, so that NaNs, ties and half precision are as on the CPU.

Each thread folds at most `_RUN` elements into a partial result, and further launches fold those.
No thread waits for another, so the result is the same on every run, and a sum's error grows only
with the logarithm of its length. A product of floats is left to `running`.
"""

from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fartensor_backends._fused import Instruction, Program
from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand, index_type, struct_of
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import converted, translate
from fartensor_backends.cuda.transfers import value_of
from fartensor_backends.interface import Kernel
from fartensor_protos import dtypes
from fartensor_protos.dtypes import INT8, INT64, DType, name_of
from fartensor_protos.ops import Bound, bind_named
from fartensor_protos.spec import Shape, Spec, broadcast_strides, merge_axes

_RUN = 64

# For each op that only folds: how, and its result for no elements.
_FOLDS = {
    "prod": ("multiply", 1),
    "min": ("minimum", 0),
    "max": ("maximum", 0),
    "all": ("logical_and", 1),
    "any": ("logical_or", 0),
}
ONE_PASS = frozenset({*_FOLDS, "sum", "mean", "argmin", "argmax", "count_nonzero"})
OPS = ONE_PASS | {"var", "std"}
# A reduction's own parameters take as much room as those of this many operands.
_OWN_PARAMETERS = 3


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


class _Elements(NamedTuple):
    """What is reduced: the values that a body gives to one of its slots, which is not in memory."""

    shape: Shape
    body: Body
    operands: tuple[Operand, ...]
    slot: int


def prepare_fused(gpu: Gpu, program: Program) -> Kernel | None:
    """The first launch runs the program for each element that it folds."""
    assert program.reduction is not None
    bound, folded, slot = program.reduction
    (spec,), axes = bound.inputs, bound.params["axis"]
    handing_over = Instruction(bind_named("copy", (spec,)), (folded,), slot)
    instructions = (*program.instructions, handing_over)
    body, extras = translate(program._replace(instructions=instructions, reduction=None))
    if not maps.fits(body, len(spec.shape) + 1, _OWN_PARAMETERS):
        return None
    fold = _fold(bound.op.name, dtypes.widened(bound.loop[0]))
    count = prod(spec.shape[axis] for axis in axes)

    def run(*arrays: Any) -> None:
        operands = (*arrays[:slot], np.zeros((), spec.dtype), *arrays[slot + 1 :], *extras)
        elements = _Elements(spec.shape, body, operands, slot)
        _reduce_elements(gpu, fold, elements, axes, arrays[slot], count)

    return Kernel(run, lambda *_: 2 * _partial_bytes(bound, fold, count))


def _partial_bytes(bound: Bound, fold: _Fold, count: int) -> int:
    each = max(fold.state_bytes, dtypes.widened(bound.loop[0]).itemsize)
    return bound.outputs[0].size * _parts(count) * each * (count > _RUN)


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

    workspace = 2 * _partial_bytes(bound, fold, count) + centers.nbytes * (name in ("var", "std"))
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
    return 2 * _parts(spec.size) * max(2 * spec.dtype.itemsize, INT64.itemsize)


@lru_cache(maxsize=256)
def _fold(name: str, loop: DType) -> _Fold:
    state, value = name_of(loop), f"cast<{name_of(loop)}>(x)"
    tagged = 2 * max(loop.itemsize, INT64.itemsize)  # A value and an int64.
    if name in ("sum", "mean"):
        fold = _Fold(state, loop.itemsize, value, "add")
        if loop.kind in "fc":
            state, value = f"op::Total<{state}>", f"op::term({value})"
            fold = _Fold(state, 2 * loop.itemsize, value, "add", leave="op::value_of(total)")
        if name == "sum":  # NumPy starts from +0.
            return fold._replace(leave=f"op::add({fold.leave}, {name_of(loop)}{{}})")
        wide = "complex128" if loop.kind == "c" else "float64"
        return fold._replace(leave=f"op::divide(cast<{wide}>({fold.leave}), cast<{wide}>(divisor))")
    if name in _FOLDS:
        combine, empty = _FOLDS[name]
        return _Fold(state, loop.itemsize, value, combine, f"cast<State>({empty})")
    if name == "count_nonzero":
        return _Fold("int64", INT64.itemsize, value, "add")
    if name in ("argmin", "argmax"):
        return _Fold(
            f"op::Found<{state}>", tagged, f"{{{value}, index}}", name, leave="total.index"
        )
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
    elements = _Elements(x.shape, _reading(x.dtype), (x, np.zeros((), x.dtype)), 1)
    _reduce_elements(gpu, fold, elements, axes, out, divisor, centers)


@cache
def _reading(dtype: DType) -> Body:
    return Body.assigning("a0", dtype, dtype)


def _reduce_elements(
    gpu: Gpu,
    fold: _Fold,
    elements: _Elements,
    axes: tuple[int, ...],
    out: GpuArray,
    divisor: float,
    centers: GpuArray | None = None,
) -> None:
    shape, body, operands, slot = elements
    arrays = [x for x in operands if isinstance(x, GpuArray)]
    strides = [broadcast_strides(x.strides, shape) for x in arrays] or [(0,) * len(shape)]
    others = [axis for axis in range(len(shape)) if axis not in axes]
    kept, kept_strides = merge_axes(shape, strides, others)
    folded, folded_strides = merge_axes(shape, strides, sorted(axes))
    outputs, count = prod(kept), prod(folded)
    index = index_type(outputs * max(count, 1))
    access = "".join(maps.ARRAY if isinstance(x, GpuArray) else maps.SCALAR for x in operands)
    source = _source(fold, body, access, slot, out.dtype, len(kept), len(folded), index)
    layout = [kept, *kept_strides, folded, *folded_strides]
    # Neighbouring threads take the parts of one result, or one part of neighbouring results:
    # whichever lie closer in memory.
    along, across = (max(abs(row[-1]) for row in x) for x in (folded_strides, kept_strides))
    parts_adjoin = outputs == 1 or along < across
    centers, states, first = centers or out, out, True
    while True:
        parts = _parts(count)
        nbytes = outputs * parts * fold.state_bytes
        partials = out if parts == 1 else gpu.allocate(Spec((nbytes,), INT8))
        geometry = struct_of(
            outputs, count, parts, parts_adjoin, first, centers.dtype.itemsize, *layout
        )
        arguments = (geometry, states, centers, partials, np.array(divisor, np.float64), *operands)
        gpu.launch(source, outputs * parts, arguments)
        if parts == 1:
            return
        states, count, first = partials, parts, False


@lru_cache(maxsize=1024)
def _source(
    fold: _Fold,
    body: Body,
    access: str,
    slot: int,
    result: DType,
    kept: int,
    folded: int,
    index: str,
) -> str:
    arrays = [at for at, how in enumerate(access) if how == maps.ARRAY]
    places = {
        at: f"*({name_of(body.dtypes[at])}*)((char*)p{at} + row.offset(g.kept_strides[{n}])"
        f" + at.offset(g.folded_strides[{n}]))"
        for n, at in enumerate(arrays)
    }
    rows = max(len(arrays), 1)
    return f"""
{maps.element_function(body)}
using State = {fold.state};
using Index = {index};
static_assert(sizeof(State) == {fold.state_bytes});

struct Geometry {{
  int64 outputs, count, parts, parts_adjoin, first, center_bytes;
  int64 kept[{kept}], kept_strides[{rows}][{kept}];
  int64 folded[{folded}], folded_strides[{rows}][{folded}];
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
    const Geometry g, const State* states, const char* centers, void* out, const double divisor,
    {maps.parameters(body, access)}) {{
  if (thread_index() >= g.outputs * g.parts) return;
  const Index thread = thread_index(), outputs = g.outputs, parts = g.parts;
  const Index output = g.parts_adjoin ? thread / parts : thread % outputs;
  const Index part = g.parts_adjoin ? thread % parts : thread / outputs;

  State total = {fold.empty};
  if (!g.first) {{
    total = fold(g, part, [&](int64 index) {{
      const int64 at = g.parts_adjoin ? output * g.count + index : index * outputs + output;
      return states[at];
    }});
  }} else if (g.count) {{
    const Position<{kept}, Index> row(g.kept, output);
    [[maybe_unused]] const char* center = centers + output * g.center_bytes;
    total = fold(g, part, [&](int64 index) -> State {{
      const Position<{folded}, Index> at(g.folded, index);
      const int64 i = 0;
      {name_of(body.dtypes[slot])} x;
      {maps.visit(body, places | {slot: "x"})}
      return {fold.enter};
    }});
  }}
  if (parts > 1) ((State*)out)[thread] = total;
  else (({name_of(result)}*)out)[output] = cast<{name_of(result)}>({fold.leave});
}}
"""
