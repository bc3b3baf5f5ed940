"""The functions that NumPy lacks, and the Array API standard's protocols."""

import numpy as np
import pytest
from scipy import special

import fartensor as ft
from tests.support.oracle import NUMPY_DTYPES, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")


def test_fetch_takes_one_round_trip(session):
    arrays = [sample(3, "int8"), sample((600, 600), "float64"), np.zeros((0, 2)), np.array(1j)]
    tensors = [ft.asarray(x) for x in arrays]
    before = session.stats().round_trips
    fetched = ft.fetch(*tensors, tensors[1].T)
    assert session.stats().round_trips - before == 1
    for actual, expected in zip(fetched, [*arrays, arrays[1].T], strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    assert ft.fetch() == ()
    with pytest.raises(ft.ArgumentError, match="each tensor as an argument, not a list"):
        ft.fetch(tensors)


def test_fetch_raises_its_first_failure_and_leaves_the_others_for_later(session):
    x = ft.ones(3)
    bad = x[ft.asarray([5])], ft.linalg.inv(ft.zeros((2, 2)), check=False)
    with pytest.raises(ft.OutOfRangeError, match="index 5 is out of range"):
        ft.fetch(x, *bad)
    with pytest.raises(ft.LinAlgError):
        session.sync()


def test_topk():
    x = ft.asarray([[1, 5, 3, 5], [np.nan, 0, -1, 0]])
    values, indices = ft.topk(x, 2)
    assert_same(values, [[5, 5], [np.nan, 0]])
    assert_same(indices, [[1, 3], [0, 1]])
    assert ft.topk(x, 1, axis=0, largest=False).indices.tolist() == [[0, 1, 1, 1]]
    assert ft.topk(ft.asarray([0, 255], "uint8"), 0).values.shape == (0,)
    with pytest.raises(ft.ArgumentError, match="k must be from 0 to 4, not 5"):
        ft.topk(x, 5)


@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_a_long_axis_settles_ties_and_nans_as_a_sort_does(largest):
    x = sample((3000, 3), "float32") // 3
    x[[5, 700], 0], x[4:, 1] = np.nan, np.nan
    expected = ft.argsort(x, 0, descending=largest).numpy()[:9]
    assert_same(ft.topk(x, 9, 0, largest=largest).indices, expected)


def test_scatter_add():
    x = ft.zeros((3, 2))
    assert ft.scatter_add(x, [0, 2, 0], [[1], [2], [4]]) is x
    assert x.tolist() == [[5, 5], [0, 0], [2, 2]]
    with pytest.raises(ft.DTypeError, match="cannot write a complex128 result"):
        ft.scatter_add(x, [0], ft.asarray(1j))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
@pytest.mark.parametrize("axis", [0, -1, None, (0, 1)])
def test_softmax_and_logsumexp(dtype, axis):
    x = sample((3, 4), dtype) * (1 if dtype == "int8" else 200)
    if dtype != "int8":
        x[0, 0] = -np.inf
    wide = x.astype("float64") if dtype == "int8" else x
    for name in ("softmax", "log_softmax", "logsumexp"):
        assert_same(getattr(ft, name)(x, axis), getattr(special, name)(wide, axis), rtol=1e-6)


def test_softmax_and_logsumexp_at_their_edges():
    assert ft.softmax(ft.zeros((2, 4096), ft.bfloat16)).tolist() == [[1 / 4096] * 4096] * 2
    rows = [[-np.inf, -np.inf], [np.inf, 1], [np.nan, 1]]
    assert_same(ft.logsumexp(rows, 1, keepdims=True), [[-np.inf], [np.inf], [np.nan]])
    assert_same(ft.logsumexp(ft.zeros((2, 0)), 1), [-np.inf, -np.inf])


def test_division_toward_zero():
    a, b = ft.asarray([7, -7, 7, -7, 5, -128], "int8"), ft.asarray([2, 2, -2, -2, 0, -1], "int8")
    assert ft.trunc_divide(a, b).tolist() == [3, -3, -3, 3, 0, -128]
    assert ft.fmod(a, b).tolist() == [1, -1, 1, -1, 0, 0]
    assert ft.trunc_divide(-7.5, b[:3]).tolist() == [-3, -3, 3]


def test_sorting_downward_is_stable():
    x = ft.asarray([1, 3, 1, 3, 2], "uint8")
    assert ft.sort(x, descending=True).tolist() == [3, 3, 2, 1, 1]
    assert ft.argsort(x, descending=True).tolist() == [1, 3, 4, 0, 2]
    zeros = np.array([0.0, -0.0] * 300)
    assert_same(ft.signbit(ft.sort(zeros)), np.signbit(zeros))


def test_the_standards_sets_keep_each_nan():
    x = ft.asarray([[2, np.nan], [np.nan, 2]])
    values, indices, inverse, counts = ft.unique_all(x)
    assert_same(values, [2, np.nan, np.nan])
    assert (indices.tolist(), inverse.tolist()) == ([0, 1, 2], [[0, 1], [2, 0]])
    assert counts.tolist() == [2, 1, 1]
    assert_same(ft.cumulative_sum(counts, include_initial=True), [0, 2, 3, 4])


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_dlpack_goes_both_ways(dtype):
    array = sample((3, 4), dtype).T
    x = ft.from_dlpack(array)
    np.testing.assert_array_equal(np.from_dlpack(x[::-1]), array[::-1], strict=True)
    assert ft.from_dlpack(x) is x


def test_dlpack_refuses_what_needs_shared_memory():
    x = ft.ones(2)
    for refused in (
        lambda: x.__dlpack__(copy=False),
        lambda: x.__dlpack__(dl_device=(2, 0)),
        lambda: ft.from_dlpack(np.ones(2), copy=False),
    ):
        with pytest.raises(BufferError):
            refused()


def test_inspection(session, toy_server):
    x, info = ft.ones(1), ft.__array_namespace_info__()
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2025.12") is ft
    with pytest.raises(ValueError, match="api_version must be one of"):
        x.__array_namespace__(api_version="1999.01")
    assert info.devices() == (info.default_device(),) == (x.device,)
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert ft.isdtype(ft.bfloat16, ("bool", "real floating"))
    assert (ft.finfo(ft.bfloat16).eps, ft.finfo(x + 1j).bits) == (2**-7, 64)
    with toy_server.connect("toy"):
        assert info.default_dtypes()["indexing"] == "int32"
        assert list(info.dtypes()) == ["bool", "int32", "uint32", "float32"]
        assert ft.asarray([4, 5, 6])[np.array([2, 0])].tolist() == [6, 4]
