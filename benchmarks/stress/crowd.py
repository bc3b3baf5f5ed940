"""Many clients at once, of whom some are killed and some ask for more than they may have."""

import multiprocessing
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

import fartensor as ft
from benchmarks.measure import Row, mib, resident
from tests.support.servers import eventually
from tests.support.team import Team

USERS = 8
LEASE = 5
FIELDS = ("right", "wrong", "refused")


def _client(url, token, seed, greedy, until, tally):
    """Any error but a refusal of memory ends the process with a status other than 0."""
    rng, session = np.random.default_rng(seed), ft.connect(url, token)
    while True:
        array = rng.integers(100, size=int(rng.choice([10, 20_000, 400_000])))
        try:
            hoard = [ft.ones(1 << 20) for _ in range(rng.integers(12) * greedy)]
            x = ft.asarray(array)
            for step in range(20):
                x[step % 2 :: 2] += step
                array[step % 2 :: 2] += step
            session.store[f"t{seed}"] = ft.TensorList([x * 2 + 1, x]).stack()
            right = np.array_equal(session.store.pop(f"t{seed}").numpy(), [array * 2 + 1, array])
            outcome = "right" if right and all(h[-1] == 1 for h in hoard) else "wrong"
        except ft.OutOfMemoryError:
            if not greedy:
                raise
            outcome = "refused"
        tally[FIELDS.index(outcome)] += 1
        hoard = x = None
        if time.monotonic() > until:
            return session.close()


def crowd(clients=64, seconds=120):
    rng, context = random.Random(0), multiprocessing.get_context("forkserver")
    users = {f"u{i}": ["--memory", "48MiB" if i < 2 else "2GiB"] for i in range(USERS)}
    with (
        tempfile.TemporaryDirectory() as folder,
        Team(Path(folder), "--lease", str(LEASE), **users) as server,
    ):
        started, killed = [], 0

        def start(place, until):
            user, tally = place % USERS, context.RawArray("q", len(FIELDS))
            arguments = server.url, server.tokens[f"u{user}"], len(started), user < 2, until, tally
            started.append((context.Process(target=_client, args=arguments), tally))
            started[-1][0].start()
            return started[-1][0]

        start(USERS - 1, 0).join()
        baseline, until = resident(server.process.pid), time.monotonic() + seconds
        running = [start(place, until) for place in range(clients)]
        while not killed or time.monotonic() < until:
            time.sleep(1)
            place = rng.randrange(clients)
            running[place].kill()
            running[place], killed = start(place, until), killed + 1
        for process, _ in started:
            process.join()
        for name in users:  # A client that is killed may leave a name behind, as it should.
            with server.session_of(name) as session:
                session.store.clear()
        eventually(lambda: not server.http.get("/v1/status").json()["sessions"], 20 * LEASE)
        time.sleep(max(seconds / 4, 1))  # What has been given back must stay so.
        left, after = server.memory_used(), resident(server.process.pid)
        faults = server.log().count("Traceback")
    faults += sum(process.exitcode not in (0, -9) for process, _ in started)
    totals = sum(
        (Counter(dict(zip(FIELDS, tally, strict=True))) for _, tally in started), Counter()
    )
    yield Row(
        f"{clients} clients of {USERS} users for {seconds} s, {killed} killed",
        f"{totals['right']:,} right, {totals['refused']:,} over quota",
        "NumPy",
        f"{totals['wrong']} wrong, {faults} faults",
        "none",
        totals["right"] > 0 and totals["refused"] > 0 and not totals["wrong"] and not faults,
    )
    yield Row(
        "The server's memory afterwards",
        f"{left} bytes of tensors; {mib(after)} resident",
        f"before, {mib(baseline)}",
        f"{(after - baseline) / 2**20:+.0f} MiB",
        "back to the baseline",
        left == 0 and after - baseline < 64 << 20,
    )
