"""Training steps that never read: forward, backward and update, on batches from NumPy."""

import time

import numpy as np

import fartensor as ft
from benchmarks.measure import Peak, Row, mib, ms, resident
from fartensor import nn
from tests.support.servers import Server

STEPS, WARM_UP = 2000, 200
BATCH, LENGTH, WORDS, WIDTH, CLASSES = 64, 8, 1000, 32, 10


def training():
    rng = np.random.default_rng(0)
    with Server() as server, server.connect() as session:
        model = nn.Sequential(
            nn.Embedding(WORDS, WIDTH),
            nn.LayerNorm(WIDTH),
            nn.Flatten(),
            nn.Linear(LENGTH * WIDTH, 128),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(128, CLASSES),
        )
        optimiser = ft.optim.AdamW(model.parameters())

        def train(steps):
            for _ in range(steps):
                words = rng.integers(WORDS, size=(BATCH, LENGTH))
                optimiser.zero_grad()
                nn.functional.cross_entropy(model(words), words[:, 0] % CLASSES).backward()
                optimiser.step()
            return session.stats()

        early = train(WARM_UP)
        before, peak = resident(server.process.pid), Peak(server.process.pid)
        start = time.perf_counter()
        late = train(STEPS)
        each, rise = (time.perf_counter() - start) / STEPS, peak.rise()
        session.sync()

    trips, growth = late.round_trips - early.round_trips, late.live_bytes - early.live_bytes
    yield Row(
        f"{STEPS:,} training steps ({(late.ops - early.ops) // STEPS} ops, {ms(each)} each)",
        f"{trips} round trips",
        "",
        f"{trips / STEPS:g} a step",
        "0",
        trips == 0,
    )
    yield Row(
        "The same: the server's tensors",
        f"{late.live_bytes:,} bytes",
        f"after {WARM_UP} steps {early.live_bytes:,} bytes",
        f"{growth:+,} bytes",
        "flat",
        growth == 0,
    )
    yield Row(
        "The same: the server's memory",
        f"peak {mib(before + rise)}",
        f"after {WARM_UP} steps {mib(before)}",
        f"{rise / 2**20:+.1f} MiB",
        "flat",
        rise < 8 << 20,  # Less than a leak of 4 KiB a step.
    )
