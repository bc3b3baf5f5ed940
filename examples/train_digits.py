"""Trains a classifier of handwritten digits on a fartensor server, and tests it on held-out ones.

The data is the UCI "Optical Recognition of Handwritten Digits" set (E. Alpaydin and C. Kaynak), as
scikit-learn ships it. The server is a private one unless FARTENSOR_URL is set.
"""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits

import fartensor as ft
from fartensor import nn

EPOCHS = 15
BATCH = 64
HELD_OUT = 0.2
TARGET = 0.95


def train(model, images, digits, rng):
    """Each epoch's mean loss, as a tensor. Nothing here waits for the server."""
    optimiser = ft.optim.AdamW(model.parameters(), lr=0.01)
    history = []
    for _ in range(EPOCHS):
        losses = []
        for rows in np.array_split(rng.permutation(len(images)), len(images) // BATCH):
            loss = nn.functional.cross_entropy(model(images[rows]), digits[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.detach())
        history.append(ft.mean(losses))
    return ft.stack(history)


@ft.no_grad()
def accuracy(model, images, digits):
    return (model.eval()(images).argmax(1) == digits).mean()


def main():
    images, digits = load_digits(return_X_y=True)
    images = (images / 16).astype(np.float32)
    rng = np.random.default_rng(0)
    test, known = np.split(rng.permutation(len(images)), [int(HELD_OUT * len(images))])

    with ft.connect() as session:
        start = time.perf_counter()
        ft.random.seed(0)
        model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10))
        history = train(model, images[known], digits[known], rng)
        history, score = ft.fetch(history, accuracy(model, images[test], digits[test]))
        seconds, stats = time.perf_counter() - start, session.stats()

    print(model)
    print(f"Loss: {history[0]:.3f} in the first epoch, {history[-1]:.3f} in the last of {EPOCHS}")
    print(f"{seconds:.1f} s, {stats.ops:,} ops, {stats.round_trips} round trip")
    print(f"Accuracy on {len(test)} held-out digits: {score:.1%}")
    if score <= TARGET:
        sys.exit(f"That does not pass {TARGET:.0%}.")


if __name__ == "__main__":
    main()
