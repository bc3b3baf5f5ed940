from itertools import product

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import NUMPY_DTYPES, agrees, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")

METHODS = ["sum", "prod", "mean", "var", "std", "min", "max", "all", "any", "argmin", "argmax"]
NAMES = [*METHODS, "count_nonzero"]


@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_and_axis(name):
    axes = [None, 0, -1, (0, 2), (), 3, (0, 0)]
    for dtype, axis, keepdims in product(NUMPY_DTYPES, axes, [False, True]):
        agrees(
            lambda xp, x, a=axis, k=keepdims: getattr(xp, name)(x, axis=a, keepdims=k),
            sample((3, 4, 5), dtype),
        )


@pytest.mark.parametrize("name", NAMES)
def test_empty_tensors_scalars_views_and_nan(name):
    def reduce(xp, x, axis=None):
        return getattr(xp, name)(x, axis=axis)

    for shape, axis in [((0,), None), ((2, 0), 0), ((2, 0), 1), ((0, 0), 0), ((), None)]:
        agrees(reduce, sample(shape, "float32"), axis)
    agrees(reduce, np.array([1, np.nan, 3]))
    agrees(lambda xp, x: reduce(xp, x.T[::-2], 1), sample((300, 400), "float32"))


@pytest.mark.parametrize("name", METHODS)
def test_methods(name):
    agrees(lambda xp, x: getattr(x, name)(1, keepdims=True), sample((3, 4), "float64"))


def test_dtype_correction_and_out():
    x = sample((30, 4), "int8")
    for name, dtype in product(["sum", "prod", "mean"], ["int8", "float32", "complex64"]):
        agrees(lambda xp, x, n=name, d=dtype: getattr(xp, n)(x, 0, d), x)
    agrees(lambda xp, x: xp.var(x, axis=0, correction=1.5), x)
    agrees(lambda xp, x: x.std(ddof=1), x)
    agrees(lambda xp, x: x.std(ddof=500), x)
    agrees(lambda xp, x: x.var(0, "float32"), x, rtol=1e-6)
    agrees(lambda xp, x: xp.sum(x, axis=0, out=xp.ones(4)), x)
    agrees(lambda xp, x: xp.sum(x, axis=0, out=xp.ones(5)), x)


def test_half_precision_accumulates_in_float32():
    assert_same(ft.mean(ft.full(100_000, 3, "float16")), np.float16(3))
    ones = ft.ones(1000, ft.bfloat16)
    assert_same(ft.sum(ones), ft.bfloat16(1000))
    assert_same(ones @ ones, ft.bfloat16(1000))
    x = sample((50, 3), ft.bfloat16)
    for name in NAMES:
        expected = getattr(np, name)(x.astype("float32"), axis=0)
        expected = expected.astype(ft.bfloat16) if expected.dtype == "float32" else expected
        assert_same(getattr(ft, name)(x, axis=0), expected)


def test_a_bad_axis_is_an_index_error_and_a_value_error():
    with pytest.raises(ft.OutOfRangeError, match="sum: axis 2 is out of range") as raised:
        ft.ones((2, 2)).sum(2)
    assert isinstance(raised.value, ValueError)
    assert isinstance(raised.value, np.exceptions.AxisError)


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std"])
@pytest.mark.parametrize(
    ("dtype", "rows", "rtol"),
    [("float16", 5000, 2e-3), ("float32", 10**6, 1e-6), ("complex64", 10**6, 1e-6)],
)
def test_long_columns_are_as_accurate_as_in_a_fortran_ordered_array(name, dtype, rows, rtol):
    x = np.asfortranarray(sample((rows, 2), dtype) / 2 + 3)
    assert_same(getattr(ft, name)(x, axis=0), getattr(np, name)(x, axis=0), rtol)


@pytest.mark.parametrize("name", ["sum", "prod", "mean"])
def test_a_wider_out_widens_the_total(name):
    for x in (sample(40, "float16"), sample(40, "float32"), np.full(3, 2**62)):
        agrees(lambda xp, x: getattr(xp, name)(x, out=xp.zeros(())), x, rtol=1e-14)
    with pytest.raises(ft.DTypeError, match=f"^{name}: cannot write a float64 result into a bool"):
        getattr(ft, name)([1.5], out=ft.zeros((), bool))
