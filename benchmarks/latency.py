"""Small ops, where the cost is the trip and the bookkeeping."""

import logging
import queue
import socket
from contextlib import closing

import numpy as np

import fartensor as ft
from benchmarks import peers
from benchmarks.measure import Row, medians, ms
from tests.support.servers import Server

SIZE = 16


def chain(x, ops):
    for _ in range(ops // 2):
        x = x * 1.001 + 0.5
    return x


def checked(values, ops):
    assert np.array_equal(values, chain(np.ones(SIZE), ops))


def ping():
    with Server() as server, server.connect(), peers.spawned(peers.serve_raw_grpc) as port:
        x = ft.ones(SIZE)
        requests = queue.SimpleQueue()
        with peers.raw_channel(port) as channel:
            replies = channel.stream_stream("/raw/ping")(iter(requests.get, None))
            ours, raw = medians(
                lambda: (x + 1).numpy(),
                lambda: (requests.put(b"ping"), next(replies)),
                rounds=20,
                calls=200,
            )
            requests.put(None)
            list(replies)
    yield Row(
        "One small op, then read it",
        ms(ours),
        f"raw grpcio ping {ms(raw)}",
        f"{ours / raw:.2f}x the time",
        "2x at most",
        ours <= 2 * raw,
    )


def small_chain():
    with Server() as server, server.connect():
        x = ft.ones(SIZE)
        checked(chain(x, 200).numpy(), 200)
        for name, peer in (("Dask distributed", _beside_dask), ("RPyC", _beside_rpyc)):
            ours, theirs = peer(lambda: chain(x, 200).numpy())
            yield Row(
                "A chain of 200 small ops, then read",
                ms(ours),
                f"{name} {ms(theirs)}",
                f"{theirs / ours:.0f}x faster",
                "100x",
                theirs >= 100 * ours,
            )


def _beside_dask(ours):
    import dask.array
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster),
    ):
        x = dask.array.ones(SIZE).persist()
        checked(chain(x, 200).compute(), 200)
        return medians(ours, lambda: chain(x, 200).compute(), rounds=4, calls=5)


def _beside_rpyc(ours):
    import rpyc

    with peers.spawned(peers.serve_rpyc) as port:
        link = socket.create_connection(("127.0.0.1", port))
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with closing(rpyc.connect_stream(rpyc.SocketStream(link))) as connection:
            x, bytes_of = connection.root.ones(SIZE), connection.root.bytes_of
            checked(np.frombuffer(bytes_of(chain(x, 200))), 200)
            return medians(ours, lambda: bytes_of(chain(x, 200)), rounds=8, calls=5)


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
