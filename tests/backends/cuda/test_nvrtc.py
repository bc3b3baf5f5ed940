"""The generated source compiles with the real NVRTC, which needs no GPU."""

from contextlib import suppress

import pytest

pytest.importorskip("cupy", reason="the extra test-nvrtc is not installed")

import fartensor as ft
from fartensor_backends._fused import Instruction, Program
from fartensor_backends._order import depends_on_order
from fartensor_backends.cuda import maps, programs
from fartensor_backends.cuda.kernels import creation, reductions, running, scans
from fartensor_conformance.samples import SAMPLES
from fartensor_conformance.test_ops import check
from fartensor_protos import ops
from fartensor_protos.dtypes import DTYPES, INT64, UINT64, kind
from fartensor_protos.errors import DTypeError
from fartensor_protos.limits import RECORDED_FROM
from fartensor_protos.spec import Spec
from tests.support.nvrtc import array, compile_for, compile_together, recorder
from tests.support.replaying import PATIENT
from tests.support.thorough import quick_for

ELEMENTWISE = [op for op in ops.OPS.values() if op.kind is ops.Kind.ELEMENTWISE]
SOME_DTYPES = quick_for([DTYPES["float16"]], DTYPES.values())
ELF = b"\x7fELF"


def elementwise_calls(x):
    """Each elementwise op that takes this dtype, and the conversion to each dtype."""
    params = {
        "astype": [{"dtype": name} for name in DTYPES],
        "full": [{"shape": x.shape}],
        "round": [{}, {"decimals": 2}],
    }
    for op in ELEMENTWISE:
        for given in params.get(op.name, [{}]):
            with suppress(DTypeError):
                yield ops.bind(op, (x,) * op.rule.__code__.co_argcount, tuple(given.items()))


def kernel_for(bounds, shape, dtypes):
    """The arguments and the body of one program in which each op has an output of its own."""
    slots = {dtype: slot for slot, dtype in enumerate(dtypes)}
    instructions = [
        Instruction(bound, tuple(slots[x.dtype] for x in bound.inputs), output)
        for output, bound in enumerate(bounds, len(slots))
    ]
    program = Program(shape, len(slots) + len(bounds), (), tuple(instructions))
    return programs.translate(program)[0]


def test_the_calls_cover_every_elementwise_op():
    covered = {b.op for dtype in DTYPES.values() for b in elementwise_calls(Spec((1,), dtype))}
    assert covered == set(ELEMENTWISE)


@pytest.mark.parametrize("dtype", SOME_DTYPES, ids=str)
def test_every_elementwise_op(dtype):
    body = kernel_for(list(elementwise_calls(Spec((1,), dtype))), (1,), [dtype])
    access = "".join("s" if at and at in body.reads else "a" for at in range(len(body.dtypes)))
    assert compile_together([maps.strided_source(body, access, 2, "uint32")]).startswith(ELF)


def test_comparisons_of_int64_with_uint64():
    signed, unsigned = Spec((1,), INT64), Spec((1,), UINT64)
    bounds = [
        ops.bind(ops.lookup(name), operands, ())
        for name in ops.elementwise.COMPARISONS
        for operands in ((signed, unsigned), (unsigned, signed))
    ]
    body = kernel_for(bounds, (1,), [INT64, UINT64])
    assert compile_together([maps.packed_source(body, "a" * 14)]).startswith(ELF)


@pytest.mark.parametrize("dtype", SOME_DTYPES, ids=str)
def test_reductions_creation_and_each_way_to_walk_an_array(dtype):
    sources = set()
    gpu, x, one = recorder(sources), Spec((200, 100), dtype), Spec((), dtype)
    calls = [(name, (x,), {"axis": 0}) for name in reductions.OPS]
    calls += [("sum", (Spec((1 << 16, 1 << 16), dtype),), {}), ("linspace", (one, one), {"num": 3})]
    calls += [("arange", (), {"start": 0, "stop": 2, "dtype": dtype.name}), ("tril", (x,), {})]
    calls += [("eye", (), {"n_rows": 200, "dtype": dtype.name}), ("stack", (x,), {"axis": 2})]
    if kind(dtype) in "fc":
        calls += [(name, (x,), {}) for name in ("cumulative_sum", "cumulative_prod")]
    for name, inputs, params in calls:
        bound = ops.bind(ops.lookup(name), inputs, tuple(params.items()))
        reduce = running.product if depends_on_order(bound) else reductions.prepare
        reduce = scans.prepare if name.startswith("cumulative") else reduce
        kernel = creation.FACTORIES.get(name, reduce)(gpu, bound)
        kernel.run(*map(array, bound.inputs + bound.outputs))
    assert len(sources) >= len(calls)
    assert compile_together(sources).startswith(ELF)


@pytest.mark.parametrize("name", quick_for(["float16"], ["bool", "int32", "float16", "complex128"]))
def test_the_kernels_of_every_other_op(standin, name):
    """These read results back as they go, so their source comes from a run on the stand-in."""
    others = {op for op in SAMPLES if ops.OPS[op].kind is not ops.Kind.ELEMENTWISE}
    dtype = DTYPES[name]
    with standin(patch=PATIENT) as server, server.connect():
        for op in sorted(others - reductions.OPS - creation.FACTORIES.keys()):
            for sample in SAMPLES[op]:
                if kind(dtype) in sample.kinds:
                    check(sample, dtype, op)
        for _ in range(RECORDED_FROM):
            x = ft.ones((2, 5000), "int16")
            ft.fetch(ft.topk(x, 1).values, x[:, :300].T @ x[:, :500], ft.bincount(x[0], x[1] / 2))
        sources = {x.partition("#line 1\n")[2] for x in server.kernels_loaded()}
    for mark in ("ordering::narrow(", "struct Copies", "__shared__ T left"):
        assert any(mark in source for source in sources)
    assert compile_together(sources).startswith(ELF)


def test_a_card_newer_than_nvrtc_gets_ptx():
    sources = set()
    x = array(Spec((1 << 20,), DTYPES["float16"]))
    programs.convert(recorder(sources), x, x)
    ptx = compile_together(sources, capability=999)
    assert b".target sm_" in ptx
    assert b"ld.global.v4" in ptx or b"ld.global.v2.b64" in ptx or b"ld.global.v2.u64" in ptx


def test_multiplying_and_adding_are_rounded_apart():
    source = 'extern "C" __global__ void kernel(float* x) { x[0] = x[1] * x[2] + x[3]; }'
    ptx = compile_for(999, source)
    assert b"mul.rn.f32" in ptx
    assert b"fma" not in ptx.split(b".entry")[1]


def test_source_that_does_not_compile_gives_the_log():
    with pytest.raises(RuntimeError, match=r'\(1\): error: identifier "nonsense" is undefined'):
        compile_for(90, "void f() { nonsense(); }")
