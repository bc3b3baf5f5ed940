"""Options, odd shapes and bad arguments: each is honoured as NumPy does it, or refused."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.agreement import check_all, tensors_in
from tests.support.expressions import evaluate
from tests.support.oracle import OLD_NUMPY, assert_same

pytestmark = pytest.mark.usefixtures("session")

EDGES = {
    "options of ufuncs": """
        np.less(v, w, dtype=bool) | np.equal(v, v + 0.1, dtype="int64") | np.isnan(v, dtype=float)
        np.add(v, w, dtype=bool) | np.add(b, b, dtype=bool) | np.divide(k, k + 9, dtype="int32")
        np.add(v, w, dtype=bool, casting="unsafe") | np.add(u, 300, dtype="uint8")
        np.sqrt(i, dtype=int) | np.deg2rad(u, dtype=float) | np.rad2deg(u, dtype="float32")
        np.fabs(k, dtype=int) | np.float_power(f, 2, dtype="float32") | np.lcm(u, 9, dtype="int64")
        np.lcm(u.astype("int8") * 0 - 128, i[:3]) | np.lcm(u, 7) | np.heaviside(z, 1)
        np.heaviside(u, 0.5) | np.heaviside(f, k) | np.heaviside(k, 1, dtype="float32")
        np.heaviside(u, u) | np.angle(b) | np.angle(u) | np.imag(v) | np.imag(v)[0] = 1
        np.clip(v, a_min=0, a_max=1, min=2) | np.nan_to_num(holes, copy=None); holes
        np.nan_to_num([1.0, np.nan], copy=False) | np.nan_to_num([1.0, np.nan], copy=None)
        np.add.accumulate(m, axis=None) | np.add.accumulate(v, axis=None) | np.add.accumulate(v[0])
        np.subtract.at(v, [0, 1, 1], u); v | np.add.at(k, 0, 2.0); k | np.subtract.at(u, 1, 5); u
    """,
    "statistics": """
        np.average(v, weights=[1, -1, 0, 0, 0, 0, 0]) | np.average(v, weights=i * 0)
        np.average(m, 0, b * 1.0 * [1, 1, 0, 1, 1]) | np.average(m, 1, v[:5] * 0)
        np.average(m, 1, returned=True) | np.average(e, 0, returned=True) | np.average(m, 1, i[:5])
        np.average(t, (2, 0), m[:, :2].tolist()) | np.average(e, 0, []) | np.average(f, weights=b)
        np.cov(m, fweights=[1, 2, 0.5, 1, 1]) | np.cov(m, fweights=v[:5] ** 2)
        np.cov(m, fweights=i[:5] - 1) | np.cov(m, aweights=[1, -1, 1, 1, 1])
        np.cov(m, fweights=i[:5] * 0) | np.cov(m, fweights=i[:5] * 1.0, aweights=v[:5] ** 2)
        np.quantile(k, 1) | np.quantile(k, [0, 1]) | np.quantile(f, np.float32(0.3))
        np.quantile(f, np.float64(0.3)) | np.percentile(f, [30]) | np.quantile(e, 0.5, 0)
        np.nanquantile(e, 0.5) | np.median(e, 0)
        np.nanmean(holes, dtype=int) | np.nanmean(k, dtype=int) | np.nanvar(holes, dtype=int)
        np.nanvar(k, dtype="float32") | np.nanmean(u) | np.nanstd(u)
        np.bincount(i, minlength=7.5) | np.histogram2d(m, f) | np.histogram2d(v, w, i[:4:3] + 1)
        np.histogram2d(f[0], f[1], 2) | np.digitize(z, [0, 1]) | np.histogram2d(f[0], m[1], 2)
        np.histogram2d(f[0], f[1], 2, [(-0.1, 6.1), None]) | np.histogram2d(b[0], k[1], 2)
    """,
    "curves": """
        np.gradient(sq, np.arange(4.0)) | np.gradient(v, v[:2]) | np.gradient(m, 2)
        np.gradient(holes[2], np.arange(5.0)) | np.gradient(holes[2], np.arange(5.0) ** 2)
        np.interp(z[0], [0, 1], [0, 1]) | np.interp([0.5, 1, 1.5], [0, 1, 2], v[:3] / 0)
        np.interp(v, [-9, 9], [np.inf, np.inf]) | np.interp(v, [-9, 9], [np.inf, 1])
        np.interp(holes, [-9, 9], [1, 1]) | np.interp(v, [-np.inf, 9], [1, 2])
        np.unwrap(k, period=4) | np.unwrap(k, period=5) | np.unwrap(k, period=4.0) | np.unwrap(f)
        np.poly1d([0, 0, 1, 2]).coeffs | np.poly1d(m) | np.poly1d(v * 0).coeffs
        np.poly1d(v) == np.poly1d(np.r_[0, v]) | np.poly1d(v[:2]).deriv(3).coeffs
        np.polyder(v, -1) | np.polyfit(v, w, -1) | np.polyfit(v, w, 1, w=[2]) | np.polyfit(v, t, 1)
    """,
    "grids": """
        np.ix_(m) | m[np.ix_([], [1])] | np.indices((2, -1)) | np.r_[u, 300] | np.vander(v, -1)
        np.logspace(0, 1, 3, base=[2, 3, 4]) | np.logspace(v[:2], 1, 3, base=[[2], [3]])
        np.geomspace(0, 1, 3) | np.geomspace(1, v[0] * 0, 3) | np.geomspace(-1, 1, 5, dtype=complex)
        np.geomspace(u[1], u[0], 3) | np.geomspace(f[0, 0], f[0, 0] * 9, 3)
        np.tril_indices_from(t) | np.triu_indices_from(t) | np.diag_indices_from(m)
        np.fft.fftfreq(2.5) | np.size(t, (0, 2)) | np.size(t, 3) | np.shape([v, u])
        np.shape([[v, w]]) | np.shape([1, v[0]])
    """,
    "joining": """
        np.concatenate([v, w], dtype=int) | np.stack([z, z], dtype=float)
        np.block([v, (1, 2)]) | np.block([[v], v]) | c = np.block(v); c[0] = 9; v
        np.delete(v, [True, False]) | np.insert(m, b, 1) | np.vsplit(v, 1)
        np.hstack([v], dtype=int)
        np.pad(v, 1, "edge", constant_values=2) | np.signbit(np.pad(v, 1, constant_values=-0.0))
        np.einsum("i,i", v, w, dtype=int) | np.einsum("i,i", u, u, out=np.zeros((), int))
    """,
    "selection": """
        np.copyto(k, m); k | np.copyto(k, 1.5); k | np.copyto(u, 300); u | np.copyto(b, 2); b
        np.copyto(u, 3, where=u > 5); u | np.copyto(f, 1e-3, where=b); f | np.copyto(m, z[0, 0]); m
        np.put(v, [0], []); v | np.put(u, [0], [300]); u | np.fill_diagonal(m, []); m
        np.put_along_axis(m, i[:3] + [0, 1, 2], [1, 2], None); m | np.take_along_axis(m, b, 1)
        np.put_along_axis(m, i[:2], v[:2], None); m | np.compress(b, m) | np.select([k], [m])
        np.select([b, ~b], [f, 1.5], 2) | np.select([b, ~b], [1, k], 7) | np.select([b], [1], 0.5)
        np.searchsorted(v, 0, sorter=i[:3]) | np.unravel_index(0, ())
        np.ravel_multi_index(([0], [0]), (2**40, 2**40)) | np.lexsort([v, v[:1]])
        np.sort(v, kind="bubble") | np.argsort(i, kind="bubble") | v.sort(kind="x"); v
        np.argsort(i, kind="Mergesort") | np.broadcast_to(v, (2, 7))[0] = 1
        np.lib.stride_tricks.sliding_window_view(v, 3)[0, 1] = 1
    """,
    "linalg": """
        np.linalg.pinv(np.diag(np.array([1, 1e-7], "float32")))
        np.linalg.pinv(np.diag(np.array([1, 1e-7], "float32")), rtol=None)
        np.linalg.pinv(np.diag([1, 5e-16])) | np.linalg.pinv(sq, 0.1, rtol=0.1) | np.linalg.pinv(k)
        np.linalg.pinv(sq, hermitian=True) | np.linalg.pinv(m, hermitian=True)
        np.linalg.pinv(z[:, :3], hermitian=True) | np.linalg.pinv(np.ones((3, 3), "float32"))
        np.linalg.matrix_rank(np.triu(sq, 1), hermitian=True) | np.linalg.matrix_rank(v, 99)
        np.linalg.matrix_rank(sq, 0.1, rtol=0.1) | np.linalg.matrix_power(sq, 1.0)
        np.linalg.multi_dot([sq]) | np.linalg.multi_dot([sq, sq[0], sq])
        np.linalg.lstsq(np.diag(np.array([1, 1e-7], "float32")), f[0, :2])
        np.linalg.lstsq(sq, v[:4], 2) | np.linalg.lstsq(f.T, f[0]) | np.linalg.cond(e)
        np.linalg.cond(sq * 0) | np.linalg.cond(sq * 0, -2) | np.linalg.cond(sq * [1, 1, 1, 0], 1)
        np.linalg.cond(np.stack([sq, sq * 0]), "fro")
    """,
}


@pytest.mark.skipif(OLD_NUMPY, reason="its own edges are elsewhere")
@pytest.mark.parametrize("topic", EDGES)
def test_an_edge_is_numpys(topic):
    check_all(EDGES[topic].strip().replace("\n        ", " | ").split(" | "), ft)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.add.at(k, 0, 0.5)", "would be rounded to int32 first"),
        ("np.subtract.at(k, [0], [0.5])", "would be rounded to int32 first"),
        ("np.cov(m, aweights=[2.0])", r"aweights of shape \(1,\) do not suit 5 observations"),
        ("np.cov(m, aweights=np.ones(5, complex))", "aweights must be real"),
        ("np.quantile(v, 0.5, method=None)", "method must be one of .* not None"),
        ("np.unravel_index(1, (-2, -2))", "has a negative length"),
        ("np.put([1], 0, 1)", "writes only into a tensor, not into list"),
        ("np.nan_to_num((1.0, 2.0), copy=False)", "cannot work in place on a tuple"),
    ],
)
def test_what_cannot_be_honoured_is_refused(line, message):
    with pytest.raises(ft.Error, match=message):
        evaluate(line, ft, tensors_in(line))


@pytest.mark.parametrize("copy", [False, None])
def test_nan_to_num_writes_into_an_array(copy):
    ours, theirs = (np.array([[np.nan, 1], [np.inf, -np.inf]], "float32") for _ in range(2))
    assert_same(ft.nan_to_num(ours.T, copy, nan=2), np.nan_to_num(theirs.T, copy, nan=2))
    np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(ft.ArgumentError, match="cannot work in place on a read-only array"):
        ft.nan_to_num(np.broadcast_to(np.nan, 3), copy)


def test_numpys_functions_honour_an_array_as_out_or_as_the_target():
    def program(convert):
        small, wide, target = np.full(3, 7.0), np.zeros((), int), np.zeros(2)
        np.clip(convert(np.arange(3.0)), 0, 1, out=small, where=np.array([True, False, True]))
        np.einsum("i,i", *[convert(np.uint8([200, 9]))] * 2, out=wide)
        np.copyto(dst=target, src=convert(np.ones(2)))
        return small, wide, target

    np.testing.assert_equal(program(ft.asarray), program(np.asarray))
    array = np.zeros(3)
    assert ft.may_share_memory(array, array[1:])


@pytest.mark.parametrize("matrix", [[[2.0, 1], [1, 3]], [[0.0, 1], [-1, 0]], [[1j, 0], [0, 1]]])
def test_numpys_own_eig_is_real_where_it_can_be(matrix):
    x = ft.asarray(matrix)
    assert_same(np.linalg.eigvals(x), np.linalg.eigvals(matrix), 1e-12)
    assert_same(np.linalg.eig(x).eigenvectors, np.linalg.eig(matrix).eigenvectors, 1e-12)
    assert ft.linalg.eigvals(x).dtype == complex


@pytest.mark.parametrize("mode", ["raise", "call", "print", "log"])
def test_a_mode_of_floating_point_errors_that_tensors_lack_is_refused(mode):
    before = np.geterr()
    with pytest.raises(ft.UnsupportedError, match=rf"^errstate: divide='{mode}' .* isfinite"):
        ft.errstate(divide=mode)
    with pytest.raises(ft.UnsupportedError, match=rf"^seterr: all='{mode}' .* numpy\.seterr"):
        ft.seterr(mode)
    assert np.geterr() == before


def test_floating_point_errors_can_be_ignored_and_the_modes_put_back():
    before = np.geterr()
    with ft.errstate(divide="ignore"):
        assert_same(ft.ones(1) / 0, np.ones(1) / 0)
    assert ft.errstate(all="ignore")(np.geterr)() == dict.fromkeys(before, "ignore")
    ft.seterr(**ft.seterr(all="ignore"))
    assert np.geterr() == before
    with pytest.warns(RuntimeWarning, match="only NumPy's arrays will warn") as caught:
        ft.errstate(over="warn")
    assert caught[0].filename == __file__
    with pytest.raises(ft.UnsupportedError, match="call="):
        ft.errstate(call=print)


@pytest.mark.parametrize("sign", [1, -1])
def test_rounding_to_very_many_decimals_is_as_to_many(sign, session):
    x = np.array([0.0, 1.5, -2e300])
    with np.errstate(all="ignore"):
        expected = x.round(sign * 5000)
    np.testing.assert_array_equal(ft.round(x, sign * (2**31 - 1)).numpy(), expected)
