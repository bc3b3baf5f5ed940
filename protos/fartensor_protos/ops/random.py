"""Rules of the ops that draw random numbers.

Each updates a generator's state, a vector of uint32, and has the draw as its result. The state's
length says which of NumPy's generators it was seeded as. How it advances is up to the device.
"""

import math
import struct
import sys
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Signature, signature
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor_protos.commands import Value
from fartensor_protos.dtypes import DTYPES, FLOAT32, FLOAT64, INT64, DType, kind
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, quote
from fartensor_protos.ops import arguments
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Shape, Spec

_PCG64 = struct.Struct("<16s16sII")  # State, increment; whether a word is left over, and that word.
_MT19937 = struct.Struct("<2496sIId")  # Key, position; whether a normal is left over, and that one.

GENERATOR = Spec((_PCG64.size // 4,), DTYPES["uint32"])
LEGACY = Spec((_MT19937.size // 4,), DTYPES["uint32"])


def pack_state(state: Mapping[str, Any]) -> NDArray[np.uint32]:
    """The words for the state of NumPy's `PCG64` or `RandomState`."""
    inner = state["state"]
    if state["bit_generator"] == "PCG64":
        wide = [inner[name].to_bytes(16, "little") for name in ("state", "inc")]
        data = _PCG64.pack(*wide, state["has_uint32"], state["uinteger"])
    else:
        data = _MT19937.pack(
            inner["key"].tobytes(), inner["pos"], state["has_gauss"], state["gauss"]
        )
    return np.frombuffer(data, np.uint32)


def unpack_state(words: NDArray[np.uint32]) -> dict[str, Any]:
    """The inverse of `pack_state`. It refuses a state with which NumPy would crash or hang."""
    if words.shape == GENERATOR.shape:
        state, increment, has_spare, spare = _PCG64.unpack(words.tobytes())
        state, increment = (int.from_bytes(x, "little") for x in (state, increment))
        if increment % 2 == 0:
            raise ArgumentError("the generator's state is not valid: its increment is even")
        return {
            "bit_generator": "PCG64",
            "state": {"state": state, "inc": increment},
            "has_uint32": int(has_spare != 0),
            "uinteger": spare,
        }
    data, position, has_spare, spare = _MT19937.unpack(words.tobytes())
    key = np.frombuffer(data, np.uint32)
    # Of the first word, only the top bit reaches later keys.
    if position > key.size or not (key[0] >> 31 or key[1:].any()):
        raise ArgumentError("the generator's state is not valid: a zero key, or a position past it")
    return {
        "bit_generator": "MT19937",
        "state": {"key": key, "pos": position},
        "has_gauss": int(has_spare != 0),
        "gauss": spare,
    }


class Domain(NamedTuple):
    """The values that a parameter may have: those from `lowest` to `highest`."""

    demand: str
    lowest: float = 0.0
    highest: float = math.inf
    takes_nan: bool = False
    dtype: DType = FLOAT64

    def check(self, x: float | NDArray[Any]) -> None:
        """Refuse values on the host, unless all are in the domain."""
        if self.takes_nan:
            outside = (x < self.lowest) | (x > self.highest)
        else:
            outside = np.logical_not((x >= self.lowest) & (x <= self.highest))
        if outside is not False and np.any(outside):
            raise ArgumentError(self.demand)


_ABOVE_ZERO, _FINITE = math.ulp(0.0), sys.float_info.max
_LARGEST_MEAN = 2.0**63 - 10 * 2**31.5  # Of a Poisson count that is to fit int64.
_LARGEST_URN = 10**9 - 1
_REAL = Domain("", -math.inf, takes_nan=True)

# The last word of a key is the parameter's name. A legacy state prefers the key after "legacy".
DOMAINS = {
    "real": _REAL,
    **{f"real {x}": _REAL for x in ("mean", "mu", "left", "mode", "right")},
    **{
        x: Domain(f"{x.split()[-1]} must not be negative", takes_nan=True)
        for x in ("scale", "shape", "sigma", "nonc", "kappa", "weibull a")
    },
    **{
        x: Domain(f"{x.split()[-1]} must be positive", _ABOVE_ZERO, takes_nan=True)
        for x in ("a", "b", "df", "dfnum", "dfden", "wald mean", "wald scale")
    },
    **{
        x: Domain(f"{x} must be at least 0 and below 10**9", highest=_LARGEST_URN, dtype=INT64)
        for x in ("ngood", "nbad", "colors")
    },
    "nsample": Domain("nsample must not be negative", highest=2.0**62, dtype=INT64),
    "legacy nsample": Domain("nsample must be at least 1", 1.0, 2.0**62, dtype=INT64),
    # Outside these two, some of NumPy's rejection loops take for ever.
    "zipf a": Domain("a must be from 1.0001 to 1024", 1.0001, 1024.0),
    "legacy kappa": Domain("kappa must be from 0 to 1e14", highest=1e14, takes_nan=True),
    "alpha": Domain("alpha must not be negative or NaN"),
    "legacy alpha": Domain("alpha must be positive", _ABOVE_ZERO),
    "lam": Domain("lam must be from 0 to 9.2e18", highest=_LARGEST_MEAN),
    # Past this the rounding of 1 - p matters so much that NumPy's search may never end.
    "n": Domain("n must be from 0 to 2**53", highest=2.0**53, dtype=INT64),
    "p": Domain("probabilities must be from 0 to 1", highest=1.0),
    "positive p": Domain("p must be above 0 and at most 1", _ABOVE_ZERO, 1.0),
    "positive n": Domain("n must be positive and finite", _ABOVE_ZERO, _FINITE),
    "logseries p": Domain("p must be at least 0 and below 1", highest=math.nextafter(1.0, 0.0)),
    "weight": Domain("probabilities must not be negative or NaN", highest=_FINITE),
    "span": Domain("high - low must be finite and not negative", highest=_FINITE),
    "legacy span": Domain("high - low must be finite", -_FINITE, _FINITE),
    # These are for conditions that the client computes, and must be true.
    "bounds": Domain("low must be below high, and both within the dtype's range", 1.0),
    "total": Domain("probabilities do not sum to 1", 1.0),
    "partial total": Domain("sum(pvals[:-1]) must not pass 1", 1.0),
    "enough": Domain("p has fewer entries above 0 than size", 1.0),
    "covariance": Domain("covariance is not symmetric positive-semidefinite", 1.0),
    "urn": Domain("sum(colors) must be at least nsample, and below 10**9", 1.0),
}


def domain_for(name: str, legacy: bool) -> Domain:
    return DOMAINS.get(f"legacy {name}" if legacy else name) or DOMAINS[name]


class Relation(NamedTuple):
    """What a draw's parameters must satisfy together."""

    demand: str
    is_broken: Callable[..., Any]

    def check(self, *parameters: NDArray[Any]) -> None:
        """Refuse values on the host, unless all satisfy it."""
        with np.errstate(all="ignore"):
            if np.any(self.is_broken(*parameters)):
                raise ArgumentError(self.demand)


RELATIONS = {
    "random.integers": Relation(DOMAINS["bounds"].demand, lambda low, high: low > high),
    "random.triangular": Relation(
        "left must be below right, and mode from left to right",
        lambda left, mode, right: (left > mode) | (mode > right) | (left == right),
    ),
    "random.hypergeometric": Relation(
        "nsample must not pass ngood + nbad", lambda ngood, nbad, nsample: nsample > ngood + nbad
    ),
    "random.negative_binomial": Relation(
        "n is so large, or p so small, that a count might not fit int64",
        lambda n, p: (1 - p) / p * (n + 10 * n**0.5) > _LARGEST_MEAN,
    ),
}


class Distribution(NamedTuple):
    """One whose every element is drawn by itself, with parameters that broadcast."""

    parameters: tuple[str, ...] = ()
    """The names of their domains."""
    dtypes: tuple[DType, ...] = (FLOAT64,)
    """The first is the default, and the only one for a legacy state."""


DISTRIBUTIONS = {
    "random.random": Distribution(dtypes=(FLOAT64, FLOAT32)),
    "random.standard_normal": Distribution(dtypes=(FLOAT64, FLOAT32)),
    "random.standard_exponential": Distribution(dtypes=(FLOAT64, FLOAT32)),
    "random.standard_gamma": Distribution(("shape",), (FLOAT64, FLOAT32)),
    "random.standard_t": Distribution(("df",)),
    "random.standard_cauchy": Distribution(),
    "random.laplace": Distribution(),
    "random.gumbel": Distribution(),
    "random.logistic": Distribution(),
    "random.rayleigh": Distribution(),
    "random.lognormal": Distribution(("real mean", "sigma")),
    "random.beta": Distribution(("a", "b")),
    "random.pareto": Distribution(("a",)),
    "random.power": Distribution(("a",)),
    "random.weibull": Distribution(("weibull a",)),
    "random.f": Distribution(("dfnum", "dfden")),
    "random.noncentral_chisquare": Distribution(("df", "nonc")),
    "random.noncentral_f": Distribution(("dfnum", "dfden", "nonc")),
    "random.triangular": Distribution(("real left", "real mode", "real right")),
    "random.vonmises": Distribution(("real mu", "kappa")),
    "random.wald": Distribution(("wald mean", "wald scale")),
    "random.binomial": Distribution(("n", "p"), (INT64,)),
    "random.poisson": Distribution(("lam",), (INT64,)),
    "random.geometric": Distribution(("positive p",), (INT64,)),
    "random.negative_binomial": Distribution(("positive n", "positive p"), (INT64,)),
    "random.hypergeometric": Distribution(("ngood", "nbad", "nsample"), (INT64,)),
    "random.logseries": Distribution(("logseries p",), (INT64,)),
    "random.zipf": Distribution(("zipf a",), (INT64,)),
}


def drawn_shape(size: Value, *parameters: Shape) -> Shape:
    """`size`, to which the parameters must broadcast; with none, their own shape."""
    common = arguments.broadcast(*parameters)
    shape = common if size is None else arguments.shape_of(size)
    if not arguments.broadcasts_to(common, shape):
        raise ShapeError(f"parameters of shape {common} do not broadcast to size {quote(shape)}")
    return shape


def _drawing(
    state: Spec,
    result: Spec | None,
    operands: tuple[Spec, ...],
    domains: tuple[str, ...],
    loop: tuple[DType, ...] | None = None,
    **params: object,
) -> Inferred:
    """Kernels must check each operand against its entry in the param `domains`, if it has one."""
    if state not in (GENERATOR, LEGACY):
        raise ArgumentError(f"{state.dtype} of shape {state.shape} is not a generator's state")
    checks = tuple([domain_for(name, state == LEGACY) for name in domains])
    loop = tuple([domain.dtype for domain in checks]) if loop is None else loop
    if len(operands) != len(loop):
        raise ArgumentError(f"takes {len(loop)} parameters, not {len(operands)}")
    for x, dtype in zip(operands, loop, strict=True):
        if kind(x.dtype) not in ("biuf" if dtype.kind == "f" else "biu"):
            raise DTypeError(f"a parameter of {x.dtype} cannot become {dtype}")
    outputs = () if result is None else (result,)
    return Inferred(outputs, loop, {"domains": checks, **params}, fallible=True)


def _independent(
    distribution: Distribution,
    state: Spec,
    /,
    *operands: Spec,
    size: Value = None,
    dtype: Value = None,
    method: Value = None,
) -> Inferred:
    """`method` is the algorithm of `standard_exponential`, for a device that follows NumPy's."""
    offered = distribution.dtypes[: 1 if state == LEGACY else None]
    result = arguments.dtype_or(dtype, offered[0])
    if result not in offered:
        raise DTypeError(f"dtype must be {' or '.join(map(str, offered))}, not {result}")
    spec = Spec(drawn_shape(size, *[x.shape for x in operands]), result)
    loop = (FLOAT32,) * len(distribution.parameters) if result == FLOAT32 else None
    method = arguments.choice("method", method, (None, "zig", "inv"))
    return _drawing(state, spec, operands, distribution.parameters, loop, method=method)


def _define_independent(name: str, distribution: Distribution) -> None:
    rule = partial(_independent, distribution)
    # The catalogue of ops shows this, in which each parameter has NumPy's name.
    state, _, *params = signature(rule).parameters.values()
    names = [domain.split()[-1] for domain in distribution.parameters]
    vars(rule)["__signature__"] = Signature(
        [state, *[state.replace(name=x) for x in names], *params]
    )
    define(Kind.UPDATE, name)(rule)


for _name, _distribution in DISTRIBUTIONS.items():
    _define_independent(_name, _distribution)


@define(Kind.UPDATE, "random.integers")
def _integers(
    state: Spec, lowest: Spec, highest: Spec, /, *, size: Value = None, dtype: Value = None
) -> Inferred:
    """Both bounds are included, so that both fit the dtype."""
    result = Spec(drawn_shape(size, lowest.shape, highest.shape), arguments.dtype_or(dtype, INT64))
    if kind(result.dtype) not in "biu":
        raise DTypeError(f"dtype must be an integer or bool, not {result.dtype}")
    return _drawing(state, result, (lowest, highest), (), (result.dtype,) * 2)


@define(Kind.UPDATE, "random.multinomial")
def _multinomial(state: Spec, n: Spec, pvals: Spec, /, *, size: Value = None) -> Inferred:
    if not (pvals.shape and pvals.shape[-1]):
        raise ShapeError(f"pvals of shape {pvals.shape} has no outcomes")
    if state == LEGACY and (n.shape or pvals.shape[1:]):
        raise ShapeError("the legacy interface takes one n and one vector of pvals")
    shape = drawn_shape(size, n.shape, pvals.shape[:-1]) + pvals.shape[-1:]
    return _drawing(state, Spec(shape, INT64), (n, pvals), ("n", "p"))


@define(Kind.UPDATE, "random.dirichlet")
def _dirichlet(state: Spec, alpha: Spec, /, *, size: Value = None) -> Inferred:
    if len(alpha.shape) != 1 or not alpha.size:
        raise ShapeError(f"alpha must be a vector that is not empty, but has shape {alpha.shape}")
    result = Spec(drawn_shape(size) + alpha.shape, FLOAT64)
    return _drawing(state, result, (alpha,), ("alpha",))


@define(Kind.UPDATE, "random.multivariate_hypergeometric")
def _multivariate_hypergeometric(
    state: Spec, colors: Spec, /, *, nsample: Value, size: Value = None, listed: Value = None
) -> Inferred:
    """With `listed`, the sum of `colors`, a device that follows NumPy uses its "count" method."""
    if state == LEGACY or len(colors.shape) != 1:
        raise ShapeError(f"takes a Generator and a vector of colors, not shape {colors.shape}")
    taken = arguments.integer("nsample", nsample)
    most = _LARGEST_URN if listed is None else arguments.integer("listed", listed)
    DOMAINS["urn"].check(0 <= taken <= most <= _LARGEST_URN)
    result = Spec(drawn_shape(size) + colors.shape, INT64)
    return _drawing(state, result, (colors,), ("colors",), nsample=taken, listed=listed, most=most)


@define(Kind.UPDATE, "random.permutation")
def _permutation(state: Spec, /, *, n: Value, size: Value = None) -> Inferred:
    """The integers below `n` in a random order; with `size`, so many orders."""
    result = Spec(drawn_shape(size) + arguments.shape_of((n,)), INT64)
    if state == LEGACY and result.shape[1:]:
        raise ShapeError("the legacy interface draws one permutation at a time")
    return _drawing(state, result, (), (), n=result.shape[-1])


@define(Kind.UPDATE, "random.sample")
def _sample(state: Spec, /, *p: Spec, n: Value, size: Value, shuffle: Value = True) -> Inferred:
    """Distinct integers below `n`, equally likely or with the probabilities `p`."""
    population, result = arguments.integer("n", n), Spec(arguments.shape_of(size), INT64)
    if not result.size <= population < 1 << 63:
        raise ShapeError(f"cannot take {quote(result.size)} of {quote(n)} without replacement")
    if p and p[0].shape != (population,):
        raise ShapeError(f"p of shape {p[0].shape} does not suit {population} elements")
    # NumPy judges the total of the probabilities by their own precision.
    loop = tuple([x.dtype if x.dtype.type in (np.float16, np.float32) else FLOAT64 for x in p[:1]])
    params = {"n": population, "shuffle": arguments.flag("shuffle", shuffle)}
    return _drawing(state, result, p, ("weight",) * len(loop), loop, **params)


@define(Kind.UPDATE, "random.check")
def _check(state: Spec, x: Spec, /, *, domain: Value) -> Inferred:
    """Draws nothing. If `x` is outside the domain it fails, and so does the draw after it."""
    name = str(arguments.choice("domain", domain, tuple(DOMAINS)))
    return _drawing(state, None, (x,), (name,))
