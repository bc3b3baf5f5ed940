"""A long loop that never reads."""

import os
import time

import fartensor as ft
from benchmarks.measure import Peak, Row, mib, resident
from tests.support.servers import Server

OPS = 1_000_000


def million_ops():
    with Server() as server, server.connect():
        pids = {"client": os.getpid(), "server": server.process.pid}
        x = ft.zeros(16)
        start = time.perf_counter()
        for step in range(OPS):
            if step == OPS // 10:
                early = {side: (resident(pid), Peak(pid)) for side, pid in pids.items()}
            x = x + step
        assert x.tolist() == [OPS * (OPS - 1) / 2] * 16
        each = (time.perf_counter() - start) / OPS
        for side, (before, peak) in early.items():
            rise = peak.rise()
            yield Row(
                f"A million ops, never read ({each * 1e6:.1f} µs each): {side}'s memory",
                f"peak {mib(before + rise)}",
                f"after 100,000 ops {mib(before)}",
                f"{rise / 2**20:+.1f} MiB",
                "flat",
                rise < 8 << 20,  # Less than a leak of 10 bytes an op.
            )
