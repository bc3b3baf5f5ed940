"""Ten times the usual number of handles and of names, and more programs than are kept."""

import random
import tempfile
import time

import fartensor as ft
from benchmarks.measure import Row, mib, ms, resident
from fartensor_protos.limits import MAX_CACHED_KERNELS, MIB
from tests.support.compiling import COMPILING, CountingServer
from tests.support.servers import Server


def _handles(count):
    with Server() as server, server.connect() as session:
        session.sync()
        before, start = resident(server.process.pid), time.perf_counter()
        x = ft.ones(1)
        kept = [x + 1 for _ in range(count - 1)]
        assert session.stats().live_tensors == count
        memory = resident(server.process.pid) - before
        kept.clear()
        session.sync()
        return time.perf_counter() - start, memory


def _names(count):
    """To store them, list them, and after a restart to list and load them."""
    with tempfile.TemporaryDirectory() as folder:
        with Server("--data-dir", folder) as server, server.connect() as session:
            start = time.perf_counter()
            session.store.update({f"t{i}": ft.full(4, i) for i in range(count)})
            seconds = time.perf_counter() - start
        with Server() as empty, empty.connect() as session:
            session.sync()
            before = resident(empty.process.pid)
        with Server("--data-dir", folder) as server, server.connect() as session:
            start = time.perf_counter()
            assert sum(x[0] for x in session.store.values()).item() == sum(range(count))
            return seconds + time.perf_counter() - start, resident(server.process.pid) - before


def _compiled(count):
    """The memory that remains of that many random chains, each compiled before its one run."""
    rng, ops = random.Random(0), (ft.add, ft.subtract, ft.multiply, ft.maximum)
    with CountingServer(patch=COMPILING) as server, server.connect() as session:
        x = ft.ones(1 << 19, ft.float32)
        session.sync()
        before = resident(server.process.pid)
        for _ in range(count):
            y = x
            for op in rng.choices(ops, k=14):
                y = op(y, x)
            session.sync()
        assert server.compiled_uses() > count / 2
        return resident(server.process.pid) - before


def scale():
    for what, trial, usual in (("handles", _handles, 100_000), ("stored names", _names, 1000)):
        (few_seconds, few_bytes), (seconds, nbytes) = trial(usual), trial(10 * usual)
        yield Row(
            f"{10 * usual:,} {what}",
            f"{ms(seconds)}, {mib(nbytes)}",
            f"{usual:,}: {ms(few_seconds)}, {mib(few_bytes)}",
            f"{seconds / few_seconds:.1f}x the time, {nbytes / few_bytes:.1f}x the memory",
            "linear",
            seconds < 15 * few_seconds and nbytes < 15 * few_bytes,
        )
    full, beyond = _compiled(MAX_CACHED_KERNELS), _compiled(3 * MAX_CACHED_KERNELS)
    yield Row(
        f"{3 * MAX_CACHED_KERNELS:,} compiled programs",
        mib(beyond),
        f"{MAX_CACHED_KERNELS:,}, which fill the cache: {mib(full)}",
        f"{beyond / full:.1f}x the memory",
        "bounded, under 128 MiB",
        beyond < min(1.5 * full, 128 * MIB),
    )
