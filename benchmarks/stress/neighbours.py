"""One user's small ops, while another keeps the server busy."""

import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import fartensor as ft
from benchmarks.measure import Row, ms
from tests.support.team import Team

SECONDS = 4


def _matmuls(session):
    x = ft.eye(3000, dtype="float32", device=session.devices()[0])
    while True:
        yield x @ x


def _flood(session):
    x = ft.ones(16, device=session.devices()[0])
    while True:
        for _ in range(100):
            x = x * 1.0
        yield x


def _determinants(session):
    """NumPy's `det` holds the GIL for the whole call."""
    x = ft.eye(2500, device=session.devices()[0])
    while True:
        yield ft.linalg.det(x).item()


def _neighbour(url, token, load, sessions, ready):
    os.nice(19)  # It stands for a client on another machine.
    loads = [load(ft.connect(url, token, new=True)) for _ in range(sessions)]
    while True:
        for each in loads:
            next(each)
        ready.set()


def _pings(x):
    times, until = [], time.monotonic() + SECONDS
    while time.monotonic() < until:
        start = time.perf_counter()
        (x + 1).numpy()
        times.append(time.perf_counter() - start)
        time.sleep(0.002)
    return times


def neighbours():
    context = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as folder, Team(Path(folder), quiet=[], loud=[]) as server:
        server.session_of("quiet")
        x = ft.ones(16)
        for work, load, sessions in (
            ("multiplies large matrices", _matmuls, 1),
            ("floods small ops", _flood, 1),
            ("floods small ops from 32 sessions", _flood, 32),
            ("runs an op that holds the GIL", _determinants, 1),
        ):
            idle, ready = np.median(_pings(x)), context.Event()
            arguments = server.url, server.tokens["loud"], load, sessions, ready
            other = context.Process(target=_neighbour, args=arguments)
            other.start()
            ready.wait()
            time.sleep(0.5)
            times = _pings(x)
            other.kill()
            other.join()
            for session in server.request("loud", "GET", "/v1/status").json()["sessions"]:
                server.http.delete(f"/v1/sessions/{session['number']}")
            median, p99 = np.percentile(times, [50, 99])
            reported = load is _determinants
            yield Row(
                f"A small op and its read, while another user {work}",
                f"median {ms(median)}, p99 {ms(p99)}, worst {ms(max(times))}",
                f"idle {ms(idle)}",
                f"{median / idle:.1f}x the median",
                "reported" if reported else "10x at most",
                reported or median <= 10 * idle,
            )
