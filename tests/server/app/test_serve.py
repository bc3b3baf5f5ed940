"""`fartensor serve` as a process, and its HTTP routes."""

import json
import platform
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path

import httpx
import psutil
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer, refused
from tests.support.servers import Server, clean_environment, eventually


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
        assert ", 1 thread" in device.description


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--no-auth", "--host", "0.0.0.0"], "--no-auth needs a loopback --host"),
        (["--no-auth", "--token", "t"], "only one of --token"),
        (["--token", "t", "--token-file", "f"], "only one of --token"),
        (["--token-file", "absent"], "cannot read a token from 'absent': No such file"),
        (["--token", " "], "printable ASCII"),
        (["--data-dir", "d", "--no-persist"], "only one of --data-dir and --no-persist"),
        (["--plaintext", "--tls-cert", "c", "--tls-key", "k"], "only one of --plaintext"),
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


def test_sigterm_refuses_new_work_and_finishes_writes_to_the_store(tmp_path):
    """Both writes are held up in `fsync` until the server has been seen to refuse."""
    gate, data = tmp_path / "gate", str(tmp_path / "data")
    patch = f"""
import os, time
def fsync(descriptor, real=os.fsync):
    while os.path.exists({str(gate)!r}):
        time.sleep(0.01)
    real(descriptor)
os.fsync = fsync
"""
    with Server("--data-dir", data, patch=patch) as server, ThreadPoolExecutor(2) as pool:
        writer, other, http = server.connect(), server.connect(), server.http
        gate.touch()
        stored = pool.submit(writer.store.update, a=[1])
        put = pool.submit(http.put, "/v1/tensors/b", json=[2])
        eventually(lambda: len(list((tmp_path / "data/drafts").iterdir())) == 2)
        server.process.terminate()
        eventually(lambda: server.get("/readyz")[0] == 503)
        assert (server.get("/healthz")[0], http.get("/v1/tensors").status_code) == (200, 503)
        for refused_work in (other.sync, server.connect):
            with pytest.raises(ft.UnavailableError, match="shutting down"):
                refused_work()
        gate.unlink()
        assert (stored.result(), put.result().status_code, server.process.wait()) == (None, 200, 0)
    with ForkedServer("--data-dir", data) as server:
        assert [x.tolist() for x in server.connect().store.values()] == [[1], [2]]


@pytest.mark.parametrize("ends", [True, False])
def test_sigterm_during_an_http_upload_takes_it_whole_or_not_at_all(tmp_path, ends):
    flags = "--data-dir", str(tmp_path)
    patch = f"from fartensor_protos import limits; limits.MAX_DRAIN_SECONDS = {60 if ends else 0.5}"
    with Server(*flags, patch=patch) as server:

        def body():
            yield bytes(12 << 20)
            eventually(server.memory_used)
            server.process.terminate()
            eventually(
                lambda: server.get("/readyz")[0] == 503 if ends else server.process.poll() == 0
            )
            yield b"\1"

        path = f"/v1/tensors/a?format=raw&dtype=uint8&shape={(12 << 20) + 1}"
        with nullcontext() if ends else pytest.raises(httpx.TransportError):
            assert server.http.put(path, content=body()).status_code == 200
        assert (server.process.wait(), "Traceback" in server.log()) == (0, False)
    with ForkedServer(*flags) as server:
        assert [x[-1].item() for x in server.connect().store.values()] == [1] * ends


def test_logs_can_be_json():
    with ForkedServer("--log-format", "json", "--lease", "7") as server:
        entries = [json.loads(line) for line in server.log().splitlines()]
    assert any(x["level"] == "info" and x["message"].startswith("cpu: NumPy") for x in entries)
    assert all(datetime.fromisoformat(x["time"]).tzinfo for x in entries)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_freed_memory_goes_back_to_the_system_while_the_session_lives():
    with ForkedServer() as server, server.connect() as session:
        process = psutil.Process(server.process.pid)
        tensors = [ft.ones(size) for size in [30_000, 1] * 1000]
        session.sync()
        full = process.memory_info().rss
        del tensors[::2]  # The small ones between them keep the heap from shrinking by itself.
        eventually(lambda: process.memory_info().rss < full - 200_000_000)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heap is trimmed")
def test_the_kernel_is_not_asked_to_refill_freed_memory_with_huge_pages():
    def asks_for_huge_pages():
        maps = Path(f"/proc/{server.process.pid}/smaps").read_text()
        return any("hg" in x.split() for x in re.findall(r"\[heap].*?VmFlags:(.*?)\n", maps, re.S))

    with ForkedServer() as server, server.connect() as session:
        tensors = [ft.ones(1 << 20) for _ in range(8)]
        session.sync()
        if not asks_for_huge_pages():
            pytest.skip("this system has no transparent huge pages")
        del tensors[:-1]  # The last keeps the heap from simply shrinking.
        session.sync()
        eventually(lambda: not asks_for_huge_pages())
