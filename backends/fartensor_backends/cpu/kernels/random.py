"""The kernels that draw random numbers. Each lends the state to one of NumPy's generators."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fartensor_backends.cpu.kernels.table import Array, serves
from fartensor_backends.interface import Kernel
from fartensor_protos.errors import ArgumentError
from fartensor_protos.ops import Bound
from fartensor_protos.ops.random import (
    DISTRIBUTIONS,
    DOMAINS,
    LEGACY,
    RELATIONS,
    pack_state,
    unpack_state,
)

# For each element of a parameter: its conversion, NumPy's own, and the masks that check it.
_PARAMETER_BYTES = 24
# NumPy may turn the bounds of integers into Python's.
_BOUND_BYTES = 96

_KEY_WORDS = 624

_SEARCHED_FROM = 1 / 3
_UNREACHABLE = 1 - 2.0**-46


class _Twister(np.random.MT19937):
    """NumPy's own `state` goes through Python for each word, which takes longer than most draws."""

    def __init__(self) -> None:
        super().__init__(0)
        # In its `mt19937_state`, the position follows the key.
        memory = (ctypes.c_uint32 * (_KEY_WORDS + 1)).from_address(self.ctypes.state_address)
        self._words = np.ctypeslib.as_array(memory)

    @property
    def state(self) -> Any:
        key, position = self._words[:-1].copy(), int(self._words[-1])
        return {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}

    @state.setter
    def state(self, state: Any) -> None:
        self._words[:-1], self._words[-1] = state["state"]["key"], state["state"]["pos"]


class _Engines(threading.local):
    """Making one takes longer than a small draw does."""

    def __init__(self) -> None:
        self.generator = np.random.Generator(np.random.PCG64(0))
        self.legacy = np.random.RandomState(bits := _Twister())
        self.beside_legacy = np.random.Generator(bits)
        """It gives the uniform numbers and the shuffles of `legacy`, in place and with no GIL."""


_engines = _Engines()


def _get_state(rng: Any) -> Any:
    return rng.get_state(legacy=False) if rng is _engines.legacy else rng.bit_generator.state


def _set_state(rng: Any, state: dict[str, Any]) -> None:
    if rng is _engines.legacy:
        rng.set_state(state)
    else:
        rng.bit_generator.state = state


def _parameters(bound: Bound, operands: tuple[Array, ...]) -> list[Array]:
    values = [x.astype(dtype, copy=False) for x, dtype in zip(operands, bound.loop, strict=True)]
    for x, domain in zip(values, bound.params["domains"], strict=False):
        # In float32, a domain's ends would be rounded.
        domain.check(x.astype(domain.dtype, copy=False) if x.ndim else x.item())
    return values


def drawing(
    bound: Bound, draw: Callable[..., Any], scratch: int, each: int = _PARAMETER_BYTES
) -> Kernel:
    """Adapt `draw(rng, out, *parameters)`, which gives `out` or values for it.

    It takes `scratch` bytes, and `each` more for each element of a parameter.
    """
    legacy = bound.outputs[0] == LEGACY

    def run(*arrays: Array) -> None:
        state, out = arrays[-2:]
        parameters = _parameters(bound, arrays[:-2])
        rng = _engines.legacy if legacy else _engines.generator
        _set_state(rng, unpack_state(state))
        try:
            drawn = draw(rng, out, *parameters)
        except ValueError as error:
            raise ArgumentError(str(error)) from None
        if drawn is not out:
            out[...] = drawn
        state[...] = pack_state(_get_state(rng))

    workspace = scratch + each * sum(x.size for x in bound.inputs)
    return Kernel(run, lambda *operands: workspace)


@serves("random.check")
def _check(bound: Bound) -> Kernel:
    return Kernel(lambda x, state: _parameters(bound, (x,)), lambda x: _PARAMETER_BYTES * x.size)


@serves(*DISTRIBUTIONS.keys() - RELATIONS.keys() - {"random.geometric"})
def _independent(bound: Bound) -> Kernel:
    name, (state, result) = bound.op.name.removeprefix("random."), bound.outputs
    if state == LEGACY and name == "random" and result.dtype == np.float64:
        return drawing(bound, lambda rng, out: _engines.beside_legacy.random(out=out), 0)
    if state == LEGACY or len(DISTRIBUTIONS[bound.op.name].dtypes) == 1:
        return drawing(
            bound, lambda rng, out, *x: getattr(rng, name)(*x, size=out.shape), result.nbytes
        )
    options: dict[str, Any] = {"dtype": result.dtype}
    if name == "standard_exponential":
        options["method"] = bound.params["method"] or "zig"
    return drawing(bound, lambda rng, out, *x: getattr(rng, name)(*x, out=out, **options), 0)


@serves(*DISTRIBUTIONS.keys() & RELATIONS.keys())
def _related(bound: Bound) -> Kernel:
    def draw(rng: Any, out: Array, *parameters: Array) -> Any:
        RELATIONS[bound.op.name].check(*parameters)
        return getattr(rng, bound.op.name.removeprefix("random."))(*parameters, size=out.shape)

    # The check's terms, ours or NumPy's, have the shape that the parameters broadcast to.
    return drawing(bound, draw, 3 * bound.outputs[1].nbytes)


@serves("random.geometric")
def _geometric(bound: Bound) -> Kernel:
    # For a large p, NumPy adds up probabilities until they pass a uniform number. Rounding can keep
    # them below one that is almost 1 for ever, so a stretch of the stream that has one is skipped.
    ahead = 2 * bound.outputs[1].size + 64

    def draw(rng: Any, out: Array, p: Array) -> Any:
        if np.any(p >= _SEARCHED_FROM):
            start = _get_state(rng)
            while rng.random(ahead).max() >= _UNREACHABLE:
                start = _get_state(rng)
            _set_state(rng, start)
        return rng.geometric(p, out.shape)

    return drawing(bound, draw, 8 * ahead)


@serves("random.integers")
def _integers(bound: Bound) -> Kernel:
    state, result = bound.outputs

    def draw(rng: Any, out: Array, low: Array, high: Array) -> Any:
        if state != LEGACY:
            return rng.integers(low, high, out.shape, out.dtype, endpoint=True)
        fits = high.size and int(high.max()) < np.iinfo(np.int64).max
        return rng.randint(low, high.astype(np.int64 if fits else object) + 1, out.shape, out.dtype)

    return drawing(bound, draw, result.nbytes, _BOUND_BYTES)


@serves("random.multinomial", "random.dirichlet")
def _vectors(bound: Bound) -> Kernel:
    name = bound.op.name.removeprefix("random.")
    return drawing(
        bound,
        lambda rng, out, *given: getattr(rng, name)(*given, size=out.shape[:-1]),
        bound.outputs[1].nbytes,
    )


@serves("random.multivariate_hypergeometric")
def _multivariate_hypergeometric(bound: Bound) -> Kernel:
    nsample, listed, most = (bound.params[name] for name in ("nsample", "listed", "most"))
    method = "marginals" if listed is None else "count"

    def draw(rng: Any, out: Array, colors: Array) -> Any:
        DOMAINS["urn"].check(nsample <= int(colors.sum()) <= most)
        return rng.multivariate_hypergeometric(colors, nsample, out.shape[:-1], method)

    return drawing(bound, draw, bound.outputs[1].nbytes + 8 * (listed or 0))


@serves("random.permutation")
def _permutation(bound: Bound) -> Kernel:
    def draw(rng: Any, out: Array) -> Any:
        if out.ndim == 1:
            return _shuffled(rng, out.size)
        if out.size:
            out[...] = np.arange(out.shape[-1])
            rng.permuted(out, axis=-1, out=out)
        return out

    return drawing(bound, draw, bound.outputs[1].nbytes)


def _shuffled(rng: Any, n: int) -> Any:
    return (_engines.beside_legacy if rng is _engines.legacy else rng).permutation(n)


@serves("random.sample")
def _sample(bound: Bound) -> Kernel:
    n, (state, result) = bound.params["n"], bound.outputs
    options = {} if state == LEGACY else {"shuffle": bound.params["shuffle"]}
    # A `Generator` lists the whole population only if it takes more than a fiftieth of it.
    listed = n if state == LEGACY or bound.inputs else min(n, 50 * (result.size + 1))

    def draw(rng: Any, out: Array, p: Array | None = None) -> Any:
        if state == LEGACY and p is None:
            return _shuffled(rng, n)[: out.size].reshape(out.shape)
        return rng.choice(n, out.shape, replace=False, p=p, **options)

    return drawing(bound, draw, 8 * listed + 8 * result.nbytes)
