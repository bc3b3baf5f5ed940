"""The methods that `Generator` and `RandomState` share."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from fartensor._core.prepare import plain
from fartensor._core.session import Device
from fartensor._core.tensor import Operand, Tensor
from fartensor.random._bits import BitGenerator, Drawn, Parameter, Size, or_number, refusals
from fartensor_protos.errors import ScalarOverflowError
from fartensor_protos.ops.random import DISTRIBUTIONS, DOMAINS, drawn_shape


class Distributions(ABC):
    """Parameters are numbers, arrays or tensors, and broadcast to `size`, or else to each other."""

    @property
    @abstractmethod
    def _bits(self) -> BitGenerator: ...

    @property
    def device(self) -> Device:
        """Where it draws."""
        return self._bits.device

    def uniform(self, low: Operand = 0.0, high: Operand = 1.0, size: Size = None) -> Drawn:
        """Uniform numbers from `low` up to `high`."""
        bits = self._bits
        with refusals(), np.errstate(all="ignore"):
            start, end = bits.parameter(low, "real"), bits.parameter(high, "real")
            if isinstance(start, Tensor) or isinstance(end, Tensor):
                span = bits.operand(end) - bits.operand(start)
            elif not np.isfinite(span := np.asarray(end - start)).all():
                raise ScalarOverflowError(DOMAINS["legacy span"].demand)
            domain = "legacy span" if bits.legacy else "span"
            return _scaled(bits, "random", size, span, domain, start)

    def normal(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Normal numbers with mean `loc` and standard deviation `scale`."""
        with refusals():
            return _scaled(self._bits, "standard_normal", size, scale, "scale", loc)

    def laplace(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Numbers whose distance from `loc` is exponential with mean `scale`."""
        with refusals():
            return _scaled(self._bits, "laplace", size, scale, "scale", loc)

    def exponential(self, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Exponential numbers with mean `scale`."""
        with refusals():
            return _scaled(self._bits, "standard_exponential", size, scale, "scale")

    def gamma(self, shape: Operand, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Gamma numbers, whose mean is `shape * scale`."""
        bits = self._bits
        with refusals():
            given = (bits.parameter(shape, "shape"),)
            return _scaled(bits, "standard_gamma", size, scale, "scale", parameters=given)

    def chisquare(self, df: Operand, size: Size = None) -> Drawn:
        """Chi-square numbers with `df` degrees of freedom."""
        bits = self._bits
        with refusals():
            degrees = bits.parameter(df, "df")
            bits.require(degrees, "df")
            given = (bits.parameter(degrees / 2),)
            return _scaled(bits, "standard_gamma", size, 2.0, "scale", parameters=given)

    def lognormal(self, mean: Operand = 0.0, sigma: Operand = 1.0, size: Size = None) -> Drawn:
        """Numbers whose logarithm is normal, with this mean and standard deviation."""
        return self._draw("lognormal", mean, sigma, size=size)

    def beta(self, a: Operand, b: Operand, size: Size = None) -> Drawn:
        """Beta numbers, whose mean is `a / (a + b)`."""
        return self._draw("beta", a, b, size=size)

    def standard_t(self, df: Operand, size: Size = None) -> Drawn:
        """Student's t numbers with `df` degrees of freedom."""
        return self._draw("standard_t", df, size=size)

    def binomial(self, n: Operand, p: Operand, size: Size = None) -> Drawn:
        """The numbers of successes in `n` trials, each with probability `p`."""
        return self._draw("binomial", n, p, size=size)

    def poisson(self, lam: Operand = 1.0, size: Size = None) -> Drawn:
        """Poisson counts with mean `lam`."""
        return self._draw("poisson", lam, size=size)

    def geometric(self, p: Operand, size: Size = None) -> Drawn:
        """The numbers of trials up to and including the first success."""
        return self._draw("geometric", p, size=size)

    def multinomial(self, n: Operand, pvals: Operand, size: Size = None) -> Tensor:
        """How often each outcome occurs in `n` trials. The last takes what `pvals` leave."""
        bits = self._bits
        with refusals():
            trials, chances = bits.parameter(n, "n"), bits.parameter(pvals, "p")
            if chances.ndim:
                bits.require(chances[..., :-1].sum(-1) <= 1 + 1e-12, "partial total")
            return bits.draw("multinomial", trials, chances, size=size)

    def dirichlet(self, alpha: Operand, size: Size = None) -> Tensor:
        """Vectors that sum to 1, whose mean is proportional to `alpha`."""
        bits = self._bits
        with refusals():
            given = bits.parameter(alpha, "legacy alpha" if bits.legacy else "alpha")
            return bits.draw("dirichlet", given, size=size)

    def _draw(self, name: str, *given: Operand, **params: object) -> Drawn:
        bits, domains = self._bits, DISTRIBUTIONS[f"random.{name}"].parameters
        with refusals():
            result = bits.draw(name, *map(bits.parameter, given, domains), **params)
            return or_number(result, params["size"])


def _scaled(
    bits: BitGenerator,
    name: str,
    size: Size,
    scale: Operand,
    domain: str,
    loc: Operand = 0.0,
    parameters: tuple[Parameter, ...] = (),
) -> Tensor:
    """`loc + scale * draw`. All that can be refused comes first, and the rest takes no memory."""
    factor, offset = bits.parameter(scale, domain), bits.parameter(loc, "real")
    shape = drawn_shape(plain(size, "size"), *[x.shape for x in (factor, offset, *parameters)])
    if isinstance(factor, Tensor):
        bits.require(factor, domain)
    times, plus = bits.operand(factor), bits.operand(offset)
    result = bits.draw(name, *parameters, size=shape)
    if isinstance(times, Tensor) or times != 1:
        result *= times
    if isinstance(plus, Tensor) or plus != 0:
        result += plus
    return or_number(result, size)
