"""Where tensors meet other objects, and a write, a mask or a gradient could be lost."""

import array
from collections import deque
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse
import scipy.special
from sklearn.preprocessing import scale

import fartensor as ft
from tests.support.oracle import assert_same

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize(
    "download",
    [
        np.asarray,
        np.array,
        np.from_dlpack,
        scipy.special.erf,
        lambda w: scipy.sparse.eye(2).tocsr() @ w,
        lambda w: np.array([w[0], w[1]]),
        lambda w: w.flat.__array__(),
    ],
)
def test_an_implicit_download_would_lose_a_gradient(download):
    w = ft.ones(2).requires_grad_()
    with pytest.raises(ft.GradientError, match="detach"):
        download(w * 1)
    expected = np.asarray(download(w.detach()))
    with ft.no_grad():
        assert np.array_equal(download(w), expected)
    assert (w.numpy().tolist(), w.sum().item(), float(w[0])) == ([1, 1], 2, 1)


def test_a_write_to_an_implicit_download_is_refused():
    t = ft.ones(4)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(t)[0] = 2
    with pytest.raises(ValueError, match="read-only"):
        scipy.ndimage.gaussian_filter(t, 1, output=ft.zeros(4))
    for copy in (np.array(t), t.numpy(), np.asarray(t, "f4"), np.asarray(t.sum())):
        copy[...] = 2


def test_a_library_that_checks_for_shared_memory_makes_its_own_copy():
    data = np.random.default_rng(0).random((30, 3))
    np.testing.assert_allclose(scale(ft.asarray(data)), scale(data))
    shuffled = np.random.default_rng(0).permutation(ft.arange(9))
    assert shuffled.tolist() == np.random.default_rng(0).permutation(9).tolist()


CHAINED = """held["w"][1] = 1 | held["w"][1] += 1 | held["w"][1][0] = 1 | held["w"][1, 0] += 1
    held["w"][:1] = 1 | held["w"].T[0] = 1 | held["w"].fill(1) | held["w"].sort()
    held["w"].zero_() | held["w"].copy_(1) | held["w"].flat[1] = 1 | held["w"].flat = 1
    held["w"].real = 1 | held["w"].put([0], 1) | ft.copyto(held["w"], 1)
    ft.fill_diagonal(held["w"], 1) | ft.put(held["w"], [0], 1)""".replace("\n", "|")
HELD = """t = held["w"]; t[1] = 1 | t = held["w"]; t[1][:] += 1 | t = held["w"][1]; t[:] = 1
    box.t = held["w"]; box.t[1] = 1; t = box.t | box.t = held["w"]; box.t.fill(1); t = box.t
    box.t = held["w"]; box.t.__setitem__(1, 1); t = box.t | t = held["w"].copy_(1)
    held["w"] += 1; t = held["w"] | t = held["w"]; t.flat[3] = 1
    box.t = held["w"]; box.t.flat[3] = 1; t = box.t | box.t = held["w"]; box.t.real = 1; t = box.t
    box.t = held["w"]; ft.copyto(box.t, 1); t = box.t
    box.t = held["w"]; box.t.put(0, 1); t = box.t""".replace("\n", "|")


@pytest.mark.parametrize("kind", ["store", "list"])
def test_a_write_to_a_copy_that_nothing_holds_is_refused(kind, session):
    held, key = (session.store, '"w"') if kind == "store" else (ft.TensorList(), "0")
    for line in CHAINED.replace('"w"', key).split("|"):
        exec(f"held[{key}] = ft.zeros((2, 2))")
        with pytest.raises(ft.ArgumentError, match=f"put it back with `{kind}"):
            exec(line.strip())
    for line in HELD.replace('"w"', key).split("|"):
        names = {"ft": ft, "held": held, "box": SimpleNamespace()}
        exec(line.strip(), names)
        assert names["t"].max().item() >= 1
    session.store.pop("w", None)


class Labelled(np.ndarray):
    label = "metres"


class WithUnits(np.ndarray):
    def __array_ufunc__(self, *arguments, **options):
        return NotImplemented


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "make", [lambda x: np.ma.masked_equal(x, 3), np.asmatrix, lambda x: x.view(WithUnits)]
)
def test_an_array_with_rules_of_its_own_is_not_made_a_tensor(make, session):
    values = np.array([[1.0, 2], [3, 4]])
    special, t = make(values), ft.eye(2)
    for use in (
        t.__iadd__,
        lambda x: ft.TensorList([x]),
        lambda x: session.store.__setitem__("w", x),
    ):
        with pytest.raises(ft.DTypeError, match=f"a {type(special).__name__} has rules of its own"):
            use(special)
    t[...] = special  # As in NumPy, these take the bare values.
    assert t.tolist() == ft.asarray(special).tolist() == values.tolist()


@pytest.mark.parametrize(
    "other",
    [
        deque([1, 5]),
        array.array("i", [1, 5]),
        memoryview(b"\x01\x05"),
        np.array([1, 5]).flat,
        Fraction(1),
        None,
        "text",
        object(),
        {1},
    ],
    ids=lambda x: type(x).__name__,
)
def test_equality_is_elementwise_with_anything(other):
    values = np.array([1, 2])
    assert_same(ft.asarray(values) == other, values == other)
    assert_same(ft.asarray(values) != other, values != other)


def test_other_sequences_are_operands():
    t = ft.asarray([1, 2])
    found = t + deque([1, 5]), deque([1, 5]) - t, t ** array.array("i", [2, 2]), t < t.flat
    assert [x.tolist() for x in found] == [[2, 7], [0, 3], [1, 4], [False, False]]
    assert t == pytest.approx([1, 2])
    with pytest.raises(TypeError, match="unsupported operand"):
        t + object()


def test_flat_acts_as_numpys():
    def use(x):
        flat = x.T.flat
        first, x.flat[[0, 1, 3]] = next(flat), [8, 9]
        return [flat == 2, flat >= x.ravel(), flat.copy(), x + 0, first, next(flat), next(flat)]

    for found, expected in zip(use(ft.eye(2) * 2), use(np.eye(2) * 2), strict=True):
        assert_same(found, np.asarray(expected))


@pytest.mark.parametrize("values", [np.array([1, 2], "i2"), np.eye(2), np.array(3), np.array(0.5)])
def test_bytes(values):
    assert bytes(ft.asarray(values)) == bytes(values)


def test_a_masked_scalar_is_left_to_numpy_and_a_plain_subclass_is_not():
    with pytest.warns(ft.FallbackWarning, match="MaskedConstant"):
        assert (ft.ones(2) + np.ma.masked).mask.all()
    assert (ft.ones(2) + np.ones(2).view(Labelled)).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("make", [lambda x: np.ma.masked_equal(x, 3), np.asmatrix])
def test_an_array_with_rules_of_its_own_is_left_to_numpy(make, session):
    special, t = make(np.array([[1.0, 2], [3, 4]])), ft.eye(2)
    assert ft.mean(special) == np.mean(special)
    assert ft.asanyarray(special) is special
    with pytest.warns(ft.FallbackWarning, match=f"a {type(special).__name__} has rules of its own"):
        product = t * special
    assert type(product) is type(special)
    assert product.tolist() == (np.eye(2) * special).tolist()
