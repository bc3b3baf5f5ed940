"""What is left to NumPy on the client."""

import datetime
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special

import fartensor as ft
from tests.support.oracle import assert_same

pytestmark = pytest.mark.usefixtures("session")


def test_a_function_that_we_lack_runs_here_and_warns_once_for_each_line():
    x = ft.asarray([-4.0, 9.0])
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = [np.emath.sqrt(x) for _ in range(3)]
        ft.emath.sqrt(x)
    assert_same(results[2], [2j, 3])
    assert [(x.category, x.filename) for x in caught] == [(ft.FallbackWarning, __file__)] * 2
    assert caught[0].lineno + 1 == caught[1].lineno
    assert "sqrt ran in NumPy on the client, which moved 48 B" in str(caught[0].message)


def test_a_filter_makes_it_an_error_that_writes_nothing():
    x = ft.ones(2)
    for action in ("ignore", "error", "error"):
        with warnings.catch_warnings(action=action):
            try:
                np.negative.at(x, [0, 0, 0])
                assert action == "ignore"
            except ft.FallbackWarning:
                assert action == "error"
    assert x.tolist() == [-1, 1]


@pytest.mark.filterwarnings("ignore::fartensor.FallbackWarning")
class TestWithTensors:
    def test_it_shows_in_the_profile(self):
        with ft.profile() as profile:
            ft.histogram(ft.arange(9.0), "stone")
        assert "histogram" in str(profile.fallbacks)

    def test_a_tensor_that_requires_grad_is_refused(self):
        x = ft.ones(2).requires_grad_()
        with pytest.raises(ft.GradientError, match="no gradient passes"):
            np.emath.sqrt(x)
        assert_same(np.emath.sqrt(x.detach()), np.ones(2))

    def test_targets_are_written(self):
        x, out, array = ft.asarray([1.0, 4.0]), ft.zeros(2), np.zeros(2)
        assert special.ndtri(x / 8, out=out) is out
        assert_same(out, special.ndtri(np.array([1, 4]) / 8))
        assert ft.sqrt(x, array) is array
        assert array.tolist() == [1, 2]
        assert ft.clip(np.ma.array([1.0, 5]), 0, 2, out).tolist() == out.tolist() == [1, 2]

    def test_no_other_write_is_lost(self):
        with pytest.raises(ValueError, match="read-only"):
            ft.ones(2).view(">f8")[0] = 2

    def test_results_that_are_not_numbers_are_plain_arrays(self):
        days = ft.arange(2)
        assert_array_equal(ft.where(days, "a", "b"), np.array(["b", "a"]), strict=True)
        assert days.astype(str).tolist() == ["0", "1"]
        assert days.astype(">i2").tobytes() == b"\0\0\0\1"
        dates = days * np.timedelta64(1, "D") + np.datetime64("2020-02-28")
        assert dates.astype(str).tolist() == ["2020-02-28", "2020-02-29"]
        assert days.sum() * datetime.timedelta(hours=2) == datetime.timedelta(hours=2)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.array(["b", "a"]),
        lambda xp: xp.sort(xp.concatenate([["b"], ["a"]])),
        lambda xp: xp.zeros(2, [("x", int)]),
        lambda xp: xp.fromiter(iter("ab"), object),
        lambda xp: xp.arange(np.datetime64("2020-01"), np.datetime64("2020-03")),
        lambda xp: xp.r_[["a"], ["b"]],
        lambda xp: xp.equal(["a", "b"], "a"),
    ],
)
def test_strings_dates_and_objects_alone_are_numpys_business(call):
    result = call(ft)
    assert type(result) is np.ndarray
    assert_array_equal(result, call(np), strict=True)
