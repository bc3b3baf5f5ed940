"""The kernels that draw random numbers.

A draw hashes the state into a key, and gives each thread a Philox stream under that key. The state
advances only when nothing can fail any more.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from fartensor_backends.cuda import maps
from fartensor_backends.cuda.arrays import GpuArray, Operand, int64s
from fartensor_backends.cuda.compiler import headers
from fartensor_backends.cuda.gpu import Gpu
from fartensor_backends.cuda.kernels import sorting
from fartensor_backends.cuda.maps import Body
from fartensor_backends.cuda.programs import convert, converted, row_major
from fartensor_backends.cuda.transfers import value_of
from fartensor_backends.interface import Kernel
from fartensor_protos.dtypes import BOOL, DTYPES, FLOAT64, INT64, DType, name_of
from fartensor_protos.errors import ArgumentError
from fartensor_protos.ops import Bound
from fartensor_protos.ops.arguments import broadcast
from fartensor_protos.ops.random import DISTRIBUTIONS, DOMAINS, RELATIONS, Domain
from fartensor_protos.spec import Spec

_WORD = DTYPES["uint32"]
_KEY = Spec((4,), _WORD)

# Up to this many elements are ordered by sorting random keys. More are permuted one by one, which
# takes no workspace, and no time for those that a sample leaves out.
_SORT_UP_TO = 1 << 16

# Each of `RELATIONS`, as the condition that breaks it.
_BROKEN_IF = {
    "random.integers": "a0 > a1",
    "random.triangular": "a0 > a1 || a1 > a2 || a0 == a2",
    "random.hypergeometric": "a2 > a0 + a1",
    "random.negative_binomial": f"(1 - a1) / a1 * (a0 + 10 * sqrt(a0)) > {DOMAINS['lam'].highest}",
}


def _body(code: str, *dtypes: DType, addresses: Sequence[int] = ()) -> Body:
    """Statements with a stream `s`, from the key `a0`. The last argument is written."""
    last = len(dtypes)
    body = Body.of(
        f"rng::Stream s(a0, i);\n  {code}",
        (_WORD, *dtypes),
        addresses=[0, *addresses],
        writes=[] if last in addresses else [last],
    )
    return body._replace(header=headers("random_bits", "random_distributions"))


@cache
def _on_state(code: str) -> Body:
    """Statements for one thread, on the state, its length and its stride, and the key."""
    body = Body.of(code, (_WORD, INT64, INT64, _WORD), addresses=[0, 3])
    return body._replace(header=headers("random_bits"))


def _first(x: GpuArray) -> GpuArray:
    return x.part((), ())


def _rows(x: GpuArray) -> GpuArray:
    """The first element of each lane of the last axis."""
    return x.part(x.shape[:-1], x.strides[:-1])


def _refuse_if(gpu: Gpu, condition: str, operands: Sequence[Operand], demand: str) -> None:
    """Raise if the condition holds for any element. It waits for the GPU."""
    shape = broadcast(*[x.shape for x in operands])
    found, last = converted(gpu, np.zeros((), BOOL), Spec((), BOOL)), len(operands)
    dtypes = (*[x.dtype for x in operands], BOOL)
    body = Body.of(f"if ({condition}) *a{last} = true;", dtypes, addresses=[last])
    maps.run(gpu, body, (*operands, found.part(shape, (0,) * len(shape))))
    if value_of(gpu, found):
        raise ArgumentError(demand)


def _check_domain(gpu: Gpu, x: Operand, domain: Domain) -> None:
    if not isinstance(x, GpuArray):
        domain.check(x.item())
    elif domain is not DOMAINS["real"]:
        outside = "a0 < a1 || a0 > a2" if domain.takes_nan else "!(a0 >= a1 && a0 <= a2)"
        ends = (np.array(domain.lowest), np.array(domain.highest))
        _refuse_if(gpu, outside.replace("a0", "cast<float64>(a0)"), (x, *ends), domain.demand)


def _parameters(gpu: Gpu, bound: Bound, operands: Sequence[Operand]) -> list[Operand]:
    """The operands, checked, row-major and in their loop dtypes."""
    values: list[Operand] = []
    for x, dtype in zip(operands, bound.loop, strict=True):
        if not isinstance(x, GpuArray):
            with np.errstate(all="ignore"):
                x = x.astype(dtype)
        else:
            x = row_major(gpu, x, Spec(x.shape, dtype))
        values.append(x)
    for x, domain in zip(values, bound.params["domains"], strict=False):
        _check_domain(gpu, x, domain)
    return values


def _parameter_bytes(bound: Bound) -> int:
    return sum(x.size * dtype.itemsize for x, dtype in zip(bound.inputs, bound.loop, strict=True))


def _drawing(
    gpu: Gpu,
    bound: Bound,
    draw: Callable[..., None],
    scratch: int = 0,
    check: Callable[..., None] = lambda *parameters: None,
) -> Kernel:
    """Adapt `draw(key, *parameters, out)`, which cannot fail unless it takes `scratch` bytes."""
    advance = "rng::advance(a0, a2);"
    digest = f"*(rng::Block*)a3 = rng::digest(a0, a1, a2); {'' if scratch else advance}"

    def run(*arrays: Any) -> None:
        state, out = arrays[-2:]
        parameters = _parameters(gpu, bound, arrays[:-2])
        if not out.spec.size:
            return
        check(*parameters)
        key = _first(gpu.allocate(_KEY))
        arguments: list[Operand] = [_first(state), *int64s(*state.shape, *state.strides), key]
        maps.run(gpu, _on_state(digest), arguments)
        draw(key, *parameters, out)
        if scratch:
            maps.run(gpu, _on_state(advance), arguments)

    workspace = _KEY.nbytes + scratch + _parameter_bytes(bound)
    return Kernel(run, lambda *operands: workspace)


def _check(gpu: Gpu, bound: Bound) -> Kernel:
    workspace = _parameter_bytes(bound) + BOOL.itemsize
    return Kernel(lambda x, state: _parameters(gpu, bound, (x,)), lambda x: workspace)


def _sampling(bound: Bound) -> Body:
    """The body that sets each element by the header's function of the op's name."""
    function = f"rng::{bound.op.name.removeprefix('random.')}<{name_of(bound.result)}>"
    out = len(bound.loop) + 1
    passed = ", ".join(["s", *[f"a{at}" for at in range(1, out)]])
    return _body(f"a{out} = {function}({passed});", *bound.loop, bound.result)


def _independent(gpu: Gpu, bound: Bound) -> Kernel:
    body, relation = _sampling(bound), RELATIONS.get(bound.op.name)

    def check(*parameters: Any) -> None:
        if relation and any(isinstance(x, GpuArray) for x in parameters):
            _refuse_if(gpu, _BROKEN_IF[bound.op.name], parameters, relation.demand)
        elif relation:
            relation.check(*parameters)

    return _drawing(gpu, bound, lambda *arrays: maps.run(gpu, body, arrays), check=check)


def _in_packs(gpu: Gpu, bound: Bound) -> Kernel:
    """Each of Philox's blocks makes as many floats as it has bits for."""
    size, name = bound.outputs[-1].size, bound.op.name.removeprefix("random.")
    each = _KEY.nbytes // bound.result.itemsize
    code = f"rng::store(rng::{name}_pack<{name_of(bound.result)}>(s), a2, a1 - i * {each});"
    body = _body(code, INT64, bound.result, addresses=[2])

    def draw(key: GpuArray, out: GpuArray) -> None:
        maps.run(gpu, body, (key, *int64s(size), out.part((-(-size // each),), (_KEY.nbytes,))))

    return _drawing(gpu, bound, draw)


def _multinomial(gpu: Gpu, bound: Bound) -> Kernel:
    code = "rng::multinomial(s, a1, a2, a3, a4);"
    body = _body(code, INT64, FLOAT64, INT64, INT64, addresses=[2, 4])

    def draw(key: GpuArray, n: Operand, pvals: GpuArray, out: GpuArray) -> None:
        maps.run(gpu, body, (key, n, _rows(pvals), *int64s(out.shape[-1]), _rows(out)))

    return _drawing(gpu, bound, draw)


def _dirichlet(gpu: Gpu, bound: Bound) -> Kernel:
    body = _body("rng::dirichlet(s, a1, a2, a3);", FLOAT64, INT64, FLOAT64, addresses=[1, 3])

    def draw(key: GpuArray, alpha: GpuArray, out: GpuArray) -> None:
        maps.run(gpu, body, (key, _first(alpha), *int64s(*alpha.shape), _rows(out)))

    return _drawing(gpu, bound, draw)


def _multivariate_hypergeometric(gpu: Gpu, bound: Bound) -> Kernel:
    code = "rng::multivariate_hypergeometric(s, a1, a2, a3, a4);"
    body = _body(code, INT64, INT64, INT64, INT64, addresses=[1, 4])
    code = "int64 sum = 0; for (int64 k = 0; k < a1; ++k) sum += a0[k]; a2 = sum;"
    adding = Body.of(code, (INT64, INT64, INT64), addresses=[0], writes=[2])
    nsample = bound.params["nsample"]

    def check(colors: GpuArray) -> None:
        total = gpu.allocate(Spec((), INT64))
        maps.run(gpu, adding, (_first(colors), *int64s(*colors.shape), total))
        DOMAINS["urn"].check(nsample <= value_of(gpu, total) <= bound.params["most"])

    def draw(key: GpuArray, colors: GpuArray, out: GpuArray) -> None:
        maps.run(gpu, body, (key, _first(colors), *int64s(*colors.shape, nsample), _rows(out)))

    return _drawing(gpu, bound, draw, check=check)


def _permutation(gpu: Gpu, bound: Bound) -> Kernel:
    """Of many short permutations, each has a thread to itself."""
    n = bound.params["n"]
    if len(bound.outputs[-1].shape) == 1:
        return _distinct(gpu, bound)
    if n > _SORT_UP_TO:
        body = _body("a2 = rng::permuted_in_row(a0, i, a1);", INT64, INT64)
        return _drawing(gpu, bound, lambda key, out: maps.run(gpu, body, (key, *int64s(n), out)))
    body = _body("rng::permutation(s, a1, a2);", INT64, INT64, addresses=[2])
    return _drawing(gpu, bound, lambda key, out: maps.run(gpu, body, (key, *int64s(n), _rows(out))))


def _distinct(gpu: Gpu, bound: Bound) -> Kernel:
    n = bound.params["n"]
    if n > _SORT_UP_TO and not bound.inputs:
        body = _body("a2 = rng::permuted(a0, i, a1);", INT64, INT64)
        return _drawing(gpu, bound, lambda key, out: maps.run(gpu, body, (key, *int64s(n), out)))

    # Each element arrives after an exponential time, at its weight's rate; the first are taken.
    code = "a2 = log(rng::standard_exponential<double>(s)) - log(cast<float64>(a1));"
    race, times = _body(code, *(bound.loop or [FLOAT64]), FLOAT64), Spec((n,), FLOAT64)

    def draw(key: GpuArray, *arrays: Any) -> None:
        *weights, out = arrays
        arrivals = gpu.allocate(times)
        maps.run(gpu, race, (key, *(weights or [np.ones(())]), arrivals))
        convert(gpu, sorting.rank(gpu, arrivals)[1].reshaped(*out.shape), out)

    return _drawing(gpu, bound, draw, times.nbytes + sorting.rank_workspace(times))


FACTORIES: dict[str, Callable[[Gpu, Bound], Kernel]] = {
    **dict.fromkeys(DISTRIBUTIONS, _independent),
    **{f"random.{x}": _in_packs for x in ("random", "standard_normal", "standard_exponential")},
    "random.integers": _independent,
    "random.multinomial": _multinomial,
    "random.dirichlet": _dirichlet,
    "random.multivariate_hypergeometric": _multivariate_hypergeometric,
    "random.permutation": _permutation,
    "random.sample": _distinct,
    "random.check": _check,
}
