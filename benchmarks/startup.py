"""Whole processes that do next to nothing, from their start to their end."""

import subprocess
import sys
from functools import partial

from benchmarks.measure import Row, medians, ms
from tests.support.servers import clean_environment


def run(source, expected=""):
    command = [sys.executable, "-P", "-c", source]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, expected), done.stderr


def startup():
    numpy, importing, first_result = medians(
        partial(run, "import numpy"),
        partial(run, "import fartensor"),
        partial(run, "import fartensor as ft; print(ft.ones(3).sum())", "3.0\n"),
        rounds=15,
    )
    for work, ours, most in (
        ("A process that imports fartensor", importing, 3),
        ("A process that prints one result from the embedded server", first_result, 10),
    ):
        yield Row(
            work,
            ms(ours),
            f"`import numpy` {ms(numpy)}",
            f"{ours / numpy:.1f}x the time",
            f"{most}x at most",
            ours <= most * numpy,
        )
