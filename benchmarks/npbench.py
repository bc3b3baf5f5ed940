"""Times NPBench's NumPy programs with only their import changed, and checks each answer.

python -m benchmarks.npbench PATH_TO_A_COPY_OF_SPCL_NPBENCH [OPTION ...] [PROGRAM ...]
"""

import argparse
import json
import multiprocessing
import runpy
import signal
import sys
import time
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import fartensor as ft
from benchmarks.measure import ms
from tests.support.gpus import GPU_BACKENDS
from tests.support.servers import Server

WRONG = "**WRONG**"
RIVALS = {"JAX": "jax", "Numba": "numba_n"}
ROUNDS = 3
ENOUGH_SECONDS = 2.0
"""A run that takes this long is not repeated."""


class Stopped(BaseException):
    """A run has passed its time limit."""


class Program:
    def __init__(self, root, description, preset):
        self.info = info = json.loads(description.read_text())["benchmark"]
        folder = root / "npbench" / "benchmarks" / info["relative_path"]
        self._stem = folder / info["module_name"]
        self._values = dict(info["parameters"][preset])
        if setup := info.get("init"):
            make = runpy.run_path(str(folder / f"{info['module_name']}.py"))[setup["func_name"]]
            made = make(*[self._values[name] for name in setup["input_args"]])
            names = setup["output_args"]
            self._values |= dict(zip(names, made if len(names) > 1 else [made], strict=True))

    def run(self, xp, finish):
        """The seconds until the work is done, and all that the program returned or changed."""
        path = self.source("numpy")
        source = path.read_text().replace("import numpy as", f"import {xp.__name__} as")
        exec(compile(source, str(path), "exec"), names := {})
        return self.call(names[self.info["func_name"]], xp.array, lambda _: finish())

    def source(self, version):
        return Path(f"{self._stem}_{version}.py")

    def call(self, function, copy, finish):
        given = {name: self._values[name] for name in self.info["input_args"]}
        arrays = {name: copy(x) for name, x in given.items() if isinstance(x, np.ndarray)}
        finish(arrays)
        start = time.perf_counter()
        returned = function(*(given | arrays).values())
        finish(returned)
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
    if hasattr(x, "__cuda_array_interface__"):
        return x.get()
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


def measure(program, server, limit, baseline):
    """The baseline's seconds, ours, and a remark. The first of several runs is a warm-up."""
    theirs, ours, right = [], [], True
    with closing(server.connect()) as session:
        while len(ours) <= ROUNDS and max(ours, default=0) < ENOUGH_SECONDS:
            wait = bool if baseline is np else baseline.cuda.Device().synchronize
            seconds, expected = program.run(baseline, wait)
            theirs.append(seconds)
            if baseline is not np:
                baseline.get_default_memory_pool().free_all_blocks()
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


def measure_rival(version, root, description, preset):
    """The seconds of the suite's own version for JAX or Numba, once it has been compiled."""
    program = Program(root, description, preset)
    function, copy, finish = _rival(version, program.source(version), program.info["func_name"])
    times = []
    while len(times) <= ROUNDS and max(times[1:], default=0) < ENOUGH_SECONDS:
        times.append(program.call(function, copy, finish)[0])
    return median(times[1:])


@cache
def _rival(version, path, name):
    if version == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
    spec = spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := sys.modules.setdefault(path.stem, module_from_spec(spec)))
    if version == "jax":
        return getattr(module, name), jax.numpy.array, jax.block_until_ready
    return getattr(module, name), np.array, id


def _process():
    return multiprocessing.get_context("spawn").Pool(1)


class Rivals:
    """They run in a process apart, which can be stopped while it compiles."""

    def __init__(self):
        self._pool = _process()

    def seconds(self, limit, *arguments):
        """None if there is no such version, or if it fails or passes the limit."""
        try:
            return self._pool.apply_async(measure_rival, arguments).get(limit)
        except Exception as error:
            print(f"{arguments[2].stem}, {arguments[0]}: {error!r:.200}", file=sys.stderr)
            if isinstance(error, multiprocessing.TimeoutError):
                self.close()
                self._pool = _process()
            return None

    def close(self):
        self._pool.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("programs", nargs="*")
    parser.add_argument("--preset", default="S", help="one or more, with commas between")
    parser.add_argument("--limit", type=float, default=60, help="seconds for one run")
    parser.add_argument("--rivals", action="store_true", help="time JAX and Numba too")
    parser.add_argument("--rival-limit", type=float, default=20, help="seconds, with compiling")
    parser.add_argument("--gpu", action="store_true", help="on a GPU, beside CuPy")
    options = parser.parse_intermixed_args()
    known = {x.stem: x for x in sorted((options.path / "bench_info").glob("*.json"))}
    if not known or (set(options.programs) - known.keys()):
        parser.error(f"the programs in {options.path / 'bench_info'} are: {', '.join(known)}")

    outcomes = {preset: [] for preset in options.preset.split(",")}
    rivals = RIVALS if options.rivals else {}
    beside = {(preset, rival): [] for preset in outcomes for rival in rivals}
    peer = "CuPy" if options.gpu else "NumPy"
    baseline = import_module(peer.lower())
    titles = [f"{preset}: {x}" for preset in outcomes for x in (peer, "fartensor", *rivals)]
    print("|", " | ".join(["Program", *titles]), "|\n" + "|---" * (1 + len(titles)) + "|")
    server = Server("--require", "cuda", env=GPU_BACKENDS) if options.gpu else Server()
    with server, closing(Rivals()) as apart:
        for name in options.programs or known:
            cells = []
            for preset, found in outcomes.items():
                program = Program(options.path, known[name], preset)
                try:
                    theirs, ours, remark = measure(program, server, options.limit, baseline)
                except Exception as error:
                    if not options.gpu or isinstance(error, ft.Error):
                        raise
                    cells += [f"fails: {type(error).__name__}", ""]  # CuPy is not all of NumPy.
                    continue
                found.append((theirs / ours, remark))
                cells += ms(theirs), f"{theirs / ours:.3g}x {remark}".strip()
                del program
                for rival, version in rivals.items():
                    given = version, options.path, known[name], preset
                    if other := apart.seconds(options.rival_limit, *given):
                        beside[preset, rival].append((theirs / other, theirs / ours))
                    cells.append(f"{theirs / other:.3g}x" if other else "")
            print("|", " | ".join([name, *cells]), "|", flush=True)
    for preset, found in outcomes.items():
        speeds, remarks = zip(*found, strict=True)
        print(
            f"\nPreset {preset}: geometric mean {geometric_mean(speeds):.3g}x. "
            f"{sum(x > 1 for x in speeds)} are faster than {peer}, and "
            f"{sum(x < 0.3 for x in speeds)} under 0.3x. {remarks.count('')} are right, and "
            f"{remarks.count('stopped')} were stopped, which counts as {options.limit:g} s."
        )
    for (preset, rival), pairs in beside.items():
        if pairs:
            other, ours = map(geometric_mean, zip(*pairs, strict=True))
            print(
                f"Preset {preset}, {len(pairs)} programs: {rival} {other:.3g}x, ours {ours:.3g}x."
            )
    return int(any(remark == WRONG for found in outcomes.values() for _, remark in found))


if __name__ == "__main__":
    raise SystemExit(main())
