"""Runs the GPU's tests and benchmarks in this environment, offline, and writes a report as it goes.

python -m benchmarks.gpu_check [--report FILE] [--npbench PATH] [--seconds N] [--rehearse]
"""

import argparse
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import date
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fartensor_backends.cpu.host import capacity

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("fartensor", "numpy", "cupy", "grpcio", "nvidia-cu", "torch")
GRACE_SECONDS = 4
COOPERATING = [f"tests/backends/cuda/kernels/test_{name}.py" for name in ("teams", "scatter")]
FIRST_TESTS = ["tests/backends/cuda", "tests/backends/test_conformance.py"]


class Stage(NamedTuple):
    title: str
    command: list[str]
    share: float
    """Of the time that is left when it begins."""


def stages(options):
    """The most telling come first."""
    python, rehearsing = [sys.executable, "-u", "-m"], ["--rehearse"] * options.rehearse
    pytest = [*python, "pytest", "-q", "--tb=short", "-m", "gpu", *["--gpu"] * (not rehearsing)]
    pytest += "-W", "ignore::pytest.PytestConfigWarning"  # It may lack the plugin for timeouts.
    workers = ["-n", str(min(capacity.cores(), 8))] * bool(find_spec("xdist"))
    benchmark = [*python, "benchmarks.gpu", *rehearsing]
    # Only the files that have tests for a GPU, and whose packages are installed.
    others = [
        str(path.relative_to(ROOT))
        for path in sorted((ROOT / "tests").rglob("test_*.py"))
        if "mark.gpu" in (source := path.read_text())
        and all(map(find_spec, re.findall(r"^import (\w+)", source, re.MULTILINE)))
        and not any(path.is_relative_to(ROOT / x) for x in (*FIRST_TESTS, "tests/cluster"))
    ]
    yield Stage("Libraries and compiler", [*python, "fartensor_backends.cuda"], 0.1)
    yield Stage("Tests of the kernels", [*pytest, *workers, *FIRST_TESTS], 0.4)
    yield Stage("Single routines", [*benchmark, "routines"], 0.35)
    yield Stage(
        "Products, formulas, sessions", [*benchmark, "products", "formulas", "sessions"], 0.5
    )
    if find_spec("torch") and find_spec("transformers"):
        yield Stage(
            "Models, beside PyTorch",
            [*python, "benchmarks.pytorch", *(rehearsing or ["--gpu"])],
            0.4,
        )
    yield Stage("Other tests", [*pytest, *workers, *others], 0.6)
    for tool in ("memcheck", "racecheck") if not rehearsing else ():
        sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "all"]
        sanitizer += "--error-exitcode", "1"
        yield Stage(f"compute-sanitizer, {tool}", [*sanitizer, *pytest, *COOPERATING], 0.4)
    if options.npbench:
        command = [*python, "benchmarks.npbench", options.npbench, "--gpu", "--preset", "M,L"]
        yield Stage("NPBench, beside CuPy", command, 1)


def run(command, seconds, say):
    """What became of it. Its output is passed on as it comes."""
    if not shutil.which(command[0]):
        return "not installed"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    with subprocess.Popen(command, cwd=ROOT, text=True, errors="replace", **options) as process:
        reader = threading.Thread(target=lambda: [say(x, end="") for x in process.stdout])
        reader.start()
        try:
            return "failed" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)  # pytest then names what has failed so far.
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            return "out of time"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # With any server that it started.
            reader.join()


def _has_gpu():
    """It is asked in another process, since this one would keep memory on the card."""
    asking = [sys.executable, "-c", "import cupy; assert cupy.cuda.is_available()"]
    return not subprocess.run(asking, capture_output=True).returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("build", "gpu-report.md"))
    parser.add_argument("--npbench", type=os.path.abspath, help="a copy of spcl/npbench")
    parser.add_argument("--seconds", type=float, default=510, help="for everything")
    parser.add_argument("--rehearse", action="store_true", help="on the stand-in for a GPU")
    options = parser.parse_args()
    deadline, outcomes = time.monotonic() + options.seconds, {}
    options.report.parent.mkdir(parents=True, exist_ok=True)
    with options.report.open("w", encoding="utf-8") as report:

        def say(text, end="\n"):
            for file in (sys.stdout, report):
                print(text, end=end, file=file, flush=True)

        found = {f"{x.name} {x.version}" for x in distributions() if x.name.startswith(PACKAGES)}
        say(f"# fartensor on {'a stand-in for ' * options.rehearse}a GPU, {date.today()}\n")
        say(f"{capacity.cores()} cores, Python {platform.python_version()}", end=", ")
        say(", ".join(sorted(found)), end="\n\n")
        query = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv"]
        run(query, 10, say)
        if not (options.rehearse or _has_gpu()):
            say("CuPy is missing, or finds no GPU. Without one, use --rehearse.")
            return 1
        for title, command, share in stages(options):
            say(f"\n## {title}\n\n```")
            began = time.monotonic()
            outcomes[title] = run(command, share * (deadline - began), say)
            say(f"```\n\n{outcomes[title].capitalize()}, after {time.monotonic() - began:.0f} s.")
        say("\n## Summary\n")
        for title, outcome in outcomes.items():
            say(f"- {title}: {outcome}")
        missed = options.report.read_text(encoding="utf-8").count("| **no** |")
        say(f"- Targets missed: {missed}")
    return int(any(x in ("failed", "out of time") for x in outcomes.values()))


if __name__ == "__main__":
    raise SystemExit(main())
