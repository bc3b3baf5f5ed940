"""`ft.random` on the CPU, where it gives NumPy's numbers."""

import copy
import inspect
import pickle
import tracemalloc

import numpy as np
import pytest

import fartensor as ft
from fartensor._core import recorder
from fartensor_backends.cpu import kernels
from fartensor_protos import ops
from fartensor_protos.ops.random import DISTRIBUTIONS, GENERATOR, LEGACY, pack_state
from fartensor_protos.spec import Spec

pytestmark = pytest.mark.usefixtures("session")

P = [0.1, 0.0, 0.6, 0.3]
COV = [[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 0.5]]


def shuffled(rng, x, **options):
    rng.shuffle(x, **options)
    return x


# Each takes a generator, and a function that makes an array or a tensor.
SHARED = [
    lambda r, a: r.random(),
    lambda r, a: r.random((2, 0)),
    lambda r, a: r.standard_normal(3),
    lambda r, a: r.uniform(-2, 5.5, (2, 3)),
    lambda r, a: r.uniform(a([0, 1]), a([[2.5], [3]])),
    lambda r, a: r.uniform([0, 1], a(np.float32(4.1))),
    lambda r, a: r.normal(),
    lambda r, a: r.normal(a([1, 2]), a(np.float32([[0.1], [3]])), (3, 2, 2)),
    lambda r, a: r.normal(1, 0.3, 300_000),
    lambda r, a: r.laplace(1.5, a([0.3, 2]), (50, 2)),
    lambda r, a: r.lognormal(a([0, 1]), 0.7, (50, 2)),
    lambda r, a: r.exponential(a([0.1, 3])),
    lambda r, a: r.standard_exponential([2, 2]),
    lambda r, a: r.gamma(a([0, 0.3, 1, 9]), a([[2], [0.7]])),
    lambda r, a: r.standard_gamma(0.4, 5),
    lambda r, a: r.chisquare(a([0.5, 3])),
    lambda r, a: r.chisquare(3),
    lambda r, a: r.beta(a([0.2, 4]), 0.5, (3, 2)),
    lambda r, a: r.standard_t(a([1, 30])),
    lambda r, a: r.binomial(a([0, 5, 1000]), a([[0.2], [0.9]])),
    lambda r, a: r.binomial(10, 0.5),
    lambda r, a: r.poisson(a([0, 3, 1e6])),
    lambda r, a: r.geometric(a([1, 0.5, 0.01]), (20, 3)),
    lambda r, a: r.multinomial(20, a(P), (2, 3)),
    lambda r, a: r.multinomial(20, P),
    lambda r, a: r.standard_cauchy(3),
    lambda r, a: r.gumbel(a([1, -2]), 0.3, (50, 2)),
    lambda r, a: r.logistic(0.7, a([0, 2.1]), (50, 2)),
    lambda r, a: r.rayleigh(a([0, 2.1]), (50, 2)),
    lambda r, a: r.pareto(a([0.5, 3])),
    lambda r, a: r.power(a([0.5, 3])),
    lambda r, a: r.weibull(a([0, 0.5, 3])),
    lambda r, a: r.f(a([1, 5]), a([[2], [30]])),
    lambda r, a: r.noncentral_chisquare(a([0.5, 3]), a([[0], [4]])),
    lambda r, a: r.noncentral_f(3, a([2, 9]), 1.5),
    lambda r, a: r.triangular(a([0, 1]), 1, a([[2], [3.5]])),
    lambda r, a: r.vonmises(a([0, 9]), a([[0], [4], [1e7]])),
    lambda r, a: r.wald(a([1, 3]), 0.2),
    lambda r, a: r.negative_binomial(a([0.5, 20]), a([[0.1], [1]])),
    lambda r, a: r.hypergeometric(a([5, 300]), 200, a([[3], [150]])),
    lambda r, a: r.hypergeometric(5, 3, 4),
    lambda r, a: r.logseries(a([0, 0.9]), (9, 2)),
    lambda r, a: r.zipf(a([1.1, 4]), (9, 2)),
    lambda r, a: [r.bytes(n) for n in (0, 3, 4, 9)],
    lambda r, a: r.dirichlet(a([0.5, 2, 3]), 4),
    lambda r, a: r.dirichlet([0.01, 0.02]),
    lambda r, a: r.multivariate_normal(a([1, 2, 3]), a(COV), (4, 2)),
    lambda r, a: r.multivariate_normal([1, 2, 3], COV),
    lambda r, a: r.choice(7),
    lambda r, a: r.choice(0, 0),
    lambda r, a: r.choice(a([5.5, 6, 7, 8]), (2, 3), p=a(P)),
    lambda r, a: r.choice(a([5, 6, 7, 8]), p=P),
    lambda r, a: r.choice(4, 3, replace=False, p=a(np.float32(P))),
    lambda r, a: r.choice(20_000, (30, 20), replace=False),
    lambda r, a: r.choice(9, replace=False),
    lambda r, a: r.choice(["a", "bc", "d"], 4),
    lambda r, a: r.choice(["a", "bc", "d"]),
    lambda r, a: r.permutation(9),
    lambda r, a: r.permutation(a(np.arange(12).reshape(4, 3))),
    lambda r, a: shuffled(r, a(np.arange(20.0).reshape(10, 2))[::2]),
    lambda r, a: shuffled(r, a(np.zeros((3, 0)))),
    lambda r, a: shuffled(r, list("abcdef")),
    lambda r, a: shuffled(r, np.arange(6)),
]
MODERN = [
    lambda r, a: r.random(3, np.float32),
    lambda r, a: r.random(out=r.random((2, 2))),
    lambda r, a: r.standard_normal(out=r.random((2, 3, 4)).T),
    lambda r, a: r.standard_normal(3, dtype="float32"),
    lambda r, a: r.standard_exponential(3, np.float32, "inv"),
    lambda r, a: r.standard_gamma(a([0.3, 4]), dtype=np.float32),
    lambda r, a: r.integers(10),
    lambda r, a: r.integers(1e3, size=3),
    lambda r, a: r.integers(0, size=0),
    lambda r, a: r.integers(-128, 128, 7, np.int8),
    lambda r, a: r.integers(2, size=9, dtype=bool),
    lambda r, a: r.integers(0, a([1, 2, 2]), dtype=bool),
    lambda r, a: r.integers(2**64, size=3, dtype=np.uint64),
    lambda r, a: r.integers([0, 1], [5, 2**64], dtype=np.uint64),
    lambda r, a: r.integers(a([1, 200]), a([[256], [201]]), dtype=np.uint8),
    lambda r, a: r.integers([1, 5], a(5), (3, 2), endpoint=True),
    lambda r, a: r.multinomial(a([[3], [70]]), a([P, P[::-1]])),
    lambda r, a: r.multivariate_normal([1, 2, 3], a(COV), 5, method="eigh"),
    lambda r, a: r.multivariate_normal([1, 2, 3], a(COV), 5, method="cholesky"),
    lambda r, a: r.choice(a(np.arange(12).reshape(3, 4)), (2, 1), axis=1),
    lambda r, a: r.choice(a(np.arange(12).reshape(3, 4))),
    lambda r, a: r.choice(10**15, 5, replace=False, shuffle=False),
    lambda r, a: r.permutation(a(np.arange(12).reshape(3, 4)), axis=-1),
    lambda r, a: shuffled(r, a(np.arange(12).reshape(3, 4)), axis=1),
    lambda r, a: r.multivariate_hypergeometric(a([30, 0, 8]), 12, (2, 3)),
    lambda r, a: r.multivariate_hypergeometric(a([30, 0, 8]), 30, 2, "count"),
    lambda r, a: r.multivariate_hypergeometric([], 0),
    lambda r, a: r.permuted(a(np.arange(24).reshape(2, 3, 4))),
    lambda r, a: r.permuted(a(np.arange(24).reshape(2, 3, 4)).T),
    lambda r, a: r.permuted(a(np.arange(24).reshape(2, 3, 4)).swapaxes(0, 1)),
    lambda r, a: r.permuted(a(np.arange(24).reshape(2, 3, 4)).T, axis=1),
    lambda r, a: r.permuted(a(np.zeros((0, 3))), axis=1),
    lambda r, a: r.permuted(x := a(np.arange(12).reshape(3, 4)), axis=0, out=x),
    lambda r, a: r.permuted(a([1, 2, 3, 4]), axis=0, out=a(np.zeros(4))),
    lambda r, a: r.permuted([list("abc"), list("def")], axis=-1),
    lambda r, a: r.spawn(2)[1].spawn(1)[0].random(2),
]
OLD = [
    lambda r, a: r.rand(),
    lambda r, a: r.rand(2, 3),
    lambda r, a: r.randn(3),
    lambda r, a: r.random_sample(2),
    lambda r, a: r.uniform(3, 1),
    lambda r, a: r.randint(5),
    lambda r, a: r.tomaxint(3) if hasattr(r, "tomaxint") else 0,
    lambda r, a: r.randint(2, size=9, dtype=bool),
    lambda r, a: r.randint(-5, a([3, 128]), (4, 2), np.int8),
    lambda r, a: r.randint(2**64, size=2, dtype=np.uint64),
    lambda r, a: r.randint(0, [5, 2**63]),
]


def seeded_module(module):
    module.seed(5)
    return module


@pytest.mark.parametrize("make", [ft.asarray, np.array], ids=["tensors", "arrays"])
@pytest.mark.parametrize(
    ("start", "calls"),
    [
        (lambda module: module.default_rng(5), SHARED + MODERN),
        (lambda module: module.RandomState(5), SHARED + OLD),
        (seeded_module, SHARED + OLD),
    ],
    ids=["Generator", "RandomState", "module"],
)
def test_any_sequence_of_calls_gives_numpys_numbers(start, calls, make):
    ours, theirs = start(ft.random), start(np.random)
    for at in np.random.default_rng(0).permutation(2 * len(calls)) % len(calls):
        actual, expected = calls[at](ours, make), calls[at](theirs, np.array)
        line = f"line {calls[at].__code__.co_firstlineno}"
        np.testing.assert_array_equal(np.asarray(actual), np.asarray(expected), line, strict=True)


def test_seeds_are_taken_as_numpy_takes_them():
    for seed in (0, 2**200, [1, 2], np.arange(3), np.random.SeedSequence(4), np.random.PCG64(4)):
        expected = np.random.default_rng(copy.deepcopy(seed)).random()
        assert ft.random.default_rng(seed).random() == expected
    assert ft.random.default_rng(ft.asarray(3)).random() == np.random.default_rng(3).random()
    assert ft.random.RandomState([1, 2]).rand() == np.random.RandomState([1, 2]).rand()
    rng = ft.random.default_rng()
    assert ft.random.default_rng(rng, device="cpu") is rng
    assert rng.random() != ft.random.default_rng().random()
    with pytest.raises(ft.ArgumentError, match="default_rng"):
        ft.random.default_rng(-1)
    with pytest.raises(ft.UnsupportedError, match="Philox"):
        ft.random.default_rng(np.random.Philox(1))


@pytest.mark.parametrize(
    ("source", "taker"),
    [
        (np.random.default_rng, "default_rng"),
        (np.random.PCG64, "Generator"),
        (np.random.MT19937, "RandomState"),
    ],
)
def test_numpys_generator_hands_its_stream_over_and_no_number_comes_twice(source, taker):
    def draws():
        shared = source(0)
        return [getattr(xp.random, taker)(shared).random(50).tolist() for xp in (ft, ft, np, ft)]

    first = draws()
    assert first[0] == getattr(np.random, taker)(source(0)).random(50).tolist()
    assert len(np.unique(first)) == 200
    assert draws() == first


def test_a_state_can_be_saved_and_copied():
    rng, theirs = ft.random.default_rng(1), np.random.default_rng(1)
    assert rng.random(dtype=np.float32) == theirs.random(dtype=np.float32)
    saved, twin = rng.bit_generator.state, copy.deepcopy(rng)
    assert saved == theirs.bit_generator.state
    first = rng.random(3).tolist()
    rng.bit_generator.state = saved
    assert rng.random(3).tolist() == twin.random(3).tolist() == first

    ft.random.randn()
    old, saved = np.random.RandomState(), ft.random.get_state()
    old.set_state(saved)
    first = ft.random.randn(3).tolist()
    ft.random.set_state(saved)
    assert ft.random.randn(3).tolist() == old.randn(3).tolist() == first


@pytest.mark.parametrize("make", ["default_rng", "RandomState"])
def test_a_pickled_generator_goes_on_with_its_stream_in_another_session(make, server):
    ours, theirs = (getattr(xp.random, make)(1) for xp in (ft, np))
    assert ours.normal() == theirs.normal()  # The legacy state now has a normal left over.
    pickled, twin, expected = pickle.dumps(ours), copy.deepcopy(ours), theirs.normal(size=3)
    with server.connect() as other:
        loaded = pickle.loads(pickled)
        assert loaded.device.session is other
        assert copy.deepcopy(ours).device is ours.device
        for rng in (loaded, twin, ours):
            assert rng.normal(size=3).tolist() == expected.tolist()


def test_a_pickle_keeps_count_of_spawned_generators():
    ours, theirs = ft.random.default_rng(1), np.random.default_rng(1)
    ours.spawn(2), theirs.spawn(2)
    assert pickle.loads(pickle.dumps(ours)).spawn(1)[0].random() == theirs.spawn(1)[0].random()


def test_a_copy_of_a_global_function_has_its_own_state():
    ft.random.seed(2)
    copies = pickle.loads(pickle.dumps(ft.random.rand)), copy.deepcopy(ft.random.rand)
    assert {rand() for rand in (*copies, ft.random.rand)} == {np.random.RandomState(2).rand()}


def test_every_name_of_numpys_is_here_with_its_parameters():
    assert set(np.random.__all__) <= set(ft.random.__all__)
    for make in ("default_rng", "RandomState"):
        ours, theirs = (getattr(xp.random, make)(1) for xp in (ft, np))
        for name in [x for x in dir(theirs) if not x.startswith("_")]:
            own, method = getattr(ours, name), getattr(theirs, name)
            # Before NumPy 2.4, only the docstrings have them.
            if inspect.ismethod(method) and name not in ("rand", "randn"):
                assert [*inspect.signature(own).parameters] == [
                    *inspect.signature(method).parameters
                ]


def test_random_integers_includes_both_ends_and_is_deprecated():
    with pytest.warns(DeprecationWarning, match="randint"):
        ours, theirs = (xp.random.RandomState(1).random_integers(3, size=20) for xp in (ft, np))
    assert ours.tolist() == theirs.tolist()


def test_no_draw_waits(session):
    rng, before = ft.random.default_rng(1), session.stats().round_trips
    x, p = ft.arange(1, 5), ft.asarray(P)
    rng.normal(x, x), rng.uniform(0, x), rng.integers(x), rng.shuffle(x), ft.random.rand(3)
    rng.choice(x, 2, p=p), rng.choice(x, 2, replace=False, p=p), rng.multinomial(x, p)
    for method in ("svd", "eigh", "cholesky"):
        rng.multivariate_normal(x, ft.eye(4), check_valid="raise", method=method)
    assert session.stats().round_trips == before


def test_a_lone_draw_is_a_python_number_where_numpys_is():
    for make in ("default_rng", "RandomState"):
        ours, numpys = (getattr(xp.random, make)(3) for xp in (ft, np))
        for name, *arguments in [("random",), ("normal", 1, 2), ("poisson", 4), ("choice", 9)]:
            actual, expected = (getattr(rng, name)(*arguments) for rng in (ours, numpys))
            assert (type(actual), actual) == (type(expected), expected)
    assert (ft.ones(2, "uint8") + ft.random.randint(5)).dtype == "uint8"
    assert (ft.ones(2, "float32") * ft.random.rand()).dtype == "float32"
    assert ft.random.default_rng().random(()).shape == ()


BAD_VALUES = [
    lambda r, a: r.normal(0, a([1, -1])),
    lambda r, a: r.uniform(a([2]), 1),
    lambda r, a: r.gamma(a(-1)),
    lambda r, a: r.chisquare(a(0)),
    lambda r, a: r.binomial(a(-1), 0.5),
    lambda r, a: r.binomial(a(2**59), 5.6e-17),
    lambda r, a: r.binomial(3, a(np.nan)),
    lambda r, a: r.poisson(a(1e19)),
    lambda r, a: r.geometric(a(0)),
    lambda r, a: r.triangular(a([0, 2]), 1, 3),
    lambda r, a: r.triangular(a(1), 1, 1),
    lambda r, a: r.hypergeometric(a(2), 1, 4),
    lambda r, a: r.hypergeometric(a(10**9), 1, 4),
    lambda r, a: r.negative_binomial(a(1e10), 1e-10),
    lambda r, a: r.multivariate_hypergeometric(a([1, 2]), 4),
    lambda r, a: r.multivariate_hypergeometric(a([-1, 9]), 4),
    lambda r, a: r.logseries(a(1)),
    lambda r, a: r.zipf(a(1)),
    lambda r, a: r.wald(a(0), 1),
    lambda r, a: r.integers(a([3, 5]), 5),
    lambda r, a: r.integers(a([257]), dtype=np.uint8),
    lambda r, a: r.integers(a([-1]), 5, dtype=np.uint8),
    lambda r, a: r.choice(2, p=a([0.5, 0.6])),
    lambda r, a: r.choice(2, p=a([1.5, -0.5])),
    lambda r, a: r.choice(4, 4, replace=False, p=a(P)),
    lambda r, a: r.multinomial(3, a([0.7, 0.7, 0])),
    lambda r, a: r.dirichlet(a([1, -1])),
    lambda r, a: r.multivariate_normal([0, 0], a([[1, 2], [2, 1]]), check_valid="raise"),
]


@pytest.mark.parametrize("draw", BAD_VALUES)
def test_a_bad_value_is_refused_where_it_is_seen_and_draws_nothing(draw):
    rng = ft.random.default_rng(1)
    with pytest.raises(ft.ArgumentError, match=r"^random\."):
        draw(rng, np.array)
    with pytest.raises(ft.ArgumentError, match=r"test_random\.py"):
        np.asarray(draw(rng, ft.asarray))
    assert rng.random() == np.random.default_rng(1).random()


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda r: r.normal([1, 2], size=3), ft.ShapeError),
        (lambda r: r.random(-1), ft.ShapeError),
        (lambda r: r.random(2.0), TypeError),
        (lambda r: r.random(dtype=int), ft.DTypeError),
        (lambda r: r.random(out=ft.zeros(2, np.float32)), ft.DTypeError),
        (lambda r: r.normal(1j), ft.DTypeError),
        (lambda r: r.uniform(0, np.inf), OverflowError),
        (lambda r: r.integers(3, dtype=float), ft.DTypeError),
        (lambda r: r.choice(3, 4, replace=False), ValueError),
        (lambda r: r.choice([]), ValueError),
        (lambda r: r.permutation([1, 2], axis=1), ft.AxisError),
        (lambda r: r.shuffle((1, 2)), TypeError),
        (lambda r: r.permuted([1.5, 2], out=ft.zeros(2, int)), TypeError),
        (lambda r: r.permuted([1, 2], out=ft.zeros(3)), ValueError),
        (lambda r: r.triangular([0, 0], [1, 1, 1], 2), ft.ShapeError),
        (lambda r: r.multivariate_hypergeometric([1.5, 2], 1), ft.DTypeError),
        (lambda r: r.bytes(-1), ValueError),
        (lambda r: r.multivariate_normal([0], [[-1]], method="cholesky"), ft.LinAlgError),
    ],
)
def test_a_bad_call_raises_at_once_and_draws_nothing(draw, error):
    rng = ft.random.default_rng(1)
    with pytest.raises(error, match=r"^random\."):
        draw(rng)
    assert rng.random() == np.random.default_rng(1).random()


@pytest.mark.parametrize("make", [ft.asarray, np.array], ids=["tensor", "array"])
def test_a_covariance_that_is_not_one_warns(make):
    with pytest.warns(RuntimeWarning, match="semidefinite") as caught:
        ft.random.multivariate_normal([0, 0], make([[1, 2], [2, 1]]))
    assert caught[0].filename == __file__


def test_the_global_state_follows_the_session(server):
    def in_a_new_session():
        with server.connect():
            return ft.random.rand(2).tolist()

    def story():
        ft.random.seed(3)
        return ft.random.rand(2).tolist(), in_a_new_session(), in_a_new_session(), ft.random.rand()

    expected, (first, second, third, last) = np.random.RandomState(3).rand(3), story()
    assert [*first, last] == expected.tolist()
    assert len({*first, *second, *third}) == 6
    assert story()[:3] == (first, second, third)
    ft.random.seed(3)
    assert in_a_new_session() == first


def draw_from(words, op, *operands, **params):
    state, results = ft.asarray(np.uint32(words)), []
    recorder.apply(op, operands, tuple(params.items()), out=state, more=results)
    return results[0].numpy()


@pytest.mark.parametrize(
    "words",
    [[0] * 10, [0] * 628, [1] + [0] * 627, [1] * 624 + [625, 0, 0, 0], [2**32 - 1] * 628, [1] * 9],
    ids=["even", "zeros", "zeros in effect", "past the end", "ones", "short"],
)
def test_a_state_that_is_not_valid_is_refused(words):
    with pytest.raises(ft.ArgumentError, match="state"):
        draw_from(words, "random.integers", 0, 2, size=5)


def test_a_uniform_number_that_numpys_search_never_reaches_is_skipped():
    bits = np.random.PCG64(0)
    state = bits.state
    state["state"]["state"] = 2**64 - 1  # Its output is all ones.
    bits.state = state
    words = pack_state(bits.advance(-1).state)
    assert draw_from(words, "random.random") == 1 - 2.0**-53
    for p in np.linspace(0.34, 0.9, 20).tolist():
        assert 1 <= draw_from(words, "random.geometric", p) < 100


@pytest.mark.parametrize("rng", [np.random.PCG64(1), np.random.RandomState(1)], ids=["new", "old"])
def test_extreme_parameters_give_an_answer_or_an_error(rng):
    words = pack_state(rng.state if hasattr(rng, "state") else rng.get_state(legacy=False))
    for op, distribution in DISTRIBUTIONS.items():
        for value in (np.nan, np.inf, -1.0, -0.0, 5e-324, 1e-17, 1 + 2e-16, 1e3, 1e14, 1e308):
            whole = {"n": 2**53} | dict.fromkeys(["ngood", "nbad", "nsample"], 10**9 - 1)
            given = [whole.get(name, value) for name in distribution.parameters]
            try:
                assert draw_from(words, op, *given, size=20).shape == (20,)
            except ft.ArgumentError:
                assert given


N = 50_000
ONES = np.ones(N, np.int8)


@pytest.mark.parametrize("state", [GENERATOR, LEGACY], ids=["new", "old"])
@pytest.mark.parametrize(
    ("op", "operands", "params"),
    [
        ("random", (), {"size": N}),
        ("standard_gamma", (ONES,), {}),
        ("binomial", (ONES, ONES), {}),
        ("negative_binomial", (ONES[:250, None], ONES[:200]), {}),
        ("hypergeometric", (ONES[:250, None], ONES[:200], ONES[:1]), {}),
        ("geometric", (np.array(0.5),), {"size": N}),
        ("integers", (ONES[:1], np.full(N, 2**64 - 1, np.uint64)), {"dtype": "uint64"}),
        ("multinomial", (np.array(5), np.full(N, 1 / N)), {}),
        ("dirichlet", (np.full(N, 0.01),), {}),
        ("permutation", (), {"n": N}),
        ("sample", (), {"n": N, "size": N // 50 + 1}),
        ("sample", (), {"n": 100 * N, "size": N // 2}),
        ("sample", (np.full(N, 1 / N, np.float32),), {"n": N, "size": N}),
    ],
)
def test_a_kernel_takes_no_more_than_its_workspace(state, op, operands, params):
    specs = tuple(Spec(x.shape, x.dtype) for x in operands)
    bound = ops.bind(ops.lookup(f"random.{op}"), specs, tuple(params.items()), state)
    kernel, result = kernels.prepare(bound), bound.outputs[1]
    outputs = np.ones(state.shape, state.dtype), np.empty(result.shape, result.dtype)
    tracemalloc.start()
    try:
        kernel.run(*operands, *outputs)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= kernel.workspace(*operands) + 32_768
