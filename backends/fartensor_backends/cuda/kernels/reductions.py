"""Reductions, with NumPy's NaNs and ties. A product of floats is left to `running`."""

from functools import cache, lru_cache
from math import inf, nan, prod
from typing import Any

import numpy as np

from fartensor_backends._fused import Instruction, Program
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.folds import Fold, Folding
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import statements
from fartensor_backends.cuda.transfers import value_of
from fartensor_backends.interface import Kernel
from fartensor_protos import dtypes
from fartensor_protos.dtypes import BOOL, INT64, DType, name_of
from fartensor_protos.ops import Bound, bind_named
from fartensor_protos.spec import Spec, Strides, collapsed, contiguous

# For each op that only folds: how, and from what.
_PLAIN = {"prod": ("multiply", 1), "all": ("logical_and", 1), "any": ("logical_or", 0)}
_EXTREMES = {"min": "minimum", "max": "maximum", "argmin": "argmin", "argmax": "argmax"}
_EXTREMES |= {"nanmin": "fmin", "nanmax": "fmax"}
ONE_PASS = frozenset({*_PLAIN, *_EXTREMES, "sum", "mean", "count_nonzero"})
OPS = ONE_PASS | {"var", "std"}

_LOCAL = -1  # The slot of a body's first variable.


def prepare(gpu: Gpu, bound: Bound) -> Kernel:
    if bound.op.name not in ONE_PASS:
        return _spread(gpu, bound)
    (given,), (result,) = bound.inputs, bound.outputs
    folding = _folding(bound, _reading(given.dtype), writing(result.dtype))
    nbytes = folding.workspace()
    return Kernel(lambda x, out: folding.run(gpu, _strides(x), [x], [out]), lambda x: nbytes)


@lru_cache(maxsize=1024)
def fused(program: Program) -> tuple[Folding, tuple[Any, ...], tuple[Any, ...]]:
    """With the operands and the results, as slots of arguments or else as scalars."""
    assert program.reduction is not None
    bound, folded, total, then = program.reduction
    taking = Instruction(bind_named("copy", bound.inputs), (folded,), _LOCAL)
    giving = Instruction(bind_named("copy", bound.outputs), (_LOCAL,), total)
    bodies, arguments = [], []
    for instructions in ((*program.instructions, taking), (giving, *then)):
        used = {slot for x in instructions for slot in (*x.inputs, x.output)}
        slots = sorted(used.intersection(range(program.arguments)))
        body, extras = statements(instructions, (_LOCAL, *slots))
        bodies.append(body)
        arguments.append((*slots, *extras))
    return _folding(bound, *bodies), arguments[0], arguments[1]


@lru_cache(maxsize=1024)
def prepare_fused(gpu: Gpu, program: Program) -> Kernel | None:
    assert program.reduction is not None
    (folding, *sides), folded = fused(program), program.reduction.input
    row_major, nbytes = contiguous(program.reduction.bound.inputs[0]).strides, folding.workspace()

    def run(*arrays: Operand) -> None:
        operands, results = ([arrays[x] if type(x) is int else x for x in side] for side in sides)
        lead = _strides(arrays[folded]) if folded < len(arrays) else row_major
        folding.run(gpu, lead, operands, results)

    return Kernel(run, lambda *_: nbytes) if folding.fits() else None


def _folding(bound: Bound, terms: Body, finish: Body) -> Folding:
    shape, axes = bound.inputs[0].shape, bound.params["axis"]
    fold = fold_for(bound.op.name, dtypes.widened(bound.loop[0]))
    return Folding(fold, shape, axes, terms, finish, prod([shape[axis] for axis in axes]))


def _spread(gpu: Gpu, bound: Bound) -> Kernel:
    (given,), (result,), axes = bound.inputs, bound.outputs, bound.params["axis"]
    loop, count = dtypes.widened(bound.loop[0]), prod([given.shape[axis] for axis in axes])
    real, centres = dtypes.real_part(loop), Spec(collapsed(given.shape, axes), loop)
    averaging = Folding(
        fold_for("mean", loop), given.shape, axes, _reading(given.dtype), writing(loop), count
    )
    code = f"a0 = op::squared_length(op::subtract(cast<{name_of(loop)}>(a1), a2));"
    squares = Body.of(code, (real, given.dtype, loop), writes=[0])
    finish = Body.assigning("op::sqrt(a0)" if bound.op.name == "std" else "a0", real, result.dtype)
    divisor = max(count - bound.params["correction"], 0)
    spreading = Folding(fold_for("mean", real), given.shape, axes, squares, finish, divisor)

    def run(x: Operand, out: GpuArray) -> None:
        means = gpu.allocate(centres)
        averaging.run(gpu, _strides(x), [x], [means])
        spreading.run(gpu, _strides(x), [x, means], [out])

    nbytes = centres.nbytes + averaging.workspace()
    return Kernel(run, lambda x: nbytes)


def lowest(gpu: Gpu, x: Operand, dtype: DType) -> int:
    """Of integers, as `dtype`. They must not be empty. It waits for the GPU."""
    if not isinstance(x, GpuArray):
        return int(x.astype(dtype))
    return int(_fold_to_host(gpu, fold_for("min", dtype), _reading(x.dtype), x))


def all_finite(gpu: Gpu, x: GpuArray) -> bool:
    """It waits for the GPU."""
    terms = Body.of("a0 = op::isfinite(widen(a1));", (BOOL, x.dtype), writes=[0])
    return bool(_fold_to_host(gpu, fold_for("all", BOOL), terms, x))


def whole_workspace(spec: Spec) -> int:
    """The bytes that each of the two functions above takes."""
    return INT64.itemsize + _whole(fold_for("min", INT64), _reading(INT64), spec).workspace()


def _whole(fold: Fold, terms: Body, spec: Spec) -> Folding:
    return Folding(fold, spec.shape, tuple(range(len(spec.shape))), terms, writing(fold.loop))


def _fold_to_host(gpu: Gpu, fold: Fold, terms: Body, x: GpuArray) -> Any:
    out = gpu.allocate(Spec((), fold.loop))
    _whole(fold, terms, x.spec).run(gpu, x.strides, [x], [out])
    return value_of(gpu, out)


def _strides(x: Operand) -> Strides:
    return x.strides if isinstance(x, GpuArray) else ()


@cache
def _reading(dtype: DType) -> Body:
    return Body.of(f"a0 = cast<{name_of(dtype)}>(a1);", (dtype, dtype), writes=[0])


@cache
def writing(dtype: DType) -> Body:
    """The `finish` that only stores a result."""
    return Body.assigning("a0", dtype, dtype)


@cache
def fold_for(name: str, loop: DType) -> Fold:
    plain = Fold(loop, 0, name_of(loop), loop.itemsize, "x", "add")
    if name in _PLAIN:
        return plain._replace(combine=_PLAIN[name][0], identity=_PLAIN[name][1])
    if name == "count_nonzero":
        return plain._replace(state="int64", state_bytes=INT64.itemsize)
    if name in _EXTREMES:
        extreme = plain._replace(identity=_end(loop, "min" in name), combine=_EXTREMES[name])
        if name.startswith("nan") and loop.kind in "fc":
            return extreme._replace(identity=nan)
        if not name.startswith("arg"):
            return extreme
        return extreme._replace(
            state=f"op::Found<{plain.state}>",
            state_bytes=2 * max(loop.itemsize, INT64.itemsize),
            enter="{x, index}",
            leave="total.index",
            is_indexed=True,
        )
    if loop.kind in "fc":
        plain = plain._replace(
            state=f"op::Total<{plain.state}>",
            state_bytes=2 * loop.itemsize,
            enter="op::term(x)",
            leave="op::value_of(total)",
        )
    if name == "sum":
        return plain
    wide = "complex128" if loop.kind == "c" else "float64"
    return plain._replace(leave=f"op::divide(cast<{wide}>({plain.leave}), cast<{wide}>(divisor))")


def _end(dtype: DType, is_top: bool) -> complex:
    """The highest value of a dtype, or the lowest."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if is_top else np.iinfo(dtype).min
    end = inf if is_top else -inf
    return {"b": is_top, "f": end, "c": complex(end, end)}[dtype.kind]
