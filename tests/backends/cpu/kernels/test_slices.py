"""Kernels that can run for long: slices change no value, heed a cancel, and leave the GIL free."""

import sys
import threading
import time
from itertools import count

import numpy as np
import pytest

from fartensor_backends.cancelling import run_until
from fartensor_backends.cpu import CpuBackend
from fartensor_backends.cpu.engine import costs, lanes
from fartensor_backends.cpu.kernels import (
    creation,
    elementwise,
    lapack,
    linalg,
    products,
    reductions,
    selection,
    sequences,
)
from fartensor_backends.cpu.kernels.table import UNLOCKED
from fartensor_protos import ops
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import CancelledError, LinAlgError
from fartensor_protos.spec import Spec

needs_compiled = pytest.mark.skipif(not UNLOCKED, reason="without it, NumPy runs these whole")


@pytest.fixture(scope="module", params=[1, 3])
def backend(request):
    opened = CpuBackend(request.param)
    yield opened
    opened.close()


@pytest.fixture
def thin_slices(monkeypatch):
    for module, names in {
        costs: {"PER_SLICE": 2000},
        creation: {"_JOINED_AT_ONCE": 2},
        elementwise: {"_SLICE": 100},
        lanes: {"_MANY_TAPS": 20, "_PIECE": 32},
        lapack: {"_BRIEF": 0},
        linalg: {"_SLICE": 300},
        products: {"_BLAS_BLOCK": 8000, "_BLAS_SIDE": 8, "_BOOL_BLOCK": 200, "_BLOCK": 200}
        | {"_SIDE": 4, "_BRIEF": 0, "_HALF_TERMS": 64, "_LONG_HALF_DOT": 1000},
        reductions: {"_SLICE": 300},
        selection: {"_COMBINED_AT_ONCE": 50, "_AT_ONCE": 50, "_SOUGHT_AT_ONCE": 50},
        sequences: {"_PIECE": 100, "_LONG_SCAN": 100},
    }.items():
        for name, value in names.items():
            monkeypatch.setattr(module, name, value)


def values(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), DTYPES[dtype]
    if dtype.kind in "biu":
        return (
            rng.random(shape) < 0.1 if dtype.kind == "b" else rng.integers(99, size=shape)
        ).astype(dtype)
    return (
        rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
    ).astype(dtype)


def prepared(backend, name, operands, target=None, **params):
    """A function that runs the op, and the arrays that it fills."""
    specs = tuple(Spec(x.shape, x.dtype) for x in operands)
    written = None if target is None else Spec(target.shape, target.dtype)
    bound = ops.bind(ops.lookup(name), specs, tuple(params.items()), written)
    outputs = [target] if written else list(map(backend.allocate, bound.outputs))
    kernel = backend.prepare(bound)

    def run():
        with np.errstate(all="ignore"):
            kernel.run(*operands, *outputs)

    return run, outputs


def sliced(backend, name, *operands, **params):
    """The op's results. It must look for a cancel more than once, and stop at one."""
    run, outputs = prepared(backend, name, operands, **params)
    looks = count()
    if "target" not in params:
        with pytest.raises(CancelledError):
            run_until(lambda: next(looks) > 0, run)
    run_until(lambda: next(looks) < 0, run)
    assert next(looks) > 1
    return outputs[0] if len(outputs) == 1 else outputs


def assert_equal(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex128"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((33, 40), (40, 29)),
        ((3, 3000), (3000, 5)),
        ((9000,), (9000,)),
        ((70, 130), (130,)),
        ((130,), (2, 130, 70)),
        ((50, 1, 3, 4), (9, 4, 5)),
        ((2, 1, 30, 20), (3, 20, 30)),
    ],
)
def test_products(backend, thin_slices, a, b, dtype):
    a, b = values(a, dtype)[..., ::-1], values(b, dtype, 1)
    if dtype in ("float32", "complex128"):  # BLAS has no fixed order, so these sums are exact.
        a, b = np.round(a), np.round(b)
    assert_equal(sliced(backend, "matmul", a, b), a @ b)


def test_a_gram_matrix_is_exactly_symmetric(thin_slices):
    x = values((300, 37), "float64")
    found = sliced(CpuBackend(1), "matmul", x.T, x)
    assert_equal(found, found.T)
    np.testing.assert_allclose(found, x.T @ x, atol=1e-12)


@pytest.mark.parametrize("dtype", ["int16", "float16", "float64", "complex64"])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    ("length", "taps"),
    [(9000, 5), *[pytest.param(*x, marks=needs_compiled) for x in ((900, 300), (300, 900))]],
)
def test_convolutions(backend, thin_slices, length, taps, mode, dtype):
    a, v = values(2 * length, dtype)[::2], values(taps, dtype, 1)
    assert_equal(sliced(backend, "convolve", a, v, mode=mode), np.convolve(a, v, mode))


@needs_compiled
def test_an_infinity_spoils_only_the_part_of_a_convolution_that_meets_it(backend, thin_slices):
    a, v = values(400, "float64"), values(400, "float64", 1)
    v[0] = np.inf
    assert_equal(sliced(backend, "convolve", a, v), np.convolve(a, v))


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "nanmin", "any", "argmax", "var"])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_of_halves(backend, thin_slices, monkeypatch, name, axis):
    monkeypatch.setattr(costs, "PER_THREAD", 100)
    x = 1 + values((141, 60), "float16") / 8
    assert_equal(sliced(backend, name, x, axis=axis), getattr(np, name)(x, axis))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("sum", "float16"), ("prod", "float64"), ("min", "float16"), ("count_nonzero", "int8")],
)
def test_a_long_reduction_to_one_element(backend, thin_slices, name, dtype):
    x = (1 + values((40, 50), "float64") / 4).astype(dtype).T
    assert sliced(backend, name, x) == getattr(np, name)(x)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float64", "complex64"])
@pytest.mark.parametrize(("shape", "axis"), [((999,), 0), ((333, 3), 0), ((2, 111, 3), 1)])
def test_scans(backend, thin_slices, shape, axis, dtype):
    x = values(shape, dtype)
    assert_equal(sliced(backend, "cumulative_sum", x, axis=axis), np.cumsum(x, axis))
    assert_equal(sliced(backend, "cumulative_max", x, axis=axis), np.maximum.accumulate(x, axis))


@pytest.mark.parametrize(("shape", "axis"), [((7,), 0), ((3, 7, 2), 1)])
def test_scatters_keep_their_order(backend, thin_slices, shape, axis):
    indices, target = values((20, 30), "int64") % 7, values(shape, "float16")
    terms, expected = values((*shape[:axis], 20, 30, *shape[axis + 1 :]), "float16"), target.copy()
    np.add.at(expected, (*[slice(None)] * axis, indices), terms)
    found = sliced(backend, "put", terms, indices, target=target, axis=axis, combine="add")
    assert_equal(found, expected)


def test_plain_scatters_and_searches(backend, thin_slices):
    indices, terms, expected = values(300, "int64"), values(300, "float16"), np.zeros(99, "f2")
    found = sliced(backend, "put", terms, indices, target=expected.copy())
    expected[indices] = terms
    assert_equal(found, expected)
    edges, keys = np.sort(values(40, "complex64")), values(300, "complex64", 1)
    assert_equal(sliced(backend, "searchsorted", edges, keys), np.searchsorted(edges, keys))


def test_joins_and_elementwise_ops(backend, thin_slices):
    parts = [values((2, n), "int16", n) for n in range(7)]
    assert_equal(sliced(backend, "concat", *parts, axis=1), np.concatenate(parts, 1))
    assert_equal(sliced(backend, "concat", *parts, axis=None), np.concatenate(parts, None))
    assert_equal(sliced(backend, "stack", *[parts[3]] * 5, axis=2), np.stack([parts[3]] * 5, 2))
    x = values((30, 40), "float64")
    assert_equal(sliced(backend, "add", x.T, x[:, 0]), x.T + x[:, 0])


@pytest.mark.parametrize("dtype", ["int16", "float32", "complex128"])
@pytest.mark.parametrize(
    ("name", "shapes", "params"),
    [
        *[(x, [(2, 3, 6, 6)], {}) for x in ("det", "slogdet", "eigvalsh", "inv")],
        ("eigvalsh", [(5, 6, 6)], {"UPLO": "U"}),
        ("solve", [(5, 6, 6), (6,)], {}),
        ("solve", [(3, 1, 6, 6), (2, 6, 2)], {}),
        *[("svdvals", [x], {}) for x in ((5, 20, 3), (5, 3, 20))],
        *[
            ("qr", [x], {"mode": m})
            for x in ((5, 20, 3), (5, 3, 20))
            for m in ("reduced", "complete")
        ],
    ],
)
def test_factorisations(backend, thin_slices, name, shapes, params, dtype):
    operands = [values(shape, dtype)[..., ::-1] for shape in shapes]
    found = sliced(backend, f"linalg.{name}", *operands, **params)
    expected = getattr(np.linalg, name)(*operands, **params)
    pairs = zip(found, expected, strict=True) if isinstance(found, list) else [(found, expected)]
    for ours, numpys in pairs:
        assert_equal(ours, numpys)


def test_eigenvalues_and_a_singular_matrix(backend, thin_slices):
    x = values((5, 6, 6), "float64")
    assert_equal(sliced(backend, "linalg.eigvals", x), np.linalg.eigvals(x))
    with pytest.raises(LinAlgError, match="singular"):
        prepared(backend, "linalg.solve", [np.zeros((6, 6)), np.ones(6)])[0]()


def longest_hold(run):
    """The largest share of the work, by its own thread's clock, in which this one did not run."""
    begun, done, seen = threading.Event(), threading.Event(), threading.Event()
    worker = threading.Thread(target=lambda: (begun.wait(), run(), done.set(), seen.wait(30)))
    worker.start()
    clock = time.pthread_getcpuclockid(worker.ident)
    readings = [time.clock_gettime(clock)]
    begun.set()
    while not done.wait(1e-4) and worker.is_alive():
        readings.append(time.clock_gettime(clock))
    readings.append(time.clock_gettime(clock))
    seen.set()
    worker.join()
    return np.diff(readings).max() / (readings[-1] - readings[0])


@needs_compiled
@pytest.mark.skipif(sys.platform != "linux", reason="it reads another thread's clock")
@pytest.mark.parametrize(
    ("name", "shapes", "dtype", "params"),
    [
        ("matmul", [(22, 30_000), (30_000, 22)], "int64", {}),
        ("matmul", [(22, 10_000), (10_000, 22)], "float16", {}),
        ("linalg.det", [(1000, 1000)], "float64", {}),
        ("linalg.eigvals", [(300, 300)], "float64", {}),
        ("linalg.svdvals", [(20_000, 100)], "float64", {}),
        ("cumulative_sum", [(500_000, 4)], "float16", {"axis": 0}),
    ],
)
def test_another_thread_runs_meanwhile(name, shapes, dtype, params):
    """A busy machine can keep this thread from running too, so one good try is enough."""
    run, _ = prepared(CpuBackend(1), name, [values(x, dtype) for x in shapes], **params)
    assert any(longest_hold(run) < 0.5 for _ in range(50))
