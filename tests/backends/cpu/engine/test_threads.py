"""Ops that are shared among the CPU's threads, or that end a fused program, give NumPy's values."""

import random

import numpy as np
import pytest

import fartensor as ft
from fartensor_conformance.oracle import assert_close
from fartensor_conformance.samples import SAMPLES
from fartensor_protos.ops import OPS, Kind
from tests.client.numpy.test_samples import calls
from tests.support.forking import ForkedServer
from tests.support.oracle import LARGE, OLD_NUMPY, assert_same, sample

REDUCTIONS = "sum sum mean min max all any count_nonzero var std argmax prod".split()  # noqa: SIM905
CHAINS = [
    lambda xp, x, y: x,
    lambda xp, x, y: x * y + 1,
    lambda xp, x, y: xp.where(x == y, x, y) * 2,
    lambda xp, x, y: x != y,
    lambda xp, x, y: xp.abs(x + y),
]
VIEWS = [lambda x: x, lambda x: x.T, lambda x: x[::-1], lambda x: x[..., ::2], lambda x: x[:, None]]


@pytest.fixture(
    params=[
        "eager_server",
        "compiling_server",
        pytest.param("fusing_gpu_server", marks=pytest.mark.gpu),
    ]
)
def eager(request):
    server, compiles = request.getfixturevalue(request.param), request.param == "compiling_server"
    before = compiles and server.compiled_uses()
    with server.connect() as session:
        yield session
    assert not compiles or server.compiled_uses() > before


def test_random_chains_that_end_in_a_reduction(eager):
    rng, on_gpu = random.Random(0), eager.devices()[0] != "cpu"
    for seed in range(12 if on_gpu else 250):
        shape = [rng.choice([1, 2, 3, 9, 23]) for _ in range(rng.randint(1, 3))]
        dtype = rng.choice(["int16", "uint8", "float32", "float64", "float64", "complex64"])
        name, chain, view = rng.choice(REDUCTIONS), rng.choice(CHAINS), rng.choice(VIEWS)
        x = sample(shape, dtype, seed)
        y = sample([rng.choice([1, n, n]) for n in view(x).shape], dtype, seed + 1)
        axes = tuple(rng.sample(range(y.ndim), rng.randint(1, y.ndim)))
        options = {"axis": axes[0] if name == "argmax" else axes, "keepdims": rng.random() < 0.5}
        values = chain(ft, view(ft.asarray(x)), ft.asarray(y))
        found = getattr(ft, name)(values, **options)
        expected = chain(np, view(x), y)
        if rng.random() < 0.7:
            values.free()
        else:
            assert_close(values.numpy(), expected, 2)
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(expected, **options)
        if np.isfinite(expected).all():
            assert_close(found.numpy(), expected, 8, f"{seed}: {name} of {shape} with {options}")


def test_a_chain_and_its_reduction_are_one_kernel_with_no_temporary(eager):
    x = ft.asarray(sample((40, 50), "int32"))
    before = eager.stats().kernels
    total = ft.sum((x - 3) ** 2, axis=1)
    assert eager.stats().kernels == before + 1
    assert_same(total, np.sum((x.numpy() - 3) ** 2, axis=1))


@pytest.mark.parametrize("op", [op for op in SAMPLES if OPS[op].kind is Kind.KERNEL])
def test_every_kernel_in_parts_and_whole(op, eager_server, unfused_server):
    results = []
    for server in (eager_server, unfused_server):
        with server.connect():
            dtypes = map(
                np.dtype, ["bool"] if op == "require" else ["int16", "float32", "complex128"]
            )
            results.append([x.numpy() for _, x in calls(op, dtypes)])
    assert results[0]
    for in_parts, whole in zip(*results, strict=True):
        assert_close(in_parts, whole, 8)


def test_a_part_that_fails_fails_its_op(eager_server):
    with eager_server.connect():
        matrices = ft.asarray(np.eye(2) * np.arange(9.0)[::-1, None, None])
        with pytest.raises(ft.LinAlgError):
            ft.linalg.inv(matrices)
        with pytest.raises(ft.OutOfRangeError):
            matrices[ft.arange(10)].numpy()


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1 << 22,), None),
        ((1 << 21, 2), 0),
        ((1 << 17, 32), 0),
        ((4, 1 << 20), 1),
        ((2, 1 << 21), 0),
    ],
)
def test_float32_sums_are_as_accurate_as_numpys_best(shape, axis, session):
    x = ft.full(shape, 0.1, ft.float32)
    exact = np.full(shape, np.float32(0.1), float).sum(axis)
    for total in (x.sum(axis), (x * 1).sum(axis)):
        np.testing.assert_allclose(total.numpy(), exact, rtol=1e-6 if OLD_NUMPY else 4e-7)


def test_a_sum_has_the_same_bits_on_any_threads_and_once_compiled(server):
    data, found = sample((LARGE // 100, 1000), "float64"), set()
    with ForkedServer("--threads", "5", "--no-jit") as other:
        for host, runs in ((server, 20), (other, 1)):
            with host.connect():
                x = ft.asarray(data)
                for _ in range(runs):
                    totals = ft.fetch((x * x + 1).sum(), ft.exp(x / 3).sum(axis=0))
                    found.add(b"".join(map(np.ndarray.tobytes, totals)))
    assert len(found) == 1


def test_a_result_takes_over_the_memory_of_an_operand_that_dies():
    size = 8 << 20
    with ForkedServer("--memory", "80MiB") as server, server.connect() as session:
        x = ft.ones(size)
        session.sync()
        x = x * 2 + 1
        assert (x.min().item(), session.stats().live_bytes) == (3, 8 * size)
        with pytest.raises(ft.OutOfMemoryError):
            (x * 2 + 1).numpy()


def test_a_reduction_with_a_large_result_needs_room_for_little_else():
    with ForkedServer("--memory", "60MiB", "--threads", "2") as server, server.connect():
        x = ft.ones((2, 4 << 20), ft.float32)
        x[1] = 4
        for name, expected in {"sum": 5, "mean": 2.5, "max": 4}.items():
            found = getattr(ft, name)(x, axis=0)
            assert (found.min().item(), found.max().item()) == (expected, expected)
            found.free()


def test_the_first_extreme_of_a_long_vector_is_found_and_so_is_a_nan(session):
    x = np.random.default_rng(0).integers(1000, size=1 << 20).astype(float)
    for _ in range(2):
        for view in (slice(None), slice(None, None, -3)):
            tensor = ft.asarray(x)[view]
            assert (tensor.argmax(), tensor.argmin()) == (x[view].argmax(), x[view].argmin())
        x[[400_002, 900_000]] = np.nan


def test_threads_that_get_no_part_are_not_charged_for():
    with ForkedServer("--memory", "80MiB", "--threads", "16") as server, server.connect():
        x = ft.arange(2 << 20)[::-1].reshape(2, -1).copy()
        assert ft.sort(x)[:, 0].tolist() == [1 << 20, 0]


@pytest.mark.parametrize("name", ["random", "standard_normal", "standard_exponential"])
@pytest.mark.parametrize("host", ["server", "eager_server"])
def test_a_long_draw_has_numpys_numbers_and_so_has_the_next(request, host, name):
    with request.getfixturevalue(host).connect():
        ours, theirs = ft.random.default_rng(5), np.random.default_rng(5)
        for shape in (7, 100, (30, 101), 400_001):
            # Each leaves half a word for later.
            assert_same(*[x.integers(9, size=3, dtype="int32") for x in (ours, theirs)])
            assert_same(*[getattr(x, name)(shape) for x in (ours, theirs)])
        assert_same(ours.random(3, "float32"), theirs.random(3, "float32"))


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.arange(-5, LARGE, 3),
        lambda xp: xp.arange(0.1, 90, 1e-4),
        lambda xp: xp.arange(1, 200, 1e-4, dtype="float32"),
        lambda xp: xp.linspace(-3, 0.7, LARGE),
        lambda xp: xp.linspace(1, 1e-3, LARGE, endpoint=False),
        lambda xp: xp.linspace(2, 2, LARGE),
        lambda xp: xp.flatnonzero(xp.arange(LARGE) % 1000 < 17),
        lambda xp: xp.flatnonzero((xp.arange(LARGE) % 3 > 0)[::-1]),
        lambda xp: xp.arange(1000 * 700).reshape(1000, 700)[:, xp.arange(900) * 7 % 700],
        lambda xp: xp.eye(9)[(i := xp.arange(LARGE)) % 9, i % 7 - 3],
    ],
)
def test_long_vectors_that_are_made_in_pieces(session, program):
    assert_same(program(ft), program(np))


def test_zeros_never_show_a_tensor_that_was_freed(session):
    for _ in range(3):
        x = ft.zeros(8 << 20)
        assert not x.any()
        x += 1
        session.sync()
        x.free()
