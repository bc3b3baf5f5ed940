"""Sorts and searches that are long enough for the quick ways give what NumPy's stable ones do."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same

DTYPES = ["int32", "int64", "uint32", "uint64", "float32", "float64"]


def keys(kind, dtype, size):
    rng, is_float = np.random.default_rng(size), "float" in dtype
    bits = np.frombuffer(rng.bytes(size * np.dtype(dtype).itemsize), dtype).copy()
    if is_float:
        edges = [0, -0.0, np.nan, -np.nan, np.inf, -np.inf, np.finfo(dtype).smallest_subnormal]
    else:
        edges = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
    edges = np.array(edges, dtype)
    # These differ only in their last bits, which have no room beside the index.
    close = (bits[:1].view(f"u{bits.itemsize}") ^ rng.integers(8, size=size, dtype="u1")).view(
        dtype
    )
    return {
        "any bits": bits,
        "edges": rng.choice(edges, size),
        "equal": np.full(size, 3, dtype),
        "few values": rng.choice(bits[:20], size),
        "some close": np.where(rng.random(size) < 0.03, close, bits),
        "some edges": np.where(rng.random(size) < 0.03, rng.choice(edges, size), bits),
        "most close": np.where(rng.random(size) < 0.9, close, bits),
        "largest two": np.where(rng.random(size) < 0.9, rng.choice(edges[[2, 4]], size), bits),
    }[kind]


KINDS = ["any bits", "edges", "equal", "few values", "some close", "some edges", "most close"]
KINDS += ["largest two"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_argsort_is_stable(session, kind, dtype):
    data = keys(kind, dtype, 6000)
    x = ft.asarray(data)
    for shape, axis in [((-1,), 0), ((4, -1), 1), ((10, -1, 3), 1), ((-1, 1), 1), ((2, -1), 0)]:
        expected = np.argsort(data.reshape(shape)[::-1], axis, stable=True)
        assert_same(ft.argsort(x.reshape(shape)[::-1], axis), expected)


@pytest.mark.parametrize("kind", ["any bits", "few values", "some edges"])
@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_one_long_lane_is_sorted_by_several_threads(session, kind, dtype):
    data = keys(kind, dtype, 130_001)
    x = ft.asarray(data)
    assert_same(ft.argsort(x[:, None], 0), np.argsort(data[:, None], 0, stable=True))
    assert_same(ft.sort(x[None]), np.sort(data[None]))
    assert_same(ft.sort(x[:, None]), data[:, None])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_searchsorted_finds_numpys_places(session, side, dtype):
    sought = np.concat([keys(kind, dtype, 333) for kind in KINDS])
    for length in (1, 2, 3, 31, 64, 999):
        for table in (np.sort(sought[:length]), np.sort(sought[333 : 333 + length])):
            found = ft.searchsorted(ft.asarray(table[::-1])[::-1], sought.reshape(8, -1).T, side)
            assert_same(found, np.searchsorted(table, sought.reshape(8, -1).T, side))
