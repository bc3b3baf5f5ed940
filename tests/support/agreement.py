"""Runs lines of NumPy code on arrays and on tensors, and compares the results or the errors."""

import warnings
from contextlib import suppress

import numpy as np
import pytest

import fartensor as ft
from tests.support.expressions import OPERANDS, evaluate
from tests.support.oracle import assert_same


def assert_alike(actual, expected):
    if isinstance(expected, tuple | list):
        assert isinstance(actual, type(expected) if type(expected) is list else tuple)
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(actual, ft.Tensor):
        expected = np.asarray(expected)
        if expected.dtype == "int32" and not expected.ndim and actual.dtype == "int64":
            expected = expected.astype("int64")  # The rank that LAPACK gives `lstsq`.
        assert_same(actual, expected, rtol=2e-5 if expected.real.itemsize < 8 else 1e-10)
    else:
        assert not isinstance(expected, np.ndarray), "the result came to the client"
        assert actual == expected


def check(line, namespace):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            expected = evaluate(line, np, {name: x.copy() for name, x in OPERANDS.items()})
    except (TypeError, ValueError, IndexError, ArithmeticError) as error:
        builtin = next(k for k in type(error).__mro__ if k.__module__ == "builtins")
        with pytest.raises(builtin) as raised:
            np.asarray(evaluate(line, namespace, tensors_in(line)))
        assert isinstance(raised.value, ft.Error)
    else:
        assert_alike(evaluate(line, namespace, tensors_in(line)), expected)


def tensors_in(line):
    used = compile(line, "", "exec").co_names
    return {name: ft.asarray(x) for name, x in OPERANDS.items() if name in used}


def rehearse(line, namespace, times):
    for _ in range(times):
        with suppress(ft.Error):
            evaluate(line, namespace, tensors_in(line))
            ft.zeros(0).device.session.sync()


def check_all(lines, namespace, rehearsals=0):
    """With `rehearsals`, each line has run so often before it is checked."""
    faults = []
    for line in lines:
        try:
            if rehearsals:
                rehearse(line, namespace, rehearsals)
            check(line, namespace)
        except (Exception, pytest.fail.Exception) as error:
            faults.append(f"{line}\n    {error!r:.300}")
    assert not faults, "\n".join(faults)
