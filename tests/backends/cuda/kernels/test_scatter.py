"""Writes by index, in each of the ways that their number and their repeats lead to."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same, sample

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_session")]


@pytest.mark.parametrize(("length", "count"), [(50, 400), (70_000, 30), (400_000, 5000)])
def test_the_last_value_wins(length, count):
    at = np.random.default_rng(0).integers(-20, 20, count)
    x, values = np.zeros((2, length), "int32"), sample((2, count), "int32")
    tensor = ft.asarray(x)
    tensor[:, ::-1][:, ft.asarray(at)] = values
    x[:, ::-1][:, at] = values
    assert_same(tensor, x)


def test_a_few_floats_for_a_place_add_up_in_numpys_order():
    at, values = np.random.default_rng(0).integers(30, size=5000), sample((5000, 3), "float32") / 7
    expected = np.ones((30, 3), "float32")
    np.add.at(expected, at, values)
    assert_same(ft.scatter_add(ft.ones((30, 3), "float32"), at, values), expected)


def test_many_are_added_in_chunks():
    at = np.random.default_rng(0).choice(4, 200_000, p=[0.001, 0.9, 0.097, 0.002])
    weights = np.random.default_rng(1).integers(-9, 9, 200_000) / 4
    assert_same(ft.bincount(at, weights), np.bincount(at, weights))


def test_a_chunk_that_would_overflow_is_not_used():
    weights = np.zeros(600)
    weights[[0, 300, 301]] = -1e308, 1e308, 1e308
    assert ft.bincount(np.zeros(600, int), weights).tolist() == [1e308]


def test_more_indices_than_one_launch_takes():
    x = sample((2, 3, 2, 3, 2, 3, 4), "int32")
    key = np.ix_([1, 0], [2], [0, -1], [1, 1], [1], [0, 2])
    tensor = ft.asarray(x)
    assert_same(tensor[key], x[key])
    tensor[key] += 1
    x[key] += 1
    assert_same(tensor, x)
    with pytest.raises(ft.OutOfRangeError, match="index 3 is out of range for axis 1"):
        tensor[(key[0], ft.asarray(key[1] + 1), *key[2:])].numpy()
