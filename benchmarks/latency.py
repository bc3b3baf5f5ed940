"""Small ops, where the cost is the trip and the bookkeeping."""

import queue
import socket
from contextlib import closing, contextmanager
from functools import partial

import numpy as np

import fartensor as ft
from benchmarks import peers
from benchmarks.measure import WAYS, Row, medians, ms
from tests.support.servers import Server

SIZE = 16


def chain(x, ops):
    for _ in range(ops // 2):
        x = x * 1.001 + 0.5
    return x


def checked(values, ops):
    assert np.array_equal(values, chain(np.ones(SIZE), ops))


def ping():
    with Server() as server, peers.spawned(peers.serve_raw_grpc) as port:
        for way, by_grpc in WAYS.items():
            requests = queue.SimpleQueue()
            with server.connect(by_grpc=by_grpc), peers.raw_channel(port) as channel:
                replies = channel.stream_stream("/raw/ping")(iter(requests.get, None))
                ours, raw = medians(
                    partial(_add_and_read, ft.ones(SIZE)),
                    partial(_ping, requests, replies),
                    rounds=20,
                    turn=0.2,
                )
                requests.put(None)
                list(replies)
            yield Row(
                f"One small op, then read it, {way}",
                ms(ours),
                f"raw grpcio ping {ms(raw)}",
                f"{ours / raw:.2f}x the time",
                "1.25x at most",
                ours <= 1.25 * raw,
            )


def _add_and_read(x):
    return (x + 1).numpy()


def _ping(requests, replies):
    requests.put(b"ping")
    return next(replies)


def small_chain():
    with Server() as server, server.connect():
        x = ft.ones(SIZE)
        ours = partial(_read_chain, x, ft.Tensor.numpy)
        for peer in (_rpyc, _dask_futures, _dask_array):
            with peer() as (name, theirs):
                checked(ours(), 200)
                checked(theirs(), 200)
                mine, other = medians(ours, theirs, rounds=9, turn=0.2)
            yield Row(
                "A chain of 200 small ops, then read",
                ms(mine),
                f"{name} {ms(other)}",
                f"{other / mine:.0f}x faster",
                "100x",
                other >= 100 * mine,
            )


def _read_chain(x, read):
    return read(chain(x, 200))


@contextmanager
def _dask_client():
    from distributed import Client

    with peers.spawned(peers.serve_dask) as port, Client(f"tcp://127.0.0.1:{port}") as client:
        yield client


@contextmanager
def _dask_futures():
    """Each op is a task on remote data: the same model as ours."""
    with _dask_client() as client:
        x = client.scatter(np.ones(SIZE))

        def run():
            y = x
            for _ in range(100):
                y = client.submit(np.multiply, y, 1.001, pure=False)
                y = client.submit(np.add, y, 0.5, pure=False)
            return y.result()

        yield "Dask distributed, futures", run


@contextmanager
def _dask_array():
    """The client fuses the whole chain into one task before it sends anything."""
    import dask.array

    with _dask_client():
        x = dask.array.ones(SIZE).persist()
        yield "Dask distributed, `dask.array`", partial(_read_chain, x, lambda y: y.compute())


@contextmanager
def _rpyc():
    import rpyc

    with peers.spawned(peers.serve_rpyc) as port:
        link = socket.create_connection(("127.0.0.1", port))
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with closing(rpyc.connect_stream(rpyc.SocketStream(link))) as connection:
            x, bytes_of = connection.root.ones(SIZE), connection.root.bytes_of
            yield "RPyC", partial(_read_chain, x, lambda y: np.frombuffer(bytes_of(y)))


def relay():
    round_trip = 0.05
    with (
        Server() as server,
        peers.spawned(peers.serve_relay, server.port, round_trip) as port,
        ft.connect(f"grpc://127.0.0.1:{port}", server.token) as session,
    ):
        x = ft.ones(SIZE)
        checked(chain(x, 1000).numpy(), 1000)
        ours, empty = medians(lambda: chain(x, 1000).numpy(), session.sync, rounds=15)
    yield Row(
        "1,000 ops, then read, over a 50 ms round trip",
        ms(ours),
        f"an empty `sync()` {ms(empty)}",
        f"{ours / round_trip:.2f} round trips",
        "under 2",
        ours < 2 * round_trip,
    )
