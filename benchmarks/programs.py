"""Whole programs, as people write them, for any namespace of the Array API.

Each takes NumPy arrays from `inputs`, and gives an array of its namespace. Sizes are such that
NumPy takes 0.1 to 1 s.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Program(NamedTuple):
    title: str
    run: Callable
    inputs: Callable
    """Takes a `numpy.random.Generator`."""
    tolerance: float
    """Of the answer, relative to its largest element."""


PROGRAMS = {}


def program(title, inputs, tolerance=1e-9):
    def enter(run):
        PROGRAMS[run.__name__] = Program(title, run, inputs, tolerance)
        return run

    return enter


def kept(*arrays):
    """Dask would otherwise compute a loop's whole past again at each read."""
    if hasattr(arrays[0], "persist"):
        import dask

        return dask.persist(*arrays)
    return arrays


@program("Heat equation: a stencil, in place", lambda rng: [rng.random((1000, 1000))])
def heat(xp, start):
    u = xp.asarray(start, copy=True)
    for _ in range(60):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += 0.2 * (around - 4 * u[1:-1, 1:-1])
    return u


@program("Poisson equation: conjugate gradients", lambda rng: [rng.standard_normal((700, 700))])
def conjugate_gradients(xp, source):
    def operator(v):
        result = 4.05 * v
        result[1:, :] -= v[:-1, :]
        result[:-1, :] -= v[1:, :]
        result[:, 1:] -= v[:, :-1]
        result[:, :-1] -= v[:, 1:]
        return result

    r = p = xp.asarray(source)
    x, squared = xp.zeros_like(r), xp.sum(r * r)
    goal = 1e-12 * float(squared)
    while float(squared) > goal:
        q = operator(p)
        alpha = squared / xp.sum(p * q)
        x = x + alpha * p
        r = r - alpha * q
        squared, before = xp.sum(r * r), squared
        p = r + squared / before * p
        x, r, p, squared = kept(x, r, p, squared)
    return x


@program("k-means: pairwise distances", lambda rng: [rng.standard_normal((20_000, 16))])
def k_means(xp, data):
    points = xp.asarray(data)
    centres = points[:20, :]
    for _ in range(15):
        distances = xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2)
        nearest = xp.argmin(distances, axis=1)
        members = xp.astype(nearest[:, None] == xp.arange(20), xp.float64)
        centres = members.T @ points / xp.sum(members, axis=0)[:, None]
    return centres


@program("Gravity: 800 bodies", lambda rng: [rng.standard_normal((800, 3)), rng.random(800)])
def n_body(xp, places, masses):
    x, mass = xp.asarray(places), xp.asarray(masses)
    v = xp.zeros_like(x)
    for _ in range(10):
        apart = x[None, :, :] - x[:, None, :]
        pull = mass / (xp.sum(apart * apart, axis=-1) + 0.01) ** 1.5
        v = v + 1e-3 * xp.sum(apart * pull[:, :, None], axis=1)
        x = x + 1e-3 * v
    return x


@program("Mandelbrot set: complex arithmetic", lambda rng: [], tolerance=0)
def mandelbrot(xp):
    c = xp.linspace(-2, 0.5, 800)[None, :] + 1j * xp.linspace(-1.25, 1.25, 800)[:, None]
    z, counts = xp.zeros_like(c), xp.zeros(c.shape, dtype=xp.int32)
    for _ in range(50):
        inside = xp.abs(z) < 2
        z = xp.where(inside, z * z + c, z)
        counts += xp.astype(inside, xp.int32)
    return counts


@program("Spiking neurons: masked updates", lambda rng: [rng.uniform(0, 3, 1_000_000)])
def neurons(xp, currents):
    current = xp.asarray(currents)
    v, fatigue, spikes = (xp.zeros_like(current) for _ in range(3))
    for _ in range(50):
        v += 0.1 * (current - v - fatigue)
        fired = v > 1
        v[fired] = 0
        fatigue = xp.where(fired, fatigue + 0.2, 0.98 * fatigue)
        spikes += xp.astype(fired, xp.float64)
    return spikes


@program("Filter bank: FFTs", lambda rng: [rng.standard_normal((256, 8192))])
def filter_bank(xp, recordings):
    spectra = xp.fft.rfft(xp.asarray(recordings), axis=1)
    frequency = xp.linspace(0, 0.5, spectra.shape[1])
    powers = []
    for band in range(16):
        gain = xp.exp(-(((frequency - band / 32) / 0.02) ** 2))
        powers.append(xp.mean(xp.fft.irfft(spectra * gain, axis=1) ** 2, axis=1))
    return xp.stack(powers)


@program(
    "Attention: four layers",
    lambda rng: [
        rng.standard_normal((4, 512, 256), np.float32),
        rng.standard_normal((4, 3, 256, 256), np.float32) / 16,
    ],
    tolerance=1e-4,
)
def attention(xp, tokens, layers):
    def heads(y):
        return xp.permute_dims(xp.reshape(y, (4, 512, 8, 32)), (0, 2, 1, 3))

    x, weights = xp.asarray(tokens), xp.asarray(layers)
    for layer in range(4):
        q, k, v = (heads(x @ weights[layer, i, ...]) for i in range(3))
        scores = q @ xp.matrix_transpose(k) / math.sqrt(32)
        scores = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
        mixed = (scores / xp.sum(scores, axis=-1, keepdims=True)) @ v
        x = x + xp.reshape(xp.permute_dims(mixed, (0, 2, 1, 3)), x.shape)
        x = (x - xp.mean(x, axis=-1, keepdims=True)) / xp.std(x, axis=-1, keepdims=True)
    return x


# The standard has no random numbers, and Dask's are not NumPy's: hence the tolerance.
@program("Asian option: Monte Carlo", lambda rng: [], tolerance=0.02)
def monte_carlo(xp):
    rng = xp.random.default_rng(0)
    price, total = xp.full(400_000, 100.0), xp.zeros(400_000)
    for _ in range(50):
        shock = rng.standard_normal(400_000)
        price = price * xp.exp((0.05 - 0.2**2 / 2) / 50 + 0.2 * math.sqrt(1 / 50) * shock)
        total += price
    return math.exp(-0.05) * xp.mean(xp.maximum(total / 50 - 100, 0.0))


@program(
    "Classifier: batches of 64",
    lambda rng: [
        rng.standard_normal((6400, 256), np.float32),
        np.eye(10, dtype=np.float32)[rng.integers(0, 10, 6400)],
        rng.standard_normal((256, 256), np.float32) / 16,
        rng.standard_normal((256, 10), np.float32) / 16,
    ],
    tolerance=1e-2,
)
def training(xp, data, labels, first, second):
    x, y = xp.asarray(data), xp.asarray(labels)
    w1, w2 = xp.asarray(first, copy=True), xp.asarray(second, copy=True)
    for step in range(400):
        rows = slice(step % 100 * 64, step % 100 * 64 + 64)
        batch = x[rows, :]
        hidden = xp.tanh(batch @ w1)
        odds = xp.exp(hidden @ w2)
        error = (odds / xp.sum(odds, axis=1, keepdims=True) - y[rows, :]) / 64
        w1 -= 0.05 * (batch.T @ ((error @ w2.T) * (1 - hidden**2)))
        w2 -= 0.05 * (hidden.T @ error)
    return w2


@program("Game of life: bytes and bools", lambda rng: [rng.random((1500, 1500)) < 0.3], 0)
def life(xp, start):
    alive = xp.asarray(start)
    for _ in range(60):
        cells = xp.astype(alive, xp.uint8)
        rows = cells + xp.roll(cells, 1, axis=0) + xp.roll(cells, -1, axis=0)
        block = rows + xp.roll(rows, 1, axis=1) + xp.roll(rows, -1, axis=1)
        alive = (block == 3) | (alive & (block == 4))
    return alive


@program(
    "Gene expression: column statistics",
    lambda rng: [rng.gamma(2.0, 50.0, (20_000, 400)), rng.random(20_000) < 0.5],
)
def statistics(xp, counts, treated):
    x, group = xp.asarray(counts), xp.asarray(treated)[:, None]
    x = xp.log1p(x / xp.sum(x, axis=1, keepdims=True) * 1e4)
    z = xp.clip((x - xp.mean(x, axis=0)) / xp.std(x, axis=0), -3.0, 3.0)
    effect = xp.mean(xp.where(group, z, -z), axis=0)
    return xp.concat([z.T @ z / z.shape[0], effect[None, :]])
