"""Reductions and joins that the compiled loop takes have NumPy's bits, with any threads."""

import itertools

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import OLD_NUMPY, needs_compiled, sample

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
