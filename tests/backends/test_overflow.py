"""Totals that are taken in parts meet zeros, infinities and overflow as NumPy's do."""

from fractions import Fraction

import numpy as np
import pytest

import fartensor as ft
from tests.support.clusters import serve_inline

LENGTH = 360
"""Several of a GPU's runs, and many of these servers' tiles and chunks."""


@pytest.fixture(scope="module")
def chunked_server():
    with serve_inline(1024) as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture(params=["cpu", "cluster", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def device(request):
    name = {"cpu": "eager_server", "cluster": "chunked_server"}.get(request.param, "gpu_server")
    with request.getfixturevalue(name).connect(request.param), np.errstate(all="ignore"):
        yield request.param


on_numpy = pytest.mark.parametrize("device", ["cpu", "cluster"], indirect=True)
"""A GPU totals halves in float32, and does not follow each rounding of a subnormal."""


def lanes(background, specials, dtype, count=20):
    """Rows of `background`, over each of which lie a few stretches of a special value."""
    rng = np.random.default_rng(0)
    x = rng.choice(background, (count, LENGTH))
    for row in x:
        for start in rng.integers(LENGTH, size=rng.integers(1, 5)):
            row[start : start + rng.choice([1, 1, 2, 3, 90])] = rng.choice(specials)
    return x.astype(dtype)


def factors(dtype):
    """Powers of two, so that no rounding blurs an answer."""
    large = 2.0 ** (np.finfo(dtype).maxexp * 3 // 4)
    specials = [large, 1 / large, -large] * 3 + [0, 0.5, 2, np.inf, np.nan]
    return lanes([1.0, -1.0], specials, dtype)


def terms(dtype, background=(0.0,)):
    large = 2.0 ** (np.finfo(dtype).maxexp - 1)
    return lanes(background, [large, -large] * 6 + [np.inf, -np.inf, np.nan], dtype)


def same(tensor, expected):
    found = tensor.numpy()
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected)
    if expected.dtype.kind == "f":
        assert np.array_equal(np.signbit(found[found == 0]), np.signbit(expected[expected == 0]))


def check_products_and_running_totals(dtype):
    for name, x in (("prod", factors), ("cumprod", factors), ("cumsum", terms)):
        rows = x(dtype)
        for array, axis in ((rows, 1), (rows.T.copy(), 0)):
            tensor = ft.asarray(array)
            same(getattr(ft, name)(tensor, axis), getattr(np, name)(array, axis))
            backward = getattr(ft, name)(ft.flip(tensor, axis).T, 1 - axis)
            same(backward, getattr(np, name)(np.flip(array, axis).T, 1 - axis))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_products_and_running_totals_are_numpys(dtype, device):
    check_products_and_running_totals(dtype)


@on_numpy
def test_so_are_those_of_float16(device):
    check_products_and_running_totals("float16")


def test_a_zero_outweighs_a_later_overflow(device):
    x = ft.full(LENGTH, 1e10)
    x[0] = 0
    assert x.prod().item() == 0
    assert not x.cumprod().any()


def test_the_running_sums_of_positive_terms_never_fall(device):
    x = np.full(LENGTH, 0.6, "float32")
    x[0] = 1 << 23  # Each term is now rounded up to 1.
    assert (np.diff(ft.cumsum(x).numpy()) >= 0).all()


@pytest.mark.gpu
def test_a_gpu_does_not_leave_an_ordinary_lane_to_one_thread(gpu_session):
    """Taken step by step, these would stop at 2,048 and at a subnormal."""
    assert ft.ones(5000, "float16").cumsum()[-1].item() == 5000
    fading = np.full(1 << 15, 0.99, "float32")
    assert ft.prod(fading).item() == 0 < fading.prod()
    np.testing.assert_allclose(ft.cumprod(fading).numpy(), fading.cumprod(), 1e-3, 1e-42)


def test_one_long_lane_is_no_different(device):
    for row in factors("float64"):
        x = ft.asarray(row)
        same(x.prod(), row.prod())
        same(x.cumprod(), row.cumprod())


def test_a_product_over_several_axes_goes_through_memory_in_order(device):
    array = factors("float64").reshape(-1, 6, 60)
    views = [
        (lambda x: x, (1, 2)),
        (lambda x: x.T, (0, 1)),
        (lambda x: x[:, ::-1, :50], (1, 2)),
        (lambda x: x.transpose(1, 0, 2).copy(), (0, 2)),
        (lambda x: x[3].T, None),
    ]
    for view, axes in views:
        same(view(ft.asarray(array)).prod(axes), view(array).prod(axes))


@on_numpy
def test_a_product_loses_in_the_subnormals_what_numpys_does(device):
    x = np.array([0.9] * 1100 + [1.5] * 200, "float32")
    np.testing.assert_allclose(ft.cumprod(x).numpy()[1050:], x.cumprod()[1050:], rtol=1e-5)


@on_numpy
def test_a_running_total_of_float16_is_rounded_at_each_step(device):
    x = np.random.default_rng(0).random(5000).astype("float16")
    same(ft.cumsum(x), x.cumsum())
    same(
        ft.cumsum(x.astype("float64") * 1.01, dtype="float16"),
        (x * np.float64(1.01)).cumsum(0, "f2"),
    )


@on_numpy
def test_a_product_of_float16_is_rounded_at_each_step_only_across_rows(device):
    x = np.ones((LENGTH, 2), "float16")
    x[:2], x[-2:] = 1000, 0.001
    same(ft.prod(x, 0), x.prod(0))
    same(ft.prod(x.T.copy(), 1), x.T.copy().prod(1))


def true_sum(row):
    if not np.isfinite(row).all():
        return row[~np.isfinite(row)].sum()
    total = sum(map(Fraction, row.tolist()))
    return float(total) if abs(total) <= float(np.finfo(row.dtype).max) else np.inf * np.sign(total)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_a_sum_is_numpys_or_else_numpy_overflowed_on_the_way_to_it(dtype, device):
    real = np.finfo(dtype).dtype
    rows = terms(real)
    rows[:8] = 0
    for row, start in zip(rows[:8], range(0, LENGTH, 45), strict=True):
        row[[start, (start + 201) % LENGTH, (start + 202) % LENGTH]] = [-1, 1, 1]
    rows[:8] *= 2.0 ** (np.finfo(dtype).maxexp - 1)
    rows[8] = np.finfo(dtype).smallest_subnormal
    true = np.array([true_sum(row) for row in rows], real)
    x = np.zeros(rows.shape, dtype)
    x.real = rows
    if x.dtype.kind == "c":
        x.imag = 1
    for array, axis in ((x, 1), (x.T.copy(), 0)):
        tensor, numpys = ft.asarray(array), array.sum(axis)
        for found in ft.fetch(tensor.sum(axis), -(-tensor).sum(axis)):
            assert (found.imag == numpys.imag).all()
            agree = [np.isclose(found.real, y, 0, 0, equal_nan=True) for y in (true, numpys.real)]
            assert np.logical_or(*agree).all()
        fits = np.isfinite(numpys)
        np.testing.assert_allclose(tensor.mean(axis).numpy()[fits], array.mean(axis)[fits], 1e-6)


def test_on_the_cpu_the_sum_of_a_tensor_overflows_as_numpys_does(session):
    x = np.repeat([[1e308, 1], [-1e308, 2]], 1 << 19, axis=0)
    with np.errstate(all="ignore"):
        for name in ("sum", "mean"):
            for axis in (0, None):
                same(getattr(ft, name)(x, axis), getattr(np, name)(x, axis))
