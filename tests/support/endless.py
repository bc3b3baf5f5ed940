"""Honest mistakes: work on little memory that would go on for many minutes."""

import fartensor as ft


def _windows(dtype):
    return ft.lib.stride_tricks.sliding_window_view(ft.ones(2 * 10**6, dtype), 10**6)


def _tiled(shape, dtype):
    return ft.broadcast_to(ft.ones(shape[-1], dtype), shape)


ENDLESS = {
    "the maxima of windows": lambda: _windows("float64").max(axis=1),
    "the sums of windows of halves": lambda: _windows("float16").sum(axis=1),
    "the product of all windows": lambda: _windows("float64").prod(),
    "a convolution with itself": lambda: ft.convolve(x := ft.ones(2 * 10**6), x),
    "a convolution of integers": lambda: ft.convolve(x := ft.ones(2 * 10**6, "int32"), x),
    "a product of integers": lambda: (x := ft.ones((4000, 4000), "int8")) @ x,
    "a product of halves": lambda: (x := ft.ones((4000, 4000), "float16")) @ x,
    "a stack of products": lambda: _tiled((10**6, 1, 1, 10**6), "int8") @ ft.ones(10**6, "int8"),
}

STEPS = [
    {"id": "x", "op": "full", "args": [[2 * 10**6], 1.0]},
    {"id": "y", "op": "convolve", "args": [{"step": "x"}, {"step": "x"}]},
]
"""The same for `/v1/run`."""
