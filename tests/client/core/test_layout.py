"""`order=`, and the layout of results, on which `ravel("K")` and the choice of a view depend."""

import itertools
import warnings

import numpy as np
import pytest

import fartensor as ft
from tests.support.expressions import EXPRESSIONS, OPERANDS, evaluate
from tests.support.oracle import LARGE, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")

VIEWS = """x | x.T | x.transpose(1, 0, 2) | x[::-1, :, ::2].T | x[:, :1].T | x[0].T | x[0, 0]
    np.broadcast_to(x[0].T, (2, 4, 3))""".replace("\n", "|").split("|")
WITH_AN_ORDER = """y.ravel(o) | y.flatten(o) | y.copy(o) | np.copy(y, o) | y.astype("f4", o)
    np.asarray(y, order=o) | np.array(y, order=o) | np.asarray(y, "f4", o) | y.reshape(-1, order=o)
    y.astype(y.dtype, o, copy=False) | np.zeros_like(y, order=o, shape=(2, 1, 3))
    np.full_like(y, y * 2, order=o) | np.zeros(y.shape, order=o) | np.full(y.shape, y, order=o)
    np.ones((2, 3), int, o) | np.array([y, y], order=o) | np.asarray(y, order=o, copy=False)
    np.ones_like(y, order=o) | np.array(list(y.tobytes(o)))""".replace("\n", "|").split("|")


def assert_laid_out_alike(found, expected, line):
    assert_same(found, expected)
    assert found.ravel("K").tolist() == expected.ravel("K").tolist(), line
    if expected.size and expected.flags.writeable:
        for order in "CF":
            found.ravel(order)[-1] = expected.ravel(order)[-1] = ord(order)
            assert found.tolist() == expected.tolist(), line


@pytest.mark.parametrize("view", VIEWS)
def test_each_order_does_what_numpys_does(view):
    for call, order in itertools.product(WITH_AN_ORDER, "CFAK"):
        line, data = f"o = {order!r}; y = {view.strip()}; {call.strip()}", sample((2, 3, 4), float)
        ours = {"x": ft.asarray(data)}
        try:
            expected = evaluate(line, np, theirs := {"x": data})
        except ValueError:
            with pytest.raises(ft.ArgumentError, match="order"):
                evaluate(line, ft, ours)
        else:
            assert_laid_out_alike(evaluate(line, ft, ours), expected, line)
            assert_same(ours["x"], theirs["x"])


@pytest.mark.parametrize("order", "CFAK")
def test_an_upload_keeps_the_layout_unless_told(order):
    for axes in itertools.permutations(range(3)):
        data = sample((2, 3, 4), float).transpose(axes)
        assert_laid_out_alike(ft.array(data, order=order), np.array(data, order=order), axes)


def test_computed_results_take_numpys_layout():
    rng = np.random.default_rng(0)

    def operand():
        shape = [n if rng.random() < 0.8 else 1 for n in (2, 3, 4, 5)[rng.integers(3) :]]
        axes = rng.permutation(len(shape))
        data = rng.integers(9, size=[shape[axis] for axis in axes]) * 1.0
        return data.transpose(np.argsort(axes)), ft.asarray(data).transpose(np.argsort(axes))

    for _ in range(60):
        (a, x), (b, y), keep = operand(), operand(), bool(rng.integers(2))
        assert_laid_out_alike(
            ft.where(x > y, x, -y), np.where(a > b, a, -b), (a.strides, b.strides)
        )
        axis = int(rng.integers(a.ndim))
        assert_laid_out_alike(x.sum(axis, keepdims=keep), a.sum(axis, keepdims=keep), a.strides)
        assert_laid_out_alike(x.cumsum(axis), a.cumsum(axis), a.strides)
        assert_laid_out_alike(ft.sort(x, axis), np.sort(a, axis), a.strides)
        assert_laid_out_alike(ft.concat([x, x], axis), np.concatenate([a, a], axis), a.strides)


def test_a_column_major_formula_is_still_one_kernel(session):
    data = np.asfortranarray(sample((LARGE // 4, 4), float))
    x, before = ft.asarray(data), session.stats().kernels
    x *= 2
    total = ((x - 1) ** 2).sum(axis=1)
    assert session.stats().kernels - before == 1
    assert_same(total, ((data * 2 - 1) ** 2).sum(axis=1), 1e-12)


def test_a_layout_that_may_not_be_numpys_is_not_read():
    x = ft.arange(6).reshape(2, 3)
    for result in (x[:, [1, 0]], (ft.tile(x.T, 1) + 1).T, ft.insert(x.T, 1, 0, 1)):
        with pytest.raises(ft.UnsupportedError, match=r"ravel: order='K' .* say 'C' or 'F'"):
            result.ravel("K")
        assert_same(result.copy().ravel("K"), result.numpy().ravel())


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_no_function_is_silently_laid_out_otherwise(topic, order):
    faults = []
    for line in EXPRESSIONS[topic]:
        used = compile(line, "", "exec").co_names
        arrays = {name: x.copy(order) for name, x in OPERANDS.items() if name in used}
        tensors = {name: ft.asarray(x) for name, x in arrays.items()}
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                expected = evaluate(line, np, arrays)
        except (TypeError, ValueError, IndexError, OverflowError, AttributeError):
            continue
        if isinstance(expected, np.ndarray):
            found = evaluate(line, ft, tensors)
            try:
                np.testing.assert_allclose(found.numpy(), expected, 1e-4, 1e-6)
                np.testing.assert_allclose(
                    found.ravel("K").numpy(), expected.ravel("K"), 1e-4, 1e-6
                )
            except ft.UnsupportedError:
                pass
            except AssertionError:
                faults.append(line)
    assert not faults
