"""A matrix product that is large enough for BLAS's own threads."""

import time

import numpy as np

import fartensor as ft
from benchmarks.measure import Row, medians, ms
from tests.support.servers import Server

SIDE = 2000
# OpenBLAS's threads spin for about 0.1 s after their work, on the cores that the other side needs.
SPIN_SECONDS = 0.2


def large_product():
    a, b = np.random.default_rng(0).random((2, SIDE, SIDE))
    with Server() as server, server.connect() as session:
        x, y = ft.asarray(a), ft.asarray(b)

        def remote():
            product = x @ y
            session.sync()
            return product

        def rest():
            time.sleep(SPIN_SECONDS)

        np.testing.assert_allclose(remote().numpy(), a @ b, rtol=1e-12)
        _, ours, _, numpy = medians(rest, remote, rest, lambda: a @ b, rounds=15)
    yield Row(
        f"A product of two {SIDE} x {SIDE} matrices, float64",
        ms(ours),
        f"NumPy {ms(numpy)}",
        f"{numpy / ours:.2f}x NumPy",
        "0.95x",
        numpy >= 0.95 * ours,
    )
