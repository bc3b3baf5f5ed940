"""Code that was written for NumPy, on each device, and through NumPy's own functions."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.agreement import check_all, tensors_in
from tests.support.expressions import EXPRESSIONS, evaluate
from tests.support.oracle import assert_same, sample


@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_with_fartensor_as_np(topic, session):
    check_all(EXPRESSIONS[topic], ft)


@pytest.mark.gpu
@pytest.mark.long
@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_on_a_gpu(topic, gpu_session):
    check_all(EXPRESSIONS[topic], ft)


# NumPy does not hand these over: they make arrays, or get their tensors inside something else.
NOT_DISPATCHED = """np.array( np.ascontiguousarray np.ones( np.identity np.tri( np.fromiter
np.r_ np.c_ np.logspace(0 np.geomspace np.linspace(0 np.mgrid np.ogrid np.indices np.fromfunction
_indices( np.isscalar np.ndarray np.ndim([ reduce([ freq( np.float64(2.5)
fortran np.eye(N vectorize hanning poly1d np.zeros(3) np.block([]) lexsort([]) require( chkfinite
as_strided np.ufunc np.eye(2""".split()  # noqa: SIM905


@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_numpys_own_functions_stay_on_the_server(topic, session):
    check_all([x for x in EXPRESSIONS[topic] if not any(n in x for n in NOT_DISPATCHED)], np)


def test_what_has_to_happen_on_the_client(session, tmp_path):
    x = ft.arange(6.0).reshape(2, 3)
    ft.savetxt(tmp_path / "x.csv", x, delimiter=",")
    assert_same(ft.loadtxt(tmp_path / "x.csv", delimiter=","), x.numpy())
    assert_same(ft.genfromtxt(["1,", "3,4"], delimiter=","), [[1, np.nan], [3, 4]])
    assert_same(ft.frombuffer(x.tobytes()), np.arange(6.0))
    assert dict(ft.ndenumerate(x))[1, 2] == 5
    ft.testing.assert_equal({"x": x}, {"x": x.numpy()})
    with pytest.raises(AssertionError):
        ft.testing.assert_almost_equal(x, x + 1)
    assert np.broadcast_arrays(x, None)[1].shape == (2, 3)
    assert_same(np.sum(a=x, axis=0), [3.0, 5, 7])


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_long_vector_with_itself_has_a_real_product(session, dtype):
    u, v = sample((2, 1 << 18), dtype) + 1
    assert_same(ft.vdot(ft.asarray(u), ft.asarray(v)), np.vdot(u, v), rtol=1e-4)
    assert ft.vdot(x := ft.asarray(u), x).imag == 0


def test_arguments_that_have_no_answer(session):
    check_all(["np.geomspace(holes[0, :2] ** 2, 4, 3)", "np.broadcast_shapes(2, (-1, 1))"], ft)


def test_indices_outside_a_shape_are_not_unravelled(session):
    for index in (12, -1, ft.asarray(12), ft.asarray(-1)):
        with pytest.raises(ValueError, match="an index is not from 0 to below 12"):
            ft.unravel_index(index, (3, 4))[0].numpy()
        with pytest.raises(ValueError, match="an index is not from 0 to below 4"):
            ft.ravel_multi_index(([0], [index]), (3, 4)).numpy()


def test_an_array_as_the_target_gets_the_values(session):
    x, out = ft.arange(6.0).reshape(2, 3), np.zeros(3)
    assert np.sum(x, axis=0, out=out) is out
    np.add.at(out, ft.asarray([0, 0]), x[0, 1])
    np.copyto(out[2:], x[1, 2:])
    assert out.tolist() == [5, 5, 5]


def test_what_waits_and_what_does_not(session):
    def trips(line):
        operands, before = tensors_in(line), session.stats().round_trips
        evaluate(line, ft, operands)
        return session.stats().round_trips - before

    lines = (
        "m[b] = 0; m | v[i] += 1; v | v[v.argmax()] | m[i[0]] = 1; m | m[[True] * 4] | np.median(m)"
    )
    lines += " | np.isin(k, i) | np.linalg.pinv(m) | np.histogram(m, 3, (0, 1)) | np.nanstd(holes)"
    assert {line: n for line in lines.split(" | ") if (n := trips(line))} == {}
    lines = "m[b].T | np.unique(k, True, True, True) | np.repeat(v, i) | np.histogram(m)"
    lines += " | np.bincount(i) | np.allclose(v, w) | m[i.min()] | np.linalg.lstsq(m.T, v[:5])"
    assert {line: n for line in lines.split(" | ") if (n := trips(line)) != 1} == {}


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize(("bins", "ends"), [(1, None), (7, None), (100, None), (30, (0.1, 4))])
def test_many_values_fall_into_numpys_equal_bins(session, dtype, bins, ends):
    data = sample(5000, dtype)
    edges = np.histogram_bin_edges(data, bins, ends)
    near = [edges, np.nextafter(edges, 0)]
    odd = [[np.nan, np.inf, -np.inf]] if ends and data.dtype.kind == "f" else []
    data = np.concatenate([data, *near, *odd]).astype(dtype)
    expected, _ = np.histogram(data, np.histogram_bin_edges(data, bins, ends))
    assert_same(ft.histogram(ft.asarray(data), bins, ends)[0], expected)
