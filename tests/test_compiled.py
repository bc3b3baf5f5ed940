"""The compiled modules are in use unless they are turned off, and a program works without them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import clean_environment

ROOT = Path(__file__).parent.parent
MODULES = {
    ".".join(source.relative_to(ROOT).with_suffix("").parts[1:])
    for source in ROOT.glob("*/fartensor*/**/*.pyx")
}
WANTED = set() if os.environ.get("FARTENSOR_COMPILED") == "0" else MODULES
PROGRAM = """
import math, fartensor as ft
x = ft.arange(6.0).reshape(2, 3)
x[0] += x[1] * 2
print(x.T[::-1].tolist(), math.isclose(ft.erf(x[1, 0]).item(), math.erf(3)))
"""


def run(source, **variables):
    command = [sys.executable, "-P", "-c", source]
    return subprocess.run(
        command, env=clean_environment(**variables), capture_output=True, text=True
    )


def test_this_run_has_every_compiled_module_unless_it_asked_for_none():
    """Without this, a build that failed would leave the suite testing only the fallbacks."""
    result = run("import sys, fartensor, fartensor_server.app.serve; print(*sys.modules)")
    assert result.stderr == ""
    assert MODULES
    assert MODULES & set(result.stdout.split()) == WANTED
    assert ("fartensor._core.compiled.data" in sys.modules) == bool(WANTED)


@pytest.mark.parametrize(
    "missing",
    [
        pytest.param(MODULES, id="all"),
        {"fartensor._link.compiled_tape"},
        {"fartensor._core.compiled.data"},
        {"fartensor_backends.cpu.kernels.error_functions"},
        {"fartensor_backends.cpu.native.strips"},
    ],
    ids=min,
)
def test_with_modules_missing_a_program_works_and_is_told_once(tmp_path, missing):
    assert missing <= MODULES
    hiding = f"import sys; sys.modules.update(dict.fromkeys({missing!r}))"
    (tmp_path / "sitecustomize.py").write_text(hiding)
    result = run(PROGRAM, PYTHONPATH=str(tmp_path), FARTENSOR_COMPILED="1")
    assert result.stdout == "[[12.0, 5.0], [9.0, 4.0], [6.0, 3.0]] True\n", result.stderr
    assert result.stderr.count("RuntimeWarning: fartensor cannot load its compiled parts") == 1


def test_turning_them_off_gives_no_warning():
    result = run(PROGRAM, FARTENSOR_COMPILED="0")
    assert result.stdout.endswith(" True\n"), result.stderr
    assert "compiled" not in result.stderr
