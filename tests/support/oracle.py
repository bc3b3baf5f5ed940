"""Sample data, and comparison with NumPy."""

import os
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import fartensor as ft
from fartensor_backends.cpu import CpuBackend
from fartensor_protos.dtypes import DTYPES

ALL_DTYPES = list(DTYPES.values())
NUMPY_DTYPES = [dtype for dtype in ALL_DTYPES if dtype != ft.bfloat16]
LARGE = 4 * CpuBackend.fuse_from + 4099
"""Enough elements for even a cheap op to be fused in the window, in several blocks."""

# The older releases that fartensor runs on differ from the one whose rules it follows.
OLD_NUMPY = np.lib.NumpyVersion(np.__version__) < "2.3.0"

needs_compiled = pytest.mark.skipif(
    os.environ.get("FARTENSOR_COMPILED") == "0", reason="it is about the compiled modules"
)


@contextmanager
def waits():
    """Afterwards, `trips` is how often the current session has waited within the block."""
    session = ft.zeros(0).device.session
    counted, before = SimpleNamespace(), session.stats().round_trips
    yield counted
    counted.trips = session.stats().round_trips - before


def sample(shape, dtype, seed=0):
    """Small values of both signs, with fractions where the dtype has them."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.uniform(0 if dtype.kind in "ub" else -6, 2 if dtype.kind == "b" else 6, shape)
    if dtype.kind == "c":
        values = values + 1j * rng.uniform(-6, 6, shape)
    return np.array(np.trunc(values) if dtype.kind in "biu" else values).astype(dtype)


def assert_same(tensor, expected, rtol=0):
    """The shape and dtype that the client inferred, and the values that the server has."""
    expected = np.asarray(expected)
    assert isinstance(tensor, ft.Tensor)
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
    actual = tensor.numpy()
    assert actual.dtype == expected.dtype
    with np.errstate(all="ignore"):
        if expected.dtype == ft.bfloat16:
            actual, expected = actual.astype("float32"), expected.astype("float32")
        if rtol and expected.dtype.kind in "fc":
            np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)


def agrees(program, *operands, rtol=0):
    """`program(xp, *operands)` gives NumPy's result, or raises what catches NumPy's error.

    Arrays among the operands are uploaded for fartensor's turn.
    """
    remote = [ft.asarray(x) if isinstance(x, np.ndarray) else x for x in operands]
    local = [x.copy() if isinstance(x, np.ndarray) else x for x in operands]
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            expected = program(np, *local)
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        builtin = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
        with pytest.raises(builtin) as raised:
            program(ft, *remote).numpy()
        assert isinstance(raised.value, ft.Error)
    else:
        assert_same(program(ft, *remote), expected, rtol)
