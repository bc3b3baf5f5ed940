"""TensorLists: the cost of growing one, and a language model that keeps its cache in them."""

import fartensor as ft
from benchmarks.measure import Row, medians, ms
from examples.generate_text import GPT2
from tests.support.gpt2 import local_model, random_weights
from tests.support.servers import Server

APPENDS = 100
PROMPT, TOKENS = list(range(8)), 40


def appending():
    with Server() as server, server.connect() as session:
        x = ft.ones(16)
        short = [ft.TensorList([x] * 100) for _ in range(52)]
        long = ft.TensorList([x] * 100_000)

        def grow(items):
            for _ in range(APPENDS):
                items.append(x)
            session.sync()
            return items

        few, many = medians(lambda: grow(short.pop()), lambda: grow(long), rounds=51)
    yield Row(
        "Appending to a list of 100,000",
        f"{many / APPENDS * 1e6:.1f} µs",
        f"to a list of 100, {few / APPENDS * 1e6:.1f} µs",
        f"{many / few:.2f}x the time",
        "the same",
        many < 1.25 * few,
    )


def generation():
    """Random weights of distilgpt2's shapes take the same time, and need no download."""
    arrays = random_weights(layers=6, width=768, words=50257, positions=1024)
    with Server() as server, server.connect() as session:
        weights = {name: ft.asarray(array) for name, array in arrays.items()}

        def remote():
            return list(GPT2(weights).generate(PROMPT, TOKENS))

        def local():
            return list(local_model(arrays, heads=12).generate(PROMPT, TOKENS))

        before = session.stats().round_trips
        assert remote() == local()
        trips = (session.stats().round_trips - before) / TOKENS
        ours, numpy = (seconds / TOKENS for seconds in medians(remote, local, rounds=5))
    yield Row(
        f"distilgpt2, {TOKENS} tokens ({trips:g} round trip each)",
        f"{ms(ours)} a token",
        f"NumPy {ms(numpy)}",
        f"{numpy / ours:.2f}x the speed",
        "1x, 1 round trip",
        numpy >= ours and trips <= 1,
    )
