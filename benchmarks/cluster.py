"""The cluster device, against the same code on `dask.array`, on the same scheduler and workers."""

from functools import partial

import dask.array as da
import distributed
import numpy as np
import psutil

import fartensor as ft
from benchmarks.formulas import gelu, polynomial
from benchmarks.measure import Peak, Row, medians, mib, ms
from tests.support.clusters import Cluster

ROWS, COLUMNS = 1 << 20, 64
MEMORY = 512 << 20

WORK = {
    "polynomial": lambda xp, x, y, w: polynomial(xp, x),
    "gelu": lambda xp, x, y, w: gelu(xp, x),
    "x * y + x": lambda xp, x, y, w: x * y + x,
    "x.sum()": lambda xp, x, y, w: x.sum(),
    "x.max(axis=1)": lambda xp, x, y, w: x.max(axis=1),
    "x.std(axis=0)": lambda xp, x, y, w: x.std(axis=0),
    "((x - y) ** 2).mean()": lambda xp, x, y, w: ((x - y) ** 2).mean(),
    "x @ w": lambda xp, x, y, w: x @ w,
    "x.T @ x": lambda xp, x, y, w: x.T @ x,
}


def cluster():
    with Cluster() as workers:
        workers.start(2, "--memory-limit", "6GiB")
        with workers.serve("--memory", str(MEMORY)) as server:
            with server.connect("cluster") as session:
                yield from _beyond_the_server(server, session)
            with server.connect("cluster") as session, distributed.Client(workers.address):
                yield from _against_dask(session)
        with workers.serve() as server, server.connect("cluster") as session:
            yield from _transfers(server, session)
        with workers.serve("--dask-chunk", "8KiB") as server, server.connect("cluster") as session:
            yield _task_cost(server, workers.scheduler, session)


def _against_dask(session):
    """Each side has its own default chunks, and leaves its result in the workers' memory."""
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(-1.5, 1.5, (rows, COLUMNS)) for rows in (ROWS, ROWS, COLUMNS)]
    ours = [ft.asarray(array) for array in arrays]
    shapes = [array.shape for array in arrays]
    theirs = [
        da.random.default_rng(n).uniform(-1.5, 1.5, x).persist() for n, x in enumerate(shapes)
    ]
    distributed.wait(theirs)

    def on_fartensor(work):
        result = work(ft, *ours)
        session.sync()
        return result

    def on_dask(work):
        result = work(da, *theirs).persist()
        distributed.wait(result)
        return result

    for name, work in WORK.items():
        np.testing.assert_allclose(on_fartensor(work).numpy(), work(np, *arrays), 1e-9, 1e-9)
        sides = partial(on_fartensor, work), partial(on_dask, work)
        # One call to a turn: straight after a call, Dask would still have the same result.
        mine, dasks = medians(*sides, rounds=15)
        speed = dasks / mine
        baseline = f"dask.array {ms(dasks)}"
        yield Row(f"cluster: {name}", ms(mine), baseline, f"{speed:.2f}x faster", "1x", speed >= 1)


def _beyond_the_server(server, session):
    ft.ones(3).sum().item()
    peak = Peak(server.process.pid)
    x = ft.random.default_rng(0).normal(5, 3, (3 * MEMORY // (8 * COLUMNS), COLUMNS))
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    assert np.allclose([z.mean().item(), (z * z).mean().item()], [0, 1])
    rise = peak.rise()
    yield Row(
        f"cluster: create, standardise and reduce {mib(x.nbytes)}: server's peak memory",
        f"+{mib(rise)}",
        f"--memory {mib(MEMORY)}",
        f"{rise / x.nbytes:.1%} of the tensor",
        "flat: 2% at most",
        rise <= 0.02 * x.nbytes,
    )


def _transfers(server, session):
    """These and the cost of a task have no target. The estimate in the manual rests on them."""
    data = np.random.default_rng(0).random((ROWS, COLUMNS))
    peak = Peak(server.process.pid)
    x = ft.asarray(data)

    def upload():
        uploaded = ft.asarray(data)
        session.sync()
        return uploaded

    for name, seconds in zip(
        ("upload", "download"), medians(upload, x.numpy, rounds=3), strict=True
    ):
        rate = f"{data.nbytes / seconds / 1e9:.2f} GB/s"
        rise = f"server's peak +{mib(peak.rise())}"
        yield Row(
            f"cluster: {name} {mib(data.nbytes)}", ms(seconds), "", f"{rate}, {rise}", "", True
        )

    small = ft.ones(8)
    (seconds,) = medians(lambda: (small + 1).numpy(), rounds=30)
    yield Row("cluster: one small op, then read", ms(seconds), "", "", "", True)


def _task_cost(server, scheduler, session, chunks=1024, rounds=5):
    x = ft.ones((chunks, 1024))
    session.sync()
    processes = [psutil.Process(process.pid) for process in (server.process, scheduler)]
    before = [sum(process.cpu_times()[:2]) for process in processes]
    for _ in range(rounds):
        x = x * 2 + 1
        session.sync()
    ours, dasks = (
        ms((sum(process.cpu_times()[:2]) - start) / (chunks * rounds))
        for process, start in zip(processes, before, strict=True)
    )
    return Row(
        "cluster: CPU time for each task", f"server {ours}", f"scheduler {dasks}", "", "", True
    )
