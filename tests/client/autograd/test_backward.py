"""`requires_grad_`, `backward`, `grad`, `detach` and `no_grad`, and the life of the tape."""

import copy
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fartensor as ft
from fartensor._autograd.graph import Node, Place, attach
from fartensor._autograd.recording import place_of
from tests.support.oracle import LARGE, assert_same


def leaf(*values):
    return ft.asarray(values, float).requires_grad_()


def in_cycles():
    """Of the tape's objects. Other threads of this process may leave garbage at any time."""
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(0)
    found = [type(x) for x in gc.garbage if issubclass(type(x), Node | Place | ft.Tensor)]
    gc.garbage.clear()
    return found


@pytest.fixture
def no_collector():
    """Only reference counts free anything, so a cycle shows as a leak."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_gradients_add_up_until_they_are_cleared(session):
    x, unused = leaf(1, 2), leaf(0)
    assert x.grad is None
    for _ in range(2):
        y = x * x
        y.sum().backward()
    assert_same(x.grad, [4.0, 8])
    assert (y.grad, unused.grad, x.grad.requires_grad) == (None, None, False)
    x.grad = None
    (x * x).backward([1, 10])
    assert_same(x.grad, [2.0, 40])
    x.grad.free()
    x.backward(ft.ones(2))
    assert_same(x.grad, [1.0, 1])


def test_what_requires_grad(session):
    x = leaf(1, 2)
    assert all(y.requires_grad for y in (x, x + 1, x[0], x.T, x.copy(), ft.asarray([x[0], 1])))
    assert not any(y.requires_grad for y in (x > 0, x.astype(int), x.detach(), ft.ones_like(x)))
    assert repr(x).endswith("device=cpu, requires_grad=True)")
    x.requires_grad = False
    assert not (x + 1).requires_grad


def test_mistakes_say_what_to_do(session):
    x = leaf(1, 2)
    for call, error, message in [
        (ft.arange(2).requires_grad_, ft.DTypeError, "only real floats"),
        (ft.ones(2, complex).requires_grad_, ft.DTypeError, "only real floats"),
        (ft.ones(()).backward, ft.GradientError, "does not require grad"),
        ((x * 2).backward, RuntimeError, "not one value"),
        (lambda: (x * 2).backward([1.0]), ft.ShapeError, "does not suit"),
        (lambda: (x * 2).requires_grad_(False), ft.GradientError, r"use detach\(\)"),
        (lambda: setattr(x, "grad", ft.ones(3)), ft.ShapeError, "not the tensor's"),
        (lambda: setattr(x, "grad", ft.ones(2, "float32")), ft.DTypeError, "not the tensor's"),
        (lambda: setattr(x, "grad", np.ones(2)), ft.ArgumentError, "a Tensor or None"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_view_or_a_computed_number_can_be_a_leaf(session):
    base = ft.arange(6.0)
    part, spread = base[::-2].requires_grad_(), ft.broadcast_to(base[1], 3).requires_grad_()
    number = base.sum().requires_grad_()
    (part[1:] * spread[:2] * number).sum().backward()
    assert not base.requires_grad
    assert_same(part.grad, [0.0, 15, 15])
    assert_same(spread.grad, [45.0, 15, 0])
    same = number
    with ft.no_grad():
        number -= number.grad
    assert number is same
    assert number.item() == 11


def test_each_grad_is_a_tensor_of_its_own(session):
    a, b, seed = leaf(1, 2), leaf(3, 4), ft.ones(2)
    (a + b).backward(seed)
    a.grad *= 5
    assert_same(ft.stack([a.grad, b.grad, seed]), [[5.0, 5], [1, 1], [1, 1]])
    c = leaf(1, 2)
    c.sum().backward()  # This one arrives as a broadcast.
    c.grad[0] = 7
    assert_same(c.grad, [7.0, 1])
    c.grad = ft.broadcast_to(seed[0], 2)
    c.sum().backward()
    assert_same(c.grad, [2.0, 2])


def test_a_second_backward_needs_the_graph_retained(session):
    x = leaf(3)
    y = (x * x).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(ft.GradientError, match=r"multiply \(called at .*test_backward.py:\d+\)"):
        (y + x).backward()
    assert_same(x.grad, [12.0])


def test_a_view_of_a_leaf_serves_many_passes(session):
    x = leaf(1, 2)
    backwards = x[::-1]
    for _ in range(2):
        (backwards * [1, 10]).sum().backward()
    assert_same(x.grad, [20.0, 2])


def test_gradients_of_gradients(session):
    x = leaf(2)
    y = x**4
    for expected in (32.0, 48.0, 48.0, 24.0):
        x.grad = None
        y.backward(create_graph=True)
        y = x.grad
        assert_same(y, [expected])


def test_no_grad_is_a_block_and_a_decorator(session):
    x, block = leaf(1), ft.no_grad()
    with block:
        with block:
            assert not x[:].requires_grad
        assert not (x * 2).requires_grad
        view = x[:]
    assert not (view * 2).requires_grad
    for decorator in (ft.no_grad, ft.no_grad()):
        assert not decorator(lambda: x * 2)().requires_grad
    with pytest.raises(ZeroDivisionError), ft.no_grad():
        _ = 1 / 0
    assert (x * 2).requires_grad


def test_a_decorated_generator_is_without_gradients_only_while_it_runs(session):
    x = leaf(1)

    @ft.no_grad()
    def scaled():
        try:
            yield x * (yield x * 1)
        finally:
            x.zero_()

    steps = scaled()
    assert not next(steps).requires_grad
    assert (x * 2).requires_grad
    assert_same(steps.send(3), [3.0])
    steps.close()
    assert_same(x, [0.0])


def test_no_grad_holds_for_its_own_thread(session):
    x = leaf(1)
    with ft.no_grad(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: x * 2).result().requires_grad


def test_threads_may_share_a_leaf(session):
    x, start = leaf(1), threading.Barrier(4)

    def work(_):
        start.wait()
        for _ in range(50):
            (x * x).backward()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert_same(x.grad, [400.0])


def test_a_deep_copy_of_a_leaf_is_a_leaf(session):
    x = leaf(3)
    (x * x).backward()
    other = copy.deepcopy(x)
    other.backward()
    assert (x.grad.item(), other.grad.item()) == (6, 7)


def test_a_leaf_that_is_frozen_before_backward_gets_nothing(session):
    a, b = leaf(2), leaf(3)
    y = a * b
    a.requires_grad_(False)
    y.backward()
    assert (a.grad, b.grad.item()) == (None, 2)


def test_numpys_functions_are_followed_or_refused(session):
    x, array = leaf(1, 2), np.ones(2)
    np.sum(np.sin(x) + array @ x).backward()
    assert_same(x.grad, np.cos([1, 2]) + 2, 1e-12)
    for call in (
        lambda: array.__iadd__(x),
        lambda: np.add.at(array, [0], x[0]),
        lambda: np.cumsum(x, out=array),
        lambda: np.copyto(array, x),
    ):
        with pytest.raises(ft.UnsupportedError, match="no gradient: it is written to a Nu"):
            call()
    array += x.detach()
    assert array.tolist() == [2, 3]
    assert x.numpy().tolist() == [1, 2]


def test_an_op_without_a_gradient_matters_only_if_backward_needs_it(session):
    x = leaf(1, 2)
    spectrum = abs(ft.fft.fft(x))
    with pytest.raises(ft.UnsupportedError, match=r"fft\.fft \(called at .*\) has no gradient"):
        (spectrum * x).sum().backward()
    assert x.grad is None
    (spectrum.detach() * x).sum().backward()
    assert_same(x.grad, [3.0, 1])


def test_backward_does_not_wait(session):
    x = ft.eye(3).requires_grad_()
    factor = ft.linalg.cholesky(x, check=False)
    y = ft.linalg.solve(factor, x, check=False).cumprod(0) + ft.sort(x).prod() + ft.linalg.det(x)
    y[[0, 0]].sum().backward()
    assert session.stats().round_trips == 0


def test_the_tape_keeps_only_what_the_rules_need(session):
    x = ft.ones(LARGE).requires_grad_()
    before = session.stats()
    y = ft.tanh((x * 2 + 1) / 3 - 4) * 5
    after = session.stats()
    assert after.live_tensors - before.live_tensors == 2  # `y`, and the result of `tanh`.
    assert after.kernels - before.kernels == 1
    assert y.requires_grad


def test_the_tape_is_freed_by_backward_and_without_it(session, no_collector):
    x = leaf(1, 2)
    loss = ft.exp(ft.sin(x) * x).sum()
    loss.backward()
    assert session.stats().live_tensors == 3  # `x`, its gradient and `loss`.
    target = ft.zeros(4)
    ft.exp(x, out=target[1:3])
    (target * target).sum().backward(create_graph=True)
    del x, loss, target
    assert session.stats().live_tensors == 0
    assert not in_cycles()
    (cycle := [leaf(1) * 2]).append(cycle)
    del cycle
    assert in_cycles()


def test_a_long_tape_is_walked_and_dropped_without_recursion(session):
    x = y = leaf(1)
    for _ in range(100_000):
        y = y + x
    y.backward(retain_graph=True)
    del y
    assert_same(x.grad, [100_001.0])
    assert session.stats().live_tensors == 2


def test_reading_every_row_takes_one_tensor_of_zeros(session):
    x = ft.ones((50, 3)).requires_grad_()
    loss = ft.stack(list(x)).sum()
    before = session.stats().kernels
    loss.backward()
    assert session.stats().kernels - before <= 50 + 5


def test_a_custom_node_keeps_places_but_no_data(session):
    x = leaf(1, 2)
    inputs = [place_of(x * 3), place_of(ft.ones(2))]
    assert session.stats().live_tensors == 1
    node = Node("swap", inputs, lambda gradients, wanted: [gradients[1][::-1], None])
    result = ft.asarray([6.0, 3.0])
    attach(result, Place(node, 1, result._spec, result.device))
    result.backward([1, 10])
    assert_same(x.grad, [30.0, 3])
