"""How long `/healthz`, and another user's small op, have to wait."""

import http.client
import multiprocessing
import threading
import time

import fartensor as ft
from benchmarks.measure import Row, ms

MOST_SECONDS = 0.1


def _probe(url, http_url, token, longest, ready):
    def repeat(at, ask):
        ask()
        ready.release()
        while True:
            began = time.perf_counter()
            ask()
            longest[at] = max(longest[at], time.perf_counter() - began)
            time.sleep(0.005)

    def health():
        connection.request("GET", "/healthz")
        assert connection.getresponse().read()

    connection = http.client.HTTPConnection(http_url.partition("://")[2])
    x = ft.ones(16, device=ft.connect(url, token).devices()[0])
    threading.Thread(target=repeat, args=(0, health), daemon=True).start()
    repeat(1, lambda: (x + 1).numpy())


class Probes:
    """They ask from a process of their own, as the user `quiet`, until the block ends."""

    def __init__(self, server):
        context = multiprocessing.get_context("forkserver")
        self._longest, ready = context.Array("d", 2), context.Semaphore(0)
        arguments = server.url, server.http_url, server.tokens["quiet"], self._longest, ready
        self._process = context.Process(target=_probe, args=arguments, daemon=True)
        self._process.start()
        assert all(ready.acquire(timeout=60) for _ in range(2)), "the probes did not start"
        self._waits = {}

    def note(self, label):
        """Put the waits since the last call down to this."""
        time.sleep(0.01)  # For a probe that was held up until now.
        assert self._process.is_alive(), "the probes have failed"
        self._waits[label], self._longest[:] = self._longest[:], (0, 0)

    def row(self, work):
        """For all that has been noted since the last row."""
        waits, self._waits = self._waits, {}
        health, op = map(max, zip(*waits.values(), strict=True))
        ranked = sorted(waits, key=lambda label: -max(waits[label]))
        late = [label for label in ranked if max(waits[label]) > MOST_SECONDS]
        return Row(
            f"The longest waits during {work}",
            f"`/healthz` {ms(health)}, another user's op {ms(op)}",
            "",
            f"worst: {'; '.join(late[:8] or ranked[:1])}",
            f"{ms(MOST_SECONDS)} at most",
            not late,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.join()
