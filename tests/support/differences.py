"""Checks gradients against central differences, along random directions, in float64."""

import numpy as np
import pytest

import fartensor as ft

STEP = 1e-6


def tensors_in(result):
    if isinstance(result, list | tuple):
        return [x for part in result for x in tensors_in(part)]
    return [result] if isinstance(result, ft.Tensor) else []


def loss_of(result):
    """One number that depends on each element in its own way, and on none linearly."""
    rng, total = np.random.default_rng(1), ft.zeros(())
    for y in tensors_in(result):
        if ft.isdtype(y.dtype, "real floating"):
            y = ft.where(ft.isfinite(y), y, 0).astype(float)
            total = total + (rng.uniform(0.5, 1.5, y.shape) * (y + ft.hypot(y, 1) / 2)).sum()
    return total


def check_gradient(function, *operands, order=2):
    """Compare `function`'s gradient in each operand; at second order, the gradient's gradient too.

    The function gets tensors of its own, which it may write to.
    """
    rng = np.random.default_rng(2)
    everything = tuple(range(len(operands)))

    def first(*xs):
        return loss_of(function(*xs))

    def second(*xs):
        gradients = ft.grad(first, everything)(*xs)
        return sum((g * u).sum() for g, u in zip(gradients, across, strict=True))

    along, across = ([rng.normal(size=np.shape(x)) for x in operands] for _ in range(2))
    for scalar in (first, second)[:order]:
        gradients = ft.grad(scalar, everything)(*operands)
        ends = [
            scalar(*[ft.asarray(x + shift * v) for x, v in zip(operands, along, strict=True)])
            for shift in (STEP, -STEP)
        ]
        ahead, behind, *gradients = ft.fetch(*ends, *gradients)
        assert [g.shape for g in gradients] == [np.shape(x) for x in operands]
        slope = sum((g * v).sum() for g, v in zip(gradients, along, strict=True))
        expected = pytest.approx((ahead - behind) / (2 * STEP), 1e-5, 1e-8 * (1 + abs(ahead)))
        assert slope == expected, f"at {scalar.__name__} order"
