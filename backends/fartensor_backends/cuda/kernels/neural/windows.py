"""Kernels in which each thread walks the taps of one window: pools, and the parts of convolutions.

In the C++, `o0` is a place along the first axis of a window, `k0` a tap, and `e0` its element.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, index_type, int64s
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.maps import Body
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import INT64, DType, name_of, widened
from fartensor_protos.ops import Bound
from fartensor_protos.ops.neural import Slide

_ELEMENT = "const int64 e# = o# * stride# - padding# + k# * dilation#;"
_IS_INSIDE = "e# >= 0 && e# < length#"
_TO_ELEMENTS = f"{_ELEMENT} if (!({_IS_INSIDE})) continue;"
_TO_PLACES = """const int64 t# = e# + padding# - k# * dilation#, o# = t# / stride#;
    if (t# < 0 || o# * stride# != t# || o# >= places#) continue;"""


def _each(pattern: str, rank: int) -> list[str]:
    return [pattern.replace("#", str(axis)) for axis in range(rank)]


def _over_taps(rank: int, finding: str, statement: str) -> str:
    loops = _each(f"for (int64 k# = 0; k# < taps#; ++k#) {{ {finding}", rank)
    return "\n  ".join([*loops, statement, "}" * rank])


def _at(array: str, *coordinates: str) -> str:
    offset = " + ".join(f"({name}) * {array}_{axis}" for axis, name in enumerate(coordinates))
    return f"widen(*shifted({array}, {offset}))"


def _launch(
    gpu: Gpu,
    out: GpuArray,
    coordinates: Sequence[str],
    code: str,
    slides: Sequence[Slide],
    **given: GpuArray | int,
) -> None:
    """`code` gives `value`, of the type `Wide`, for the row-major element at these coordinates."""
    arrays = {name: x for name, x in given.items() if isinstance(x, GpuArray)}
    numbers = {name: x for name, x in given.items() if isinstance(x, int)}
    numbers |= {f"{name}_count": n for name, n in zip(coordinates, out.shape, strict=True)}
    for axis, slide in enumerate(slides):
        numbers |= {f"{name}{axis}": n for name, n in slide._asdict().items()}
    for name, x in arrays.items():
        numbers |= {f"{name}_{axis}": step for axis, step in enumerate(x.strides)}
    names, dtypes = (*arrays, *numbers), (out.dtype, *[x.dtype for x in arrays.values()])
    body = _body(code, tuple(coordinates), names, dtypes, index_type(out.spec.size))
    maps.run(
        gpu, body, (out, *[x.part((), ()) for x in arrays.values()], *int64s(*numbers.values()))
    )


@lru_cache(maxsize=256)
def _body(
    code: str,
    coordinates: tuple[str, ...],
    names: tuple[str, ...],
    dtypes: tuple[DType, ...],
    index: str,
) -> Body:
    lines = [f"using Wide = {name_of(widened(dtypes[1]))};", f"{index} rest = i;"]
    lines += [f"[[maybe_unused]] const auto {name} = a{at};" for at, name in enumerate(names, 1)]
    for name in reversed(coordinates):
        lines.append(
            f"const int64 {name} = rest % {index}({name}_count); rest /= {index}({name}_count);"
        )
    lines += code, f"a0 = cast<{name_of(dtypes[0])}>(value);"
    every = dtypes + (INT64,) * (len(names) + 1 - len(dtypes))
    return Body.of("\n  ".join(lines), every, writes=[0], addresses=range(1, len(dtypes)))


def unfold(gpu: Gpu, x: GpuArray, slides: Sequence[Slide], out: GpuArray) -> None:
    """`out` is (channels, *taps, batch, *places)."""
    rank = len(slides)
    inside, element = " && ".join(_each(_IS_INSIDE, rank)), _at("x", "n", "c", *_each("e#", rank))
    code = f"{' '.join(_each(_ELEMENT, rank))} const Wide value = {inside} ? {element} : 0;"
    _launch(gpu, out, ["c", *_each("k#", rank), "n", *_each("o#", rank)], code, slides, x=x)


def convolve_directly(gpu: Gpu, bound: Bound) -> Kernel:
    """For groups too narrow to make a matrix product, and for work smaller than a launch."""
    slides, (filters, channels) = bound.params["slides"], bound.inputs[1].shape[:2]
    rank, per_group = len(slides), filters // bound.params["groups"]
    taps, places, elements = (_each(name, rank) for name in ("k#", "o#", "e#"))
    if bound.op.name == "nn.conv":
        own, finding, made, read = places, _TO_ELEMENTS, per_group, channels
        term = f"{_at('x', 'n', 'first + j', *elements)} * {_at('w', 'c', 'j', *taps)}"
    else:
        own, finding, made, read = elements, _TO_PLACES, channels, per_group
        term = f"{_at('x', 'n', 'first + j', *places)} * {_at('w', 'first + j', 'c % made', *taps)}"
    adding = _over_taps(rank, finding, f"for (int64 j = 0; j < read; ++j) value += {term};")
    code = f"const int64 first = c / made * read; Wide value = 0; {adding}"

    def run(x: GpuArray, w: GpuArray, out: GpuArray) -> None:
        _launch(gpu, out, ["n", "c", *own], code, slides, x=x, w=w, made=made, read=read)

    return Kernel(run)


_LOWEST = "-Wide(__uint_as_float(0x7f800000))"


def _pool(start: str, step: str, gpu: Gpu, bound: Bound) -> Kernel:
    """`step` takes in the element `seen`, which is at `{place}` in its channel."""
    slides, is_transposed = bound.params["slides"], bound.op.name.endswith("transpose")
    rank, place = len(slides), "0"
    own, seen = (_each(name, rank) for name in (("e#", "o#") if is_transposed else ("o#", "e#")))
    for axis in range(rank):
        place = f"({place}) * length{axis} + e{axis}"
    statement = f"const Wide seen = {_at('x', 'n', 'c', *seen)}; {step.format(place=place)}"
    code = start + _over_taps(rank, _TO_PLACES if is_transposed else _TO_ELEMENTS, statement)
    return Kernel(lambda x, out: _launch(gpu, out, ["n", "c", *own], code, slides, x=x))


_sum = partial(_pool, "Wide value = 0;", "value += seen;")

FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    "nn.sum_pool": _sum,
    "nn.sum_pool_transpose": _sum,
    "nn.max_pool": partial(_pool, f"Wide value = {_LOWEST};", "value = op::maximum(value, seen);"),
    "nn.argmax_pool": partial(
        _pool,
        "Wide best = 0; int64 value = 0; bool found = false;",
        "if (!found || seen > best || seen != seen) best = seen, value = {place}, found = true;",
    ),
}
