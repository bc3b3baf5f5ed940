"""Checks that are answered at the next wait fail just what the CPU's fail at once."""

import random

import numpy as np
import pytest

import fartensor as ft

pytestmark = pytest.mark.gpu

STATEMENTS = [
    "{a} = {b}[good]",
    "{a} = {b}[bad]",
    "{a} = {b} + {c}",
    "{a} = {b} + {c}",
    "{a} = {b}.copy()",
    "{a} = {b}.copy().to('cpu').to(device)",
    "{a} += {b}",
    "{a}[...] = {b}",
    "{a}[good] = {b}",
    "{a}[good] = {b}",
    "{a}[bad] = {b}",
    "{a} = ft.ones(3, int)",
    "look({a})",
]


def outcome(server, device, source):
    """What each read gives. The last ones come after every failure has been reported."""
    seen = []

    def look(x):
        try:
            seen.append(x.tolist())
        except ft.Error as error:
            seen.append(str(error))

    with server.connect(device) as session:
        names = {name: ft.arange(3) + n for n, name in enumerate("wxyz")}
        # They are computed, so that the client cannot check them by itself.
        good, bad = (ft.asarray(x) + ft.zeros(3, int) for x in ([2, 0, 1], [0, 5, 1]))
        exec(source, {"ft": ft, "device": device, "look": look, "good": good, "bad": bad}, names)
        for _ in source.splitlines():
            try:
                session.sync()
                break
            except ft.Error as error:
                seen.append(str(error))
        for name in "wxyz":
            look(names[name])
    return seen


def test_random_programs_with_bad_indices(gpu_server):
    rng = random.Random(0)
    for _ in range(40):
        source = "\n".join(
            rng.choice(STATEMENTS).format(**dict(zip("abc", rng.sample("wxyz", 3), strict=True)))
            for _ in range(rng.choice([4, 12]))
        )
        assert outcome(gpu_server, "cuda:0", source) == outcome(gpu_server, "cpu", source), source


def test_more_checks_than_are_kept_at_once(gpu_session):
    x, at = ft.arange(100), ft.arange(150)
    with ft.profile():  # Nothing is then replayed.
        taken = [x[at[n : n + 1]] for n in range(150)]
    assert ft.concat(taken[:100]).tolist() == list(range(100))
    for n in range(100, 150):
        with pytest.raises(ft.OutOfRangeError, match=f"index {n} is"):
            taken[n].numpy()


def test_an_error_that_comes_of_a_failed_result_is_not_reported(gpu_session):
    singular = ft.eye(2)[ft.arange(2) * 7]
    with pytest.raises(ft.OutOfRangeError, match="index 7"):
        ft.linalg.inv(singular)


def test_an_optimiser_does_not_step_on_a_failed_gradient(gpu_session):
    table = ft.ones((4, 2)).requires_grad_()
    optimiser = ft.optim.SGD([table], lr=1)
    table[ft.arange(2) * 7].sum().backward()
    with pytest.raises(ft.OutOfRangeError):
        optimiser.step(), gpu_session.sync()
    assert np.array_equal(table.detach().numpy(), np.ones((4, 2)))
