"""`grad` and `value_and_grad`."""

import math
from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same


def test_numbers_arrays_and_tensors(session):
    slope = ft.grad(lambda x: (x * x).sum())
    assert_same(slope(3.0), 6.0)
    assert_same(slope(np.float32(3)), np.float32(6))
    assert_same(slope(np.float32([1, 2])), np.float32([2, 4]))
    x = ft.broadcast_to(ft.ones(2), (2, 2))
    assert_same(slope(x), np.full((2, 2), 2.0))
    assert (x.requires_grad, x.grad, slope(x).requires_grad) == (False, None, False)


def test_argnums_and_other_arguments(session):
    def product(a, b, name, *, scale):
        return a * b * len(name) * scale

    assert_same(ft.grad(product, 1)(2, 3.0, "ab", scale=5), 20.0)
    value, (db, da) = ft.value_and_grad(product, (-2, 0))(2.0, 3.0, "a", scale=1)
    assert (value.item(), db.item(), da.item(), value.requires_grad) == (6, 2, 3, False)
    assert isinstance(ft.grad(product, [0])(2.0, 3.0, "a", scale=1), tuple)
    assert ft.grad(product).__name__ == "product"


def test_nested_containers_keep_their_types(session):
    pair = namedtuple("pair", "w b")
    given = OrderedDict(layers=[pair(np.ones(2), 2.0)], unused=(np.ones(3), None))
    found = ft.grad(lambda p: (p["layers"][0].w * p["layers"].pop().b).sum())(given)
    assert (type(found), type(found["layers"][0]), found["unused"][1]) == (OrderedDict, pair, None)
    assert_same(found["layers"][0].w, [2.0, 2])
    assert_same(found["unused"][0], np.zeros(3))
    assert len(given["layers"]) == 1


def test_has_aux(session):
    def square(x):
        return x * x, {"double": 2 * x, "name": "a"}

    gradient, aux = ft.grad(square, has_aux=True)(3.0)
    assert (gradient.item(), aux["double"].item(), aux["name"]) == (6, 6, "a")
    assert not aux["double"].requires_grad
    (value, _), gradient = ft.value_and_grad(square, has_aux=True)(3.0)
    assert (value.item(), gradient.item()) == (9, 6)
    assert ft.grad(lambda x: ft.grad(square, has_aux=True)(x)[1]["double"])(3.0).item() == 2


def test_higher_orders(session):
    function = ft.sin
    for expected in (math.cos(1), -math.sin(1), -math.cos(1), math.sin(1)):
        function = ft.grad(function)
        assert function(1.0).item() == pytest.approx(expected)


def test_nested_calls_do_not_confuse_their_variables(session):
    assert ft.grad(lambda x: x * ft.grad(lambda y: x + y)(x))(3.0).item() == 1
    assert ft.grad(lambda x: x * ft.grad(lambda y: x * y)(2.0))(3.0).item() == 6
    assert ft.grad(lambda x: ft.grad(lambda y: x)(x))(3.0).item() == 0
    assert ft.grad(lambda x: ft.value_and_grad(lambda y: x * y)(x)[0])(3.0).item() == 6
    x = ft.asarray(3.0)
    assert [g.item() for g in ft.grad(lambda a, b: a * a * b, (0, 1))(x, x)] == [18, 9]


def test_with_backward_and_no_grad(session):
    w = ft.asarray(2.0).requires_grad_()
    scale = ft.exp(w)
    slope = ft.grad(lambda x: scale * x * x)
    with ft.no_grad():
        assert not slope(3.0).requires_grad
    penalty = slope(3.0)
    assert w.grad is None
    penalty.backward()
    assert w.grad.item() == pytest.approx(6 * math.exp(2))
    assert slope(1.0).item() == pytest.approx(2 * math.exp(2))  # The outer tape is spent by now.


def test_the_function_may_branch_and_write_to_its_argument(session):
    def function(x):
        x *= x
        return x.sum() if x[0] > 1 else 0.0

    x = ft.asarray([2.0, 3.0])
    assert_same(ft.grad(function)(x), [4.0, 6])
    assert_same(x, [2.0, 3])
    assert_same(ft.grad(function)(np.ones(2)), [0.0, 0])


@pytest.mark.parametrize(
    "read", [math.sin, complex, ft.Tensor.numpy, ft.Tensor.item, ft.Tensor.tolist, ft.fetch]
)
def test_values_that_are_read_would_lose_their_gradient(read, session):
    other = ft.ones(()).requires_grad_()
    with pytest.raises(ft.GradientError, match="values that leave the server"):
        ft.grad(lambda x: read(x * 2))(1.0)

    def looks(x):
        read(x.detach()), read(other), repr(x), f"{x:.2f}", int(x), hash(x)
        return x

    assert ft.grad(looks)(1.0).item() == 1
    read(other * 2)


def test_a_value_that_is_stored_would_lose_its_gradient(session):
    with pytest.raises(ft.GradientError, match="store: grad cannot follow"):
        ft.grad(lambda x: session.store.__setitem__("doubled", x * 2))(1.0)


def test_mistakes_say_what_to_do(session):
    for call, message in [
        (lambda: ft.grad(ft.sin)(1), "only real floats"),
        (lambda: ft.grad(ft.argmax)(1.0), "only real floats"),
        (lambda: ft.grad(ft.sin)(np.ones(1)), r"not a tensor of shape \(1,\)"),
        (lambda: ft.grad(lambda x: (x, x))(1.0), "pass has_aux=True"),
        (lambda: ft.grad(ft.sin, has_aux=True)(1.0), "must give a pair"),
        (lambda: ft.grad(ft.sin, 1)(1.0), "do not suit 1 positional"),
        (lambda: ft.grad(ft.sin, (0, -1))(1.0), "twice"),
        (lambda: ft.grad(1.0), "takes a function"),
    ]:
        with pytest.raises(TypeError, match=message) as raised:
            call()
        assert isinstance(raised.value, ft.Error)


def test_it_waits_for_nothing_and_leaves_nothing(session):
    value, gradient = ft.value_and_grad(lambda x: ft.exp(ft.sin(x)).sum())(np.ones(3))
    stats = session.stats()
    assert (stats.round_trips, stats.live_tensors) == (0, len([value, gradient]))
