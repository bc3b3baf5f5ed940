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
from benchmarks.gpu_work import ROUTINES, product, product_operands
from benchmarks.measure import Row, medians, ms, report
from tests.support.gpus import GPU_BACKENDS, StandinServer
from tests.support.servers import Server

# Results are kept until a turn ends, since one that is dropped might not be computed.
TURN_BYTES = 1 << 30


class Bench(NamedTuple):
    server: Server
    peer: Any
    """CuPy; or NumPy, in a rehearsal."""
    side: int = 8192
    """Large arrays have its square of elements."""
    rounds: int = 3
    most_calls: int = 64

    def wait(self):
        if self.peer is not np:
            self.peer.cuda.Device().synchronize()

    def on_host(self, x):
        return np.asarray(x if self.peer is np else x.get()).astype("complex128")

    def race(self, function, arrays, rtol):
        """The seconds of one call on fartensor and on the peer. Their answers must agree.

        Each is from the difference between a turn and one twice as long, so the wait that ends
        a turn does not count.
        """
        with self.server.connect() as session:
            ours = partial(function, ft, *map(ft.asarray, arrays))
            theirs = partial(function, self.peer, *map(self.peer.asarray, arrays))
            found, expected = ours(), theirs()
            calls = min(max(TURN_BYTES // expected.nbytes, 4), self.most_calls)
            if rtol is not None:
                # A part of the answer, since all of it would take seconds to compare.
                found = found.ravel()[::61].numpy().astype("complex128")
                expected = self.on_host(expected.ravel()[::61])
                np.testing.assert_allclose(found, expected, rtol, rtol * abs(expected).max())
            turns = [
                partial(_repeated, call, count, wait)
                for call, wait in ((ours, session.sync), (theirs, self.wait))
                for count in (calls, 2 * calls)
            ]
            times = medians(*turns, rounds=self.rounds)
        seconds = [max(long - short, 1e-9) / calls for short, long in (times[:2], times[2:])]
        if self.peer is not np:
            self.peer.get_default_memory_pool().free_all_blocks()
        return seconds

    def rows(self, title, function, arrays, rtol, least, copy_rate=None):
        """The speed beside the peer's; and the bandwidth, given that of a copy."""
        try:
            ours, theirs = self.race(function, arrays, rtol)
        except Exception as error:
            yield _failed(title, error)
            return
        speed, peer = theirs / ours, f"{self.peer.__name__} {ms(theirs)}"
        yield Row(title, ms(ours), peer, f"{speed:.2f}x", f"{least}x", speed >= least)
        if copy_rate:
            rate = (len(arrays) + 1) * arrays[0].nbytes / ours
            rates = f"{rate / 1e9:,.0f} GB/s", f"a copy {copy_rate / 1e9:,.0f} GB/s"
            share = rate / copy_rate
            yield Row(f"{title}: bandwidth", *rates, f"{share:.0%}", "80%", share >= 0.8)


def _failed(title, error):
    return Row(title, "", "", f"failed: {' '.join(repr(error).split()):.300}", "", False)


def _repeated(function, count, wait):
    results = [function() for _ in range(count)]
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
            title, rate = f"{formula.__name__}, {dtype}", 2 * arrays[0].nbytes / copy
            yield from bench.rows(title, formula, arrays[:operands], 1e-3, 3, rate)


def products(bench):
    for dtype, rtol in (("float32", 1e-3), (ft.bfloat16, 3e-2)):
        arrays = product_operands((bench.side, bench.side), (bench.side, bench.side), dtype)
        yield from bench.rows(f"Square product, {np.dtype(dtype)}", product, arrays, rtol, 0.95)


def routines(bench):
    for title, (function, make, rtol) in ROUTINES.items():
        yield from bench.rows(title, function, make(bench.side), rtol, 0.9)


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
def bench_server(is_rehearsal):
    if is_rehearsal:
        with (
            tempfile.TemporaryDirectory() as cache,
            StandinServer("--require", "cuda", cache=cache) as server,
        ):
            yield Bench(server, np, side=96, rounds=1, most_calls=2)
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
        yield _failed(name, error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--rehearse", action="store_true", help="on the stand-in, beside NumPy")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    with bench_server(options.rehearse) as bench:
        print(bench.server.connect().devices()[0].description, end="\n\n")
        rows, printed = tee(x for name in options.names or BENCHMARKS for x in _rows(bench, name))
        report(printed)
    return int(any(row.result.startswith("failed") for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
