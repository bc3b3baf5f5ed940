"""Allocation, transfers and views: the part of a backend that is not kernels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fartensor as ft
from fartensor_conformance.oracle import dtypes_of, ordinary, require
from fartensor_protos.limits import CHUNK_BYTES

VIEWS = [
    lambda x: x[1:],
    lambda x: x.T,
    lambda x: x[::-1, 1::2],
    lambda x: x[2, ::-1],
    lambda x: x[1, 2, ...],
    lambda x: x[:0],
    lambda x: x.T.reshape(-1),
]


def assert_identical(tensor, array, message=""):
    assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype), message
    assert tensor.numpy().tobytes() == array.tobytes(), message


def large(device, seed=0):
    """An array of a dozen chunks and a bit."""
    dtype = dtypes_of(device, "buif")[-1]
    return ordinary((3, 4 * CHUNK_BYTES // dtype.itemsize + 5), dtype, seed)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3, 5)], ids=str)
def test_data_comes_back_as_it_went(device, shape):
    for dtype in dtypes_of(device):
        x = ordinary(shape, dtype)
        assert_identical(ft.asarray(x), x, dtype)


def test_large_data_moves_in_chunks(device):
    x = large(device)
    tensor = ft.asarray(x)
    for view in (lambda x: x, *VIEWS[:4]):
        assert_identical(view(tensor), view(x))


def test_views_show_the_elements_that_numpys_do(device):
    for dtype in dtypes_of(device):
        x = ordinary((4, 6), dtype)
        tensor = ft.asarray(x)
        for number, view in enumerate([*VIEWS, lambda x: x.real, lambda x: x.imag]):
            assert_identical(view(tensor), view(x), f"view {number} of {dtype}")


def test_writes_reach_the_base_and_read_their_operands_first(device):
    for dtype in dtypes_of(device):
        array = ordinary((5, 5), dtype)
        tensor = ft.asarray(array)
        for x in (array, tensor):
            x[::2, 1] = 1
            x[1:] = x[:-1]
            x[...] = x.T
            x[:, ::-2] = x[0, :3]
        assert_identical(tensor, array, dtype)


def test_a_copy_is_its_own(device):
    x = ordinary((4, 6), dtypes_of(device)[-1])
    tensor = ft.asarray(x)
    whole, part = tensor.copy(), tensor[1:].copy()
    tensor.zero_()
    assert_identical(whole, x)
    assert_identical(part, x[1:])
    assert not tensor.numpy().any()


@pytest.mark.parametrize("size", [10, 100_000])
def test_zeros_never_show_what_was_freed(device, size):
    for _ in range(3):
        ft.asarray(np.ones(size, bool)).free()
        assert not ft.zeros(size, bool).numpy().any()


def test_tensors_go_to_each_other_device_and_back(device):
    others = [other for other in device.session.devices() if other is not device]
    for other in others or pytest.skip("the server has no other device"):
        small = [ordinary((4, 6), dtype) for dtype in dtypes_of(device)]
        for x in (x for x in (*small, large(device)) if x.dtype in other.dtypes):
            for view in (lambda x: x, *VIEWS[:3]):
                tensor = ft.asarray(x)
                there = view(tensor).to(other)
                tensor.zero_()
                back = there[::-1].to(device)
                assert (there.device, back.device) == (other, device)
                assert_identical(back, view(x)[::-1])


def test_sessions_work_at_once_and_keep_to_their_own(device, connect):
    require(device, "add", dtype="int32")

    def count(step):
        with connect():
            total = ft.zeros(5000, "int32")
            for turn in range(1, 41):
                total = total + ft.asarray(np.full(5000, step, "int32"))
                if turn % 8 == 0:
                    assert_identical(total, np.full(5000, step * turn, "int32"))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, [1, 100, 10_000, -7]))


def test_a_long_formula_on_large_tensors(device):
    require(device, "add", "multiply", "maximum", dtype="int32")

    def formula(xp, x, row):
        y = xp.maximum(x * row + 3, x) * 2
        x += y
        x[1:] += y[:-1] * row
        return x + y

    x, row = ordinary((1031, 1033), "int32"), ordinary(1033, "int32")
    actual = formula(ft, ft.asarray(x), ft.asarray(row))
    assert_identical(actual, formula(np, x, row))
