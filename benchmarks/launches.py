"""The server's own time for each launch on a GPU, with a launcher that does nothing.

It needs no GPU. The time is that of the server's process, with its decoding, checks and accounts,
and the launches are the kernels that the session counts, in graphs or not.
"""

import tempfile

import psutil

import fartensor as ft
from benchmarks.measure import Row, report
from tests.support.gpus import StandinServer

TARGET_SECONDS = 5e-6

DOING_NOTHING = """
import cupy
from fartensor_backends.cuda import compiler, discovery

def nothing(*arguments):
    pass

class Pointer(int):
    ptr = 0
    __add__ = lambda self, offset: self
    memset_async = copy_from_host_async = copy_to_host_async = nothing

cupy.cuda.MemoryPool.malloc = lambda self, nbytes: Pointer()
cupy.cuda.Module.load = cupy.cuda.cublas.gemmEx = cupy._hardware.Graph.launch = nothing
cupy.cuda.Module.get_function = lambda self, name: nothing
compiler.KernelCache._binary = nothing
discovery._tried = lambda backend: backend
"""


def stencil(turns):
    a, b = ft.ones((64, 64)), ft.ones((64, 64))
    for _ in range(turns):
        b[1:-1, 1:-1] = 0.25 * (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:])
        a, b = b, a
    return a


def conjugate_gradients(turns):
    matrix, x, r, p = ft.ones((100, 100)), ft.zeros(100), ft.ones(100), ft.ones(100)
    squares = r @ r
    for _ in range(turns):
        q = matrix @ p
        step = squares / (p @ q)
        x, r = x + step * p, r - step * q
        before, squares = squares, r @ r
        p = r + squares / before * p
    return x


def descent(turns):
    x, y, w, v = ft.ones((32, 20)), ft.ones((32, 1)), ft.ones((20, 16)), ft.ones((16, 1))
    for turn in range(turns):
        hidden = ft.tanh(x @ w)
        error, rate = hidden @ v - y, 0.1 / (1 + turn)
        w -= rate * (x.T @ (error @ v.T * (1 - hidden**2)))
        v -= rate * (hidden.T @ error)
    return w


def substitution(turns):
    lower, x = ft.ones((turns, turns), "float32"), ft.ones(turns, "float32")
    for i in range(turns):
        x[i] = (x[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


LOOPS = {
    "a stencil in place": (stencil, 40_000),
    "conjugate gradients": (conjugate_gradients, 20_000),
    "gradient descent at a changing rate": (descent, 20_000),
    "forward substitution, in which no shape repeats": (substitution, 4000),
}


def launches():
    with (
        tempfile.TemporaryDirectory() as cache,
        StandinServer("--require", "cuda", cache=cache, patch=DOING_NOTHING) as server,
    ):
        process = psutil.Process(server.process.pid)
        for title, (loop, turns) in LOOPS.items():
            with server.connect() as session:
                loop(turns // 4)
                before, began = session.stats(), sum(process.cpu_times()[:2])
                result = loop(turns)
                after, seconds = session.stats(), sum(process.cpu_times()[:2]) - began
                del result
            each, ops = seconds / (after.kernels - before.kernels), after.ops - before.ops
            yield Row(
                f"Server's time for a GPU's launch: {title}",
                f"{each * 1e6:.1f} µs",
                "none",
                f"{seconds / ops * 1e6:.1f} µs an op",
                f"{TARGET_SECONDS * 1e6:.0f} µs",
                each < TARGET_SECONDS,
            )


if __name__ == "__main__":
    report(launches())
