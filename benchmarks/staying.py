"""Work that stays on the server. `python -m benchmarks.staying` runs only these."""

import http.client
import json
import tempfile
from contextlib import closing

import h5py
import numpy as np
import psutil

import fartensor as ft
from benchmarks import peers
from benchmarks.measure import Row, medians, ms, report
from examples import mounted_frames
from fartensor_protos.limits import KIB, MIB
from tests.support.servers import Server


def search():
    rng = np.random.default_rng(0)
    table, query = rng.random((50_000, 384), np.float32), rng.random(384, np.float32)

    def top_ten(xp, table, query):
        scores = table @ query
        best = xp.argpartition(scores, -10)[-10:]
        return best[xp.argsort(-scores[best])]

    with Server() as server, server.connect() as session:
        theirs = ft.asarray(table)
        saved = session.functions.define("search", lambda q: top_ten(ft, theirs, q), query)
        headers = {"Authorization": f"Bearer {server.token}"}
        body = json.dumps({"args": [query.tolist()]}).encode()
        with closing(http.client.HTTPConnection(server.http_url.partition("://")[2])) as link:

            def over_http():
                link.request("POST", "/v1/functions/search", body, headers)
                return json.load(link.getresponse())["results"][0]["data"]

            ways = (
                over_http,
                lambda: saved(query).tolist(),
                lambda: top_ten(np, table, query).tolist(),
            )
            assert ways[0]() == ways[1]() == ways[2]()
            *ours, local = medians(*ways, rounds=10, turn=0.3)
    for door, seconds in zip(("HTTP", "Python"), ours, strict=True):
        work = f"Top 10 of 50,000 x 384 by a saved function, from {door}"
        ratio = local / seconds
        yield Row(work, ms(seconds), f"NumPy {ms(local)}", f"{ratio:.2f}x", "0.9x", ratio >= 0.9)


def rows():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server("--data-dir", folder) as server,
        server.connect() as session,
    ):
        counters = psutil.Process(server.process.pid).io_counters
        marks = [counters().write_chars]
        session.store["t"] = ft.ones((64_000, 1024), "float32")
        marks.append(counters().write_chars)
        session.store.open("t")[31_000] = 2
        session.store.open("t").append(ft.zeros(1024))
        whole, both = marks[1] - marks[0], counters().write_chars - marks[1]
        assert session.store["t"][[0, 31_000, -1], 5].tolist() == [1, 2, 0]
    yield Row(
        "Bytes written to change one row of 250 MiB, and add one",
        f"{both / KIB:.0f} KiB",
        f"storing it {whole / MIB:.0f} MiB",
        f"1/{whole // both:,}",
        "under 8 MiB",
        both < 8 * MIB,
    )


def mounted():
    with tempfile.TemporaryDirectory() as folder:
        mounted_frames.make(f"{folder}/run.h5")
        with (
            Server("--mount", f"data={folder}", "--memory", "64MiB") as server,
            peers.spawned(peers.serve_relay, server.port, 0.02) as port,
            ft.connect(f"grpc://127.0.0.1:{port}", server.token) as session,
        ):
            image, _ = mounted_frames.analyse(session, "data/run.h5")
            stats = session.stats()
        with h5py.File(f"{folder}/run.h5") as file:
            np.testing.assert_allclose(image, file["frames"][...].mean(0, float), rtol=1e-5)
    crossed = stats.bytes_sent + stats.bytes_received
    yield Row(
        "Bytes on a 20 ms link, to analyse HDF5 of four times `--memory`",
        f"{crossed / KIB:.0f} KiB",
        "the file 256 MiB",
        f"{stats.round_trips} round trips",
        "under 1 MiB",
        crossed < MIB,
    )


def staying():
    for benchmark in (search, rows, mounted):
        yield from benchmark()


if __name__ == "__main__":
    report(staying())
