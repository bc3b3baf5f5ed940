"""Work that would go on for minutes stops when nobody wants it, and its memory comes back."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import fartensor as ft
from fartensor._core import recorder
from fartensor_backends.cpu.kernels.table import UNLOCKED
from tests.support.endless import ENDLESS, STEPS
from tests.support.forking import ForkedServer
from tests.support.rest import refusal, strict
from tests.support.servers import eventually
from tests.support.team import Team, noticed

pytestmark = pytest.mark.skipif(not UNLOCKED, reason="without it, a convolution is one NumPy call")


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with Team(tmp_path_factory.mktemp("team"), "--threads", "1") as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture
def user(team):
    team.add(name := f"user{len(team.tokens)}")
    noticed()
    yield name
    eventually(lambda: not listed(team))
    assert team.memory_used() == 0


def listed(server):
    return strict(server.http.get("/v1/status"))["sessions"]


def at_work(server, op="convolve"):
    eventually(lambda: [x["running"] for x in listed(server)] == [op])
    return listed(server)[0]


@pytest.mark.parametrize("mistake", ENDLESS)
def test_a_cancel_stops_it_and_the_session_goes_on(team, user, mistake):
    with team.session_of(user) as session:
        kept, result = ft.arange(3), ENDLESS[mistake]()
        process = psutil.Process(team.process.pid)
        began = process.cpu_times().user
        eventually(lambda: process.cpu_times().user > began + 0.25)
        session.cancel()
        with pytest.raises(ft.CancelledError):
            result.numpy()
        assert (kept + 1).tolist() == [1, 2, 3]


@pytest.mark.parametrize("how", ["closed", "ended", "revoked"])
def test_so_does_the_end_of_its_session(team, user, how):
    session = team.session_of(user)
    result = ENDLESS["a convolution with itself"]()
    number = at_work(team)["number"]
    if how == "closed":
        session.close()
    elif how == "ended":
        assert team.http.delete(f"/v1/sessions/{number}").status_code == 204
    else:
        team.revoke(user)
    with pytest.raises((ft.HandleError, ft.SessionLostError, ft.AuthError), match=how):
        result.numpy()


def test_a_request_is_listed_and_stops_when_its_caller_has_gone(team, user):
    body = json.dumps({"steps": STEPS, "outputs": {"y": "y"}})
    head = ["POST /v1/run HTTP/1.1", "Host: x", f"Authorization: Bearer {team.tokens[user]}"]
    with socket.create_connection(("127.0.0.1", team.http.base_url.port)) as connection:
        connection.sendall("\r\n".join([*head, f"Content-Length: {len(body)}", "", body]).encode())
        shown = at_work(team)
        assert (shown["user"], shown["request"], shown["nbytes"] > 10**7) == (
            user,
            "POST /v1/run",
            True,
        )
    eventually(lambda: not listed(team))
    assert team.request(user, "GET", "/v1/tensors/y").status_code == 404


@pytest.mark.parametrize(
    ("how", "answer"),
    [
        ("ended", "409 SessionLostError: the request was ended by root"),
        ("revoked", "401 AuthError: the token has been revoked"),
    ],
)
def test_a_request_can_be_ended_or_revoked(team, user, how, answer):
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(team.request, user, "POST", "/v1/run", json={"steps": STEPS})
        number = at_work(team)["number"]
        team.revoke(user) if how == "revoked" else team.http.delete(f"/v1/sessions/{number}")
        assert refusal(asked.result()) == answer


STUCK = """
import os, time, numpy as np
def inv(x, real=np.linalg.inv):
    while os.path.exists(os.environ["GATE"]):
        time.sleep(0.002)
    return real(x)
np.linalg.inv = inv
"""


def test_a_factorisation_stays_listed_and_keeps_only_what_it_uses(tmp_path):
    (gate := tmp_path / "gate").touch()
    with ForkedServer(patch=STUCK, env={"GATE": str(gate)}) as server:
        session = server.connect()
        other, matrix = ft.ones(10**7), ft.eye(300)
        session.sync()
        other[0] = 2
        small, inverse = other[:1000] + 1, recorder.apply("linalg.inv", (matrix,))  # With no wait.
        waiting = other + 1
        number = at_work(server, "linalg.inv")["number"]
        busy = server.memory_used()
        server.http.delete(f"/v1/sessions/{number}")
        eventually(lambda: server.memory_used() == busy - other.nbytes - small.nbytes)
        (shown,) = listed(server)
        assert (shown["ending"], shown["connected"], shown["running"]) == (
            True,
            False,
            "linalg.inv",
        )
        gate.unlink()
        eventually(lambda: not listed(server))
        assert (server.memory_used(), "Traceback" in server.log()) == (0, False)
        del inverse, waiting
