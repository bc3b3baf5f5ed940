"""One user's small ops, while another keeps the server busy."""

import http.client
import json
import multiprocessing
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

import fartensor as ft
from benchmarks.measure import Row, ms
from tests.support.servers import eventually
from tests.support.team import Team

SECONDS = 2


def _matmuls(connect, request):
    x = ft.eye(3000, dtype="float32", device=connect().devices()[0])
    while True:
        yield x @ x


def _flood(connect, request):
    x = ft.ones(16, device=connect().devices()[0])
    while True:
        for _ in range(100):
            x = x * 1.0
        yield x


def _reads(connect, request):
    x = ft.ones(16, device=connect().devices()[0])
    while True:
        yield ft.fetch(*[x + 1 for _ in range(20)])


def _sessions(connect, request):
    while True:
        session = connect()
        session.sync()
        yield session.close()


def _steps(connect, request):
    steps = [{"id": "0", "op": "full", "args": [[16], 1.0]}]
    steps += [{"id": f"{i + 1}", "op": "add", "args": [{"step": f"{i}"}, 1]} for i in range(999)]
    body = json.dumps({"steps": steps})
    while True:
        yield request("/v1/run", body)


def _calls(connect, request):
    while True:
        yield request("/v1/ops/add", '{"args": [[1, 2], 3], "name": "c"}')


def _tables(connect, request):
    body = "1.25,2.5,3.75,4\n" * 50_000
    while True:
        yield request("/v1/tensors", body)


def _texts(connect, request):
    request("/v1/ops/full", '{"args": [[200000], 0.1], "name": "t"}')
    while True:
        yield request("/v1/tensors/t/data?format=csv")


def _determinants(connect, request):
    x = ft.eye(2500, device=connect().devices()[0])
    while True:
        yield ft.linalg.det(x).item()


LOADS = (
    ("multiplies large matrices", _matmuls, 1),
    ("floods small ops", _flood, 1),
    ("floods small ops from 32 sessions", _flood, 32),
    ("reads in a loop from 32 sessions", _reads, 32),
    ("opens and closes sessions from 32 threads", _sessions, 32),
    ("posts runs of 1,000 steps on 32 HTTP connections", _steps, 32),
    ("posts single ops on 32 HTTP connections", _calls, 32),
    ("uploads CSV on 32 HTTP connections", _tables, 32),
    ("downloads CSV on 32 HTTP connections", _texts, 32),
    ("takes large determinants", _determinants, 1),
)


def _neighbour(url, http_url, token, load, threads, ready):
    def work():
        connection = http.client.HTTPConnection(http_url.partition("://")[2])

        def request(path, body=None):
            connection.request(
                "POST" if body else "GET", path, body, {"Authorization": f"Bearer {token}"}
            )
            with connection.getresponse() as response:
                answer = response.read()
            assert response.status < 300, answer

        turns = load(lambda: ft.connect(url, token, new=True), request)
        next(turns)
        ready.release()
        for _ in turns:
            pass

    threading.excepthook = lambda failure: os._exit(print(repr(failure.exc_value)) or 1)
    for _ in range(threads - 1):
        threading.Thread(target=work, daemon=True).start()
    work()


def _pings(x):
    times, until = [], time.monotonic() + SECONDS
    while time.monotonic() < until:
        start = time.perf_counter()
        (x + 1).numpy()
        times.append(time.perf_counter() - start)
        time.sleep(0.002)
    return times


def _beside(server, x, load, threads):
    """The pings under a load, and how many cores the server used meanwhile."""
    context, process = multiprocessing.get_context("forkserver"), psutil.Process(server.process.pid)
    ready = context.Semaphore(0)
    arguments = server.url, server.http_url, server.tokens["loud"], load, threads, ready
    other = context.Process(target=_neighbour, args=arguments, daemon=True)
    other.start()
    assert all(ready.acquire(timeout=120) for _ in range(threads)), "the load did not start"
    time.sleep(0.5)
    process.cpu_percent()
    times, cores = _pings(x), process.cpu_percent() / 100
    assert other.is_alive(), "the load has failed"
    other.kill()
    other.join()
    for session in server.request("loud", "GET", "/v1/status").json()["sessions"]:
        server.http.delete(f"/v1/sessions/{session['number']}")
    eventually(lambda: process.cpu_percent(0.3) < 10, 120)  # Or the next idle time would be long.
    return times, cores


def neighbours(loads=LOADS):
    with tempfile.TemporaryDirectory() as folder, Team(Path(folder), quiet=[], loud=[]) as server:
        server.session_of("quiet")
        x = ft.ones(16)
        for work, load, threads in loads:
            idle = np.median(_pings(x))
            times, cores = _beside(server, x, load, threads)
            median, p99 = np.percentile(times, [50, 99])
            yield Row(
                f"A small op and its read, while another user {work}",
                f"median {ms(median)}, p99 {ms(p99)}; the server used {cores:.1f} cores",
                f"idle {ms(idle)}",
                f"{median / idle:.1f}x",
                "10x at most",
                median <= 10 * idle,
            )
