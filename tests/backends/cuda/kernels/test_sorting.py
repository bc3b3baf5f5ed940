"""Sorts, and what is made of them, have NumPy's order for every NaN and for both zeros."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_session")]


def with_nans(dtype):
    """NaNs of both signs and of several payloads, among zeros of both signs and ties."""
    values = np.array([3, np.nan, 0.0, -np.nan, 1, -0.0, np.inf, 2, 0.0, -np.inf, 4, 1], dtype)
    odd = values[[1, 3]].view(f"u{values.itemsize}") | 1
    return np.concatenate([odd.view(dtype), values])


def same_bits_of_zeros(tensor, expected):
    found = tensor.numpy().astype(expected.dtype)
    for ours, theirs in ((found.real, expected.real), (found.imag, expected.imag)):
        np.testing.assert_array_equal(ours, theirs)
        assert np.array_equal(np.signbit(ours[ours == 0]), np.signbit(theirs[theirs == 0]))


@pytest.mark.parametrize("dtype", ["float16", ft.bfloat16, "float32", "float64"], ids=str)
def test_nans_of_either_sign_come_last(dtype):
    x = ft.asarray(with_nans(dtype))
    exact = with_nans(dtype).astype("float64")
    ranked, order = np.sort(exact, stable=True), np.argsort(exact, stable=True)
    same_bits_of_zeros(ft.sort(x), ranked)
    assert_same(ft.argsort(x), order)
    assert_same(ft.argsort(ft.stack([x, x], axis=1), axis=0)[:, 1], order)
    assert ft.partition(x, 5)[5].item() == x[ft.argpartition(x, 5)[5]].item() == ranked[5]
    assert_same(ft.searchsorted(ft.sort(x), x), np.searchsorted(ranked, exact))
    np.testing.assert_array_equal(ft.unique(x).numpy().astype(float), np.unique(exact))
    assert np.isnan(ft.median(x).item())
    assert ft.nanmedian(x).item() == np.nanmedian(exact)
    assert ft.topk(x, 5).indices.tolist() == [0, 1, 3, 5, 8]
    assert ft.topk(x, 2, largest=False).indices.tolist() == [11, 4]


def test_a_nan_that_the_device_made_is_no_different():
    x = ft.asarray([3.0, 0, 1, 2, 4]) / ft.asarray([1.0, 0, 1, 1, 1])
    for signed in (x, -x):
        expected = signed.numpy()
        assert np.isnan(ft.median(signed).item())
        assert ft.nanmedian(signed).item() == np.nanmedian(expected)
        np.testing.assert_array_equal(ft.unique(signed).numpy(), np.unique(expected))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers_are_ranked_by_which_part_is_nan(dtype):
    parts = np.array([np.nan, 1, -np.nan, 0.0, -np.inf, -0.0])
    grid = np.empty((6, 6), dtype)
    grid.real, grid.imag = parts[:, None], parts
    for z, axis in (
        (grid.reshape(-1), 0),
        (grid.reshape(2, 18), 1),
        (grid.reshape(12, 3)[::-1], 0),
    ):
        same_bits_of_zeros(ft.sort(z, axis), np.sort(z, axis, stable=True))
        assert_same(ft.argsort(z, axis), np.argsort(z, axis, stable=True))
    ranked = np.sort(grid, None)
    for side in ("left", "right"):
        assert_same(ft.searchsorted(ranked, grid, side=side), np.searchsorted(ranked, grid, side))
