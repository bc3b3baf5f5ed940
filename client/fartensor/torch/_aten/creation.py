"""Ranges and random draws. PyTorch makes the other factories of `empty` and `fill_`."""

import math
from collections.abc import Callable
from typing import Any

import torch

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor._numpy.conditions import provided
from fartensor.random._bits import BitGenerator
from fartensor.torch._aten.sorting import searchsorted
from fartensor.torch._generator import next_bits
from fartensor.torch._layouts import order_like
from fartensor.torch._places import default_float, device_at, ours
from fartensor.torch._table import computes, kernel, lowers
from fartensor.torch._tensors import block_of, store, unwrap
from fartensor_protos.dtypes import FLOAT32, FLOAT64, INT64, DType, kind, real_part
from fartensor_protos.errors import ArgumentError, DTypeError
from fartensor_protos.spec import Spec


@computes("arange")
def _arange(*ends: Any, dtype: Any = None, device: Any, **_: Any) -> Tensor:
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    is_whole = all(isinstance(x, int) for x in ends)
    result = ours(dtype) if dtype else INT64 if is_whole else default_float()
    if not step or (stop - start) * step < 0:
        raise ArgumentError(f"cannot count from {start} to {stop} in steps of {step}")
    place = device_at(device.index)
    if is_whole:
        return xp.arange(int(start), int(stop), int(step), device=place).astype(result, copy=False)
    if kind(result) in "iu":  # PyTorch truncates the start and the step, not each value.
        count = math.ceil((stop - start) / step)
        return (xp.arange(count, device=place) * int(step) + int(start)).astype(result)
    counts = xp.arange(math.ceil((stop - start) / step), dtype=FLOAT64, device=place)
    return (counts * step + start).astype(result, copy=False)


def _spaced(start: Any, stop: Any, count: int, dtype: Any, device: Any) -> tuple[Tensor, DType]:
    is_complex = isinstance(start, complex) or isinstance(stop, complex)
    result = ours(
        dtype
        or (torch.get_default_dtype().to_complex() if is_complex else torch.get_default_dtype())
    )
    return xp.linspace(start, stop, count, device=device_at(device.index)), result


@computes("linspace.default")
def _linspace(
    start: Any, stop: Any, count: int, *, dtype: Any = None, device: Any, **_: Any
) -> Any:
    if dtype and kind(ours(dtype)) in "iu":
        start, stop = int(start), int(stop)
    values, result = _spaced(start, stop, count, dtype, device)
    return values.astype(result)


@computes("logspace.default")
def _logspace(
    start: Any,
    stop: Any,
    count: int,
    base: float = 10.0,
    *,
    dtype: Any = None,
    device: Any,
    **_: Any,
) -> Any:
    powers, result = _spaced(start, stop, count, dtype, device)
    return (base**powers).astype(result)


@computes("eye")
def _eye(*sides: int, dtype: Any = None, device: Any, **_: Any) -> Tensor:
    result = ours(dtype) if dtype else default_float()
    return xp.eye(sides[0], sides[-1], dtype=result, device=device_at(device.index))


@computes("randperm")
def _randperm(n: int, *, generator: Any = None, dtype: Any = None, device: Any, **_: Any) -> Tensor:
    order = next_bits(device_at(device.index), generator).draw("permutation", n=n)
    return order.astype(ours(dtype)) if dtype else order


def _reals(bits: BitGenerator, name: str, spec: Spec) -> Any:
    """A complex number is two draws."""
    if kind(spec.dtype) == "c":
        return _reals(bits, name, Spec((*spec.shape, 2), real_part(spec.dtype))).view(spec.dtype)[
            ..., 0
        ]
    return bits.draw(name, size=spec.shape, dtype=FLOAT64 if spec.dtype == FLOAT64 else FLOAT32)


def _fills(names: str, kinds: str = "f") -> Callable[[Callable[..., Any]], None]:
    """For a function of a stream, a tensor's spec and the op's other arguments."""

    def enter(draw: Callable[..., Any]) -> None:
        def fill(x: torch.Tensor, *args: Any, generator: Any = None) -> torch.Tensor:
            spec = Spec(tuple(x.shape), ours(x.dtype))
            if kind(spec.dtype) not in kinds:
                raise DTypeError(f"cannot draw {spec.dtype}")
            bits = next_bits(block_of(x.untyped_storage()).device, generator)
            given = [unwrap(y.to(x.device)) if isinstance(y, torch.Tensor) else y for y in args]
            store(x, draw(bits, spec, *given), True)
            return x

        kernel(names)(fill)

    return enter


def _demand(holds: bool, reason: str) -> None:
    if not holds:
        raise ArgumentError(reason)


@_fills("uniform_", "fc")
def _uniform(bits: BitGenerator, spec: Spec, low: float = 0.0, high: float = 1.0) -> Any:
    _demand(low <= high, f"the range from {low} to {high} is empty")
    start = complex(low, low) if kind(spec.dtype) == "c" else low
    values = (_reals(bits, "random", spec) * (high - low) + start).astype(spec.dtype, copy=False)
    return xp.where(values == high, low, values) if kind(spec.dtype) == "f" else values


@_fills("normal_", "fc")
def _normal(bits: BitGenerator, spec: Spec, mean: float = 0.0, deviation: float = 1.0) -> Any:
    _demand(deviation >= 0, f"std must not be negative, but is {deviation}")
    deviation *= math.sqrt(0.5) if kind(spec.dtype) == "c" else 1
    return _reals(bits, "standard_normal", spec) * deviation + mean


@_fills("log_normal_")
def _log_normal(bits: BitGenerator, spec: Spec, mean: float = 1.0, deviation: float = 2.0) -> Any:
    _demand(deviation > 0, f"std must be positive, but is {deviation}")
    return xp.exp(_reals(bits, "standard_normal", spec) * deviation + mean)


@_fills("exponential_")
def _exponential(bits: BitGenerator, spec: Spec, rate: float = 1.0) -> Any:
    _demand(rate > 0, f"lambd must be positive, but is {rate}")
    return _reals(bits, "standard_exponential", spec) / rate


@_fills("cauchy_")
def _cauchy(bits: BitGenerator, spec: Spec, median: float = 0.0, scale: float = 1.0) -> Any:
    _demand(scale > 0, f"sigma must be positive, but is {scale}")
    return xp.tan((_reals(bits, "random", spec) - 0.5) * math.pi) * scale + median


@_fills("geometric_", "iuf")
def _geometric(bits: BitGenerator, spec: Spec, p: float) -> Any:
    _demand(0 < p < 1, f"p must be between 0 and 1, but is {p}")
    waits = bits.draw("standard_exponential", size=spec.shape)
    return xp.floor(waits / -math.log1p(-p)) + 1


@_fills("bernoulli_", "biuf")
def _bernoulli(bits: BitGenerator, spec: Spec, p: Any = 0.5) -> Any:
    drawn = _reals(bits, "random", spec) < p
    return provided((p >= 0) & (p <= 1), drawn, ArgumentError("p must be from 0 to 1"))


def _integers(bits: BitGenerator, spec: Spec, low: int, stop: int | None) -> Tensor:
    if stop is None:  # All that the dtype can count.
        sort = kind(spec.dtype)
        digits = xp.finfo(spec.dtype).nmant + 1 if sort == "f" else 0
        stop = 2 if sort == "b" else 1 + (1 << digits if digits else xp.iinfo(spec.dtype).max)
    _demand(low < stop, f"the range from {low} to {stop} is empty")
    return bits.draw("integers", bits.parameter(low), bits.parameter(stop - 1), size=spec.shape)


_fills("random_.from", "biuf")(_integers)
_fills("random_.to random_.default", "biuf")(lambda bits, x, stop=None: _integers(bits, x, 0, stop))


@computes("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor")
def _normal_around(mean: Any, deviation: Any = 1.0, *, generator: Any = None) -> Any:
    like = torch.empty_like(mean + deviation)
    return like.normal_(generator=generator) * deviation + mean


@lowers("native_dropout", layout=lambda x, *_: order_like(x), wide=True)
def _dropout(x: Tensor, p: float, training: bool | None) -> tuple[Tensor, Tensor]:
    if training is False:
        return x, xp.ones(x.shape, bool, device=x.device)
    kept = _reals(next_bits(x.device, None), "random", Spec(x.shape, FLOAT32)) >= p
    return x * kept * (1 / (1 - p) if p < 1 else 0.0), kept


@lowers("multinomial")
def _multinomial(p: Tensor, count: int, again: bool = False, *, generator: Any = None) -> Tensor:
    _demand(p.ndim in (1, 2), f"probabilities of shape {p.shape} are no vector or matrix")
    _demand(count > 0 and (again or count <= p.shape[-1]), f"cannot draw {count} of {p.shape[-1]}")
    bits, p = next_bits(p.device, generator), p.astype(FLOAT64)
    holds = (xp.isfinite(p) & (p >= 0)).all() & (p.sum(-1) > 0).all()
    if again and count > 1:
        totals = xp.cumsum(p.reshape(-1, p.shape[-1]), -1)
        points = bits.draw("random", size=(len(totals), count)) * totals[:, -1:]
        drawn = searchsorted(totals, points, right=True).reshape(*p.shape[:-1], count)
    else:  # Those that arrive first in a race, in which each has its own rate.
        drawn = xp.topk(p / bits.draw("standard_exponential", size=p.shape), count)[1]
    return provided(
        holds, drawn, ArgumentError("probabilities must be finite, not negative and not all 0")
    )


def _with_parameters(names: str, distribution: str, *domains: str) -> None:
    @lowers(names)
    def draw(*args: Any) -> Tensor:
        x, (generator, *_) = args[0], (*args[len(domains) :], None)
        bits = next_bits(x.device, generator)
        given = [
            y.astype(INT64 if name == "n" else FLOAT64)
            for y, name in zip(args, domains, strict=False)
        ]
        drawn = bits.draw(distribution, *given).astype(x.dtype)
        is_gamma = distribution == "standard_gamma"  # It is never 0, whose logarithm callers take.
        return xp.maximum(drawn, float(xp.finfo(x.dtype).tiny)) if is_gamma else drawn


_with_parameters("poisson", "poisson", "lam")
_with_parameters("binomial", "binomial", "n", "p")
_with_parameters("_standard_gamma", "standard_gamma", "shape")


@computes("_sample_dirichlet")
def _dirichlet(alpha: torch.Tensor, generator: Any = None) -> Any:
    gammas, limits = torch._standard_gamma(alpha.double(), generator), torch.finfo(alpha.dtype)
    shares = gammas / gammas.sum(-1, keepdim=True)
    return shares.to(alpha.dtype).clamp(limits.tiny, 1 - limits.eps / 2)
