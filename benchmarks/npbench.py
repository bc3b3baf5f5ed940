"""Times NPBench's NumPy programs with only their import changed, and checks each answer.

python -m benchmarks.npbench PATH_TO_A_COPY_OF_SPCL_NPBENCH [--preset S,M] [PROGRAM ...]
"""

import argparse
import json
import runpy
import signal
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import fartensor as ft
from benchmarks.measure import ms
from tests.support.servers import Server

WRONG = "**WRONG**"
ROUNDS = 3
ENOUGH_SECONDS = 2.0
"""A run that takes this long is not repeated."""


class Stopped(BaseException):
    """A run has passed its time limit."""


class Program:
    def __init__(self, root, description, preset):
        self.info = info = json.loads(description.read_text())["benchmark"]
        folder = root / "npbench" / "benchmarks" / info["relative_path"]
        self._source = folder / f"{info['module_name']}_numpy.py"
        self._values = dict(info["parameters"][preset])
        if setup := info.get("init"):
            make = runpy.run_path(str(folder / f"{info['module_name']}.py"))[setup["func_name"]]
            made = make(*[self._values[name] for name in setup["input_args"]])
            names = setup["output_args"]
            self._values |= dict(zip(names, made if len(names) > 1 else [made], strict=True))

    def run(self, xp, finish):
        """The seconds until the work is done, and all that the program returned or changed."""
        source = self._source.read_text().replace("import numpy as", f"import {xp.__name__} as")
        exec(compile(source, str(self._source), "exec"), names := {})
        given = {name: self._values[name] for name in self.info["input_args"]}
        arrays = {name: xp.array(x) for name, x in given.items() if isinstance(x, np.ndarray)}
        finish()
        start = time.perf_counter()
        returned = names[self.info["func_name"]](*(given | arrays).values())
        finish()
        seconds = time.perf_counter() - start
        results = returned if isinstance(returned, tuple) else [returned]
        return seconds, [downloaded(x) for x in (*results, *arrays.values()) if x is not None]

    def agrees(self, found, expected):
        """By the suite's own tolerances: element by element, or else in the norm."""
        rtol, atol = self.info.get("rtol", 1e-5), self.info.get("atol", 1e-8)
        if found.shape != expected.shape:
            return False
        if np.allclose(found, expected, rtol, atol, equal_nan=True):
            return True
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        return error < self.info.get("norm_error", 1e-5)


def downloaded(x):
    return x.numpy() if isinstance(x, ft.Tensor) else np.asarray(x)


@contextmanager
def time_limit(seconds):
    def stop(*_):
        raise Stopped

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)  # Again, in case a finalizer swallows it.
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def measure(program, server, limit):
    """NumPy's seconds, ours, and a remark. The first of several runs is a warm-up."""
    theirs, ours, right = [], [], True
    with closing(server.connect()) as session:
        while len(ours) <= ROUNDS and max(ours, default=0) < ENOUGH_SECONDS:
            seconds, expected = program.run(np, lambda: None)
            theirs.append(seconds)
            time.sleep(0.2)  # BLAS's threads spin for a while.
            try:
                with time_limit(limit):
                    seconds, found = program.run(ft, session.sync)
            except Stopped:
                session.cancel()
                with suppress(ft.Error):
                    session.sync()
                return theirs[-1], limit, "stopped"
            ours.append(seconds)
            right &= len(found) == len(expected) and all(map(program.agrees, found, expected))
    return median(theirs[1:] or theirs), median(ours[1:] or ours), "" if right else WRONG


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("programs", nargs="*")
    parser.add_argument("--preset", default="S", help="one or more, with commas between")
    parser.add_argument("--limit", type=float, default=60, help="seconds for one run")
    options = parser.parse_intermixed_args()
    known = {x.stem: x for x in sorted((options.path / "bench_info").glob("*.json"))}
    if not known or (set(options.programs) - known.keys()):
        parser.error(f"the programs in {options.path / 'bench_info'} are: {', '.join(known)}")

    outcomes = {preset: [] for preset in options.preset.split(",")}
    print("| Program |", *[f"{preset}: NumPy | {preset}: speed |" for preset in outcomes])
    print("|---" * (1 + 2 * len(outcomes)) + "|")
    with Server() as server:
        for name in options.programs or known:
            cells = []
            for preset, found in outcomes.items():
                program = Program(options.path, known[name], preset)
                theirs, ours, remark = measure(program, server, options.limit)
                found.append((theirs / ours, remark))
                cells += ms(theirs), f"{theirs / ours:.3g}x {remark}".strip()
            print("|", " | ".join([name, *cells]), "|", flush=True)
    for preset, found in outcomes.items():
        speeds, remarks = zip(*found, strict=True)
        print(
            f"\nPreset {preset}: geometric mean {geometric_mean(speeds):.3g}x. "
            f"{sum(x > 1 for x in speeds)} are faster than NumPy, and "
            f"{sum(x < 0.3 for x in speeds)} under 0.3x. {remarks.count('')} are right, and "
            f"{remarks.count('stopped')} were stopped, which counts as {options.limit:g} s."
        )
    return int(any(remark == WRONG for found in outcomes.values() for _, remark in found))


if __name__ == "__main__":
    raise SystemExit(main())
