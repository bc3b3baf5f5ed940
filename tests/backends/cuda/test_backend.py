"""The CUDA backend's streams, memory and kernels. Tests that are not marked need the stand-in."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import fartensor as ft
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.v1 import service_pb2 as pb
from tests.support.oracle import assert_same, sample
from tests.support.servers import eventually
from tests.support.thorough import quick_for

FUSED = (1 << 20) + 3
"""Enough elements to be fused, with some left over after the last whole pack."""


@pytest.mark.gpu
def test_the_first_gpu_is_the_default_device(gpu_session):
    first, *_, last = gpu_session.devices()
    assert (first, last) == ("cuda:0", "cpu")
    assert ft.ones(1).device is ft.ones(1, device="cuda").device is first
    assert "CuPy" in first.description
    assert 0 < first.memory_limit < first.memory_total
    with pytest.raises(ft.DeviceError, match=r"no device 'cuda:99'; it has cuda:0, .*cpu$"):
        ft.ones(1, device="cuda:99")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "dtype", quick_for(["float32", "int8"], ["float16", "bfloat16", "float32", "float64", "int8"])
)
def test_a_formula_is_one_kernel_with_numpys_result_to_the_last_bit(gpu_session, dtype):
    dtype = DTYPES[dtype]

    def formula(x, y):
        three, two = x.dtype.type(3), x.dtype.type(2)
        return ((x * three + y) * x - two) * y + abs(x)

    a, b = sample(FUSED, dtype), sample(FUSED, dtype, seed=1)
    x, y = ft.asarray(a), ft.asarray(b)
    for view in (slice(None), slice(1, None), slice(None, None, -1)):
        before = gpu_session.stats()
        result = formula(x[view], y[view])
        after = gpu_session.stats()
        assert after.kernels - before.kernels == 1
        assert after.live_bytes - before.live_bytes == result.nbytes
        assert_same(result, formula(a[view], b[view]))
        del result


@pytest.mark.gpu
def test_a_program_with_more_arguments_than_a_launch_takes(gpu_session):
    shape = (2,) * 20
    x = ft.asarray(np.arange(1 << 20, dtype="int32").reshape(shape))
    total = x
    for k in range(40):
        total = total + k
    assert_same(total, np.arange(1 << 20, dtype="int32").reshape(shape) + 780)


@pytest.mark.gpu
def test_long_sums_are_accurate_and_halves_add_up_in_float32(gpu_session):
    x = sample((300_000, 2), "float32") + 7
    exact = x.astype("float64")
    for name in ("sum", "mean", "std"):
        for axis in (None, 0):
            expected = getattr(exact, name)(axis).astype("float32")
            assert_same(getattr(ft.asarray(x), name)(axis), expected, rtol=5e-7)
    for half in (ft.float16, ft.bfloat16):
        ones = ft.ones((2, 4096), half)
        assert ones.sum(1).tolist() == (ones @ ones[0]).tolist() == [4096] * 2
        assert (ones @ ones.T).tolist() == [[4096] * 2] * 2


@pytest.mark.gpu
def test_running_out_of_memory_is_recoverable(start_gpu_server):
    with start_gpu_server("--memory", "32MiB") as server, server.connect() as session:
        x = ft.zeros(20 << 20, "int8")
        with pytest.raises(ft.OutOfMemoryError, match="needs 20 MiB, but cuda:0 has 20 MiB in use"):
            (x + 1).numpy()
        del x
        session.sync()
        # The pool still holds what this session freed, and has to give it up for another's sake.
        with server.connect():
            full = ft.zeros((2, 16 << 20), "int8")
            assert not full[:, ::7].numpy().any()


@pytest.mark.gpu
def test_a_small_tensor_does_not_keep_a_large_freed_block(start_gpu_server):
    with start_gpu_server("--memory", "32MiB") as server, server.connect():
        kept = []
        for mebibytes in (20, 21, 30):
            assert ft.zeros(mebibytes << 20, bool)[-1:].tolist() == [False]
            kept.append(ft.zeros(70_000, bool))


def test_a_card_that_has_less_than_the_limit(standin):
    with standin("--memory", "1GiB", STANDIN_MEMORY=str(8 << 20)) as server, server.connect():
        for mebibytes in (5, 6):
            assert ft.zeros(mebibytes << 20, bool)[-1:].tolist() == [False]
        with pytest.raises(ft.OutOfMemoryError, match="the device has no room left"):
            ft.zeros(9 << 20, bool).numpy()


@pytest.mark.gpu
def test_zeros_and_infinities_have_numpys_signs(gpu_session):
    assert not ft.signbit(ft.sum(np.array([-0.0])))
    assert ft.signbit(ft.cumsum(np.full(200, -0.0))).all()
    for dtype in ("float32", "float64"):
        x = np.array([-np.inf, -0.0, 4], dtype)
        assert repr((ft.asarray(x) ** 0.5).tolist()) == "[nan, -0.0, 2.0]"
        assert repr((ft.asarray(x) ** ft.full(3, 0.5, dtype)).tolist()) == "[inf, 0.0, 2.0]"


def test_what_the_pool_refuses_is_out_of_memory_too(standin):
    with standin("--memory", "2KiB") as server, server.connect() as session:
        held = [ft.zeros(1) for _ in range(4)]  # The pool rounds each up to 512 bytes.
        with pytest.raises(ft.OutOfMemoryError, match="the device has no room left"):
            ft.zeros(1).numpy()
        assert session.stats().live_bytes == 32
        held.pop()
        assert ft.zeros(1).item() == 0


@pytest.mark.gpu
def test_a_copy_between_gpus_waits_for_its_source_and_its_source_for_it(gpu_session):
    if len(gpu_session.devices()) < 3:
        pytest.skip("the host has one GPU")
    array = sample(100_000, "int32")
    x = ft.asarray(array) + 1
    for turn in range(6):
        moved = x.to(f"cuda:{(turn + 1) % 2}")
        x.zero_()
        x = moved + 1
    assert gpu_session.stats().round_trips == 0
    assert_same(x, array + 7)


def test_a_session_that_waits_for_its_gpu_holds_up_no_other(standin):
    with standin() as server, server.connect(), ThreadPoolExecutor(1) as pool:
        (server.control / "hold").touch()
        try:
            slow = pool.submit((ft.eye(99) @ ft.eye(99))[:2, :2].tolist)
            eventually((server.control / "held").exists)
            other = server.connect().devices()[0]
            assert (ft.asarray([1, 2], device=other) * 2).tolist() == [2, 4]
            other.session.sync()
            # With no timeout: a session's own `close` would give up waiting, and hide that.
            transport = other.session._link
            close = pb.CloseRequest(session=transport.opened.session)
            with transport._endpoint.channel() as channel:
                transport._call(channel, "Close", close, None)
            assert server.get("/healthz")[0] == 200
            assert not slow.done()
        finally:
            (server.control / "hold").unlink()
        assert slow.result() == [[1, 0], [0, 1]]


def test_kernels_are_cached_by_structure_and_dtypes(standin):
    with standin() as server, server.connect() as session:
        loads = []
        for size, scale, dtype in [(0, 2, "f4"), (5, 3, "f4"), (9, -1, "f4"), (0, 2, "f8")]:
            x = ft.zeros(FUSED + size, dtype)
            assert ((x + 1) * scale)[-1:].tolist() == [scale]
            session.sync()
            loads.append(len(server.kernels_loaded()))
        assert np.diff(loads).tolist() == [0, 0, 1]


def test_the_cache_is_bounded_and_drops_no_kernel_that_is_queued(standin):
    patch = "from fartensor_protos import limits; limits.MAX_CACHED_KERNELS = 2"
    with standin("--no-fusion", patch=patch) as server, server.connect():
        x, before = ft.asarray([2.0]), len(server.kernels_loaded())
        for turn in (1, 2):
            assert ((-(x + 1) * x) / x).tolist() == [-3]
            assert len(server.kernels_loaded()) - before == 4 * turn


def test_a_dead_context_fails_the_probes_and_the_cpu_goes_on(standin):
    with standin() as server, server.connect() as session:
        x = ft.asarray([1.0, 2.0])
        assert x.tolist() == [1, 2]
        (server.control / "fault").touch()
        eventually(lambda: server.get("/healthz")[0] == 503)
        assert "cuda:0 has failed" in server.get("/readyz")[1]["detail"]
        with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
            check = health_pb2_grpc.HealthStub(channel).Check
            down = health_pb2.HealthCheckResponse.NOT_SERVING
            eventually(lambda: check(health_pb2.HealthCheckRequest()).status == down)
        for use in (x.numpy, lambda: (x + 1).numpy(), session.sync):
            with pytest.raises(ft.InternalError, match="the GPU reported cudaErrorIllegalAddress"):
                use()
        assert ft.ones(2, device="cpu").sum().item() == 2
        session.close()
        server.process.terminate()
        assert server.process.wait() == 0
        assert "Traceback" not in server.log()
