"""The methods that `Generator` and `RandomState` share."""

from __future__ import annotations

import builtins
import operator
from abc import ABC, abstractmethod

import numpy as np

from fartensor._core.prepare import plain
from fartensor._core.session import Device
from fartensor._core.tensor import Operand, Tensor
from fartensor.random._bits import BitGenerator, Drawn, Parameter, Size, or_number, refusals
from fartensor.random._integers import integers
from fartensor_protos.errors import ArgumentError, ScalarOverflowError
from fartensor_protos.ops.random import DISTRIBUTIONS, DOMAINS, RELATIONS, drawn_shape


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
            return _scaled(bits, "random", size, span, "span", start)

    def normal(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Normal numbers with mean `loc` and standard deviation `scale`."""
        with refusals():
            return _scaled(self._bits, "standard_normal", size, scale, "scale", loc)

    def laplace(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Numbers whose distance from `loc` is exponential with mean `scale`."""
        with refusals():
            return _scaled(self._bits, "laplace", size, scale, "scale", loc)

    def gumbel(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Extreme values of the first type, whose mode is `loc`."""
        with refusals():
            return _scaled(self._bits, "gumbel", size, scale, "scale", loc)

    def logistic(self, loc: Operand = 0.0, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """Logistic numbers with mean `loc`."""
        with refusals():
            return _scaled(self._bits, "logistic", size, scale, "scale", loc)

    def rayleigh(self, scale: Operand = 1.0, size: Size = None) -> Drawn:
        """The lengths of plane vectors whose parts are normal, with standard deviation `scale`."""
        with refusals():
            return _scaled(self._bits, "rayleigh", size, scale, "scale")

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

    def standard_cauchy(self, size: Size = None) -> Drawn:
        """Cauchy numbers, half of which are between -1 and 1."""
        return self._draw("standard_cauchy", size=size)

    def pareto(self, a: Operand, size: Size = None) -> Drawn:
        """Numbers that pass `x` with probability `(1 + x) ** -a`."""
        return self._draw("pareto", a, size=size)

    def power(self, a: Operand, size: Size = None) -> Drawn:
        """Numbers from 0 to 1, which are below `x` with probability `x ** a`."""
        return self._draw("power", a, size=size)

    def weibull(self, a: Operand, size: Size = None) -> Drawn:
        """Numbers that pass `x` with probability `exp(-x ** a)`."""
        return self._draw("weibull", a, size=size)

    def f(self, dfnum: Operand, dfden: Operand, size: Size = None) -> Drawn:
        """Ratios of two chi-square numbers, each divided by its degrees of freedom."""
        return self._draw("f", dfnum, dfden, size=size)

    def noncentral_chisquare(self, df: Operand, nonc: Operand, size: Size = None) -> Drawn:
        """Sums of `df` squared normal numbers, whose squared means sum to `nonc`."""
        return self._draw("noncentral_chisquare", df, nonc, size=size)

    def noncentral_f(
        self, dfnum: Operand, dfden: Operand, nonc: Operand, size: Size = None
    ) -> Drawn:
        """`f`, with a noncentral numerator."""
        return self._draw("noncentral_f", dfnum, dfden, nonc, size=size)

    def triangular(self, left: Operand, mode: Operand, right: Operand, size: Size = None) -> Drawn:
        """Numbers whose density rises from `left` to `mode`, and falls to `right`."""
        return self._draw("triangular", left, mode, right, size=size)

    def vonmises(self, mu: Operand, kappa: Operand, size: Size = None) -> Drawn:
        """Angles from -pi to pi, which gather around `mu` as `kappa` grows."""
        return self._draw("vonmises", mu, kappa, size=size)

    def wald(self, mean: Operand, scale: Operand, size: Size = None) -> Drawn:
        """Inverse Gaussian numbers, whose variance is `mean ** 3 / scale`."""
        return self._draw("wald", mean, scale, size=size)

    def binomial(self, n: Operand, p: Operand, size: Size = None) -> Drawn:
        """The numbers of successes in `n` trials, each with probability `p`."""
        return self._draw("binomial", n, p, size=size)

    def poisson(self, lam: Operand = 1.0, size: Size = None) -> Drawn:
        """Poisson counts with mean `lam`."""
        return self._draw("poisson", lam, size=size)

    def geometric(self, p: Operand, size: Size = None) -> Drawn:
        """The numbers of trials up to and including the first success."""
        return self._draw("geometric", p, size=size)

    def negative_binomial(self, n: Operand, p: Operand, size: Size = None) -> Drawn:
        """The numbers of failures before `n` successes, each with probability `p`."""
        return self._draw("negative_binomial", n, p, size=size)

    def hypergeometric(
        self, ngood: Operand, nbad: Operand, nsample: Operand, size: Size = None
    ) -> Drawn:
        """The numbers of good items among `nsample` that are taken without replacement."""
        return self._draw("hypergeometric", ngood, nbad, nsample, size=size)

    def logseries(self, p: Operand, size: Size = None) -> Drawn:
        """Positive integers `k`, with probabilities in proportion to `p ** k / k`."""
        return self._draw("logseries", p, size=size)

    def zipf(self, a: Operand, size: Size = None) -> Drawn:
        """Positive integers `k`, with probabilities in proportion to `k ** -a`."""
        return self._draw("zipf", a, size=size)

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
            return bits.draw("dirichlet", bits.parameter(alpha, "alpha"), size=size)

    def bytes(self, length: int) -> builtins.bytes:
        """So many random bytes. It waits."""
        with refusals():
            if (length := operator.index(length)) < 0:
                raise ArgumentError(f"length must not be negative, but is {length}")
        # NumPy takes a word even for no bytes.
        words = integers(self._bits, 0, 1 << 32, max(-(-length // 4), 1), np.uint32)
        return words.numpy().astype("<u4", copy=False).tobytes()[:length]

    def _draw(self, name: str, *given: Operand, **params: object) -> Drawn:
        bits, domains = self._bits, DISTRIBUTIONS[f"random.{name}"].parameters
        with refusals():
            parameters = list(map(bits.parameter, given, domains))
            arrays = [x for x in parameters if not isinstance(x, Tensor)]
            if len(arrays) == len(parameters) and (relation := RELATIONS.get(f"random.{name}")):
                drawn_shape(None, *[x.shape for x in arrays])
                relation.check(*arrays)
            return or_number(bits.draw(name, *parameters, **params), params["size"])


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
