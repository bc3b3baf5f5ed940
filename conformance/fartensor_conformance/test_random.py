"""The ops that draw random numbers: their distributions and repeatability, not their exact values.

Every test is seeded, so a backend that passes once passes always.
"""

from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import fartensor as ft
from fartensor_conformance.oracle import require
from fartensor_protos.dtypes import FLOAT32

COUNT = 20_000
UNLIKELY = 1e-5


def assert_follows(values, law):
    """Pearson's test, on bins that the law makes about equally likely."""
    edges = np.unique(law.ppf(np.linspace(0, 1, 41)[1:-1]))
    expected = np.diff([0, *law.cdf(edges), 1]) * values.size
    seen = np.bincount(np.searchsorted(edges, values.ravel()), minlength=expected.size)
    assert not seen[expected == 0].any()
    assert stats.chisquare(seen[expected > 0], expected[expected > 0]).pvalue > UNLIKELY


def calling(method, /, *arguments, **options):
    return lambda rng: getattr(rng, method)(*arguments, size=COUNT, **options).numpy()


def column(draw, at):
    return lambda rng: draw(rng)[:, at]


def lower_halves(draw):
    """Of each ten places in a permutation of 100,000, how many hold one of the lower half."""
    return lambda rng: np.add.reduce(draw(rng).numpy().reshape(10, -1) < 50_000)


# For each op, draws and the laws that they follow.
DRAWS = {
    "random.random": [(calling("random"), stats.uniform())],
    "random.standard_normal": [(calling("standard_normal"), stats.norm())],
    "random.standard_exponential": [(calling("standard_exponential"), stats.expon())],
    "random.standard_gamma": [
        (calling("standard_gamma", shape), stats.gamma(shape)) for shape in (0.1, 1, 2.5, 1e4)
    ],
    "random.standard_t": [(calling("standard_t", df), stats.t(df)) for df in (1, 7.5)],
    "random.laplace": [(calling("laplace"), stats.laplace())],
    "random.lognormal": [(calling("lognormal", 1, 0.5), stats.lognorm(0.5, scale=np.e))],
    "random.beta": [(calling("beta", *ab), stats.beta(*ab)) for ab in ((0.3, 0.5), (2, 30))],
    "random.standard_cauchy": [(calling("standard_cauchy"), stats.cauchy())],
    "random.gumbel": [(calling("gumbel"), stats.gumbel_r())],
    "random.logistic": [(calling("logistic"), stats.logistic())],
    "random.rayleigh": [(calling("rayleigh"), stats.rayleigh())],
    "random.pareto": [(calling("pareto", 1.5), stats.lomax(1.5))],
    "random.power": [(calling("power", 0.4), stats.powerlaw(0.4))],
    "random.weibull": [(calling("weibull", 0.7), stats.weibull_min(0.7))],
    "random.f": [(calling("f", 1.5, 9), stats.f(1.5, 9))],
    "random.noncentral_chisquare": [
        (calling("noncentral_chisquare", *x), stats.ncx2(*x)) for x in ((0.5, 3), (1, 40), (4, 2))
    ],
    "random.noncentral_f": [(calling("noncentral_f", 3, 7, 2), stats.ncf(3, 7, 2))],
    "random.triangular": [
        (calling("triangular", -1, mode, 3), stats.triang((mode + 1) / 4, -1, 4))
        for mode in (-1, 0, 3)
    ],
    "random.vonmises": [
        (calling("vonmises", 2 * np.pi, 1e-7), stats.uniform(-np.pi, 2 * np.pi)),
        (calling("vonmises", 0, 1.5), stats.vonmises(1.5)),
        *[(calling("vonmises", 1, kappa), stats.norm(1, kappa**-0.5)) for kappa in (1e6, 1e9)],
    ],
    "random.wald": [
        (calling("wald", mean, 2), stats.invgauss(mean / 2, scale=2)) for mean in (0.1, 30)
    ],
    "random.binomial": [
        (calling("binomial", n, p), stats.binom(n, p))
        for n, p in ((1, 0.3), (30, 0.9), (21, 0.5), (1000, 0.7), (10**9, 1e-3))
    ],
    "random.poisson": [
        (calling("poisson", lam), stats.poisson(lam)) for lam in (0.2, 9.9, 10, 300, 1e8)
    ],
    "random.geometric": [(calling("geometric", p), stats.geom(p)) for p in (0.6, 0.01)],
    "random.negative_binomial": [
        (calling("negative_binomial", *x), stats.nbinom(*x)) for x in ((0.5, 0.2), (300, 0.6))
    ],
    "random.hypergeometric": [
        (calling("hypergeometric", good, bad, n), stats.hypergeom(good + bad, good, n))
        for good, bad, n in ((1, 1, 1), (7, 3, 8), (5, 900, 100), (300, 500, 400))
    ],
    "random.logseries": [(calling("logseries", p), stats.logser(p)) for p in (0.3, 0.99)],
    "random.zipf": [(calling("zipf", a), stats.zipf(a)) for a in (1.8, 4)],
    "random.integers": [
        (calling("integers", *ends), stats.randint(*ends)) for ends in ((-3, 4), (0, 3 << 29))
    ],
    "random.multinomial": [
        (column(calling("multinomial", 50, [0.2, 0, 0.5, 0.3]), at), stats.binom(50, p))
        for at, p in ((0, 0.2), (2, 0.5), (3, 0.3))
    ],
    "random.dirichlet": [
        (column(calling("dirichlet", [0.5, 2, 3]), at), stats.beta(a, 5.5 - a))
        for at, a in ((0, 0.5), (2, 3))
    ],
    "random.multivariate_hypergeometric": [
        (
            column(calling("multivariate_hypergeometric", [30, 0, 8, 12], 20, method=method), at),
            stats.hypergeom(50, good, 20),
        )
        for at, good, method in ((2, 8, "marginals"), (3, 12, "count"))
    ],
    "random.permutation": [
        (lower_halves(lambda rng: rng.permutation(100_000)), stats.binom(10, 0.5))
    ],
    "random.sample": [(calling("choice", 10**9, replace=False), stats.randint(0, 10**9))],
    "random.check": [
        (lambda rng: rng.exponential(ft.asarray(2.0), COUNT).numpy(), stats.expon(scale=2))
    ],
}


# A backend that compiles its kernels takes most of a second for each, so these are marked `long`.
RARE = """standard_cauchy gumbel logistic rayleigh pareto power weibull f noncentral_chisquare
noncentral_f vonmises wald negative_binomial logseries zipf multivariate_hypergeometric"""


@pytest.mark.parametrize(
    "op", [pytest.param(op, marks=[pytest.mark.long] * (op[7:] in RARE.split())) for op in DRAWS]
)
def test_a_draw_follows_its_law_and_its_seed(device, op):
    require(device, op)
    if op == "random.check":
        require(device, "random.standard_exponential", "multiply")
    for draw, law in DRAWS[op]:
        rng = ft.random.default_rng(1)
        first, second = draw(rng), draw(rng)
        assert_follows(first, law)
        assert np.array_equal(first, draw(ft.random.default_rng(1)))
        for other in (second, np.roll(first, 1), draw(ft.random.default_rng(2))):
            assert stats.spearmanr(first, other).pvalue > UNLIKELY


def test_draws_in_single_precision(device):
    for name, arguments, law in (
        ("random", (), stats.uniform()),
        ("standard_normal", (), stats.norm()),
        ("standard_exponential", (), stats.expon()),
        ("standard_gamma", (0.7,), stats.gamma(0.7)),
    ):
        require(device, f"random.{name}", dtype="float32")
        values = calling(name, *arguments, dtype=FLOAT32)(ft.random.default_rng(3))
        assert values.dtype == FLOAT32
        assert_follows(values, law)


def test_parameters_broadcast_from_any_layout(device):
    require(device, "random.poisson", dtype="int32")
    means = ft.asarray(np.int32([[40, 0], [3, 0]]))[::-1, :1]
    values = ft.random.default_rng(4).poisson(means, (2, COUNT)).numpy()
    assert_follows(values[0], stats.poisson(3))
    assert_follows(values[1], stats.poisson(40))


def test_every_order_is_equally_likely(device):
    require(device, "random.permutation")
    rng = ft.random.default_rng(5)
    orders = Counter(tuple(x.tolist()) for x in [rng.permutation(3) for _ in range(240)])
    assert set(orders) == set(permutations(range(3)))
    assert stats.chisquare(list(orders.values())).pvalue > UNLIKELY
    assert np.array_equal(np.sort(rng.permutation(70_001).numpy()), np.arange(70_001))


@pytest.mark.long
def test_each_row_has_its_own_order(device):
    require(device, "random.permutation", "take_along_axis", "copy")
    rng = ft.random.default_rng(5)
    rows = rng.permuted(np.tile(np.arange(4), (2400, 1)), axis=1).tolist()
    orders = Counter(map(tuple, rows))
    assert set(orders) == set(permutations(range(4)))
    assert stats.chisquare(list(orders.values())).pvalue > UNLIKELY
    long = rng.permuted(np.tile(np.arange(70_001), (2, 1)), axis=1).numpy()
    assert (np.sort(long) == np.arange(70_001)).all()
    assert stats.spearmanr(*long).pvalue > UNLIKELY


def test_a_weighted_sample_takes_each_element_in_turn(device):
    require(device, "random.sample")
    rng, p = ft.random.default_rng(6), [0.6, 0, 0.3, 0.1]
    samples = [rng.choice(4, 2, replace=False, p=p) for _ in range(300)]
    seen, pairs = Counter(tuple(x.tolist()) for x in samples), list(permutations((0, 2, 3), 2))
    assert set(seen) <= set(pairs)
    expected = [300 * p[a] * p[b] / (1 - p[a]) for a, b in pairs]
    assert stats.chisquare([seen[pair] for pair in pairs], expected).pvalue > UNLIKELY


@pytest.mark.parametrize(
    ("op", "draw", "error"),
    [
        ("random.poisson", lambda rng: rng.poisson(ft.asarray([1, np.nan])), ft.ArgumentError),
        ("random.beta", lambda rng: rng.beta(1, ft.asarray([1, 0.0])), ft.ArgumentError),
        ("random.triangular", lambda rng: rng.triangular(ft.ones(1), 0, 3), ft.ArgumentError),
        ("random.check", lambda rng: rng.normal(0, ft.asarray([1, -1.0])), ft.ArgumentError),
        ("random.random", lambda rng: rng.random(rng.device.memory_limit), ft.OutOfMemoryError),
    ],
)
def test_a_draw_that_fails_leaves_the_state_as_it_was(device, op, draw, error):
    require(device, op, "random.random", "random.standard_normal")
    rng = ft.random.default_rng(7)
    failed, next_one = draw(rng), rng.random(3)
    for result in (failed, next_one):
        with pytest.raises(error):
            result.numpy()
    assert rng.random(3).tolist() == ft.random.default_rng(7).random(3).tolist()
