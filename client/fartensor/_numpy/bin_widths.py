"""The rules by which a histogram's bins can be chosen."""

from math import log2, pi, sqrt

from fartensor._core import transfer
from fartensor._core.tensor import Tensor
from fartensor._numpy import precision, quantiles
from fartensor_protos.errors import UnsupportedError
from fartensor_protos.leaving import left_to_numpy
from fartensor_protos.ops.arguments import choice

_RULES = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")


def by_rule(rule: str, x: Tensor) -> float:
    """The width of a bin for a vector, or 0 for a single bin. It waits."""
    if choice("bins", rule, _RULES) == "stone":
        raise left_to_numpy(UnsupportedError("the rule 'stone' tries too many histograms"))
    width = _width(rule, x, len(x)) if len(x) else 0
    return max(width, 1) if width and x.dtype.kind in "iu" else width


def _width(rule: str, x: Tensor, n: int) -> float:
    if rule == "scott":
        return float((24 * sqrt(pi) / n) ** (1 / 3) * x.std())
    if rule == "fd":
        low, high = transfer.to_host(quantiles.percentile(x, [25, 75]))
        return float(2 * (high - low) * n ** (-1 / 3))
    if rule == "auto":
        robust = max(_width("fd", x, n), _width("sqrt", x, n) / 2)
        return min(robust, _width("sturges", x, n))
    bins = {"sqrt": sqrt(n), "rice": 2 * n ** (1 / 3)}.get(rule, log2(n) + 1)
    if rule == "doane":
        if n <= 2 or not (deviation := x.std()):
            return 0
        skewness = float((((x - x.mean()) / deviation) ** 3).mean())
        bins += log2(1 + abs(skewness) / sqrt(6 * (n - 2) / ((n + 1) * (n + 3))))
    return float(precision.as_floating(x.max()) - x.min()) / float(bins)
