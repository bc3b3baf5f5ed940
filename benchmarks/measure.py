"""Timing and memory readings, and the rows that they become."""

import statistics
import time
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str
    result: str
    target: str
    met: bool


def medians(*functions, rounds, calls=1):
    """The median seconds of each function, after a warm-up.

    They take turns, `calls` calls at a time, so that a noisy moment falls on all of them. A result
    is dropped only after the clock has stopped.
    """
    samples = [[] for _ in functions]
    for turn in range(rounds + 1):
        for function, times in zip(functions, samples, strict=True):
            for _ in range(calls):
                start = time.perf_counter()
                result = function()
                if turn:
                    times.append(time.perf_counter() - start)
                del result
            time.sleep(0.05)  # Let the other process finish freeing.
    return [statistics.median(times) for times in samples]


def ms(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds * 1e3:,.0f} ms"


def mib(nbytes):
    return f"{nbytes / 2**20:.0f} MiB"


def resident(pid, field="VmRSS"):
    """A process's resident bytes, from Linux."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


class Peak:
    """How far a process's resident memory has risen, at its highest, since this was made."""

    def __init__(self, pid):
        self._pid = pid
        Path(f"/proc/{pid}/clear_refs").write_text("5")
        self._start = resident(pid)

    def rise(self):
        return resident(self._pid, "VmHWM") - self._start
