"""The first GPU, beside the same code on CuPy in this process: `make bench-gpu`."""

import sys
from functools import partial

import cupy
import numpy as np

import fartensor as ft
from benchmarks.formulas import FORMULAS
from benchmarks.measure import Row, medians, ms, report
from tests.support.gpus import GPU_BACKENDS
from tests.support.servers import Server

SIZE = 1 << 26
SIDE = 8192


def _race(session, program, arrays, rtol):
    """The seconds of fartensor, of CuPy, of an empty `sync()` and of CuPy copying one array."""
    tensors, on_gpu = [ft.asarray(x) for x in arrays], [cupy.asarray(x) for x in arrays]

    def until_done(wait, function, *arguments):
        result = function(*arguments)
        wait()
        return result

    remote = partial(until_done, session.sync, program, ft, *tensors)
    local = partial(until_done, cupy.cuda.Device().synchronize)
    expected = local(program, cupy, *on_gpu).get()
    np.testing.assert_allclose(remote().numpy(), expected, rtol, rtol * abs(expected).max())
    peer, copy = partial(local, program, cupy, *on_gpu), partial(local, cupy.copy, on_gpu[0])
    return medians(remote, peer, session.sync, copy, rounds=5, turn=0.2)


def formulas(server):
    for formula, operands in FORMULAS:
        for dtype in ("float32", "float64"):
            rng = np.random.default_rng(0)
            arrays = [rng.uniform(-1.5, 1.5, SIZE).astype(dtype) for _ in range(operands)]
            with server.connect() as session:
                ours, peer, trip, copy = _race(session, formula, arrays, rtol=1e-3)
            cupy.get_default_memory_pool().free_all_blocks()
            name, speed = f"{formula.__name__}, {dtype}", peer / ours
            yield Row(name, ms(ours), f"CuPy {ms(peer)}", f"{speed:.2f}x faster", "3x", speed >= 3)
            moved = (operands + 1) * arrays[0].nbytes / (ours - trip)
            copied = 2 * arrays[0].nbytes / copy
            yield Row(
                f"{name}: bandwidth, without the round trip",
                f"{moved / 1e9:,.0f} GB/s",
                f"a copy {copied / 1e9:,.0f} GB/s",
                f"{moved / copied:.0%}",
                "70%",
                moved >= 0.7 * copied,
            )


def matmul(server):
    arrays = np.random.default_rng(0).random((2, SIDE, SIDE), "float32")
    with server.connect() as session:
        ours, peer, *_ = _race(session, lambda xp, a, b: a @ b, arrays, rtol=1e-4)
    name, extra = f"{SIDE}x{SIDE} matmul, float32", ours / peer - 1
    yield Row(name, ms(ours), f"CuPy {ms(peer)}", f"{extra:+.1%} time", "+5%", extra <= 0.05)


if __name__ == "__main__":
    if not cupy.cuda.is_available():
        sys.exit("These benchmarks need a GPU, and CuPy finds none.")
    with Server("--require", "cuda", env=GPU_BACKENDS) as running:
        print(running.connect().devices()[0].description, end="\n\n")
        report(row for benchmark in (formulas, matmul) for row in benchmark(running))
