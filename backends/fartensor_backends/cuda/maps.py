"""Kernels that run the same statements for every element: their source, and their launch.

Source depends on the statements, the dtypes and the number of axes. Lengths, strides and scalars
are arguments, so one kernel serves every call of the same structure.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from fartensor_backends.cuda.arrays import GpuArray, Operand, index_type, struct_of
from fartensor_backends.cuda.gpu import THREADS, Gpu
from fartensor_protos.dtypes import DType, name_of
from fartensor_protos.spec import Shape, Strides, broadcast_strides, merge_axes

LARGE = 1 << 14
"""Elements. Below this a launch costs more than the work, so the plainest kernel will do."""

# A thread that has less than the widest load in flight cannot keep a GPU's memory busy.
_PACK_BYTES = 16
_MAX_LANES = 8
_STRIDED_BATCH = 4
# Loads in flight take registers, and statements are compiled once for each element of a batch.
_MOST_LOADS, _MOST_STATEMENTS = 16, 64
_MAX_PARAMETER_BYTES = 4096

# How a kernel gets each argument. A body's `access` has a letter for each of its variables.
ARRAY, UNIFORM, SCALAR, LOCAL = "a", "u", "s", "-"

Layouts: TypeAlias = tuple[tuple[Shape, Strides] | None, ...]
"""Of each argument that is not a scalar."""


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
    aligned = not any(x.memory.ptr % _PACK_BYTES for x in arguments if type(x) is GpuArray)
    source, blocks, geometry = _plan(body, layouts_of(arguments), aligned)
    if blocks:
        gpu.launch(source, blocks, (geometry, *arguments))


def layouts_of(arguments: Sequence[Operand]) -> Layouts:
    return tuple([(x.spec.shape, x.strides) if type(x) is GpuArray else None for x in arguments])


def access_of(body: Body, layouts: Layouts, first: int = 0) -> str:
    """For arguments that are the body's variables from the `first` on."""
    lead = max(body.writes or body.addresses)
    return "".join(
        SCALAR if not x else ARRAY if any(x[1]) or at in body.writes or at == lead else UNIFORM
        for at, x in enumerate(layouts, first)
    )


def strided(layouts: Layouts, access: str) -> list[tuple[Shape, Strides]]:
    return [x for x, how in zip(layouts, access, strict=True) if x and how == ARRAY]


def arrays_in(access: str) -> list[int]:
    return [at for at, how in enumerate(access) if how == ARRAY]


@lru_cache(maxsize=4096)
def _plan(body: Body, layouts: Layouts, aligned: bool) -> tuple[str, int, NDArray[Any]]:
    arrays = {at: layout for at, layout in enumerate(layouts) if layout}
    shape, lead = arrays[max(body.writes or body.addresses)]
    size, access = prod(shape), access_of(body, layouts)
    if size == 1:  # It shares the kernel of longer arrays.
        access = access.replace(UNIFORM, ARRAY)
    # Neighbouring threads write neighbouring memory.
    order = sorted(range(len(shape)), key=lambda axis: -abs(lead[axis]))
    spread = [broadcast_strides(own, shape) for _, own in strided(layouts, access)]
    lengths, strides = merge_axes(shape, spread, order)
    is_large = size >= LARGE and not body.addresses
    if is_large and aligned and strides == [[body.dtypes[x].itemsize] for x in arrays_in(access)]:
        blocks = -(-size // (THREADS * _lanes(body, access)))
        return packed_source(body, access), blocks, struct_of(size)
    count = batch_size(body, access, _STRIDED_BATCH if is_large else 1)
    source = strided_source(body, access, len(lengths), index_type(size), count)
    return source, -(-size // (THREADS * count)), struct_of(size, lengths, *strides)


@lru_cache(maxsize=1024)
def strided_source(body: Body, access: str, rank: int, index: str, count: int = 1) -> str:
    """A kernel for any strides, with `count` elements to a thread."""
    arrays = arrays_in(access)
    places = {at: f"*shifted(p{at}, at.offset(g.strides[{n}]))" for n, at in enumerate(arrays)}
    choosing = (
        f"const {index} i = first + k * {THREADS}; if (i >= {index}(g.size)) break; "
        f"const Position<{rank}, {index}> at(g.shape, i);"
    )
    return f"""
{element_function(body)}
struct Geometry {{ int64 size, shape[{rank}], strides[{len(arrays)}][{rank}]; }};

extern "C" __global__ void __launch_bounds__({THREADS}) kernel(
    const Geometry g, {", ".join(parameters(body, access))}) {{
  const {index} first = {index}(blockIdx.x) * {THREADS * count} + threadIdx.x;
  {batch(body, access, places, count, choosing)}
}}
"""


@lru_cache(maxsize=1024)
def packed_source(body: Body, access: str) -> str:
    """A kernel for aligned, contiguous arrays, with a pack of elements to a thread."""
    lanes = _lanes(body, access)
    packs = {at: f"Pack<{name_of(body.dtypes[at])}, {lanes}>" for at in arrays_in(access)}
    loads = [
        f"{pack} v{at}" + (f" = *({pack}*)(p{at} + first);" if at in body.reads else ";")
        for at, pack in packs.items()
    ]
    stores = [f"*({packs[at]}*)(p{at} + first) = v{at};" for at in sorted(body.writes)]
    return f"""
{element_function(body)}
extern "C" __global__ void __launch_bounds__({THREADS}) kernel(
    const int64 size, {", ".join(parameters(body, access))}) {{
  const int64 first = thread_index() * {lanes};
  if (first + {lanes} > size) {{
#pragma unroll 1
    for (int64 i = first; i < size; ++i) {{
      {visit(body, access, {at: f"p{at}[i]" for at in packs})}
    }}
    return;
  }}
  {" ".join(loads)}
#pragma unroll
  for (int lane = 0; lane < {lanes}; ++lane) {{
    const int64 i = first + lane;
    {visit(body, access, {at: f"v{at}.lanes[lane]" for at in packs})}
  }}
  {" ".join(stores)}
}}
"""


def _lanes(body: Body, access: str) -> int:
    widest = max(body.dtypes[at].itemsize for at in arrays_in(access))
    return min(_PACK_BYTES // widest, _MAX_LANES)


def batch_size(body: Body, access: str, most: int) -> int:
    """A power of two."""
    loads, statements = len(body.reads.intersection(arrays_in(access))), body.code.count("=")
    room = min(most, _MOST_LOADS // max(loads, 1), _MOST_STATEMENTS // max(statements, 1))
    return 1 << max(room.bit_length() - 1, 0)


def batch(
    body: Body, access: str, places: dict[int, str], count: int, choosing: str, then: str = ""
) -> str:
    """Visit `count` elements, with all their loads before any store, so that those overlap.

    `choosing` sets `i` for the turn `k`, with what the places need, or else leaves the loop.
    """
    loop = f"\n#pragma unroll\n  for (int k = 0; k < {count}; ++k) {{ {choosing}"
    early = {at: place for at, place in places.items() if at in body.reads and count > 1}
    loaded = {at: f"v{at}[k]" for at in early}
    visiting = f"{loop}\n    {visit(body, access, places, loaded=loaded)} {then}\n  }}"
    if not early:
        return visiting
    arrays = " ".join(f"{name_of(body.dtypes[at])} v{at}[{count}];" for at in early)
    loads = " ".join(f"{loaded[at]} = {place};" for at, place in early.items())
    return f"{arrays}{loop} {loads} }}{visiting}"


def element_function(body: Body, name: str = "element") -> str:
    variables = ", ".join(
        f"{name_of(dtype)}{'*' if at in body.addresses else '&'} a{at}"
        for at, dtype in enumerate(body.dtypes)
    )
    signature = f"__forceinline__ void {name}(const int64 i, {variables})"
    return f"{body.header}{signature} {{\n  {body.code}\n}}\n"


def parameters(body: Body, access: str, prefix: str = "p") -> list[str]:
    return [
        f"{name_of(dtype)}{'' if how == SCALAR else '*'} {prefix}{at}"
        for at, (dtype, how) in enumerate(zip(body.dtypes, access, strict=True))
        if how != LOCAL
    ]


def visit(
    body: Body,
    access: str,
    places: dict[int, str],
    name: str = "element",
    prefix: str = "p",
    loaded: dict[int, str] | None = None,
) -> str:
    """Load one element of each argument, run the body, and store. Only arrays have places."""
    given = {at: f"{'*' * (how == UNIFORM)}{prefix}{at}" for at, how in enumerate(access)}
    given |= places | (loaded or {})
    loads = [
        f"{name_of(dtype)} a{at}" + (f" = {given[at]};" if at in body.reads else ";")
        for at, dtype in enumerate(body.dtypes)
        if at not in body.addresses
    ]
    passed = [f"&{given[at]}" if at in body.addresses else f"a{at}" for at in given]
    stores = [f"{places[at]} = a{at};" for at in sorted(body.writes) if access[at] != LOCAL]
    return " ".join([*loads, f"{name}(i, {', '.join(passed)});", *stores])
