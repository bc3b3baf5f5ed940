"""Scalars as numbers, pickles, and what an array says of its memory."""

import math
import numbers
import pickle
import statistics
from fractions import Fraction

import joblib
import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same, sample, waits

pytestmark = pytest.mark.usefixtures("session")

KINDS = numbers.Integral, numbers.Real, numbers.Complex, np.integer, np.floating, np.bool


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float32", "float64", "complex128"])
def test_a_scalar_is_of_the_kinds_of_numpys_and_nothing_else_is(dtype):
    array = sample(3, dtype)
    x = ft.asarray(array)
    with waits() as counted:
        for ours, theirs in [(x.max(), array.max()), (x[0], array[0]), (x, array)]:
            assert [isinstance(ours, k) for k in KINDS] == [isinstance(theirs, k) for k in KINDS]
    assert counted.trips == 0
    assert "requires_grad" in dir(x.max())


def test_scalars_work_in_the_standard_library():
    values = sample(9, "float64")
    x, count = ft.asarray(values), ft.asarray([2**60, 1]).sum()
    for summary in (statistics.mean, statistics.variance, statistics.stdev, statistics.median):
        assert summary(x) == summary(values)
    assert Fraction(count) == math.floor(count) == math.ceil(count) == 2**60 + 1


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.sqrt(4.0),
        lambda xp: xp.add(1, xp.exp(np.float32(2))),
        lambda xp: xp.divmod(7, 2)[1],
        lambda xp: xp.round(2.567, 2),
        lambda xp: xp.clip(5, None, 3),
        lambda xp: xp.isclose(1, 1.0, atol=0.1),
    ],
)
def test_a_function_of_numbers_alone_gives_numpys_scalar(call):
    assert (type(call(ft)), call(ft)) == (type(call(np)), call(np))


def test_tensors_are_pickled_by_value(tmp_path):
    x = ft.asarray(sample((2, 3), "float32"))
    model = {"w": x.T, "total": x.sum(), "layer": ft.nn.Linear(3, 2), "f": (ft.tanh, ft.zeros)}
    joblib.dump(model, tmp_path / "model")
    x += 1
    copy = joblib.load(tmp_path / "model")
    assert_same(copy["w"], sample((2, 3), "float32").T)
    assert copy["w"].flags.f_contiguous
    assert ft.isscalar(copy["total"])
    assert copy["f"] == (ft.tanh, ft.zeros)
    copy["layer"](x).sum().backward()
    assert [p.grad.shape for p in copy["layer"].parameters()] == [(2, 3), (2,)]
    assert_same(copy["layer"](x).detach(), model["layer"](x).numpy())
    assert pickle.loads(ft.ones(2, ft.bfloat16).dumps()).dtype == ft.bfloat16


@pytest.mark.long
def test_workers_get_tensors_and_give_them_back():
    rows = ft.arange(6.0).reshape(2, 3)
    totals = joblib.Parallel(n_jobs=2)(joblib.delayed(ft.sum)(row) for row in rows)
    assert ft.stack(totals).tolist() == [3, 12]


WRITES = """
    x[0] = 1 | x[0, 0] += 1 | x += 1 | x.T[1:].fill(1) | ft.exp(x, out=x) | x[x > 0] = 1
    x[[0]] = 1 | x.sort() | x.flat[0] = 1 | x.reshape(-1)[:] = 1 | ft.add.at(x, 0, 1)
    ft.random.shuffle(x) | ft.fill_diagonal(x, 1) | x[1:].flags.writeable = True
"""


@pytest.mark.parametrize("line", WRITES.strip().replace("\n    ", " | ").split(" | "))
def test_a_read_only_tensor_and_its_later_views_refuse_writes(line):
    x = ft.asarray(values := sample((3, 3), "float64"))
    earlier = x[...]
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        exec(line)
    assert_same(x, values)
    earlier[0] = x.copy()[1] = 0
    x.setflags(write=True)
    exec(line)


def test_a_row_of_a_broadcast_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        ft.broadcast_to(ft.ones(3), (2, 3))[0].fill(2)


def test_a_view_knows_its_base_without_keeping_itself_alive(session):
    x = ft.zeros((2, 3), order="F")
    assert (x.base, (x + 1).base, x.flags.owndata) == (None, None, True)
    assert x[0].base is x.T.reshape(-1).base is x
    view = ft.arange(6).reshape(2, 3)[1]
    assert view.base.tolist() == list(range(6))
    held = session.stats().live_tensors
    del view
    assert session.stats().live_tensors == held - 1


def test_strides_cannot_reach_outside_the_storage():
    with pytest.raises(ft.OutOfRangeError, match="leaves its storage of 24 bytes"):
        ft.lib.stride_tricks.as_strided(ft.ones(3), (2,), (24,))


def test_a_function_that_numpy_compiles_does_not_become_a_method():
    layer = type("Layer", (), {"activation": ft.negative, "make": ft.array})()
    assert layer.activation(layer.make([1])).tolist() == [-1]
