"""Random programs give the same values and the same errors fused, unfused and on NumPy."""

import re

import numpy as np
import pytest

import fartensor as ft
from tests.support.programs import generate
from tests.support.thorough import quick_for


def run(program, session):
    """Check every read of a program. Gives the kernels that it took."""
    listing = "\n".join(f"{number:3} {line}" for number, line in enumerate(program.lines, 1))

    def observe(line, read):
        try:
            seen = read()
        except ft.ArgumentError as error:
            seen = int(re.search(r"<program>:(\d+)", str(error))[1])
        expected = program.expected[line]
        np.testing.assert_array_equal(seen, expected, f"line {line} of\n{listing}", strict=True)

    names = {"xp": ft, "np": np, "data": program.data, "session": session, "observe": observe}
    with session:
        exec(compile("\n".join(program.lines), "<program>", "exec"), names)
        names.clear()
        stats = session.stats()
    assert (stats.live_tensors, stats.live_bytes) == (0, 0)
    return stats.kernels


def compare(seeds, side, fused, unfused):
    programs = [generate(seed, side) for seed in seeds]
    kernels = [sum(run(p, server.connect()) for p in programs) for server in (fused, unfused)]
    assert kernels[0] < 0.9 * kernels[1], "the programs hardly exercised fusion"
    assert "Traceback" not in fused.log() + unfused.log()


@pytest.mark.parametrize("first", quick_for([0], range(0, 200, 50)))
def test_small_tensors(first, eager_server, unfused_server):
    compare(range(first, first + 50), 6, eager_server, unfused_server)


def test_compiled(compiling_server, unfused_server):
    before = compiling_server.compiled_uses()
    compare(range(200, 225), 11, compiling_server, unfused_server)
    assert compiling_server.compiled_uses() - before > 100, "the programs hardly ran compiled"


@pytest.mark.parametrize("first", range(1000, 1030, 10))
def test_large_tensors(first, server, unfused_server):
    compare(range(first, first + 10), 520, server, unfused_server)


@pytest.mark.gpu
@pytest.mark.parametrize("first", quick_for([0], range(0, 16, 4)))
def test_on_a_gpu(first, fusing_gpu_server):
    for seed in range(first, first + 4):
        run(generate(seed, 6), fusing_gpu_server.connect())


def test_the_programs_include_failures():
    outcomes = [x for seed in range(50) for x in generate(seed, 6).expected.values()]
    assert 0.03 < np.mean([isinstance(x, int) for x in outcomes]) < 0.5
