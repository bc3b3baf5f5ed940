"""A function that is called often is repeated from a template, and nobody can tell."""

import sys

import numpy as np
import pytest

import fartensor as ft
from tests.support.agreement import check_all
from tests.support.expressions import EXPRESSIONS
from tests.support.oracle import assert_same, needs_compiled, sample

pytestmark = needs_compiled

OFTEN = 20


def python_calls(function):
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(event == "call"))
    try:
        function()
    finally:
        sys.setprofile(None)
    return sum(calls)


def test_it_runs_no_python_then(session):
    x = ft.ones((3, 4))

    def work():
        return ft.roll(x, 1, 0), x.std(1), ft.outer(x, x)

    counts = [python_calls(work) for _ in range(OFTEN)]
    assert counts[1] > 10
    assert counts[-1] == 1


@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_every_expression(topic, session):
    check_all(EXPRESSIONS[topic], ft, rehearsals=OFTEN)


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, x, i: xp.roll(x[i], 2) - xp.flip(x[i + 1]),
        lambda xp, x, i: xp.outer(x[i, 1:], x[-i, :-1]),
        lambda xp, x, i: xp.concatenate([x[:, i % 5], x[:, 4 - i % 5]]),
        lambda xp, x, i: xp.diagonal(x[i : i + 3], 1),
        lambda xp, x, i: xp.split(x[i : i + 4], 2)[1],
        lambda xp, x, i: xp.where(x[i] > 0, x[i, 0], x[i + 1, 1]),
        lambda xp, x, i: xp.clip(x[i], -0.0 if i % 2 else 0.0, 1) + xp.signbit(x[i].clip(-0.0)),
        lambda xp, x, i: xp.full(3, [1, 1.0, True][i % 3]),
        lambda xp, x, i: xp.sum(x[x[:, i % 5] > i / 20], axis=0),
        lambda xp, x, i: xp.mean(x[i][x[i] > -9] * 2),
    ],
)
def test_operands_that_move_and_change(session, program):
    data = sample((3 * OFTEN + 4, 5), "float64")
    x = ft.asarray(data)
    for i in range(3 * OFTEN):
        assert_same(program(ft, x, i), program(np, data, i), rtol=1e-12)


@pytest.mark.parametrize(
    "write",
    [
        lambda xp, x, y, i: xp.cumsum(x[i], out=y[i + 1]),
        lambda xp, x, y, i: xp.clip(x[i, ::-1], -1, 1, out=y[i]),
        lambda xp, x, y, i: xp.swapaxes(y[i : i + 2], 0, 1).__setitem__(0, x[i, :2]),
        lambda xp, x, y, i: y[i].__setitem__([4, 0], x[i, :2]),
        lambda xp, x, y, i: y[i].__setitem__(x[i] > 0, 7.0),
        lambda xp, x, y, i: xp.ravel(y[i]).__iadd__(xp.roll(x[i], 1)),
        lambda xp, x, y, i: xp.ravel(y[i : i + 2, :2]).__iadd__(1),
    ],
)
def test_writes_reach_what_numpys_reach_and_are_seen(session, write):
    """Now and then the target is the operand too."""
    arrays = [sample((2 * OFTEN + 2, 5), "float64", seed) for seed in range(2)]
    tensors = [ft.asarray(x) for x in arrays]
    for i in range(2 * OFTEN):
        target = int(i % 7 > 0)
        element, was = tensors[target][i, 0], arrays[target][i, 0]
        write(ft, tensors[0], tensors[target], i)
        write(np, arrays[0], arrays[target], i)
        assert (float(element), float(tensors[target][i, 0])) == (was, arrays[target][i, 0])
    for pair in zip(tensors, arrays, strict=True):
        assert_same(*pair)


def test_results_are_apart(session):
    results = [(ft.array([1.0, 2.0]), ft.eye(2), ft.zeros(2)) for _ in range(2 * OFTEN)]
    for number, tensors in enumerate(results):
        for x in tensors:
            x += number
    for number, tensors in enumerate(results):
        assert [x.sum().item() - number * x.size for x in tensors] == [3, 2, 0]


def test_a_failure_names_its_function_and_its_own_line(session):
    x, good, bad = ft.ones(3), ft.asarray([0, 1]) + 0, ft.asarray([0, 3]) + 0
    for _ in range(OFTEN):
        ft.take(x, good)
    failed, line = ft.take(x, bad), sys._getframe().f_lineno
    with pytest.raises(ft.OutOfRangeError, match=rf"^take: .*test_templates\.py:{line}\b"):
        failed.numpy()


def test_what_was_refused_is_still_refused(session):
    x, target = ft.ones(3), ft.ones(3)
    for _ in range(OFTEN):
        ft.cumsum(x, out=target)
    target.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        ft.cumsum(x, out=target)
    x.free()
    with pytest.raises(ft.HandleError):
        ft.cumsum(x, out=ft.ones(3))


def test_a_gradient_is_still_recorded(session):
    x = ft.arange(4.0)
    for _ in range(OFTEN):
        ft.roll(x, 1)
    x.requires_grad = True
    (ft.roll(x, 1) * ft.arange(4.0)).sum().backward()
    assert x.grad.tolist() == [1, 2, 3, 0]


def test_a_new_tensor_goes_to_the_current_session_and_device(toy_server):
    for device in ("cpu", "toy", "cpu"):
        with toy_server.connect(device) as session:
            for _ in range(OFTEN):
                x = ft.ones(2)
            assert (x.device.session, x.device, x.tolist()) == (session, device, [1, 1])


def test_so_it_does_beside_a_tensor_of_another_session(server, session):
    x = ft.ones(3)
    with server.connect() as current:
        made = [ft.zeros(3, like=x, device="cpu") for _ in range(OFTEN)]
        assert {each.device.session for each in made} == {current}
