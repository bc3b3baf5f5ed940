"""`promotion="compact"`."""

import operator
from itertools import product

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same

ORDER = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 bfloat16 float16 float32 float64"
TABLE = """
    u8   u8   i32  i64  i64  i8   i16  i32  i64  bf16 f16  f32  f64
    u8   u8   i32  i64  i64  i32  i16  i32  i64  bf16 f16  f32  f64
    i32  i32  u16  i64  i64  i32  i32  i32  i64  bf16 f16  f32  f64
    i64  i64  i64  u32  i64  i64  i64  i64  i64  bf16 f16  f32  f64
    i64  i64  i64  i64  u64  i64  i64  i64  i64  bf16 f16  f32  f64
    i8   i32  i32  i64  i64  i8   i16  i32  i64  bf16 f16  f32  f64
    i16  i16  i32  i64  i64  i16  i16  i32  i64  bf16 f16  f32  f64
    i32  i32  i32  i64  i64  i32  i32  i32  i64  bf16 f16  f32  f64
    i64  i64  i64  i64  i64  i64  i64  i64  i64  bf16 f16  f32  f64
    bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 f32  f32  f64
    f16  f16  f16  f16  f16  f16  f16  f16  f16  f32  f16  f32  f64
    f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f32  f64
    f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64
"""
SHORT = {
    name.replace("loat", "").replace("uint", "u").replace("int", "i"): name
    for name in ORDER.split()
}
RESULTS = dict(zip(product(ORDER.split(), repeat=2), map(SHORT.get, TABLE.split()), strict=True))
ARITHMETIC = [ft.add, ft.subtract, ft.multiply, ft.floor_divide, ft.remainder, ft.pow, ft.fmod]
ARITHMETIC += [ft.trunc_divide]


@pytest.fixture(autouse=True)
def session(server):
    with ft.connect(server.url, server.token, promotion="compact", new=True) as opened:
        yield opened
        opened.sync()


def test_arithmetic_follows_the_table():
    for (a, b), result in RESULTS.items():
        x, y = np.array([5, 3]).astype(a), np.array([2, 1]).astype(b)
        tx, ty, x, y = ft.asarray(x), ft.asarray(y), x.astype(float), y.astype(float)
        assert ft.result_type(a, b) == ft.result_type(tx, ty) == result
        assert {function(tx, ty).dtype.name for function in ARITHMETIC} == {result}
        assert_same(tx * ty - ty, (x * y - y).astype(result))
        assert ft.maximum(tx, ty).dtype == (bool if a == b == "bool" else result)
        assert_same(tx @ ty, (x @ y).astype(result))
        assert_same(tx / ty, (x / y).astype("float32" if "int" in result else result))


def test_negating_an_unsigned_integer_widens_it():
    for given, result in [
        ("uint8", "int32"),
        ("uint16", "int32"),
        ("uint32", "int64"),
        ("uint64", "int64"),
        ("int8", "int8"),
    ]:
        assert_same(-ft.full(2, 100, given), np.full(2, -100, result))


def test_numbers_complex_operands_and_other_ops_follow_numpy():
    a, f = np.array([200, 3], "uint8"), np.float32([1.5, 2])
    for function, other in product((operator.add, operator.mul), (2, 0.5, 1j, f + 1j)):
        assert_same(function(ft.asarray(a), other), function(a, other))
    big = np.int64([2**24 + 1])
    assert_same(ft.asarray(big) == np.float32(2**24), [False])
    assert_same(ft.concat([big, f]), np.concat([big, f]))
    assert (ft.asarray(a) / 2).dtype == "float32"
    assert ft.result_type("int64", "complex64") == "complex128"


def test_in_place_and_accumulating():
    x = ft.ones(2, "float16")
    x *= ft.full(2, 3)
    assert_same(ft.add(x, np.int64(1), out=x, accumulate=True), np.full(2, 7, "float16"))


def test_each_session_has_its_own_rules(server, session):
    compact = ft.ones(1, "int64")
    with ft.connect(server.url, server.token) as usual:
        assert (usual.promotion, session.promotion) == ("numpy", "compact")
        assert (ft.ones(1, "int64") + np.float32(1)).dtype == "float64"
        assert ft.result_type("int64", "float32") == "float64"
        assert (compact + np.float32(1)).dtype == ft.result_type(compact, "float32") == "float32"
    with pytest.raises(ft.ArgumentError, match="promotion must be 'numpy' or 'compact'"):
        ft.connect(server.url, server.token, promotion="torch")
