"""`fartensor serve` as a process, and its HTTP routes."""

import re
import signal
import subprocess
import sys

import psutil
import pytest

import fartensor as ft
from fartensor_server.devices import Devices
from fartensor_server.sessions import Sessions
from fartensor_server.store import Store
from tests.support.servers import Server, clean_environment, eventually, refused


def test_the_ready_line_and_the_default_limit(server, session):
    pattern = r"fartensor ready grpc://127\.0\.0\.1:\d+ http://127\.0\.0\.1:\d+\n"
    assert re.fullmatch(pattern, server.ready_line)
    assert 0 < session.devices()[0].memory_limit < psutil.virtual_memory().total
    assert server.token not in server.log()


def test_probes_need_no_token(server):
    for path in ("/healthz", "/readyz"):
        assert server.get(path)[:2] == (200, {"status": "ok"})
        assert server.get(path, method="HEAD")[:2] == (200, None)


def test_devices(small_server, small_session):
    x = ft.ones(1000)
    small_session.sync()
    status, body, _ = small_server.get("/v1/devices", small_server.token)
    (device,) = body["devices"]
    assert (status, device["name"]) == (200, "cpu")
    assert (device["memory_limit"], device["memory_used"]) == (64 << 20, x.nbytes)


@pytest.mark.parametrize(
    ("path", "token", "method", "status", "title"),
    [
        ("/v1/devices", None, "GET", 401, "AuthError"),
        ("/v1/devices", "wrong é", "GET", 401, "AuthError"),
        ("/nowhere", None, "GET", 404, "NotFoundError"),
        ("/healthz", None, "POST", 405, "ProtocolError"),
    ],
)
def test_errors_are_problem_documents(server, path, token, method, status, title):
    got, body, headers = server.get(path, token, method)
    assert (got, body["status"], body["title"]) == (status, status, title)
    assert headers["Content-Type"] == "application/problem+json"
    assert headers["WWW-Authenticate"] == ("Bearer" if status == 401 else None)


def test_with_no_token_it_makes_one_and_shows_it():
    with Server(token=None) as server:
        assert server.get("/v1/devices")[0] == 401
        token = re.search(r"clients need this one: (\S+)", server.log())[1]
        assert server.get("/v1/devices", token)[0] == 200


def test_the_token_can_come_from_a_file(tmp_path):
    (tmp_path / "token").write_text("from-a-file\n")
    with Server(token=None, env={"FARTENSOR_TOKEN_FILE": str(tmp_path / "token")}) as server:
        assert [server.get("/v1/devices", t)[0] for t in ("from-a-file", "other")] == [200, 401]
        assert "from-a-file" not in server.log()


def test_flags_are_variables_too():
    env = {"FARTENSOR_NO_AUTH": "1", "FARTENSOR_MEMORY": "1KiB", "FARTENSOR_THREADS": "1"}
    with Server(token=None, env=env) as server, server.connect() as session:
        (device,) = session.devices()
        assert device.memory_limit == 1024
        assert device.description.endswith("1 thread")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--no-auth", "--host", "0.0.0.0"], "--no-auth needs a loopback --host"),
        (["--no-auth", "--token", "t"], "only one of --token"),
        (["--token", "t", "--token-file", "f"], "only one of --token"),
        (["--token-file", "absent"], "cannot read a token from 'absent': No such file"),
        (["--token", " "], "printable ASCII"),
        (["--memory", "0"], "--memory must be more than 0"),
        (["--lease", "nan"], "--lease must be more than 0"),
    ],
)
def test_bad_flags(flags, message):
    status, errors = refused(*flags)
    assert status == 2
    assert message in errors


def test_a_port_in_use_is_named(server):
    for flag, url in (("--port", server.url), ("--http-port", server.http_url)):
        port = url.rpartition(":")[2]
        status, errors = refused(flag, port)
        assert status == 1
        assert re.search(f":{port}: Address already in use; check --host and {flag}", errors)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly_with_work_queued(stop):
    with Server() as server:
        session = server.connect()
        x = ft.eye(700)
        session.sync()
        for _ in range(20_000):
            x = x @ x
        server.process.send_signal(stop)
        assert server.process.wait() == 0
        with pytest.raises(ConnectionError, match=server.address):
            x.numpy()
        assert server.process.stdout.read() == ""
        assert server.log().endswith("stopped\n")


def test_a_killed_clients_memory_comes_back_when_its_lease_ends():
    source = "import fartensor as ft; x = ft.ones(1000); print(x[0], flush=True); input()"
    with Server("--lease", "0.3") as server:
        env = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", source], env=env, **pipes) as client:
            assert client.stdout.readline() == b"1.0\n"
            assert server.memory_used() >= 8000
            client.kill()
        eventually(lambda: server.memory_used() == 0)


def test_a_client_that_exits_frees_its_memory_at_once(small_server):
    source = "import fartensor as ft; x = ft.ones(1000); print(x[0])"
    env = clean_environment(FARTENSOR_URL=small_server.url, FARTENSOR_TOKEN=small_server.token)
    done = subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, check=True)
    assert (done.stdout, done.stderr, small_server.memory_used()) == (b"1.0\n", b"", 0)


def test_sessions_are_limited_and_belong_to_their_owner(monkeypatch):
    monkeypatch.setattr("fartensor_protos.limits.MAX_SESSIONS", 1)
    sessions = Sessions(Devices([]), Store(Devices([]), lease=1), lease=1, fusion=True)
    session = sessions.open("alice")
    with pytest.raises(ft.LimitError, match="limit of 1 sessions"):
        sessions.open("bob")
    with pytest.raises(ft.SessionLostError):
        sessions.close(session.id, "bob")
    sessions.close(session.id, "alice")
    assert sessions.open("bob").id != session.id
