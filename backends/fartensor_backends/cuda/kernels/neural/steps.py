"""The launches of which these ops are made, with operands that the C++ knows by name."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod

import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand
from fartensor_backends.cuda.folds import Folding
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import products, reductions
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import DType, name_of
from fartensor_protos.ops import bind_named
from fartensor_protos.spec import Shape, Spec, collapsed, contiguous

TILE_ELEMENTS = 1 << 25
"""Of a temporary. It keeps a large card busy for far longer than its launches take."""


def clear(gpu: Gpu, out: GpuArray) -> None:
    convert(gpu, np.zeros((), out.dtype), out)


def compute(gpu: Gpu, out: GpuArray, expression: str, **operands: Operand) -> None:
    """Set each element of `out`. The operands broadcast to it, and halves are widened."""
    body = _body(expression, out.dtype, _signature(operands))
    maps.run(gpu, body, (out, *operands.values()))


def fold(
    gpu: Gpu, op: str, out: GpuArray, shape: Shape, axes: Shape, term: str, **operands: Operand
) -> GpuArray:
    """Reduce the terms into `out`, which keeps the axes. The first operand has the whole shape."""
    lead = next(iter(operands.values()))
    assert isinstance(lead, GpuArray)
    folding = _folding(
        op, Spec(shape, out.dtype), axes, _body(term, out.dtype, _signature(operands))
    )
    folding.run(gpu, lead.strides, list(operands.values()), [out])
    return out


def fold_bytes(terms: Spec, axes: Shape) -> int:
    """The most that a fold takes, with its result."""
    folding = _folding("sum", terms, axes, _body("0", terms.dtype, ()))
    return folding.workspace() + Spec(collapsed(terms.shape, axes), terms.dtype).nbytes


def _folding(op: str, terms: Spec, axes: Shape, body: Body) -> Folding:
    count, finish = prod([terms.shape[axis] for axis in axes]), reductions.writing(terms.dtype)
    return Folding(reductions.fold_for(op, terms.dtype), terms.shape, axes, body, finish, count)


def _signature(operands: Mapping[str, Operand]) -> tuple[tuple[str, DType], ...]:
    return tuple([(name, x.dtype) for name, x in operands.items()])


@lru_cache(maxsize=256)
def _body(expression: str, result: DType, operands: tuple[tuple[str, DType], ...]) -> Body:
    lines = [f"const auto {name} = widen(a{at});" for at, (name, _) in enumerate(operands, 1)]
    lines.append(f"a0 = cast<{name_of(result)}>({expression});")
    return Body.of("\n  ".join(lines), (result, *[dtype for _, dtype in operands]), writes=[0])


def multiply(gpu: Gpu, a: GpuArray, b: GpuArray) -> GpuArray:
    """Stacks of matrices, each of which is row-major or transposed."""
    out = gpu.allocate(Spec((*a.shape[:-1], b.shape[-1]), a.dtype))
    _product(gpu, a.spec, b.spec).run(a, b, out)
    return out


def multiply_bytes(gpu: Gpu, a: Spec, b: Spec) -> int:
    """The most that `multiply` takes, with its result."""
    workspace = _product(gpu, a, b).workspace
    arrays = [GpuArray(0, x, contiguous(x).strides) for x in (a, b)]
    nbytes = prod(a.shape[:-1]) * b.shape[-1] * a.dtype.itemsize
    return nbytes + (workspace(*arrays) if workspace else 0)


@lru_cache(maxsize=1024)
def _product(gpu: Gpu, a: Spec, b: Spec) -> Kernel:
    return products.matmul(gpu, bind_named("matmul", (a, b)))


def transposed(x: GpuArray) -> GpuArray:
    rank = len(x.shape)
    return x.permuted(*range(rank - 2), rank - 1, rank - 2)
