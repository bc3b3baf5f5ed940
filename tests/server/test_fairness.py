"""The turnstile, with no server."""

import threading
from concurrent.futures import ThreadPoolExecutor

from fartensor_server import fairness
from fartensor_server.fairness import Turnstile


def test_one_thread_works_at_a_time_and_they_take_turns(monkeypatch):
    monkeypatch.setattr(fairness, "_LAPSE_SECONDS", 1000)
    turnstile, inside, order = Turnstile(), threading.Lock(), []

    def work(items):
        assert inside.acquire(blocking=False)
        while not order and len(turnstile._line) < 3:
            pass
        order.append(items[0])
        inside.release()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: turnstile.run(work, [name] * 4 * fairness._SLICE), "abc"))
    assert (sorted(order), sorted(order[:3])) == (sorted("abc" * 4), list("abc"))


def test_a_long_kernel_does_not_keep_the_turn():
    turnstile, together = Turnstile(), threading.Barrier(3, timeout=60)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: turnstile.run(lambda items: together.wait(), range(100)), "abc"))
    assert not turnstile._line
