import operator
from itertools import product

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos.ops import OPS, Kind
from tests.support.oracle import (
    ALL_DTYPES,
    LARGE,
    NUMPY_DTYPES,
    OLD_NUMPY,
    agrees,
    assert_same,
    sample,
)
from tests.support.thorough import quick_for

pytestmark = pytest.mark.usefixtures("session")

UFUNCS = {
    name: getattr(np, name)
    for name, op in OPS.items()
    if op.kind is Kind.ELEMENTWISE and isinstance(getattr(np, name, None), np.ufunc)
}
UNARY = [name for name, ufunc in UFUNCS.items() if ufunc.nin == 1] + ["round", "real", "imag"]
BINARY = [name for name, ufunc in UFUNCS.items() if ufunc.nin == 2]
IN_PLACE = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
SCALARS = [True, 2, -3, 300, 2**70, 0.5, 1e300, 1 - 2j, np.int8(2), np.float32(2.5), np.float64(2)]


def extremes(dtype):
    if dtype.kind in "iu":
        return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7], dtype)
    if dtype.kind == "b":
        return np.array([True, False, False, True, True])
    return np.array([np.nan, np.inf, -0.0, 1, -2.5]).astype(dtype)


def call(name):
    return lambda xp, *operands: getattr(xp, name)(*operands)


def fused(name):
    """The op between two others, so that it reads and writes a fused program's temporaries."""

    def program(xp, x, *others):
        return xp.where(True, getattr(xp, name)(xp.where(True, x, x), *others), False)

    return program


def test_the_table_has_every_function_of_the_standard():
    assert len({*UNARY, *BINARY, "clip"}) >= 67


@pytest.mark.parametrize("name", UNARY)
def test_unary_functions(name):
    for dtype in NUMPY_DTYPES:
        if not (OLD_NUMPY and name in ("ceil", "floor", "trunc") and dtype.kind in "biu"):
            agrees(call(name), np.concat([extremes(dtype), sample(7, dtype)]))


@pytest.mark.parametrize("dtype", quick_for(["int16", "float32"], map(str, NUMPY_DTYPES)))
def test_unary_functions_fused(dtype):
    for name in UNARY:
        if not (OLD_NUMPY and name in ("ceil", "floor", "trunc") and np.dtype(dtype).kind in "biu"):
            agrees(fused(name), sample(LARGE, dtype))


@pytest.mark.parametrize("name", BINARY)
def test_binary_functions_on_every_pair_of_dtypes(name):
    for a, b in product(NUMPY_DTYPES, repeat=2):
        agrees(call(name), extremes(a)[:, None], extremes(b), rtol=1e-6 * (name == "pow"))


@pytest.mark.parametrize("name", BINARY)
def test_binary_functions_fused(name):
    for a, b in [("int16", "uint8"), ("float32", "int8"), ("float64", "float64")]:
        agrees(fused(name), sample(LARGE, a), sample(LARGE, b, seed=1))


@pytest.mark.parametrize("name", BINARY)
def test_scalars_on_either_side(name):
    for dtype, scalar in product(NUMPY_DTYPES, SCALARS):
        if scalar == 2**70 and (name.startswith("logical") or dtype.kind == "b" or OLD_NUMPY):
            continue  # NumPy tries to make an int64 of it, and we do not need to.
        if OLD_NUMPY and type(scalar) is int and dtype.kind in "iu":
            continue
        agrees(call(name), sample(3, dtype), scalar)
        agrees(call(name), scalar, sample(3, dtype))


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_bfloat16_rounds_the_float32_result(name):
    operands = [sample(50, ft.bfloat16, seed) for seed in range(1 + (name in BINARY))]
    if name.startswith(("bitwise", "gcd")):
        with pytest.raises(ft.DTypeError, match=f"{name}: does not take bfloat16"):
            getattr(ft, name)(*operands)
        return
    with np.errstate(all="ignore"):
        widened = operands if name == "nextafter" else [x.astype("float32") for x in operands]
        expected = getattr(np, name)(*widened)
    expected = expected if expected.dtype == bool else expected.astype(ft.bfloat16)
    assert_same(getattr(ft, name)(*map(ft.asarray, operands)), expected)


@pytest.mark.parametrize(
    ("other", "result"),
    [
        (2, "bfloat16"),
        (2.5, "bfloat16"),
        (2j, "complex64"),
        (np.uint8(2), "bfloat16"),
        (np.int16(2), "float32"),
        (np.float16(2), "float32"),
        (np.int64(2), "float64"),
        (np.complex128(2), "complex128"),
    ],
)
def test_bfloat16_promotes_like_float16(other, result):
    assert_same(ft.full(3, 3, ft.bfloat16) * other, np.full(3, 3 * other, result))


@pytest.mark.parametrize("name", [*IN_PLACE, "lt", "le", "gt", "ge", "eq", "ne"])
@pytest.mark.parametrize("dtype", ["int32", "uint8", "float32", "complex64"])
def test_operators(name, dtype):
    function = getattr(operator, f"__{name}__")
    x, y = sample((2, 3), dtype), sample(3, "uint8", seed=1)
    agrees(lambda xp, a, b: function(a, b), x, y)
    for other in (2, 0.5, np.float32(3), [1, 2, 3], y):
        agrees(lambda xp, a, b=other: function(a, b), x, rtol=1e-6)
        agrees(lambda xp, a, b=other: function(b, a), x, rtol=1e-6)


@pytest.mark.parametrize("name", IN_PLACE)
def test_in_place_operators_write_through_views_and_keep_the_dtype(name):
    def program(xp, x, y):
        view = x[1:]
        assert getattr(operator, f"__i{name}__")(view, y) is view
        return x

    for a, b in product(["bool", "uint8", "int16", "float32", "complex64"], repeat=2):
        agrees(program, sample((3, 4), a), sample(4, b, seed=1))
    agrees(program, sample((3, 4), "float32"), sample(4, "float64"))
    agrees(program, sample((3, 4), "int64"), sample((3, 2, 4), "int64"))


@pytest.mark.parametrize("function", [operator.neg, operator.pos, operator.invert, abs])
def test_unary_operators(function):
    for dtype in NUMPY_DTYPES:
        agrees(lambda xp, x: function(x), sample(4, dtype))


def test_powers_and_divmod():
    for dtype, exponent in product(["int8", "float32", "complex128"], [2, 3, 0.5, -1, 2.0]):
        agrees(lambda xp, x, exponent=exponent: x**exponent, sample(9, dtype), rtol=1e-6)
    x = sample(9, "float64")
    agrees(lambda xp, x: xp.stack([*divmod(x, 2), *divmod(7, x)]), x)


def test_astype_between_all_dtypes():
    for a, b in product(ALL_DTYPES, repeat=2):
        values = np.array([0, 1, 2.5, 100]).astype(a)
        assert_same(ft.astype(ft.asarray(values), b), values.real.astype("float64").astype(b))
    x = ft.ones(2)
    assert x.astype(float, copy=False) is x
    assert x.astype(float) is not x


@pytest.mark.parametrize("size", [5, LARGE])
def test_where_clip_and_round(size):
    for a, b in product(["bool", "uint8", "int32", "float32", "float64"], repeat=2):
        x, y = sample(size, a), sample(size, b, seed=1)
        agrees(lambda xp, x, y: xp.where(y, x, y), x, y)
        agrees(lambda xp, x, y: xp.where(x > y, 1, y), x, y)
        agrees(lambda xp, x, y: xp.where(x > y, 1, 0.5), x, y)
        agrees(lambda xp, x, y: xp.clip(x, y, 3), x, y)
        agrees(lambda xp, x: xp.clip(x, None, 2.5), x)
        agrees(lambda xp, x: xp.clip(x, 1, None), x)
    for dtype, decimals in product(["int32", "float32", "complex128"], [-1, 1]):
        agrees(lambda xp, x, d=decimals: xp.round(x * 7, d), sample(size, dtype))
    assert_same(ft.clip(ft.arange(3, dtype="uint8"), -5, 1000), np.arange(3, dtype="uint8"))


def test_scalars_keep_their_sign_and_kind_from_call_to_call():
    one = ft.ones(1, "int8")
    assert [(one * k).dtype.name for k in (1, 1.0, True)] == ["int8", "float64", "int8"]
    assert [ft.signbit(one * zero).item() for zero in (0.0, -0.0)] == [False, True]


def test_out_and_accumulate():
    a, b = sample((3, 3), "float64"), sample(3, "float64")
    out = ft.zeros((3, 3), "float32")
    assert ft.multiply(a, b, out=out) is out
    assert ft.sin(ft.asarray(a), out=out, accumulate=True) is out
    expected = ((a * b).astype("float32") + np.sin(a)).astype("float32")
    with pytest.raises(ft.ShapeError, match=r"\(3, 3\) into a tensor of shape \(3,\)"):
        ft.add(a, b, out=out[0])
    with pytest.raises(ft.DTypeError, match="complex128 result into a float32"):
        ft.add(a, 1j, out=out)
    with pytest.raises(ft.ArgumentError, match="out must be a Tensor"):
        ft.add(a, b, accumulate=True)
    assert_same(out, expected)


def test_numpy_ufuncs_run_on_the_server(session):
    a = sample(4, "float64")
    x = ft.asarray(a)
    results = [np.sin(x), np.maximum(a, x), a @ x, np.sum(x), np.std(x)]
    assert session.stats().round_trips == 0
    for result, expected in zip(results, [np.sin(a), a, a @ a, a.sum(), a.std()], strict=True):
        assert_same(result, expected, rtol=1e-12)


def test_an_array_is_updated_in_place_by_a_tensor():
    array = alias = np.ones(3)
    array += ft.arange(3)
    assert array is alias
    assert array.tolist() == [1, 2, 3]


def test_foreign_operands_get_their_turn():
    class Other:
        def __radd__(self, tensor):
            return "other"

    assert ft.ones(2) + Other() == "other"
    with pytest.raises(TypeError, match="unsupported operand"):
        ft.ones(2) - None
