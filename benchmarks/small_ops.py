"""Loops of small and middling ops, as people write them for NumPy."""

import time
from contextlib import closing
from statistics import median

import numpy as np

import fartensor as ft
from benchmarks.measure import Row, ms
from tests.support.servers import Server

ROUNDS = 7


def chain(y, a, b):
    for _ in range(min(20_000, 30_000_000 // len(y))):
        y = 0.9 * y + 0.1 * (b - y) * a
    return y


def elements(m):
    for i in range(len(m)):
        for k in range(i):
            for j in range(len(m)):
                m[i, j] += m[k, j]
    return m


def short_products(m):
    for i in range(len(m)):
        for j in range(len(m)):
            m[i, j] -= m[i, :j] @ m[:j, j]
    return m


def stencil(u):
    for _ in range(min(4000, 100_000_000 // u.size)):
        u[1:-1, 1:-1] = 0.2 * (
            u[1:-1, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] + u[2:, 1:-1] + u[:-2, 1:-1]
        )
    return u


def cases():
    """A name, a function, its arguments, and the speed to reach."""
    random = np.random.default_rng(0).random
    for size, least in (16, 1), (1000, 1), (10_000, 1.5):
        yield f"A chain on {size:,} elements", chain, list(random((3, size))), least
    yield "`A[i, j] += A[k, j]`", elements, [random((80, 80))], 0.8
    yield "`A[i, j] -= A[i, :j] @ A[:j, j]`", short_products, [random((200, 200)) / 200], 0.8
    for side, least in (64, 1.5), (256, 3), (1024, 5):
        yield f"A stencil on {side} x {side}", stencil, [random((side, side))], least


def timed(xp, function, arrays, finish):
    given = [xp.array(x) for x in arrays]
    finish()
    start = time.perf_counter()
    result = function(*given)
    finish()
    return time.perf_counter() - start, result


def small_ops():
    with Server() as server, closing(server.connect()) as session:
        for name, function, arrays, least in cases():
            theirs, ours = [], []
            for _ in range(1 + ROUNDS):
                seconds, expected = timed(np, function, arrays, lambda: None)
                theirs.append(seconds)
                seconds, found = timed(ft, function, arrays, session.sync)
                ours.append(seconds)
            np.testing.assert_allclose(found.numpy(), expected, rtol=1e-9, atol=1e-15)
            numpy, time_taken = median(theirs[1:]), median(ours[1:])
            speed = numpy / time_taken
            yield Row(
                name,
                ms(time_taken),
                f"NumPy {ms(numpy)}",
                f"{speed:.2f}x NumPy",
                f"{least}x",
                speed >= least,
            )
