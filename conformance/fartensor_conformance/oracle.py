"""Data for the tests, and what counts as NumPy's answer."""

import ml_dtypes
import numpy as np
import pytest

from fartensor_protos.dtypes import DTYPES, kind, real_part


def dtypes_of(device, kinds="buifc"):
    """The device's dtypes of these kinds. With none, the test is skipped."""
    found = [dtype for dtype in DTYPES.values() if dtype in device.dtypes and kind(dtype) in kinds]
    return found or pytest.skip(f"{device} has no such dtype")


def require(device, *ops, dtype=bool):
    if lacks := sorted(set(ops) - device.ops):
        pytest.skip(f"{device} does not have {', '.join(lacks)}")
    if np.dtype(dtype) not in device.dtypes:
        pytest.skip(f"{device} does not have {dtype}")


def ordinary(shape, dtype, seed=0):
    """Small values of both signs, with fractions where the dtype has them."""
    rng, sort = np.random.default_rng(seed), kind(np.dtype(dtype))
    values = rng.uniform(0 if sort in "ub" else -6, 2 if sort == "b" else 6, shape)
    if sort == "c":
        values = values + 1j * rng.uniform(-6, 6, shape)
    return np.array(np.trunc(values) if sort in "biu" else values).astype(dtype)


def awkward(dtype):
    """Ordinary values, after those on which implementations tend to differ."""
    if kind(dtype) in "iu":
        limits = np.iinfo(dtype)
        edges = [limits.min, limits.max, 0, 1, limits.bits, -1 if limits.min else 2]
    elif kind(dtype) == "f":
        edges = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, 2.5]
    else:
        edges = [1]
    return np.concatenate([np.array(edges, dtype), ordinary(8, dtype)])


def in_double(x, result):
    """An operand as the oracle takes it, given the dtype of the result."""
    if kind(x.dtype) in "biu" and kind(result) in "fc":
        x = x.astype(real_part(result))
    return x.astype({"f": "float64", "c": "complex128"}.get(kind(x.dtype), x.dtype))


def assert_close(actual, expected, slack=1, message=""):
    """Integers must be equal, and floats within a few roundings, times `slack`.

    With slack, an error counts against the largest element, as befits a sum that may cancel.
    """
    assert actual.shape == np.shape(expected), message
    with np.errstate(all="ignore"):
        expected = np.asarray(expected).astype(actual.dtype)
        if kind(actual.dtype) in "biu":
            np.testing.assert_array_equal(actual, expected, message)
            return
        half = actual.dtype.itemsize == 2
        limits = ml_dtypes.finfo(actual.real.dtype)
        rtol = float(limits.eps) * (2 * min(slack, 2) if half else 16 * slack)
        actual, expected = (in_double(x, x.dtype) for x in (actual, expected))
        largest = np.max(np.abs(expected), initial=0, where=np.isfinite(expected))
        atol = rtol * (largest if slack > 1 else float(limits.tiny))
        np.testing.assert_allclose(actual, expected, rtol, atol, err_msg=message)
