"""Sums of products: by cuBLAS where it serves, and otherwise by generated kernels."""

from functools import cache
from math import prod

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, int64s, struct_of
from fartensor_backends.cuda.folds import Fold, Folding
from fartensor_backends.cuda.gpu import THREADS, Gpu
from fartensor_backends.cuda.kernels import blas, reductions
from fartensor_backends.cuda.maps import Body
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import INT64, DType, kind, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.spec import Shape, Strides, broadcast_strides, merge_axes

# Multiplications. Fewer take no longer than a launch, and a kernel of ours can be in a graph.
_CUBLAS_FROM = 1 << 18
_TILE, _DEPTH = 64, 16


def matmul(gpu: Gpu, bound: Bound) -> Kernel:
    a, b = (x.shape for x in bound.inputs)
    rows, columns = a[-2] if len(a) > 1 else 1, b[-1] if len(b) > 1 else 1
    shape = (*broadcast(a[:-2], b[:-2]), rows, columns, a[-1])
    is_large = prod(shape) > _CUBLAS_FROM and rows * columns > 1
    if is_large and kind(bound.result) in "fc":
        kernel = blas.prepare(gpu, bound, shape)
    elif is_large and min(rows, columns) >= _TILE // 4:
        kernel = _by_tiles(gpu, bound, shape)  # CuPy's kernel for integers counts in 32 bits.
    else:
        kernel = _by_folding(gpu, bound, shape)

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        kernel.run(*_matrices(a, b), out.reshaped(*shape[:-1]))

    room = kernel.workspace
    return Kernel(run, room and (lambda a, b: room(*_matrices(a, b))))


def _matrices(a: GpuArray, b: GpuArray) -> tuple[GpuArray, GpuArray]:
    a = a.part((1, *a.shape), (0, *a.strides)) if len(a.shape) == 1 else a
    return a, b.part((*b.shape, 1), (*b.strides, 0)) if len(b.shape) == 1 else b


def convolve(gpu: Gpu, bound: Bound) -> Kernel:
    term = _term(bound, "*shifted(a0, k * a4)", "*shifted(a1, (at - k) * a5)")
    code = f"""const int64 at = i + a6, end = op::minimum(at + 1, a2);
  {name_of(widened(bound.result))} total{{}};
  for (int64 k = op::maximum<int64>(at + 1 - a3, 0); k < end; ++k) total = op::add(total, {term});
  a7 = cast<{name_of(bound.result)}>(total);"""
    dtypes = (*[x.dtype for x in bound.inputs], *[INT64] * 5, bound.result)
    body = Body.of(code, dtypes, addresses=[0, 1], writes=[7])

    def run(a: GpuArray, v: GpuArray, out: GpuArray) -> None:
        geometry = int64s(*a.shape, *v.shape, *a.strides, *v.strides, bound.params["start"])
        maps.run(gpu, body, (a.part((), ()), v.part((), ()), *geometry, out))

    return Kernel(run)


def _term(bound: Bound, a: str, b: str) -> str:
    loop = name_of(bound.result)
    return f"op::multiply(widen(cast<{loop}>({a})), widen(cast<{loop}>({b})))"


def _by_folding(gpu: Gpu, bound: Bound, shape: Shape) -> Kernel:
    """`shape` is the batch's, and then the rows, the columns and the inner length."""
    wide, dtypes = widened(bound.result), [x.dtype for x in bound.inputs]
    terms = Body.of(f"a0 = {_term(bound, 'a1', 'a2')};", (wide, *dtypes), writes=[0])
    fold = Fold(wide, 0, name_of(wide), wide.itemsize, "x", "add")
    folding = Folding(fold, shape, (len(shape) - 1,), terms, reductions.writing(bound.result))

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        rows = a.part((*a.shape[:-1], 1, a.shape[-1]), (*a.strides[:-1], 0, a.strides[-1]))
        columns = b.part(
            (*b.shape[:-2], 1, *b.shape[:-3:-1]), (*b.strides[:-2], 0, *b.strides[:-3:-1])
        )
        larger = rows if a.spec.size > b.spec.size else columns
        folding.run(gpu, broadcast_strides(larger.strides, shape), [rows, columns], [out])

    nbytes = folding.workspace()
    return Kernel(run, lambda a, b: nbytes)


def _by_tiles(gpu: Gpu, bound: Bound, shape: Shape) -> Kernel:
    *batch, rows, columns, inner = shape
    down, across = -(-rows // _TILE), -(-columns // _TILE)

    def run(a: GpuArray, b: GpuArray, out: GpuArray) -> None:
        spread: list[Strides] = [broadcast_strides(x.strides, out.shape) for x in (a, b)]
        lengths, strides = merge_axes(out.shape, spread, range(len(batch)))
        sizes = rows, columns, inner, down, across
        geometry = struct_of(sizes, a.strides[-2:], b.strides[-2:], lengths, *strides)
        source = _tiled_source(a.dtype, b.dtype, out.dtype, len(lengths))
        gpu.launch(source, prod(batch) * down * across, (geometry, a, b, out))

    return Kernel(run)


@cache
def _tiled_source(a: DType, b: DType, result: DType, rank: int) -> str:
    """A block makes a tile of the product, and each thread 4 by 4 elements, which lie 16 apart."""
    return f"""
using T = {name_of(result)};
constexpr int TILE = {_TILE}, DEPTH = {_DEPTH}, SIDE = 16, EACH = TILE / SIDE;

struct Geometry {{
  int64 rows, columns, inner, down, across, a[2], b[2], batch[{rank}], strides[2][{rank}];
}};

extern "C" __global__ void __launch_bounds__({THREADS}) kernel(
    const Geometry g, {name_of(a)}* a, {name_of(b)}* b, T* out) {{
  __shared__ T left[TILE][DEPTH + 1], right[DEPTH][TILE];
  const uint32 across = g.across, tiles = g.down * across, tile = blockIdx.x % tiles;
  const Position<{rank}, uint32> matrix(g.batch, blockIdx.x / tiles);
  a = shifted(a, matrix.offset(g.strides[0]));
  b = shifted(b, matrix.offset(g.strides[1]));
  out += blockIdx.x / tiles * g.rows * g.columns;
  const int64 top = int64(tile / across) * TILE, side = int64(tile % across) * TILE;
  const int y = threadIdx.x / SIDE, x = threadIdx.x % SIDE;

  T totals[EACH][EACH] = {{}};
  for (int64 first = 0; first < g.inner; first += DEPTH) {{
#pragma unroll
    for (int n = 0; n < TILE; n += SIDE) {{
      const int64 row = top + y + n, column = side + x + n;
      const bool in_a = row < g.rows && first + x < g.inner;
      const bool in_b = column < g.columns && first + y < g.inner;
      left[y + n][x] = in_a ? cast<T>(*shifted(a, row * g.a[0] + (first + x) * g.a[1])) : 0;
      right[y][x + n] = in_b ? cast<T>(*shifted(b, (first + y) * g.b[0] + column * g.b[1])) : 0;
    }}
    __syncthreads();
#pragma unroll
    for (int k = 0; k < DEPTH; ++k) {{
#pragma unroll
      for (int n = 0; n < EACH * EACH; ++n) {{
        const T term = op::multiply(left[y + n / EACH * SIDE][k], right[k][x + n % EACH * SIDE]);
        totals[n / EACH][n % EACH] = op::add(totals[n / EACH][n % EACH], term);
      }}
    }}
    __syncthreads();
  }}
#pragma unroll
  for (int n = 0; n < EACH * EACH; ++n) {{
    const int64 row = top + y + n / EACH * SIDE, column = side + x + n % EACH * SIDE;
    if (row < g.rows && column < g.columns) {{
      out[row * g.columns + column] = totals[n / EACH][n % EACH];
    }}
  }}
}}
"""
