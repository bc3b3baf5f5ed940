"""Timing and memory readings, and the rows that they become."""

import statistics
import time
from pathlib import Path
from typing import NamedTuple

WAYS = {"by gRPC": True, "by the local socket": False}
"""Each with whether it is `by_grpc`."""


class Row(NamedTuple):
    work: str
    ours: str
    baseline: str
    result: str
    target: str
    met: bool


def report(rows):
    """Print rows as a Markdown table, each as soon as it is measured. Gives the number missed."""
    print("| Work | fartensor | Baseline | Result | Target | Met |\n|---|---|---|---|---|---|")
    missed = 0
    for row in rows:
        print("|", " | ".join([*row[:-1], "yes" if row.met else "**no**"]), "|", flush=True)
        missed += not row.met
    print(f"\nTargets missed: {missed}")
    return missed


def medians(*functions, rounds, turn=0.0):
    """The median seconds of each function, after a round of warming up.

    They take turns, so that a noisy moment falls on all of them. A turn starts after a rest, and is
    one call, or as many as fill `turn` seconds. A result is dropped after the clock has stopped.
    """
    samples = [[] for _ in functions]
    for counted in [False] + [True] * rounds:
        for function, times in zip(functions, samples, strict=True):
            time.sleep(0.05)
            until = time.perf_counter() + turn
            while True:
                start = time.perf_counter()
                result = function()
                end = time.perf_counter()
                del result
                if counted:
                    times.append(end - start)
                if end >= until:
                    break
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
