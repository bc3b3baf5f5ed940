"""Every op that a device declares, on every dtype that it declares."""

import warnings

import numpy as np
import pytest

import fartensor as ft
from fartensor_conformance.oracle import assert_close, dtypes_of, in_double, ordinary, require
from fartensor_conformance.samples import SAMPLES
from fartensor_protos.dtypes import DTYPES, kind, narrowed


@pytest.mark.parametrize("op", sorted(SAMPLES))
def test_op(device, op):
    require(device, op)
    checked = 0
    for dtype in dtypes_of(device):
        for number, sample in enumerate(SAMPLES[op]):
            if kind(dtype) in sample.kinds:
                checked += check(sample, dtype, f"sample {number} of {op}, on {dtype}")
    if not checked:
        pytest.skip(f"{device} has no dtype for {op}")


def check(sample, dtype, message):
    """Whether the sample could be tried. If it can, it must agree with NumPy."""
    operands = sample.operands(dtype)
    try:
        tensors = [ft.asarray(x) for x in operands]
        result = sample.call(ft, dtype, *tensors)
    except (ft.DTypeError, ft.UnsupportedError):
        return False  # The client refused it, from the op's rule or the device's dtypes.
    actual = result.numpy()
    for tensor, x in zip(tensors, operands, strict=True):
        assert tensor.numpy().tobytes() == x.tobytes(), f"{message} changed its operand"
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if sample.in_double:
            operands = [in_double(x, result.dtype) for x in operands]
        expected = sample.call(np, "float32" if dtype == ft.bfloat16 else dtype, *operands)
    assert_close(sample.seen(actual), sample.seen(expected), sample.slack, message)
    return True


def test_operands_are_converted_and_so_is_a_result_that_is_written(device):
    require(device, "multiply", dtype="float32")
    for dtype in dtypes_of(device, "biuf"):
        a, b = ordinary((2, 3), dtype), ordinary(3, bool, seed=1)
        out = ft.zeros((3, 4), "float32")
        ft.multiply(ft.asarray(a), ft.asarray(b), out=out.T[::2])
        expected = np.zeros((3, 4))
        expected.T[::2] = a.astype("float64") * b
        assert_close(out.numpy(), expected, message=str(dtype))


def test_scalars_go_on_either_side(device):
    require(device, "subtract", "less")
    for dtype in dtypes_of(device, "if"):
        x = ordinary(7, dtype)
        exact = x.astype("float64")
        assert_close((3 - ft.asarray(x)).numpy(), 3 - exact, message=str(dtype))
        assert_close((ft.asarray(x) < 2).numpy(), exact < 2, message=str(dtype))


def test_a_reduction_takes_scalars_and_scattered_axes(device):
    require(device, "sum", dtype="int32")
    x = ordinary((3, 4, 5, 30), "int32")
    for axis in ((0, 2), (1, 3), (), None):
        assert_close(ft.asarray(x).T[::-2].sum(axis).numpy(), x.T[::-2].sum(axis))
    assert ft.sum(np.int32(7)).item() == 7


def test_signed_and_unsigned_integers_compare_by_value(device):
    require(device, "less", "equal")
    signed, unsigned = dtypes_of(device, "i")[-1], dtypes_of(device, "u")[-1]
    a = np.array([[-1], [0], [np.iinfo(signed).max]], signed)
    b = np.array([0, np.iinfo(signed).max, np.iinfo(unsigned).max], unsigned)
    x, y, a, b = ft.asarray(a), ft.asarray(b), a.astype(object), b.astype(object)
    for actual, expected in ((x < y, a < b), (y < x, b < a), (x == y, a == b)):
        assert_close(actual.numpy(), expected)


def test_defaults_narrow_and_a_dtype_that_is_missing_is_refused(device):
    for name, number in (("int64", 1), ("float64", 1.5), ("complex128", 1j)):
        default = narrowed(DTYPES[name], device.dtypes)
        if default in device.dtypes:
            assert (ft.asarray([number]).dtype, ft.asarray(number).item()) == (default, number)
    for dtype in set(DTYPES.values()) - device.dtypes:
        with pytest.raises(ft.UnsupportedError, match=f"does not have dtype {dtype}"):
            ft.asarray(np.zeros(2, dtype))
