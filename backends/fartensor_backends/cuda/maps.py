"""Kernels that run the same statements for every element: their source, and their launch.

Source depends on the statements, the dtypes and the number of axes. Lengths, strides and scalars
are arguments, so one kernel serves every call of the same structure.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fartensor_backends.cuda.arrays import GpuArray, Operand, index_type, struct_of
from fartensor_backends.cuda.gpu import Gpu
from fartensor_protos.dtypes import DType, name_of
from fartensor_protos.spec import Shape, Strides, broadcast_strides, merge_axes

# The widest load. A thread that moves less cannot keep a GPU's memory busy.
_PACK_BYTES = 16
_MAX_LANES = 8
# Below this a launch costs more than the work, and a second kernel is not worth compiling.
_PACK_FROM = 1 << 14
_MAX_PARAMETER_BYTES = 4096

# How a kernel gets each argument.
ARRAY, UNIFORM, SCALAR = "a", "u", "s"


class Body(NamedTuple):
    """C++ statements on the variables `a0`, `a1`, ..., which hold one element of each argument.

    If every array that is written is row-major, `i` is the element's row-major index.
    """

    code: str
    dtypes: tuple[DType, ...]
    reads: frozenset[int]
    writes: frozenset[int]
    addresses: frozenset[int] = frozenset()
    """The arguments whose variable points to its element, from which the code finds others."""
    header: str = ""
    """Definitions that the code needs, beyond those that every kernel has."""

    @classmethod
    def of(
        cls,
        code: str,
        dtypes: tuple[DType, ...],
        *,
        writes: Sequence[int] = (),
        updates: Sequence[int] = (),
        addresses: Sequence[int] = (),
    ) -> "Body":
        """The body that reads every argument but those it only `writes`, or has addresses of."""
        reads = frozenset(range(len(dtypes))).difference(writes, addresses)
        return cls(code, dtypes, reads, frozenset({*writes, *updates}), frozenset(addresses))

    @classmethod
    def assigning(cls, expression: str, *dtypes: DType) -> "Body":
        """The body that sets its last argument from the others."""
        out = len(dtypes) - 1
        return cls.of(f"a{out} = cast<{name_of(dtypes[out])}>({expression});", dtypes, writes=[out])


def fits(body: Body, rank: int, besides: int = 1) -> bool:
    """Whether the arguments are sure to fit in a launch, whatever their strides."""
    return (len(body.dtypes) + besides) * (16 + 8 * max(rank, 1)) <= _MAX_PARAMETER_BYTES


def run(gpu: Gpu, body: Body, arguments: Sequence[Operand]) -> None:
    """Queue `body` for each element of what it writes, or else of its last address.

    The other arguments broadcast to that shape.
    """
    layouts = tuple([(x.shape, x.strides) if type(x) is GpuArray else None for x in arguments])
    aligned = not any(x.memory.ptr % _PACK_BYTES for x in arguments if type(x) is GpuArray)
    source, threads, geometry = _plan(body, layouts, aligned)
    if threads:
        gpu.launch(source, threads, (geometry, *arguments))


@lru_cache(maxsize=4096)
def _plan(
    body: Body, layouts: tuple[tuple[Shape, Strides] | None, ...], aligned: bool
) -> tuple[str, int, NDArray[Any]]:
    arrays = {at: layout for at, layout in enumerate(layouts) if layout is not None}
    shape, lead = arrays[max(body.writes or body.addresses)]
    size = prod(shape)
    # Neighbouring threads write neighbouring memory.
    order = sorted(range(len(shape)), key=lambda axis: -abs(lead[axis]))
    spread = [broadcast_strides(own, shape) for _, own in arrays.values()]
    lengths, strides = merge_axes(shape, spread, order)
    steps = {at: row[0] for at, row in zip(arrays, strides, strict=True)}
    dense = len(lengths) == 1 and all(s in (0, body.dtypes[at].itemsize) for at, s in steps.items())
    if dense and aligned and size >= _PACK_FROM and not body.addresses:
        access = "".join(
            SCALAR if at not in steps else ARRAY if steps[at] else UNIFORM
            for at in range(len(layouts))
        )
        return packed_source(body, access), -(-size // _lanes(body, access)), struct_of(size)
    access = "".join(SCALAR if layout is None else ARRAY for layout in layouts)
    source = strided_source(body, access, len(lengths), index_type(size))
    return source, size, struct_of(size, lengths, *strides)


@lru_cache(maxsize=1024)
def strided_source(body: Body, access: str, rank: int, index: str) -> str:
    """A kernel for any strides, with one element to a thread."""
    arrays = [at for at, how in enumerate(access) if how == ARRAY]
    places = {
        at: f"*({name_of(body.dtypes[at])}*)((char*)p{at} + at.offset(g.strides[{row}]))"
        for row, at in enumerate(arrays)
    }
    return f"""
{element_function(body)}
struct Geometry {{ int64 size, shape[{rank}], strides[{len(arrays)}][{rank}]; }};

extern "C" __global__ void kernel(const Geometry g, {parameters(body, access)}) {{
  const int64 i = thread_index();
  if (i >= g.size) return;
  const Position<{rank}, {index}> at(g.shape, i);
  {visit(body, places)}
}}
"""


@lru_cache(maxsize=1024)
def packed_source(body: Body, access: str) -> str:
    """A kernel for aligned, contiguous arrays, with a pack of elements to a thread."""
    lanes = _lanes(body, access)
    uniform = {at: f"*p{at}" for at, how in enumerate(access) if how == UNIFORM}
    packs = {
        at: f"Pack<{name_of(dtype)}, {lanes}>"
        for at, dtype in enumerate(body.dtypes)
        if access[at] == ARRAY
    }
    loads = [
        f"{pack} v{at}" + (f" = *({pack}*)(p{at} + first);" if at in body.reads else ";")
        for at, pack in packs.items()
    ]
    stores = [f"*({packs[at]}*)(p{at} + first) = v{at};" for at in sorted(body.writes)]
    return f"""
{element_function(body)}
extern "C" __global__ void kernel(const int64 size, {parameters(body, access)}) {{
  const int64 first = thread_index() * {lanes};
  if (first + {lanes} > size) {{
#pragma unroll 1
    for (int64 i = first; i < size; ++i) {{
      {visit(body, uniform | {at: f"p{at}[i]" for at in packs})}
    }}
    return;
  }}
  {" ".join(loads)}
#pragma unroll
  for (int lane = 0; lane < {lanes}; ++lane) {{
    const int64 i = first + lane;
    {visit(body, uniform | {at: f"v{at}.lanes[lane]" for at in packs})}
  }}
  {" ".join(stores)}
}}
"""


def _lanes(body: Body, access: str) -> int:
    widest = max(x.itemsize for x, how in zip(body.dtypes, access, strict=True) if how == ARRAY)
    return min(_PACK_BYTES // widest, _MAX_LANES)


def element_function(body: Body) -> str:
    variables = ", ".join(
        f"{name_of(dtype)}{'*' if at in body.addresses else '&'} a{at}"
        for at, dtype in enumerate(body.dtypes)
    )
    signature = f"__forceinline__ void element(const int64 i, {variables})"
    return f"{body.header}{signature} {{\n  {body.code}\n}}\n"


def parameters(body: Body, access: str) -> str:
    return ", ".join(
        f"{name_of(dtype)}{'' if how == SCALAR else '*'} p{at}"
        for at, (dtype, how) in enumerate(zip(body.dtypes, access, strict=True))
    )


def visit(body: Body, places: dict[int, str]) -> str:
    """Load one element of each argument, run the body, and store. Scalars have no place."""
    loads = [
        f"{name_of(dtype)} a{at}" + (f" = {places.get(at, f'p{at}')};" if at in body.reads else ";")
        for at, dtype in enumerate(body.dtypes)
        if at not in body.addresses
    ]
    passed = [
        f"&{places[at]}" if at in body.addresses else f"a{at}" for at in range(len(body.dtypes))
    ]
    call = f"element(i, {', '.join(passed)});"
    return " ".join([*loads, call, *[f"{places[at]} = a{at};" for at in sorted(body.writes)]])
