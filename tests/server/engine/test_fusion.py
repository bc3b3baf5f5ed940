"""What is fused, as the kernel count and the memory limit show it."""

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos.limits import MAX_FUSED_OPS
from tests.support.forking import ForkedServer
from tests.support.oracle import assert_same, sample

SHAPE = (1500, 700)


def kernels_for(session, program):
    """Run `program` on both libraries, compare, and give the kernels that it took."""
    arrays = [sample(SHAPE, "float32", seed) for seed in (0, 1)]
    tensors = [ft.asarray(array) for array in arrays]
    before = session.stats().kernels
    result = program(ft, *tensors)
    kernels = session.stats().kernels - before
    assert_same(result, program(np, *arrays))
    return kernels


def formula(xp, x, y):
    return 0.5 * x * (1 + xp.tanh(0.8 * (x + 0.04 * y * y * x)))


def in_place(xp, x, y):
    x *= 2
    x += y * y
    y[...] = x > 0
    return y


def stencil(xp, x, y):
    y[1:-1] = (x[2:] + x[:-2] - 2 * x[1:-1]) * 0.25
    return y


def stencil_on_itself(xp, x, y):
    x[1:-1] = (x[2:] + x[:-2]) * 0.5
    return x


def long_chain(xp, x, y):
    for _ in range(MAX_FUSED_OPS):
        x = x * 0.5 + y
    return x


def unused(xp, x, y):
    xp.exp(x) + xp.sin(y)
    return x


@pytest.mark.parametrize(
    ("program", "kernels"),
    [
        (formula, 1),
        (in_place, 1),
        (stencil, 1),
        (stencil_on_itself, 2),
        (long_chain, 4),
        (unused, 0),
        (lambda xp, x, y: xp.where(x > y[0], x.astype("float64"), y[:, :1]) * 2, 1),
        (lambda xp, x, y: (x.T + y.T) * 2, 1),
        (lambda xp, x, y: (x + y).T * 2, 1),  # It is computed in the order of memory.
        (lambda xp, x, y: (x + y)[::-1] * 2, 2),
        (lambda xp, x, y: ((x - y) ** 2).max(axis=1), 1),
        (lambda xp, x, y: (x - 1) / y.max() + 1, 2),  # The reduction overtakes the chain.
        (lambda xp, x, y: (x - 1) * np.ones(SHAPE[1]) + 1, 2),  # So does the upload.
    ],
)
def test_kernel_counts(session, program, kernels):
    # A stall of this process in mid-formula rightly makes the server start on what it has.
    assert any(kernels_for(session, program) == kernels for _ in range(3))


def test_lone_ops_on_slices_give_numpys_bits_before_and_after_they_are_compiled(session):
    def program(x, y):
        for _ in range(100):
            x[:, 1:] -= y[:, :-1]
            y[::-1, 2:] += x[:, :-2] > 0
            x[:400] *= 0.5
        return x

    arrays = [sample(SHAPE, "float64", seed) for seed in (0, 1)]
    assert_same(program(*map(ft.asarray, arrays)), program(*arrays))


@pytest.mark.parametrize("switch", [{"env": {"FARTENSOR_FUSION": "0"}}, "--no-fusion"])
def test_the_switch_turns_it_off(switch):
    server = ForkedServer(switch) if isinstance(switch, str) else ForkedServer(**switch)
    with server, server.connect() as session:
        assert kernels_for(session, formula) == 9


def test_temporaries_take_no_memory(small_session):
    array = sample(28 << 17, "float64")  # 28 MiB: the limit has room for two.
    x = ft.asarray(array)
    assert_same(
        (x + 1) * (x - 2) + (x * x) * (x + 3),
        (array + 1) * (array - 2) + (array * array) * (array + 3),
    )
