"""The kernels of the compiled loop have NumPy's bits, with any threads."""

import itertools

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import OLD_NUMPY, assert_same, needs_compiled, sample

pytestmark = needs_compiled
needs_recent_numpy = pytest.mark.skipif(OLD_NUMPY, reason="it adds in another order")

VIEWS = [lambda x: x, lambda x: x[::-1], lambda x: x[..., ::2], lambda x: x[1:, ..., :-1]]


@pytest.fixture(params=["server", "sharing_server"])
def connected(request):
    with request.getfixturevalue(request.param).connect():
        yield


def assert_same_bits(pairs):
    for (found, expected, note), values in zip(
        pairs, ft.fetch(*[x for x, *_ in pairs]), strict=True
    ):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), note
        assert values.tobytes() == expected.tobytes(), note


@needs_recent_numpy
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128", "int64", "bool"])
@pytest.mark.parametrize("shape", [(70, 300), (600, 7), (5, 4, 3), (4, 1, 2, 130)])
def test_a_reduction_over_any_axes(connected, dtype, shape):
    data, axes, pairs = sample(shape, dtype), range(len(shape)), []
    x, choices = ft.asarray(data), [itertools.combinations(axes, n + 1) for n in axes]
    names = ["any", "all", "max"] if dtype == "bool" else ["sum", "min", "max"]
    names += ["mean"] * dtype.startswith("float")
    for name, axis, view in itertools.product(names, itertools.chain(*choices), VIEWS):
        options = {"axis": axis, "keepdims": len(pairs) % 3 == 0}
        expected = getattr(np, name)(view(data), **options)
        pairs.append((getattr(ft, name)(view(x), **options), expected, (name, options)))
    assert_same_bits(pairs)


@needs_recent_numpy
@pytest.mark.parametrize("dtype", ["float64", "float32", "complex64", "complex128"])
def test_a_long_sum(connected, dtype):
    data = sample(400_003, dtype)
    x, lengths = ft.asarray(data), (511, 512, 1031, 4100, 70_001, 400_003)
    assert_same_bits([(x[:n:s].sum(), data[:n:s].sum(), n) for n in lengths for s in (1, 3)])


def test_zeros_nans_and_infinities_in_a_reduction(connected):
    data = np.full((6, 2000), -0.0)
    data[1, 1500], data[2, 3], data[3, -1], data[4] = np.nan, np.inf, -np.inf, 1e308
    with np.errstate(all="ignore"):
        for name, axis in itertools.product(["sum", "mean", "max", "min"], [0, 1, None]):
            found, expected = getattr(ft.asarray(data), name)(axis), getattr(data, name)(axis)
            np.testing.assert_array_equal(found.numpy(), expected)
    assert not np.signbit(ft.asarray(data[0]).sum().numpy())


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_a_join_along_any_axis(connected, dtype):
    data, pairs = sample((4, 50, 60), dtype), []
    x = ft.asarray(data)
    for axis, view in itertools.product(range(-3, 3), VIEWS):
        cuts = [(slice(None),) * (axis % 3) + (slice(n),) for n in (1, 0, 3, None)]
        ours, theirs = ([view(each)[cut] for cut in cuts] for each in (x, data))
        pairs.append((ft.concat(ours, axis), np.concat(theirs, axis), axis))
        ours, theirs = ([view(each), view(each + each)] for each in (x, data))
        pairs.append((ft.stack(ours, axis + 1), np.stack(theirs, axis + 1), axis))
    assert_same_bits(pairs)


def test_a_join_of_many_rows(connected):
    data = sample((300, 3), "float64")
    x = ft.asarray(data)
    pairs = [(ft.stack(list(x[:n]), 1), data[:n].T.copy(), n) for n in (9, 127, 128, 129, 300)]
    mixed = [*x[:20], x[20].astype("float32")], [*data[:20], data[20].astype("float32")]
    assert_same_bits([*pairs, (ft.concat(mixed[0]), np.concat(mixed[1]), "mixed")])


@needs_recent_numpy
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_sums_of_short_rows(connected, dtype):
    arrays = [sample((50, width), dtype) for width in (2, 7, 8, 9, 16, 31, 127, 128, 129)]
    arrays[0][0] = -0.0
    assert_same_bits([(ft.asarray(x).sum(1), x.sum(1), x.shape) for x in arrays])


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int8", "uint64", "bool"])
@pytest.mark.parametrize("shape", [(5000,), (90, 3), (7, 33), (4, 5, 6)])
def test_the_first_extreme_along_the_last_axes(connected, dtype, shape):
    data, pairs = np.trunc(sample(shape, dtype) * 1.0).astype(dtype), []
    if data.dtype.kind == "f":
        data.flat[[9, 10, 11, 100, -1]] = np.inf, -np.inf, np.inf, np.nan, np.nan
    x = ft.asarray(data)
    for name, axis, view in itertools.product(["argmin", "argmax"], [None, -1], VIEWS[:2]):
        for rows in (slice(None), slice(2)):
            options = {"axis": axis, "keepdims": len(pairs) % 3 == 0}
            expected = getattr(view(data)[rows], name)(**options)
            pairs.append((getattr(view(x)[rows], name)(**options), expected, (name, options)))
    assert_same_bits(pairs)


@pytest.mark.parametrize("dtype", ["int32", "float64", "complex64"])
@pytest.mark.parametrize(
    ("left", "right"), [((9,), (9,)), ((9,), ()), ((), (9,)), ((3, 1), (1, 4)), ((4,), (2, 1))]
)
def test_stacks_of_products(connected, dtype, left, right):
    a, b = (np.round(sample((*x, 6, 6), dtype, len(x))) for x in (left, right))
    views = [lambda x: x, lambda x: x.mT, lambda x: x[::-1]]
    for first, second in itertools.product(views, repeat=2):
        found = first(ft.asarray(a))[..., :5, :] @ second(ft.asarray(b))[..., 1:]
        assert_same(found, first(a)[..., :5, :] @ second(b)[..., 1:])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_many_indices(connected, dtype):
    data, values = sample(3000, dtype), sample(3000, dtype, 1)
    scattered = np.random.default_rng(0).integers(-3000, 3000, 3000)
    for indices in (scattered, scattered % 3000, np.unique(scattered % 3000), np.arange(3000)):
        x, expected, given = ft.asarray(data), data.copy(), values[: len(indices)]
        assert_same(x[ft.asarray(indices)], data[indices])
        x[ft.asarray(indices)] = ft.asarray(given)
        expected[indices] = given
        assert_same(x, expected)

        beyond = ft.asarray(np.append(indices[:-1], 3000))
        x[beyond] = ft.zeros(len(indices), dtype)
        for failed in (x, ft.asarray(data)[beyond]):
            with pytest.raises(ft.OutOfRangeError):
                failed.numpy()
        assert_same(x, expected)


@pytest.mark.parametrize("dtype", ["int32", "float32", "float64"])
@pytest.mark.parametrize("shape", [(70, 5), (1000, 33), (64, 20_000), (3, 100)])
def test_a_vector_by_a_matrix(connected, dtype, shape):
    matrix, vector = (np.round(sample(x, dtype)) for x in (shape, 2 * shape[0]))
    for product in (
        lambda m, v: v[::2] @ m,
        lambda m, v: v[None, : len(m)] @ m[:, 1:],
        lambda m, v: m.T @ v[::-2],
        lambda m, v: m.T[::2] @ v[len(m) :, None],
        lambda m, v: m[::-1, 0] @ v[::2],
    ):
        assert_same(product(ft.asarray(matrix), ft.asarray(vector)), product(matrix, vector))
