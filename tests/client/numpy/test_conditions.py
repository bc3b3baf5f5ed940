"""Errors that depend on values: at the call for an array, and with no wait for a tensor."""

import numpy as np
import pytest

import fartensor as ft
from fartensor._core import recorder
from fartensor.nn import functional as F
from tests.support.oracle import assert_same

X = np.float32([0.25, 0.5])

# A function of one argument, a good value and a bad one, and the error.
CASES = {
    "average": (lambda w: ft.average(X, weights=w), [1, 3], [1, -1], "sum to zero"),
    "fweights": (lambda w: ft.cov(X, fweights=w), [1, 3], [1, 2.5], "must be whole"),
    "aweights": (lambda w: ft.cov(X, aweights=w), [1, 3], [3, -1], "must not be negative"),
    "geomspace": (lambda end: ft.geomspace(1, end, 3), 4, 0, "at zero"),
    "target": (lambda y: F.binary_cross_entropy(X, y), [0, 1], [0, 2], "a target is not from 0"),
    "input": (lambda x: F.binary_cross_entropy(x, X), [0, 1], [0, -1], "for logits, use"),
    "NaN": (lambda x: F.binary_cross_entropy(x, X), [0, 1], [0, np.nan], "an input is not"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_bad_value_is_an_error_and_checking_does_not_wait(name, session):
    function, good, bad, message = CASES[name]
    with pytest.raises(ft.ArgumentError, match=message):
        function(np.float32(bad))
    passed, failed = (function(ft.asarray(np.float32(x))) for x in (good, bad))
    assert session.stats().round_trips == 0
    with pytest.raises(ft.ArgumentError, match=rf"{message}.*test_conditions\.py"):
        failed.numpy()
    assert_same(passed, function(np.float32(good)).numpy())


@pytest.mark.parametrize("make", [np.array, ft.asarray])
def test_weights_that_sum_to_zero_raise_what_numpy_raises(make, session):
    for xp, weights in [(np, np.array([1, -1])), (ft, make([1, -1]))]:
        with pytest.raises(ZeroDivisionError):
            np.asarray(xp.average(X, weights=weights))


def test_a_bad_target_stops_the_step_though_the_loss_is_never_read(session):
    w = ft.asarray(X).requires_grad_()
    optimiser = ft.optim.SGD([w], lr=0.1)
    F.binary_cross_entropy(w, ft.asarray([0, 2])).backward()
    optimiser.step()
    with pytest.raises(ft.ArgumentError, match="a target is not from 0 to 1"):
        w.numpy()
    assert_same(w, X)


def test_a_device_that_lacks_the_op_waits_and_raises_at_the_call(toy_server):
    with toy_server.connect("toy"):
        x = ft.asarray(X)
        assert "require" not in x.device.ops
        assert_same(ft.average(x, weights=x), np.average(X, weights=X), 1e-6)
        with pytest.raises(ZeroDivisionError):
            ft.average(x, weights=x * 0)


@pytest.mark.parametrize(
    ("holds", "params", "message"),
    [
        ([True], {"reason": "unmet"}, "takes one bool"),
        (True, {"reason": "two\nlines"}, "must be one line"),
        (True, {"reason": "unmet", "error": "AuthError"}, "AuthError"),
    ],
)
def test_the_op_takes_one_bool_one_line_and_an_error_of_arguments(holds, params, message, session):
    with pytest.raises(ft.ArgumentError, match=message):
        recorder.apply("require", (ft.asarray(holds),), tuple(params.items()))
