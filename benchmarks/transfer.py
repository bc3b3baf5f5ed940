"""Bulk data, up and down."""

import os

import numpy as np

import fartensor as ft
from benchmarks import peers
from benchmarks.measure import WAYS, Peak, Row, medians, mib
from tests.support.servers import Server

NBYTES = peers.TRANSFER_BYTES


def transfer():
    for way, by_grpc in WAYS.items():
        for row in _transfer(by_grpc):
            yield row._replace(work=f"{row.work}, {way}")


def _transfer(by_grpc):
    data = np.random.default_rng(0).integers(256, size=NBYTES, dtype=np.uint8)
    with Server() as server, server.connect(by_grpc=by_grpc) as session:
        session.sync()
        # Memory comes first, while neither process has freed memory that it could use again.
        peaks = Peak(os.getpid()), Peak(server.process.pid)
        x = ft.asarray(data)
        yield _extra_memory("Upload", peaks[0].rise(), peaks[1].rise() - NBYTES)
        peaks = Peak(os.getpid()), Peak(server.process.pid)
        back = x.numpy()
        yield _extra_memory("Download", peaks[0].rise() - NBYTES, peaks[1].rise())
        assert np.array_equal(back, data)

        with peers.spawned(peers.serve_raw_grpc) as port, peers.raw_channel(port) as channel:
            up, down = channel.stream_stream("/raw/upload"), channel.stream_stream("/raw/download")
            for work, ours, raw in (
                ("Upload", lambda: ft.asarray(data), lambda: list(up(peers.send_chunks(data)))),
                ("Download", x.numpy, lambda: peers.receive_chunks(down(iter(())))),
            ):
                ours, raw = (NBYTES / seconds for seconds in medians(ours, raw, rounds=11))
                yield Row(
                    f"{work} of 256 MiB",
                    f"{ours / 1e9:.2f} GB/s",
                    f"raw grpcio {raw / 1e9:.2f} GB/s",
                    f"{ours / raw:.2f}x the speed",
                    "0.9x",
                    ours >= 0.9 * raw,
                )


def _extra_memory(work, client, server):
    client, server = max(client, 0), max(server, 0)
    return Row(
        f"{work}: peak memory besides the data",
        f"client {mib(client)}, server {mib(server)}",
        f"a second copy {mib(NBYTES)}",
        f"{max(client, server) / NBYTES:.0%} of a copy",
        "no second copy",
        max(client, server) < NBYTES / 4,
    )
