"""Kernels whose threads cooperate, at sizes for each way in which those are shared out."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same, sample

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_session")]

# A lane for a thread, for part of a warp, for a block, and for several blocks. Some are left over.
SHAPES = [(300, 3), (37, 70), (3, 2100), (2, 25_001)]


def lanes(dtype, spread=50):
    """Each shape with its lanes along the rows, and down the columns."""
    for shape in SHAPES:
        rows = np.random.default_rng(0).integers(-spread, spread, shape).astype(dtype)
        yield rows, 1
        yield rows.T.copy(), 0


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("sum", "float32"), ("sum", "int8"), ("max", "int16"), ("argmin", "float64"), ("std", "c8")],
)
def test_reductions(name, dtype):
    for x, axis in lanes(dtype):
        if name == "argmin":
            x.flat[::977] = np.nan
        assert_same(getattr(ft, name)(x, axis), getattr(np, name)(x, axis), rtol=1e-5)


def test_a_team_that_has_no_lane_reads_no_other_blocks_totals():
    x = sample((1000, 50), "int32") > 99_999
    assert_same(ft.any(x, 0), x.any(0))


def test_a_reduction_of_scattered_axes_and_of_none():
    x = sample((5, 70, 6, 90), "int32")
    for view, axes in [(x, (0, 2)), (x, (1, 3)), (x[:, :0], 1), (x, None)]:
        tensor = ft.asarray(view)
        assert_same(tensor.T[::-1].sum(axes), view.T[::-1].sum(axes))
    assert_same(ft.asarray(x).T.argmax(), x.T.argmax())


def test_fusion_does_not_change_a_sum(gpu_session):
    for x, axis in lanes("float32"):
        tensor = ft.asarray(x) / 7
        terms = tensor * tensor + tensor
        gpu_session.sync()
        totals = terms.sum(axis)
        gpu_session.sync()
        assert_same(ft.sqrt((tensor * tensor + tensor).sum(axis) + 9), ft.sqrt(totals + 9).numpy())


def test_what_follows_a_reduction_may_use_anything(gpu_session):
    def program(xp, x, w):
        x *= 2
        mean = (x + 1).mean(0)
        scaled = mean * w
        return scaled, scaled + x[1], mean[::-1] - mean, x - mean, xp.exp(mean) / w

    x, w = sample((9, 9), float), sample(9, float)
    for found, expected in zip(
        program(ft, ft.asarray(x), ft.asarray(w)), program(np, x, w), strict=True
    ):
        assert_same(found, expected, rtol=1e-12)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_running_sums(dtype):
    for x, axis in lanes(dtype):
        assert_same(ft.cumsum(x, axis), np.cumsum(x, axis))
        assert_same(ft.flip(ft.asarray(x), axis).cumsum(axis), np.flip(x, axis).cumsum(axis))


def test_running_sums_of_positive_terms_never_fall_and_stay_level_over_zeros():
    rng = np.random.default_rng(0)
    x = (rng.random(40_000) ** 20 * (rng.random(40_000) < 0.5)).astype("float32")
    steps = np.diff(ft.cumsum(x).numpy())
    assert (steps >= 0).all()
    assert not steps[x[1:] == 0].any()


def test_only_a_lane_that_needs_it_is_done_again():
    x = np.exp(sample((3, 20_000), float) / 1000)
    x[1, 5000:5003] = 1e300, 1e300, 1e-300
    with np.errstate(over="ignore"):
        assert_same(ft.cumprod(x, 1), np.cumprod(x, 1), rtol=1e-10)


def test_masks():
    for size, share in [(5, 1), (3000, 0.5), (40_000, 0.01), (40_000, 1)]:
        mask = np.random.default_rng(0).random(size) < share
        assert_same(ft.flatnonzero(mask), np.flatnonzero(mask))
        assert_same(ft.flatnonzero(ft.asarray(mask)[1:]), np.flatnonzero(mask[1:]))


@pytest.mark.parametrize("length", [1, 2, 33, 4096, 4097])
def test_sorts_are_stable(length):
    x = np.random.default_rng(0).integers(9, size=(40 if length < 99 else 2, length)) / 2
    x[0, ::7] = np.nan
    for array, axis in ((x, 1), (x.T.copy(), 0)):
        assert_same(ft.argsort(array, axis), np.argsort(array, axis, stable=True))
        np.testing.assert_array_equal(ft.sort(array, axis).numpy(), np.sort(array, axis))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_long_lanes_are_partitioned(dtype):
    x = np.random.default_rng(0).integers(-300, 300, (2, 17_000)).astype(dtype)
    if dtype == "float32":
        x[:, :40] = [np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 1e-40, -0.1] * 5
    ranked, tensor = np.sort(x), ft.asarray(x)
    for kth in (0, 8500, -12, -1):
        order = ft.argpartition(tensor, kth).numpy()
        found = np.take_along_axis(x, order, 1)
        assert (np.sort(order) == np.arange(17_000)).all()
        np.testing.assert_array_equal(found[:, kth], ranked[:, kth])
        np.testing.assert_array_equal(np.sort(found[:, :kth]), ranked[:, :kth])
    np.testing.assert_array_equal(ft.topk(tensor, 20).values.numpy(), ranked[:, :-21:-1])


def test_integer_products():
    a, b = sample((2, 70, 45), "int32") << 20, sample((45, 130), "int32")
    x, y = ft.asarray(a), ft.asarray(b)
    assert_same(x @ y, a @ b)
    assert_same(y.T[::-1] @ x.mT, b.T[::-1] @ a.mT)
    assert_same(x @ y[:, 0], a @ b[:, 0])
