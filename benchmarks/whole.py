"""Times the whole programs, uploads and the final read included, beside NumPy and Dask."""

import os
import signal
import time
from contextlib import suppress
from functools import partial
from statistics import geometric_mean, median
from types import SimpleNamespace

import numpy as np

import fartensor as ft
from benchmarks.measure import Row, medians, ms
from benchmarks.programs import PROGRAMS
from fartensor_backends.cpu.host import capacity
from tests.support.servers import Server

DASK_SECONDS = 10
"""Then it is stopped."""


def _chosen():
    """All the programs, or those that the variable PROGRAMS names."""
    names = os.environ.get("PROGRAMS", "").split() or PROGRAMS
    for name in names:
        yield PROGRAMS[name], PROGRAMS[name].inputs(np.random.default_rng(0))


def _answer(xp, program, inputs):
    result = program.run(xp, *inputs)
    return result.numpy() if xp is ft else np.asarray(result)


def _check(program, found, expected):
    error = np.abs(found.astype(float) - expected).max() / np.abs(expected).max()
    assert error <= program.tolerance, f"{program.title}: off by {error}"


def _dask(pieces):
    """`dask.array` on its own threads, its fastest way on one host, with inputs cut by rows."""
    import dask.array
    from array_api_compat.dask import array as standard

    def asarray(x, copy=None):
        rows = -(-len(x) // pieces)
        return dask.array.from_array(x, (rows, *x.shape[1:]), name=False)

    def roll(x, shift, axis):
        """Without this, a loop's chunks get smaller with every turn."""
        return dask.array.roll(x, shift, axis).rechunk(x.chunks)

    own = {"random": dask.array.random, "asarray": asarray, "roll": roll}
    return SimpleNamespace(**vars(standard) | own)


def _dask_seconds(program, inputs, expected):
    """The better of a run on whole arrays and one with a chunk for each core."""
    times = [DASK_SECONDS]
    for pieces in (1, capacity.cores()):
        xp, began = _dask(pieces), time.perf_counter()
        with suppress(TimeoutError):
            signal.signal(signal.SIGALRM, _give_up)
            signal.alarm(DASK_SECONDS)
            found = _answer(xp, program, inputs)
            signal.alarm(0)
            times.append(time.perf_counter() - began)
            _check(program, found, expected)
    return min(times)


def _give_up(*_):
    raise TimeoutError


def whole_programs():
    speeds = []
    with Server() as server, server.connect():
        for program, inputs in _chosen():
            remote, local = (partial(_answer, xp, program, inputs) for xp in (ft, np))
            _check(program, remote(), expected := local())
            ours, numpy = medians(remote, local, rounds=7)
            _check(program, remote(), expected)
            dask = _dask_seconds(program, inputs, expected)
            speeds.append(numpy / ours)
            over = "over " * (dask == DASK_SECONDS)
            yield Row(
                program.title,
                ms(ours),
                f"NumPy {ms(numpy)}, Dask {over}{ms(dask)}",
                f"{numpy / ours:.2f}x NumPy, {over}{dask / ours:.1f}x Dask",
                "1x NumPy, 1x Dask",
                numpy >= ours and dask > ours,
            )
    mean = geometric_mean(speeds)
    yield Row("The programs' geometric mean", "", "", f"{mean:.2f}x NumPy", "2.5x", mean >= 2.5)


def first_runs():
    """Each program's first run on a new server, beside later runs on one that compiles none."""
    ratios = {}
    for program, inputs in _chosen():
        run = partial(_answer, ft, program, inputs)
        with Server("--no-jit") as plain, plain.connect() as warm_session:
            run()
            firsts, warms = [], []
            for _ in range(3):
                with Server() as server, server.connect():
                    firsts.append(_seconds(run))
                with warm_session:
                    warms.append(_seconds(run))
        ratios[program.title] = median(firsts), median(warms)
    for which, choose in (("the worst", max), ("the best", min)):
        title, (first, warm) = choose(ratios.items(), key=lambda item: item[1][0] / item[1][1])
        yield Row(
            f"First run, {which} of the programs ({title.partition(':')[0]})",
            ms(first),
            f"warm, with `--no-jit`, {ms(warm)}",
            f"{first / warm:.2f}x the time",
            "1.5x at most",
            first <= 1.5 * warm,
        )


def _seconds(function):
    time.sleep(0.05)
    began = time.perf_counter()
    function()
    return time.perf_counter() - began
