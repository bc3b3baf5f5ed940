"""A program over a connection that is cut at random bytes, against the same over a sound one."""

import random
import zlib
from itertools import count, islice

import numpy as np

import fartensor as ft
from benchmarks.measure import Row
from tests.support.relay import Relay
from tests.support.servers import Server


def _program(session):
    """For each turn, a checksum of all that it read. An op that is lost or repeated changes it."""
    rng, total, counter = np.random.default_rng(0), ft.zeros(300_000, "int64"), ft.zeros(3, "int64")
    draws, history = ft.random.default_rng(1), ft.TensorList()
    for turn in count():
        for step in range(rng.integers(300)):
            counter *= 3
            counter += step
        size = int(rng.choice([10, 5_000, 300_000]))
        total[:size] += ft.asarray(rng.integers(1000, size=size))
        total[draws.integers(size, size=5)] -= counter[0]
        history.append(counter)
        session.store[f"t{turn % 2}"] = total[:size]
        # Several reads are on their way at once, and what they read changes straight after.
        read = [*ft.fetch(total[:size], counter, history.stack()[-3:])]
        total ^= turn
        if turn % 3 == 2:
            read += [session.store.pop(f"t{turn % 2}").numpy(), history.pop().numpy()]
        yield zlib.crc32(b"".join(array.tobytes() for array in read))


def cuts(wanted=1000):
    rng, results = random.Random(0), []
    with Server() as server, Relay(server) as relay:
        with server.connect(url=relay.url, reconnect=60) as session:
            relay.budget = lambda: int(2 ** rng.uniform(7, 22.5))
            relay.cut()
            turns = _program(session)
            while relay.cuts < wanted:
                results.append(next(turns))
            relay.budget = lambda: float("inf")
            relay.cut()
            cut = session.stats()
            session.store.clear()
        with server.connect() as session:
            turns = _program(session)
            expected, sound = list(islice(turns, len(results))), session.stats()
            session.store.clear()
        wrong = sum(a != b for a, b in zip(results, expected, strict=True))
        left = server.memory_used()
    yield Row(
        f"{relay.cuts:,} cuts at random bytes, in {len(results)} turns of a program",
        f"{cut.ops:,} ops, {cut.reconnects} resumes",
        f"uncut {sound.ops:,} ops",
        f"{wrong} turns differ; {left} bytes left",
        "identical",
        (wrong, cut.ops, left) == (0, sound.ops, 0),
    )
