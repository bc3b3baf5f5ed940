"""Compiled code gives the bits that NumPy's loops give, and is used only where it wins."""

import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import fartensor as ft
from fartensor_backends._fused import Instruction, Program
from fartensor_backends.cpu.engine import fused, jit
from fartensor_backends.cpu.host.workers import Workers
from fartensor_conformance.oracle import awkward
from fartensor_protos import ops
from fartensor_protos.dtypes import widened
from fartensor_protos.spec import Spec
from tests.support.compiling import CountingServer
from tests.support.oracle import LARGE, NUMPY_DTYPES, assert_same, sample
from tests.support.servers import eventually

DTYPES = [dtype for dtype in NUMPY_DTYPES if widened(dtype) == dtype]
ELEMENTWISE = {name for name, op in ops.OPS.items() if op.kind is ops.Kind.ELEMENTWISE}
# With SCIPY_ARRAY_API set, as it is for these tests, the last two are not ufuncs.
NOT_COMPILED = {"round", "trunc_divide", "erf", "erfc"}


@pytest.fixture(scope="module")
def engine():
    compiler = jit.open_compiler()
    with np.errstate(all="ignore"):
        yield fused.Engine(Workers(1, bool), compiler)
    compiler.close()


def plan_of(engine, bounds, operands):
    """One program that applies each op to the same operands, and its arguments."""
    given = tuple(range(len(operands)))
    steps = tuple(Instruction(bound, given, len(given) + at) for at, bound in enumerate(bounds))
    outs = [np.zeros(bound.outputs[0].shape, bound.result) for bound in bounds]
    program, arguments = Program(outs[0].shape, len(given) + len(outs), (), steps), operands + outs
    return engine.plan_for(program, arguments), arguments


def runs_compiled(plan, arguments):
    """Run a plan. Gives whether that went without NumPy's loops."""
    with mock.patch.object(plan.blocked, "bind", wraps=plan.blocked.bind) as by_numpy:
        plan.run(arguments)
    return not by_numpy.called


def compare(engine, bounds, operands):
    """Gives whether it was compiled code that gave the values of an engine with no compiler."""
    plain, expected = plan_of(fused.Engine(engine.workers, None), bounds, operands)
    assert not runs_compiled(plain, expected)
    plan, arguments = plan_of(engine, bounds, operands)
    plan.compiled._compile()
    compiled = runs_compiled(plan, arguments)
    for bound, found, wanted in zip(
        bounds, *(x[-len(bounds) :] for x in (arguments, expected)), strict=True
    ):
        message = f"{bound.op.name} of {bound.inputs}"
        np.testing.assert_array_equal(found, wanted, message)
        if found.dtype.kind == "f":
            assert (np.signbit(found) == np.signbit(wanted))[wanted == 0].all(), message
    return compiled


def bound_to(name, operands, **params):
    specs = tuple(Spec(x.shape, x.dtype) for x in operands)
    try:
        bound = ops.bind(ops.OPS[name], specs, tuple(params.items()))
    except ft.Error:
        return None
    return (
        None if bound.fallible or bound.result not in DTYPES or {*bound.loop} - {*DTYPES} else bound
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_op_on_awkward_values(engine, dtype):
    x = np.tile(awkward(dtype), 3)
    rows = x[: len(x) // 3, None]
    for operands in ([x], [rows, x], [x.astype(bool) if dtype.kind == "c" else x, rows, x]):
        bounds = [bound_to(name, operands) for name in sorted(ELEMENTWISE - NOT_COMPILED)]
        # Truth is not compiled for complex numbers.
        bounds = [b for b in bounds if b and (dtype.kind != "c" or "logical" not in b.op.name)]
        assert compare(engine, bounds, operands)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_conversions_from_strided_operands(engine, dtype):
    x = np.tile(awkward(dtype), 80)[::-2]
    kinds = {"c": "c", "f": "bfc"}.get(dtype.kind, "biufc")
    bounds = [bound_to("astype", [x], dtype=to.name) for to in DTYPES if to.kind in kinds]
    assert compare(engine, bounds, [x])


def test_what_is_not_exact_stays_with_numpy(engine):
    x = awkward(np.dtype("float32"))
    assert compare(engine, [bound_to("astype", [x], dtype="float64")], [x])
    assert not compare(engine, [bound_to("astype", [x], dtype="int16")], [x])
    assert not compare(engine, [bound_to("round", [x], decimals=1)], [x])


@pytest.mark.parametrize("compiled_takes", [1, 3])
def test_code_that_is_slower_is_dropped(engine, monkeypatch, compiled_takes):
    x = np.ones(compiled_takes)
    plan, arguments = plan_of(engine, [bound_to("negative", [x])], [x])
    spent, run = [], plan._run

    def timed(start, *others):
        spent.append(2 if "Blocked" in start.__qualname__ else compiled_takes)
        run(start, *others)

    monkeypatch.setattr(plan, "_run", timed)
    monkeypatch.setattr(fused, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))
    monkeypatch.setattr(plan.compiled, "ready", False)
    plan.run(arguments)
    eventually(lambda: plan.compiled.ready or plan.compiled._compile())
    arguments[-1][...] = 0
    plan.run(arguments)
    np.testing.assert_array_equal(arguments[-1], -x)
    for _ in range(20):
        plan.run(arguments)
    assert spent[:3] + spent[-10:] == [2, compiled_takes, compiled_takes] + [min(spent)] * 10


def test_no_call_waits_for_the_compiler(engine, monkeypatch):
    x, gate, load = np.arange(5, dtype="int16"), threading.Event(), engine.compiler.load
    monkeypatch.setattr(engine.compiler, "load", lambda source: gate.wait() and load(source))
    monkeypatch.setattr(jit.compiler, "HOT_SECONDS", 0)
    plan, arguments = plan_of(engine, [bound_to("square", [x])], [x])
    for _ in range(3):
        plan.run(arguments)
    assert (arguments[-1].tolist(), plan.compiled.ready) == ([0, 1, 4, 9, 16], False)
    gate.set()
    eventually(lambda: plan.compiled.ready)
    arguments[-1][...] = 0
    assert runs_compiled(plan, arguments)
    assert arguments[-1].tolist() == [0, 1, 4, 9, 16]


def test_code_in_use_survives_being_asked_for_again(engine, monkeypatch):
    x, loaded, load = np.arange(5, dtype="int8"), [], engine.compiler.load
    plan, arguments = plan_of(engine, [bound_to("bitwise_invert", [x])], [x])
    monkeypatch.setattr(engine.compiler, "load", lambda text: loaded.append(text) or load(text))
    plan.compiled.heat(float("inf"))
    plan.compiled._compile()
    compute = plan.compiled.bind(arguments, plan.tiling, None)()
    plan.compiled._compile()
    assert len(loaded) == 1
    compute(plan.tiling.tile(0))
    np.testing.assert_array_equal(arguments[-1], ~x)
    assert runs_compiled(plan, arguments)


def test_a_server_compiles_a_formula_that_is_hot():
    data = sample((LARGE,), "float64")
    with CountingServer() as server, server.connect():
        x = ft.asarray(data)

        def was_compiled():
            assert_same(x * x * 2 + 1, data * data * 2 + 1)
            return server.compiled_uses()

        eventually(was_compiled)
