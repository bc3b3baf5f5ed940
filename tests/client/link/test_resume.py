"""A session outlives its connection."""

import threading

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos.v1 import service_pb2 as pb
from tests.support.forking import ForkedServer
from tests.support.relay import Relay
from tests.support.servers import eventually


@pytest.fixture
def relay(server):
    with Relay(server) as relay:
        yield relay


def test_a_cut_while_idle_is_mended_unasked(server, relay):
    with server.connect(url=relay.url, reconnect=60) as session:
        x = ft.ones(3)
        x += 1
        session.sync()
        relay.cut()
        eventually(lambda: session._link.reconnects == 1)
        assert (x.tolist(), session.stats().reconnects) == ([2, 2, 2], 1)


@pytest.mark.parametrize("size", [3, 30_000])
def test_an_answer_that_was_lost_is_the_one_that_comes_again(server, relay, size):
    """By then the tensor has been written and freed, and the failure counts as reported."""
    with server.connect(url=relay.url, reconnect=60) as session:
        x, pieces = ft.ones(size), []
        session.store["once"] = 1
        relay.deaf = True
        failed = x[ft.asarray([size])]
        read = session._link.request(pb.Request(read={"handle": x._storage.handle}), pieces.append)
        sync = session._link.request(pb.Request(sync={}))
        x += 1
        del x, failed
        delete = session._link.request(pb.Request(delete="once"))
        eventually(lambda: server.http.get("/v1/tensors/once").status_code == 404)
        relay.cut()
        errors = [ticket.wait().error.kind for ticket in (read, sync, delete)]
        assert errors == ["", "OutOfRangeError", ""]
        assert np.frombuffer(b"".join(pieces)).tolist() == [1] * size
        assert session.stats().live_bytes == 0


def test_a_download_goes_on_from_where_it_was_cut(server, relay):
    array = np.arange(2 << 20)
    with server.connect(url=relay.url, reconnect=60) as session:
        relay.budget = lambda: 3 << 20  # So no try could carry all of it, in either direction.
        relay.cut()
        assert np.array_equal(ft.asarray(array)[::-1].numpy(), array[::-1])
        assert session.stats().reconnects >= 10


def test_after_giving_up_it_tries_again_at_the_next_call(server, relay):
    with server.connect(url=relay.url, reconnect=0.2) as session:
        x = ft.ones(2)
        session.sync()
        relay.refusing = True
        relay.cut()
        for _ in range(2):
            x += 1
            with pytest.raises(ft.UnavailableError, match=r"0\.2 s of trying.*will try again"):
                session.store["late"] = x
        relay.refusing = False
        assert (x.tolist(), session.closed) == ([3, 3], False)
        assert session.store.pop("late", x).tolist() in ([2, 2], [3, 3])


def test_a_silent_link_is_noticed(server, relay, monkeypatch):
    monkeypatch.setattr("fartensor_protos.rpc.SILENCE_SECONDS", 2.0)
    with server.connect(url=relay.url, reconnect=60) as session:
        x = ft.ones(2)
        session.sync()
        relay.silence()
        x += 1
        assert (x.tolist(), session.stats().reconnects) == ([2, 2], 1)


def test_a_silent_client_loses_its_session_and_a_live_idle_one_does_not():
    with ForkedServer("--lease", "0.3") as server, Relay(server) as relay:
        idle = ft.ones(1, device=server.connect().devices()[0])
        vanishing = server.connect(url=relay.url, reconnect=60)
        x = ft.ones(1000)
        eventually(lambda: server.memory_used() == 8008)
        relay.silence()
        eventually(lambda: server.memory_used() == 8)
        relay.cut()
        with pytest.raises(ft.SessionLostError, match=r"the session's lease of 0\.3 s ran out"):
            x.numpy()
        assert (idle.item(), idle.device.session.stats().reconnects) == (1, 0)
        with ft.connect(relay.url, server.token, reconnect=60) as fresh:
            assert fresh is not vanishing


def test_closing_ends_a_wait_for_the_connection(server, relay):
    with server.connect(url=relay.url, reconnect=600) as session:
        relay.refusing = True
        relay.cut()
        threading.Timer(0.1, session.close).start()
        with pytest.raises(ft.HandleError, match="session is closed"):
            session.sync()


def test_connecting_waits_for_a_busy_server(monkeypatch):
    monkeypatch.setattr("fartensor._link.transport._OPEN_SECONDS", 0.1)
    patch = """
import time
from fartensor_server.sessions.registry import Sessions
open = Sessions.open
Sessions.open = lambda *arguments: time.sleep(0.3) or open(*arguments)
"""
    with ForkedServer(patch=patch) as busy:
        assert busy.connect(reconnect=float("inf")).user == "owner"
