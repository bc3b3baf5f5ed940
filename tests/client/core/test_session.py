import asyncio
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.oracle import LARGE
from tests.support.servers import eventually


def current():
    return ft.zeros(0).device.session


def test_a_thousand_ops_take_one_round_trip(session):
    x = ft.zeros(3)
    for _ in range(1000):
        x = x + 1
    assert x.tolist() == [1000] * 3
    stats = session.stats()
    assert (stats.round_trips, stats.ops, stats.kernels, stats.live_tensors) == (1, 1001, 1000, 1)
    assert 0 < stats.bytes_received < 100 < stats.bytes_sent < 30_000
    assert dict(stats)["live_bytes"] == 24


@pytest.mark.parametrize("size", [1000, LARGE])
def test_work_and_frees_start_without_anyone_asking(small_server, small_session, size):
    eventually(lambda: small_session._link.tape.asleep)
    x = ft.ones(size) * 2
    eventually(lambda: small_server.memory_used() == 8 * size and small_session._link.tape.asleep)
    del x
    eventually(lambda: small_server.memory_used() == 0)


def test_closing_frees_everything(small_server, small_session):
    x = ft.ones(1000)
    small_session.sync()
    pending = ft.ones(LARGE) + 1
    small_session.close()
    small_session.close()
    assert small_server.memory_used() == 0
    for use in (x.numpy, lambda: pending + 1, lambda: x[0], small_session.sync):
        with pytest.raises(ft.HandleError, match="session is closed"):
            use()


def test_connecting_again_returns_the_live_session(server):
    first = ft.connect(server.url, server.token, device="cpu")
    assert ft.connect(server.address, token=server.token, device="cpu") is first
    second = ft.connect(server.url, server.token, device="cpu", new=True)
    assert second is not first
    assert current() is second
    second.close()
    assert current() is first
    with ft.connect(server.url, server.token, device="cpu") as same:
        assert same is first
    assert not first.closed
    first.close()
    with ft.connect(server.url, server.token, device="cpu") as third:
        assert third is not first
    assert third.closed


def test_a_with_block_leaves_open_a_session_that_was_in_use(server):
    session = server.connect()
    x = ft.ones(1)
    with session:
        x += 1
    assert x.item() == 2
    session.close()


def test_a_with_block_pins_its_own_thread(server):
    with server.connect() as pinned, ThreadPoolExecutor(1) as pool:
        default = server.connect()
        assert current() is pinned
        assert pool.submit(current).result() is default
        with server.connect() as inner:
            assert current() is inner
        assert current() is pinned
    assert current() is default
    default.close()


def test_ops_follow_their_operands_and_sessions_do_not_mix(server, session):
    x = ft.ones(2)
    with server.connect() as other:
        y = ft.ones(2)
        assert (x + np.ones(2)).device.session is session
        assert ft.zeros_like(x).device.session is session
        assert ft.arange(2, device=x.device).device.session is session
        assert x.device != y.device
        with pytest.raises(ft.DeviceError, match="add: the tensors belong to different sessions"):
            x + y
        with pytest.raises(ft.DeviceError, match="different sessions"):
            ft.asarray(x, device=other.devices()[0])


def test_the_environment_gives_the_address_and_token(server, monkeypatch):
    monkeypatch.setenv("FARTENSOR_URL", server.url)
    monkeypatch.setenv("FARTENSOR_TOKEN", server.token + "\n")
    with ft.connect() as session:
        assert session.url == server.url
        assert ft.ones(1).item() == 1


@pytest.mark.parametrize(
    ("token", "message"),
    [("wrong", "token is wrong"), (None, "needs a token"), ("é", "ASCII"), (7, "ASCII")],
)
def test_a_bad_token_says_so(server, token, message):
    with pytest.raises(ft.AuthError, match=message):
        ft.connect(server.url, token)


def test_a_bad_address_says_so(server):
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        for port, reason in (
            (closed.getsockname()[1], "refused"),
            (silent.getsockname()[1], "no answer in 6 s"),
            (server.http_url.rpartition(":")[2], ""),
        ):
            with pytest.raises(ft.UnavailableError, match=f"grpc://127.0.0.1:{port}: .*{reason}"):
                ft.connect(f"grpc://127.0.0.1:{port}", server.token)
    with pytest.raises(ft.ArgumentError, match="must start with grpc://"):
        ft.connect(server.http_url)
    for url in ("grpc://", "grpc://127.0.0.1:port", "grpc://127.0.0.1:99999", 7460):
        with pytest.raises(ft.ArgumentError, match="is not an address like"):
            ft.connect(url)
    with pytest.raises(ft.DeviceError, match="no device 'cuda'; it has cpu"):
        ft.connect(server.url, server.token, device="cuda")


def test_loopback_ignores_a_proxy(server, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        with server.connect():
            assert ft.ones(1).item() == 1


@pytest.mark.parametrize(("protocol", "behind"), [(1, "client"), (99, "server")])
def test_another_protocol_is_told_both_versions_and_which_to_upgrade(
    protocol, behind, server, monkeypatch
):
    monkeypatch.setattr("fartensor._link.transport.PROTOCOL", protocol)
    monkeypatch.setattr("fartensor._link.transport.VERSION", "9.9")
    told = rf"'9\.9'.*server \(fartensor {ft.__version__}\).*; upgrade the {behind}$"
    with pytest.raises(ft.ProtocolError, match=told):
        server.connect()


def test_an_op_that_the_device_lacks_raises_at_the_call():
    lacking = "from fartensor_backends.cpu import CpuBackend; CpuBackend.ops -= {'tanh'}"
    with ForkedServer(patch=lacking) as server, server.connect():
        with pytest.raises(ft.UnsupportedError, match=r"tanh: device cpu does not have"):
            ft.tanh(ft.ones(2))
        assert ft.sqrt(ft.ones(1)).item() == 1


def test_it_works_inside_an_asyncio_loop(server):
    async def main():
        with server.connect():
            return (ft.arange(3) * 2).tolist()

    assert asyncio.run(main()) == [0, 2, 4]


def test_threads_share_a_session(session):
    def work(start):
        x = ft.full(3, start, device=session.devices()[0])
        for step in range(1, 3001):
            x = x + 1
            assert step % 500 or x.tolist() == [start + step] * 3
        return x[0].item()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == list(range(3000, 3006))


@pytest.mark.parametrize("activity", ["download", "upload", "record"])
def test_ctrl_c_leaves_the_session_whole(session, activity):
    array = np.arange(4 << 20)
    x = ft.asarray(array)
    action = {"download": x.numpy, "upload": lambda: ft.asarray(array), "record": lambda: x[:2] * 2}

    def until_interrupted(delay):
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        while True:
            action[activity]()
            # An interrupt that lands in a finalizer is swallowed by Python, so send another.
            if swallowed:
                swallowed.clear()
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()

    swallowed = []
    hook, sys.unraisablehook = sys.unraisablehook, swallowed.append
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for attempt in range(12):
            with pytest.raises(KeyboardInterrupt):
                until_interrupted(0.02 + attempt * 0.003)
            assert (x[attempt] + 1).item() == attempt + 1
            with suppress(ft.CancelledError):  # It may have been waiting for the server.
                session.sync()
    finally:
        sys.unraisablehook = hook
        signal.signal(signal.SIGINT, handler)
    assert np.array_equal(x.numpy(), array)


def test_after_a_restart_old_tensors_do_not_touch_the_new_server():
    with ForkedServer() as first:
        old_session = first.connect()
        old = [ft.ones(2) for _ in range(3)]
        old_session.sync()
        first.process.kill()
        first.process.wait()
        with ForkedServer("--port", str(first.port)) as second:
            with pytest.raises(ft.SessionLostError, match=f"{first.url}: the server has restarted"):
                old[0].numpy()
            with pytest.raises(ft.SessionLostError):
                ft.ones(2)  # Not quietly somewhere else.
            with ft.connect(second.url, second.token, reconnect=0) as session:
                new = [ft.full(2, 5) for _ in range(3)]
                old.clear()
                old_session.close()
                assert [x.tolist() for x in new] == [[5, 5]] * 3
                assert session.stats().live_tensors == 3
