"""Elementwise formulas on large tensors. The same function runs on NumPy and on fartensor."""

import math
from functools import partial

import numpy as np

import fartensor as ft
from benchmarks.measure import Peak, Row, medians, mib, ms
from tests.support.servers import Server

SIZE = 1 << 24


def polynomial(xp, x):
    return ((((0.3 * x - 1.2) * x + 0.7) * x + 2.5) * x - 0.4) * x + 1.0


def gelu(xp, x):
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def haversine(xp, lat1, lon1, lat2, lon2):
    a = (
        xp.sin((lat2 - lat1) / 2) ** 2
        + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6371.0 * xp.asin(xp.sqrt(a))


FORMULAS = ((polynomial, 1), (gelu, 1), (haversine, 4))
"""Each with its number of operands."""


def formulas():
    for formula, operands in FORMULAS:
        for dtype in ("float32", "float64"):
            rng = np.random.default_rng(0)
            arrays = [rng.uniform(-1.5, 1.5, SIZE).astype(dtype) for _ in range(operands)]
            yield from _compare(f"{formula.__name__}, {dtype}", formula, arrays)


def _compare(name, formula, arrays):
    with Server() as server, server.connect() as session:
        session.sync()
        peak = Peak(server.process.pid)
        tensors = [ft.asarray(array) for array in arrays]

        def remote():
            result = formula(ft, *tensors)
            session.sync()
            return result

        result = remote()
        rise, needed = peak.rise(), sum(t.nbytes for t in [*tensors, result])
        local = partial(formula, np, *arrays)
        assert np.array_equal(result.numpy(), local())
        del result
        ours, numpy = medians(remote, local, rounds=9)
    speed = numpy / ours
    yield Row(name, ms(ours), f"NumPy {ms(numpy)}", f"{speed:.2f}x faster", "1.8x", speed >= 1.8)
    yield Row(
        f"{name}: server's peak memory",
        mib(rise),
        f"inputs and output {mib(needed)}",
        f"{rise / needed - 1:+.1%}",
        "+10% at most",
        rise <= 1.1 * needed,
    )
