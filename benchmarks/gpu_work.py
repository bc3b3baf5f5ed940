"""Single routines for a GPU, each written once for fartensor, CuPy and NumPy."""

import numpy as np

import fartensor as ft


def floats(*shape, dtype="float32"):
    return (np.random.default_rng(0).random(shape, "float32") - 0.5).astype(dtype, copy=False)


def integers(below, *shape):
    return np.random.default_rng(1).integers(below, size=shape)


def product_operands(left, right, dtype):
    return floats(*left, dtype=dtype), floats(*right, dtype=dtype)[..., ::-1].copy()


def product(xp, a, b):
    return a @ b


def softmax(xp, x):
    weights = xp.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def put(xp, x, at, values):
    x[at] = values
    return x


def add_rows(xp, x, at, rows):
    total = xp.zeros_like(x)
    xp.add.at(total, at, rows)
    return total


def cross_entropy(xp, x, labels):
    shifted = x - x.max(axis=1, keepdims=True)
    logs = shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))
    return -xp.take_along_axis(logs, labels[:, None], 1).mean()


def top_ten(xp, x):
    if xp is ft:
        return ft.topk(x, 10).values
    return xp.sort(xp.partition(x, -10)[..., -10:])[..., ::-1]


def draw(name):
    generators = {}

    def function(xp, like):
        if xp not in generators:
            generators[xp] = xp.random.default_rng(0)
        return getattr(generators[xp], name)(like.shape, dtype="float32")

    return function


def square(n):
    return [floats(n, n)]


def rows_by_index(n):
    return floats(4 * n, n // 8), integers(4 * n, 2 * n)


HALF, CLOSE = 2e-2, 1e-3

ROUTINES = {
    "float16 matrix by vector": (product, lambda n: product_operands((n, n), (n,), "f2"), HALF),
    "float16 batch of products": (
        product,
        lambda n: product_operands((16, n // 8, n // 8), (16, n // 8, n // 8), "f2"),
        HALF,
    ),
    "take": (lambda xp, x, at: x[at], lambda n: (floats(n * n), integers(n * n, n * n // 16)), 0),
    "embedding": (lambda xp, x, at: x[at], rows_by_index, 0),
    "put": (
        put,
        lambda n: (floats(n * n // 4), np.arange(n * n // 16)[::-1] * 3, floats(n * n // 16)),
        0,
    ),
    "cross entropy": (cross_entropy, lambda n: (floats(n // 2, n), integers(n, n // 2)), CLOSE),
    "cumsum": (lambda xp, x: x.cumsum(), lambda n: [floats(n * n) + 1], CLOSE),
    "cumsum of rows": (lambda xp, x: x.cumsum(1), square, CLOSE),
    "cumsum of columns": (lambda xp, x: x.cumsum(0), square, CLOSE),
    "mask": (lambda xp, x: x[x > 0], lambda n: [floats(n * n)], 0),
    "sum": (lambda xp, x: x.sum(), lambda n: [floats(n * n) + 1], CLOSE),
    "sum of few": (lambda xp, x: x.sum(), lambda n: [floats(n * n // 64) + 1], CLOSE),
    "sum of rows": (lambda xp, x: x.sum(1), square, CLOSE),
    "sum of columns": (lambda xp, x: x.sum(0), square, CLOSE),
    "argmax": (lambda xp, x: x.argmax(), square, 0),
    "softmax": (softmax, square, CLOSE),
    "FFT of 1,024 points": (lambda xp, x: xp.fft.rfft(x), lambda n: [floats(1024)], CLOSE),
    "FFT of rows": (lambda xp, x: xp.fft.rfft(x), square, CLOSE),
    "weighted bincount, 10 bins": (
        lambda xp, at, weights: xp.bincount(at, weights),
        lambda n: (integers(10, n * n // 16), floats(n * n // 16, dtype="f8") + 1),
        CLOSE,
    ),
    "add.at of rows": (add_rows, lambda n: (*rows_by_index(n), floats(2 * n, n // 8)), CLOSE),
    "top 10 of rows": (top_ten, lambda n: [floats(64, 6 * n)], 0),
    "sort of rows": (lambda xp, x: xp.sort(x), lambda n: [floats(n, n // 8)], 0),
    "int32 product": (product, lambda n: [integers(99, n // 4, n // 4).astype("i4")] * 2, 0),
    "random floats": (draw("random"), square, None),
    "random normals": (draw("standard_normal"), square, None),
}
"""For each: the function, its operands for a side, and the tolerance if there is one."""
