"""Bulk data through the HTTP door, beside the plainest servers that do the same."""

import http.client
import io
import json
import socket
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import uvicorn
from fastapi import FastAPI

from benchmarks import peers
from benchmarks.measure import Peak, Row, medians, mib, ms
from fartensor_backends.cpu.host import heap
from fartensor_protos.limits import MIB
from tests.support.servers import TOKEN, Server

NBYTES = peers.TRANSFER_BYTES
FLOATS = 1_000_000


def _run(app, ports):
    heap.tune()
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    ports.send(listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off")).run([listener])


def serve_bare(ports):
    """No framework: a body goes into a new array, and comes back from it."""
    kept = None

    async def app(scope, receive, send):
        nonlocal kept
        if scope["method"] == "PUT":
            array, at = np.empty(int(dict(scope["headers"])[b"content-length"]), np.uint8), 0
            while at < len(array):
                piece = np.frombuffer((await receive())["body"], np.uint8)
                array[at : at + len(piece)] = piece
                at += len(piece)
            kept, data = array, b""
        else:
            data = kept.data
        length = [(b"content-length", b"%d" % len(data))]
        await send({"type": "http.response.start", "status": 200, "headers": length})
        for at in range(0, len(data), MIB):
            piece = bytes(data[at : at + MIB])
            await send({"type": "http.response.body", "body": piece, "more_body": True})
        await send({"type": "http.response.body"})

    _run(app, ports)


def serve_plain_json(ports):
    """FastAPI, as its tutorial would have it written."""
    app, kept = FastAPI(), {}

    @app.put("/v1/tensors/{name}")
    def put(name: str, values: list[float]):
        kept[name] = np.array(values)

    @app.get("/v1/tensors/{name}/data")
    def get(name: str):
        return {"data": kept[name].tolist()}

    _run(app, ports)


class _Client:
    def __init__(self, port):
        self._port = port
        self._buffer = memoryview(np.ones(NBYTES + MIB, np.uint8))

    def __call__(self, method, path, body=None, media_type="application/octet-stream"):
        with closing(http.client.HTTPConnection("127.0.0.1", self._port)) as connection:
            headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": media_type}
            connection.request(method, path, body, headers)
            response, at = connection.getresponse(), 0
            while count := response.readinto(self._buffer[at:]):
                at += count
            assert response.status == 200, bytes(self._buffer[:at])
            return self._buffer[:at]


@contextmanager
def _probing(server, waits):
    done = threading.Event()

    def probe():
        while not done.wait(0.02):
            start = time.perf_counter()
            assert server.get("/healthz")[0] == 200
            waits.append(time.perf_counter() - start)

    prober = threading.Thread(target=probe)
    prober.start()
    try:
        yield
    finally:
        done.set()
        prober.join()


def rest():
    with Server() as server:
        ours = _Client(int(server.http_url.rpartition(":")[2]))
        works = []
        with peers.spawned(serve_bare) as port:
            yield from _binary(ours, _Client(port), server.process.pid, works)
        with peers.spawned(serve_plain_json) as port:
            yield from _json(ours, _Client(port), works)
        waits = []
        with _probing(server, waits):
            for work in works:
                work()
        yield Row(
            "`/healthz` during those transfers",
            f"slowest of {len(waits)}: {ms(max(waits))}",
            "a probe's usual timeout, 1 s",
            f"{max(waits):.0%} of it",
            "answers",
            max(waits) < 1,
        )


def _binary(ours, bare, pid, works):
    data = np.random.default_rng(0).random(NBYTES // 4, "float32")
    with io.BytesIO() as file:
        np.save(file, data)
        npy = file.getvalue()
    peak = Peak(pid)
    ours("PUT", "/v1/tensors/a", npy)
    assert ours("GET", "/v1/tensors/a/data?format=npy") == memoryview(npy)
    extra = max(peak.rise() - NBYTES, 0)
    yield Row(
        "HTTP upload and download: server's peak memory besides the data",
        mib(extra),
        f"a second copy {mib(NBYTES)}",
        f"{extra / NBYTES:.0%} of a copy",
        "no second copy",
        extra < NBYTES / 4,
    )
    for work, request in {
        "upload of 256 MiB, `.npy`": ("PUT", "/v1/tensors/a", npy),
        "upload of 256 MiB, raw": ("PUT", "/v1/tensors/a?dtype=float32", data.data.cast("B")),
        "download of 256 MiB, `.npy`": ("GET", "/v1/tensors/a/data?format=npy"),
        "download of 256 MiB, raw": ("GET", "/v1/tensors/a/data?format=raw"),
    }.items():
        works.append(lambda request=request: ours(*request))
        seconds = medians(works[-1], lambda request=request: bare(*request), rounds=7)
        yield Row(
            f"HTTP {work}",
            f"{NBYTES / seconds[0] / 1e9:.2f} GB/s",
            f"bare uvicorn {NBYTES / seconds[1] / 1e9:.2f} GB/s",
            f"{seconds[1] / seconds[0]:.2f}x the speed",
            "0.7x",
            seconds[1] >= 0.7 * seconds[0],
        )


def _json(ours, plain, works):
    values = np.random.default_rng(0).standard_normal(FLOATS).tolist()
    text = json.dumps(values).encode()
    for work, request in {
        "in": ("PUT", "/v1/tensors/j", text, "application/json"),
        "out": ("GET", "/v1/tensors/j/data"),
    }.items():
        works.append(lambda request=request: ours(*request))
        seconds = medians(works[-1], lambda request=request: plain(*request), rounds=7)
        yield Row(
            f"A million floats as JSON, {work}",
            ms(seconds[0]),
            f"plain FastAPI {ms(seconds[1])}",
            f"{seconds[1] / seconds[0]:.1f}x faster",
            "3x",
            seconds[1] >= 3 * seconds[0],
        )
    for client in (ours, plain):
        assert json.loads(bytes(client("GET", "/v1/tensors/j/data")))["data"] == values
