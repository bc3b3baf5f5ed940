"""The first GPU, beside the same code on CuPy in this process: `make bench-gpu`.

python -m benchmarks.gpu [--rehearse] [BENCHMARK ...]
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import tee
from typing import Any, NamedTuple

import numpy as np

import fartensor as ft
from benchmarks.formulas import FORMULAS
from benchmarks.gpu_work import ROUTINES, product_operands
from benchmarks.measure import Row, medians, ms, report
from tests.support.gpus import GPU_BACKENDS, StandinServer
from tests.support.servers import Server

CALLS = 8
"""In each timing, so that the round trip which ends it counts for little."""


class Bench(NamedTuple):
    server: Server
    peer: Any
    """CuPy; or NumPy, in a rehearsal."""
    side: int = 8192
    """Large arrays have its square of elements."""
    rounds: int = 3

    def wait(self):
        if self.peer is not np:
            self.peer.cuda.Device().synchronize()

    def on_host(self, x):
        return np.asarray(x if self.peer is np else x.get()).astype("complex128")

    def race(self, function, arrays, rtol):
        """The seconds of one call on fartensor and on the peer. Their answers must agree."""
        with self.server.connect() as session:
            ours = partial(function, ft, *map(ft.asarray, arrays))
            theirs = partial(function, self.peer, *map(self.peer.asarray, arrays))
            if rtol is not None:
                # A part of the answer, since all of it would take seconds to compare.
                found, expected = (call().ravel()[::61] for call in (ours, theirs))
                found, expected = found.numpy().astype("complex128"), self.on_host(expected)
                np.testing.assert_allclose(found, expected, rtol, rtol * abs(expected).max())
            timed = partial(_repeated, ours, session.sync), partial(_repeated, theirs, self.wait)
            seconds = [x / CALLS for x in medians(*timed, rounds=self.rounds)]
        if self.peer is not np:
            self.peer.get_default_memory_pool().free_all_blocks()
        return seconds

    def row(self, title, ours, theirs, least):
        speed, peer = theirs / ours, f"{self.peer.__name__} {ms(theirs)}"
        return Row(title, ms(ours), peer, f"{speed:.2f}x", f"{least}x", speed >= least)


def _repeated(function, wait):
    results = [function() for _ in range(CALLS)]  # A result that is dropped might not be computed.
    wait()
    return results


def formulas(bench):
    values = np.random.default_rng(0).random(bench.side**2, "float32") * 3 - 1.5
    for dtype in ("float32", "float64"):
        arrays = [
            np.roll(values, 7 * at).astype(dtype) for at in range(max(n for _, n in FORMULAS))
        ]
        _, copy = bench.race(lambda xp, x: x.copy(), arrays[:1], None)
        for formula, operands in FORMULAS:
            ours, theirs = bench.race(formula, arrays[:operands], 1e-3)
            name, nbytes = f"{formula.__name__}, {dtype}", arrays[0].nbytes
            yield bench.row(name, ours, theirs, 3)
            moved, copied = (operands + 1) * nbytes / ours, 2 * nbytes / copy
            yield Row(
                f"{name}: bandwidth",
                f"{moved / 1e9:,.0f} GB/s",
                f"a copy {copied / 1e9:,.0f} GB/s",
                f"{moved / copied:.0%}",
                "80%",
                moved >= 0.8 * copied,
            )


def products(bench):
    for dtype, rtol in (("float32", 1e-3), (ft.bfloat16, 3e-2)):
        arrays = product_operands((bench.side, bench.side), (bench.side, bench.side), dtype)
        ours, theirs = bench.race(lambda xp, a, b: a @ b, arrays, rtol)
        yield bench.row(f"Square product, {np.dtype(dtype)}", ours, theirs, 0.95)


def routines(bench):
    for title, (function, make, rtol) in ROUTINES.items():
        yield bench.row(title, *bench.race(function, make(bench.side), rtol), 0.9)


def sessions(bench, count=8):
    """Each has data of its own, and uses fused kernels, indices, the libraries and replays."""

    def program(xp, start, at):
        x = start
        for _ in range(bench.side // 4):
            x = xp.tanh(x[at] + 0.01 * x.mean(axis=0)) / 2 + start
        return xp.fft.rfft(xp.linalg.solve(x @ x.T + xp.eye(len(x)), xp.sort(x).cumsum(0))).real

    def is_right(seed):
        rng = np.random.default_rng(seed)
        x, at = rng.random((72, 72)), rng.permutation(72)
        with bench.server.connect():
            found = program(ft, ft.asarray(x), ft.asarray(at)).numpy()
        expected = program(np, x, at)
        return np.allclose(found, expected, 1e-8, 1e-8 * abs(expected).max())

    began = time.perf_counter()
    with ThreadPoolExecutor(count) as pool:
        right = sum(pool.map(is_right, range(count)))
    seconds = time.perf_counter() - began
    assert right == count, f"only {right} of {count} sessions had the right answer"
    yield Row(
        f"{count} sessions at once", ms(seconds), "NumPy", f"{right} right", "all", right == count
    )


BENCHMARKS = {f.__name__: f for f in (routines, products, formulas, sessions)}


@contextmanager
def _bench(is_rehearsal):
    if is_rehearsal:
        with (
            tempfile.TemporaryDirectory() as cache,
            StandinServer("--require", "cuda", cache=cache) as server,
        ):
            yield Bench(server, np, side=96, rounds=1)
        return
    import cupy

    if not cupy.cuda.is_available():
        sys.exit("These benchmarks need a GPU, and CuPy finds none.")
    with Server("--require", "cuda", env=GPU_BACKENDS) as server:
        yield Bench(server, cupy)


def _rows(bench, name):
    try:
        yield from BENCHMARKS[name](bench)
    except Exception as error:
        yield Row(name, "", "", f"failed: {' '.join(repr(error).split()):.300}", "", False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--rehearse", action="store_true", help="on the stand-in, beside NumPy")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    with _bench(options.rehearse) as bench:
        print(bench.server.connect().devices()[0].description, end="\n\n")
        rows, printed = tee(x for name in options.names or BENCHMARKS for x in _rows(bench, name))
        report(printed)
    return int(any(row.result.startswith("failed") for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
