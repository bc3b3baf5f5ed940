"""A session on the server's own machine has its stream on a Unix socket."""

import os
import random
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fartensor as ft
from fartensor._link import nearby
from fartensor_protos import local
from tests.support.forking import ForkedServer
from tests.support.oracle import needs_compiled
from tests.support.relay import Relay
from tests.support.servers import clean_environment, eventually

pytestmark = [
    needs_compiled,
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has abstract sockets"),
]


@pytest.fixture
def sockets(monkeypatch):
    """Those that sessions have connected, in order."""
    made, connect = [], nearby.connect

    def noting(opened):
        made.extend(filter(None, [connection := connect(opened)]))
        return connection

    monkeypatch.setattr(nearby, "connect", noting)
    return made


def knock(session, key):
    """What the server answers before it hangs up, or has answered in full."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(30)
        connection.connect(local.address(session._link.opened.local.name))
        connection.sendall(key)
        return connection.recv(local.PROOF_BYTES)


def test_it_is_used_unless_that_is_declined_or_something_stands_between(server, sockets):
    with Relay(server) as relay:
        for options, count in ({"by_grpc": True}, 0), ({"url": relay.url}, 0), ({}, 1):
            with server.connect(**options):
                assert (ft.arange(3) + 1).tolist() == [1, 2, 3]
            assert len(sockets) == count


def test_grpc_carries_the_stream_if_the_other_end_cannot_prove_itself(sockets):
    patch = """
from fartensor_server.doors.grpc.local_socket import LocalSocket
serve = LocalSocket._serve
LocalSocket._serve = lambda self, connection, session, answer: connection.sendall(answer[::-1])
"""
    with ForkedServer(patch=patch) as server, server.connect():
        assert (ft.arange(3) + 1).tolist() == [1, 2, 3]
    assert not sockets


def test_only_the_key_that_was_offered_opens_a_session(server):
    with server.connect() as other, server.connect() as session:
        x, key = ft.ones(2), session._link.opened.local.key
        session.sync()
        theirs = other._link.opened.session.encode()
        for wrong in (key[:-1], key[: local.PROOF_BYTES] + theirs, theirs, b"\xff" * 100):
            assert knock(session, wrong) == b""
        assert (x.tolist(), session.stats().reconnects, other.stats().reconnects) == ([1, 1], 0, 0)
    assert knock(session, key) == b""


def test_connections_that_say_nothing_keep_nobody_out(server, sockets):
    with server.connect() as first:
        idle = [socket.socket(socket.AF_UNIX) for _ in range(100)]
        for connection in idle:
            connection.connect(local.address(first._link.opened.local.name))
        with server.connect():
            assert ft.ones(1).item() == 1
        assert (len(sockets), idle[0].recv(1)) == (2, b"")
        for connection in idle:
            connection.close()


def test_every_op_runs_once_however_often_it_is_cut(server, sockets):
    rng, data = random.Random(0), np.arange(1 << 19)
    with server.connect(reconnect=60) as session:
        total, expected = ft.zeros(1 << 19, int), 0
        session.sync()
        for turn in range(15):
            cut = threading.Timer(rng.random() / 200, sockets[-1].shutdown, [socket.SHUT_RDWR])
            cut.start()
            for _ in range(3):
                total += ft.asarray(data)
                total[0] += 1
                expected += 1
                assert np.array_equal(total.numpy()[1:], expected * data[1:])
            cut.join()
            eventually(lambda turn=turn: len(sockets) == turn + 2)
        assert (total[0].item(), session.stats().reconnects) == (expected, 15)


def test_threads_get_their_own_answers(session):
    def count(size):
        x = ft.zeros(size, int, device=session.devices()[0])
        return all((x := x + size).numpy()[-1] == size * turn for turn in range(1, 100))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(count, [1, 2, 3, 700, 9000, 200_000]))


def test_a_signals_handler_may_read_within_a_wait(session):
    x, seen = ft.zeros(5000), []

    def read(*_):
        seen.append((ft.full(5000, len(seen)) + 1).numpy()[-1])
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)

    previous = signal.signal(signal.SIGVTALRM, read)
    try:
        read()
        while len(seen) < 30:
            before = x.numpy()[0]
            x += 1
            assert x.numpy()[-1] == before + 1
    finally:
        signal.signal(signal.SIGVTALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert seen == list(range(1, len(seen) + 1))


def test_it_may_read_twice_while_the_server_is_at_work(session):
    x, seen = ft.ones(2 * 10**6), []

    def read(*_):
        session.cancel()
        seen.extend([(x + 1).numpy()[0], (x + 2).numpy()[0]])

    previous = signal.signal(signal.SIGUSR1, read)
    try:
        session.sync()
        endless = ft.convolve(x, x)
        threading.Timer(0.002, os.kill, [os.getpid(), signal.SIGUSR1]).start()
        with pytest.raises(ft.CancelledError):
            endless.numpy()
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert seen == [2, 3]


def test_a_suspended_server_is_noticed_and_a_busy_one_is_waited_for(monkeypatch, sockets):
    monkeypatch.setattr("fartensor_protos.rpc.SILENCE_SECONDS", 2.0)
    monkeypatch.setattr("fartensor._link.transport._BRIEF_SECONDS", 0.5)
    with ForkedServer() as server, server.connect(reconnect=1) as session:
        x = ft.ones(2 * 10**6)
        threading.Timer(2.5, session.cancel).start()
        with pytest.raises(ft.CancelledError):
            ft.convolve(x, x).numpy()
        assert len(sockets) == 1
        os.kill(server.process.pid, signal.SIGSTOP)
        try:
            x += 1
            with pytest.raises(ft.UnavailableError):
                x[:9].numpy()
        finally:
            os.kill(server.process.pid, signal.SIGCONT)
        assert (x[:2].tolist(), len(sockets)) == ([2, 2], 2)


def test_a_client_that_is_killed_at_work_loses_its_session_though_its_child_lives():
    program = """
import os, sys, fartensor as ft
x = ft.ones(2 * 10**6)
x.device.session.sync()
if not os.fork():
    print("forked", flush=True)
    os._exit(len(sys.stdin.read()))
ft.convolve(x, x).numpy()
"""
    with ForkedServer("--lease", "0.2") as server:
        env = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", program], env=env, **pipes) as client:
            assert client.stdout.readline() == b"forked\n"
            eventually(lambda: server.memory_used() > 32 * 10**6)
            client.kill()
            eventually(lambda: server.memory_used() == 0)


def test_sessions_leave_no_descriptors_behind(server):
    def count():
        return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in ("self", server.process.pid))

    before = count()
    for _ in range(30):
        with server.connect():
            ft.ones(1).item()
    eventually(lambda: count() < before + 20)


def test_a_low_soft_limit_of_descriptors_does_not_limit_the_sessions(sockets):
    patch = """
from resource import RLIMIT_NOFILE, getrlimit, setrlimit
setrlimit(RLIMIT_NOFILE, (64, getrlimit(RLIMIT_NOFILE)[1]))
"""
    with ForkedServer(patch=patch) as server:
        for _ in range(40):
            server.connect().sync()
    assert len(sockets) == 40
