"""Scans, tallies, searches and convolutions, at the sizes at which they change their ways."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import LARGE, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize("dtype", ["int64", "uint64", "float32", "float64", "int8"])
@pytest.mark.parametrize("shape", [(1,), (900,), (700, 400), (5, 1, 6), (4, 5, 6)])
def test_a_running_total_has_numpys_bits(dtype, shape):
    data = sample(shape, dtype)
    x = ft.asarray(data)
    for axis in range(len(shape)):
        for view in (lambda a: a, lambda a: a[::-1, ...], lambda a: a.T):
            for name in ("cumsum", "cumprod"):
                with np.errstate(all="ignore"):
                    expected = getattr(view(data), name)(axis)
                np.testing.assert_array_equal(getattr(view(x), name)(axis).numpy(), expected)


@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
@pytest.mark.parametrize("count", [50, LARGE])
def test_a_tally_has_numpys_bits_or_changes_nothing(session, dtype, count):
    places, terms = np.random.default_rng(0).integers(-20, 20, count), sample(count, dtype)
    x, indices, expected = ft.ones(40, dtype), ft.asarray(places), np.ones(40, dtype)
    for values in (terms, 3):
        ft.add.at(x[::-2], indices, values)
        np.add.at(expected[::-2], places, values)
    indices[-1] = 20
    ft.add.at(x[::-2], indices, 1)
    with pytest.raises(IndexError, match="index 20"):
        session.sync()
    np.testing.assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "table",
    [
        np.linspace(-3, 3, 101),
        np.geomspace(1e-300, 5, 500),
        np.repeat(np.arange(-4, 5, dtype="float32"), 30),
        np.array([-np.inf, -1, 0, 0, 1, np.inf]),
        np.array([-1e308, 0, 1, 1e308, np.nan, np.nan]),
        np.array([0, 5e-324, 1e-323]),
        np.full(9, 2.0),
        2**62 + np.arange(-500, 500, 7),
        np.array([-(2**63), -5, 0, 3, 2**63 - 1]),
    ],
)
def test_many_keys_find_their_places(table, side):
    near = [table, table - 1, table + 1, sample(40_000, table.dtype)]
    if table.dtype.kind == "f":
        near += [np.nextafter(table, end) for end in (-np.inf, np.inf)]
        near.append(np.array([np.nan, np.inf, -np.inf], table.dtype))
    keys = np.concat(near)
    assert_same(ft.searchsorted(table, keys, side), np.searchsorted(table, keys, side))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(("taps", "dtype"), [(9, "float64"), (100, "float32"), (12, "int32")])
def test_a_long_convolution_in_pieces_is_whole(mode, taps, dtype):
    a, v = sample(LARGE, dtype), sample(taps, dtype, 1)
    for given in (a, v), (v[::-1], a):
        assert_same(ft.convolve(*given, mode), np.convolve(*given, mode), 1e-4)
