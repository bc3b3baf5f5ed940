"""What only a kernel can find wrong. It must raise, before it writes, and never guess."""

import numpy as np
import pytest

import fartensor as ft
from fartensor_conformance.oracle import dtypes_of, require


def test_an_index_out_of_range_is_an_error(device):
    require(device, "take", dtype="int32")
    x = ft.asarray(np.int32([5, 6, 7]))
    for index in (3, -4, 2**31 - 1):
        for indices in (np.int32([0] * 500 + [index, 1]), np.int32(index)):
            with pytest.raises(ft.OutOfRangeError, match=f"index {index} is out of range"):
                ft.take(x, indices).numpy()
    widest = dtypes_of(device, "u")[-1]
    with pytest.raises(ft.OutOfRangeError):
        ft.take(x, np.array([np.iinfo(widest).max], widest)).numpy()
    assert ft.take(x, np.int32([-3, 2])).tolist() == [5, 7]


def test_a_write_with_an_index_out_of_range_is_an_error_and_writes_nothing(device):
    require(device, "put", dtype="int32")
    x = ft.asarray(np.int32([[5, 6, 7]]))
    for index in (3, -4):
        x[ft.asarray(np.int32([0])), ft.asarray(np.int32([0, 1, index]))] = np.int32([1, 2, 3])
        with pytest.raises(ft.OutOfRangeError, match=f"index {index} is out of range"):
            x.numpy()
        assert x.tolist() == [[5, 6, 7]]


@pytest.mark.parametrize("name", ["eig", "eigvals", "svd", "svdvals"])
def test_a_matrix_that_is_not_finite_is_an_error(device, name):
    require(device, f"linalg.{name}", dtype="float32")
    for value in (np.nan, np.inf):
        result = getattr(ft.linalg, name)(np.float32([[1, 2], [value, 3]]))
        with pytest.raises(ft.LinAlgError):
            result[0].numpy()


@pytest.mark.parametrize("name", ["inv", "solve", "cholesky"])
def test_a_singular_matrix_is_an_error(device, name):
    require(device, f"linalg.{name}", dtype="float32")
    singular = np.ones((2, 2), "float32")
    for matrices in (singular, np.stack([np.eye(2, dtype="float32"), singular])):
        operands = [matrices] * (1 + (name == "solve"))
        with pytest.raises(ft.LinAlgError):
            getattr(ft.linalg, name)(*operands)


def test_eigenvalues_that_do_not_converge_are_an_error(device):
    require(device, "linalg.eigh", dtype="float32")
    for shape in ((4, 4), (2, 4, 4)):
        with pytest.raises(ft.LinAlgError):
            ft.linalg.eigh(np.full(shape, np.nan, "float32")).eigenvalues.numpy()


def test_a_negative_power_of_integers_is_an_error_and_writes_nothing(device):
    require(device, "pow", dtype="int32")
    bases = np.full(500, 3, "int32")
    x = ft.asarray(bases)
    for exponent in (ft.asarray(np.int32(-1)), np.int32([2] * 499 + [-1])):
        x **= exponent
        with pytest.raises(ValueError, match="negative"):
            x.numpy()
        assert np.array_equal(x.numpy(), bases)


def test_a_condition_that_does_not_hold_is_an_error(device):
    require(device, "require", "all", "where", "multiply", "divide", "sum", dtype="float32")
    x = ft.asarray(np.float32([1, -1]))
    with pytest.raises(ZeroDivisionError, match="the weights sum to zero"):
        ft.average(x, weights=x).numpy()


def test_a_tensor_past_the_limit_is_refused_and_the_session_goes_on(device):
    with pytest.raises(ft.OutOfMemoryError):
        ft.zeros(device.memory_limit + 1, bool).numpy()
    assert ft.zeros(2, bool).tolist() == [False, False]
    assert device.session.stats().live_bytes == 0
