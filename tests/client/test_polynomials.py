"""`ft.polynomial` and the older functions, against NumPy's."""

import copy
import pickle
import subprocess
import sys
from fractions import Fraction
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

import fartensor as ft

pytestmark = pytest.mark.usefixtures("session")

KINDS = {
    "polynomial": ("poly", "Polynomial"),
    "chebyshev": ("cheb", "Chebyshev"),
    "legendre": ("leg", "Legendre"),
    "hermite": ("herm", "Hermite"),
    "hermite_e": ("herme", "HermiteE"),
    "laguerre": ("lag", "Laguerre"),
}
_rng = np.random.default_rng(0)
ARRAYS = {
    "x": _rng.uniform(-1, 1, 12),
    "y": _rng.normal(size=12),
    "w": _rng.uniform(1, 2, 12),
    "Y": _rng.normal(size=(12, 2)),
    "z": _rng.normal(size=12) + 1j * _rng.normal(size=12),
    "s": _rng.uniform(-1, 1, 12).astype("float32"),
    "c": _rng.normal(size=4),
    "C": _rng.normal(size=(3, 2, 4)),
    "i": np.array([0, 2, -3, 1], "int16"),
}

OLDER = """
np.poly(c) | np.poly(i) | np.poly(C[0, :, :2]) | np.poly([1j, -1j]) | np.poly([]) | np.poly(Y)
np.polyadd(c, i[1:]) | np.polyadd(2, i) | np.polysub(i[2:], s) | np.polymul(i, c) | np.polymul(i, 2)
np.polydiv(c, i[1:]) | np.polydiv(i[2:], c) | np.polydiv(np.poly1d(c), [1, 2]) | np.polyder(i, 0)
np.polyint(i) | np.polyint(c, 3, [1, 2, 3]) | np.polyint(s, 2, 1j) | np.polyint(c, 3, [1, 2])
np.polyint(c, -1) | np.polyder(np.poly1d(c), 2) | np.polyval(c, np.poly1d(i)) | np.polyval(Y, 2)
np.polyval(p=np.poly1d(i), x=s) | np.polyadd(a1=np.poly1d(i), a2=c) | np.polyint(np.poly1d(i), k=2)
np.polyfit(x, y, 3, full=True) | np.polyfit(x, Y, 2, w=w, cov=True) | np.polyfit(z, y, 2, full=True)
np.polyfit(x, y, 2, cov="unscaled") | np.polyfit(x, y, 5, 0.1, True) | np.polyfit(s, y, 1)
np.polyfit(x[:3], y[:3], 2, cov=True) | np.polyfit(x[:2], y[:2], 3, full=True) | np.polyfit(Y, y, 1)
(p := np.poly1d(i), p.order, len(p), list(p), p[0], p[2], p[7], p[-1], p.r, p.c, p.variable)
(p := np.poly1d(c), p + 1, 1 - p, p - p, -p, +p, 2 * p, p * p, p * i, p / 2, 2 / p, p / [1, 2])
(p := np.poly1d(i), p**0, p**3, p(p), p(2), p(Y), p.integ(2, [1, 2]), p.deriv(9), np.array(p))
(p := np.poly1d(c), c[0] * p, p * c[0], p / c[0], c + p, [1, 0, 0, 0, 0] / p, p == p, p != p + 1)
np.poly1d(c, True) | np.poly1d(c) ** -1 | np.poly1d(c) ** 0.5 | np.poly1d(Y) | np.poly1d([])
str(np.poly1d(i, variable="t")) | repr(np.poly1d(c)) | str(np.poly1d(np.poly1d(z, variable="t")))
(p := np.poly1d(i.copy()), p.__setitem__(0, 9), p.__setitem__(5, 7), p.c.__imul__(2))[0]
"""
SERIES = """
f.val(x, c) | f.val(Y, i) | f.val(0.5, c) | f.val(s, [1, 2]) | f.val([1, 2], c[:1]) | f.val(z, C)
f.val(c, C, tensor=False) | f.val(x, [[1, 2], [3, 4]]) | f.val(x[0], [c[0], 2]) | f.val(2, [1, 2])
f.val2d(x, y, C[0]) | f.val3d(x, y, w, C) | f.val2d(x, c, C[0]) | f.val2d(1, 2, C)
f.grid2d(x, Y, C[0]) | f.grid3d(c, i, [1, 2], C) | f.vander(x, 4) | f.vander(Y, 0) | f.vander(i, 2)
f.vander(s, 2) | f.vander(x, -1) | f.vander(x, 1.5) | f.vander(x[:0], 2) | f.vander(2, 2)
f.vander2d(x, y, [1, 2]) | f.vander3d(Y, Y, Y * 2, [1, 2, 1]) | f.vander2d(x, y, [1])
f.fit(x, y, 3) | f.fit(x, Y, [3, 0], w=w, full=True) | f.fit(z, y, 2, full=True) | f.fit(x, y, [])
f.fit(x, y, -1) | f.fit(x, c, 1) | f.fit(x, y, 1.5) | f.fit(x, y, 1, w=c) | f.fit(x[:0], y[:0], 1)
f.add(c, i) | f.sub(c, c) | f.mul(c, i) | f.mulx(c) | f.div(c, i[:2]) | f.pow(c, 2) | f.trim(i, 1)
f.der(C, 1, axis=2) | f.int(c, 2, k=[1, 2], lbnd=x[0]) | f.roots(c) | f.fromroots(i) | f.div(c, 0)
f.companion(c) | f.line(x[0], 2) | f.domain | K(c)(x) | K(i, [0, 3])(Y) | K(c)(range(3)) | K(c)(2)
K.fit(x, y, 3) | K.fit(x, y, [0, 2], [], w=w, full=True) | K.fit(z, y, 1, window=c[:2], symbol="t")
K.fit(x[:1], y[:1], 0) | K.fit(x, y, 2, domain=[x.min(), 2]) | K.fit(x, Y, 1) | K(c)(K(i))
K(c, [0, 2]).convert(kind=np.polynomial.Legendre) | K(c).roots() | K(c).linspace(5) | K.basis(2)
K(c) * K(i) + c | x[0] * K(c) | c - K(i) | divmod(K(c), K(i[:2])) | K(c).integ(k=x[0], lbnd=x[1])
K.fromroots(c) | str(K(c)) | repr(K(i)) | K(c) == K(c) | K(c).deriv() ** 2
"""
OTHERS = """
P.polynomial.polyvalfromroots(x, i) | P.polynomial.polyvalfromroots(c, C, False)
P.polynomial.polyvalfromroots(Y, C[0]) | P.polynomial.polyvalfromroots(Y, c, False)
P.polynomial.polyvalfromroots(2, [1, 3]) | P.chebyshev.chebweight(x) | P.laguerre.lagweight(Y)
P.legendre.leggauss(4) | P.chebyshev.chebpts2(3) | P.hermite.herm2poly(c) | P.hermite.poly2herm(i)
P.chebyshev.chebinterpolate(np.tanh, 4) | P.Chebyshev.interpolate(np.exp, 3, [0, 2])
P.polyutils.getdomain(z) | P.polyutils.getdomain(i) | P.polyutils.getdomain(Y)
P.polyutils.mapdomain(x, [0, 2], c[:2]) | P.polyutils.as_series([i, c]) | P.polyutils.trimseq(i)
"""


def expressions(table):
    return [x for line in table.strip().splitlines() for x in line.split(" | ")]


def plain(x):
    """Nested lists of arrays, with the name of each class that is not an array's."""
    if isinstance(x, np.polynomial._polybase.ABCPolyBase):
        return [type(x).__name__, x.symbol, x.coef, x.domain, x.window]
    if isinstance(x, np.poly1d | ft.poly1d):
        return ["poly1d", np.array(x)]
    return [plain(item) for item in x] if isinstance(x, tuple | list) else np.array(x)


def assert_same(actual, expected, source):
    if isinstance(expected, list):
        assert isinstance(actual, list), source
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, source)
    elif isinstance(expected, str) or expected.dtype.kind == "U":
        assert actual == expected, source
    else:
        assert (actual.dtype.kind, actual.shape) == (expected.dtype.kind, expected.shape), source
        assert not actual.ndim or actual.dtype == expected.dtype, source
        np.testing.assert_allclose(actual, expected, 1e-9, 1e-11, err_msg=source)


def compare(source, names=lambda xp: {}):
    def run(xp):
        given = {name: xp.array(x) for name, x in ARRAYS.items()}
        return plain(eval(source, {"np": xp, "P": xp.polynomial, **given, **names(xp)}))

    try:
        expected = run(np)
    except (ValueError, TypeError, ZeroDivisionError) as error:
        with pytest.raises(type(error)):
            run(ft)
    else:
        assert_same(run(ft), expected, source)


@pytest.mark.parametrize("source", expressions(OLDER) + expressions(OTHERS))
def test_an_expression_gives_numpys_answer(source):
    compare(source)


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_of_series_gives_numpys_answers(kind):
    prefix, series = KINDS[kind]

    def names(xp):
        module = getattr(xp.polynomial, kind)
        functions = {x.removeprefix(prefix): getattr(module, x) for x in module.__all__}
        return {"f": SimpleNamespace(**functions), "K": getattr(module, series)}

    for source in expressions(SERIES):
        compare(source, names)


def test_every_name_is_there_and_is_numpys_function_of_that_name():
    for name in ["", *[f".{x}" for x in (*KINDS, "polyutils")]]:
        ours, theirs = (import_module(f"{x}.polynomial{name}") for x in ("fartensor", "numpy"))
        assert set(ours.__all__) == set(theirs.__all__)
        for function in filter(callable, map(vars(ours).get, ours.__all__)):
            assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(ft.ArgumentError, match=r"^legvander: deg"):
        ft.polynomial.legendre.legvander([1], -1)


def test_data_stays_on_the_server(session):
    x, P = ft.linspace(0, 1, 50_000), ft.polynomial
    series, before = P.Legendre([1, 2, 3], [0, 1]), session.stats()
    y = (series * series).deriv()(x) + P.hermite.hermval(x, x[:3]) + ft.poly1d(x[:3])(x)
    P.chebyshev.chebvander2d(x, y, [2, 2]), P.laguerre.lagweight(x), ft.polyint(x[:3])
    assert session.stats().round_trips == before.round_trips
    fitted = P.Chebyshev.fit(x, y, 3)
    ft.polyfit(x, y, 2, cov=True)
    assert session.stats().bytes_received - before.bytes_received < x.nbytes / 10
    np.testing.assert_allclose(fitted(x).numpy(), y.numpy(), atol=1e-9)


def test_numpys_functions_reach_ours():
    c = ft.asarray([1.0, 2])
    assert isinstance(np.polyadd(c, [1, 2, 3]), ft.Tensor)
    assert np.polymul(c, np.poly1d([1, 1])) == ft.poly1d([1, 3, 2])


def test_a_fit_of_too_many_terms_warns_at_the_callers_line():
    for fit in (ft.polyfit, ft.polynomial.Hermite.fit):
        with pytest.warns(np.exceptions.RankWarning, match="3 terms have rank 2") as caught:
            fit([0, 0, 1, 1], [1, 2, 3, 4], 2)
        assert caught[0].filename == __file__


def test_evaluation_has_gradients_and_the_clients_algebra_refuses_them():
    x, c, chebyshev = ARRAYS["x"], ARRAYS["c"], ft.polynomial.chebyshev
    by_x = ft.grad(lambda x: chebyshev.Chebyshev(c)(x).sum())(ft.asarray(x))
    np.testing.assert_allclose(by_x.numpy(), np.polynomial.Chebyshev(c).deriv()(x))
    by_c = ft.grad(lambda c: chebyshev.chebval(x, c).sum())(ft.asarray(c))
    np.testing.assert_allclose(by_c.numpy(), np.polynomial.chebyshev.chebvander(x, 3).sum(0))
    for lossy in (chebyshev.chebder, lambda c: chebyshev.Chebyshev(c)(x), ft.poly):
        with pytest.raises((ft.GradientError, ft.UnsupportedError)):
            ft.grad(lambda c, lossy=lossy: lossy(c).sum() + c.sum())(ft.asarray(c))


def test_a_series_is_copied_and_may_hold_any_numbers():
    series = ft.polynomial.Laguerre([1, 2], [0, 3])
    assert pickle.loads(pickle.dumps(series)) == copy.deepcopy(series) == series
    assert ft.polynomial.polynomial.polyval(Fraction(1, 2), [Fraction(1, 3), 1]) == Fraction(5, 6)


def test_the_package_is_loaded_when_it_is_asked_for():
    program = "import sys, fartensor; assert not [x for x in sys.modules if '.polynomial' in x]"
    subprocess.run([sys.executable, "-c", program], check=True)
