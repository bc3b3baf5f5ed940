"""Gradients where differences cannot decide: at kinks and ties, and of symmetric matrices."""

import numpy as np
import pytest
import torch

import fartensor as ft
from tests.support.oracle import assert_same

TIED = np.array([[2.0, 0, -1], [0, 3, 0], [-1, 0, 3]])

# At a bound of `clip`, PyTorch's releases differ.
LINES = """
    abs(x) | xp.maximum(x, x.T * 1) | xp.minimum(x, x[0]) | xp.fmax(x, x[1])
    xp.amax(x) | xp.amin(x, 1) | x.prod(1) | x.cumprod(0) | xp.floor(x) | xp.sign(x) | x**2
    abs(x) ** abs(x[0]) | x % 2 | xp.copysign(x, x[0]) | xp.linalg.norm(x[1] * 0)
    xp.linalg.cholesky(x) | xp.linalg.eigvalsh(x) | xp.linalg.eigh(x)[1] ** 2 | xp.linalg.det(x)
    xp.linalg.slogdet(x)[1] | xp.linalg.svdvals(x) | xp.linalg.qr(x)[1] ** 2 | xp.logaddexp(x, x)
    xp.clip(x, -0.5, 2.5) | xp.clip(x, 0.5, None) | xp.clip(x, None, 1)
"""


@pytest.mark.parametrize("line", LINES.strip().replace("\n    ", " | ").split(" | "))
def test_the_conventions_are_pytorchs(line, session):
    gradients = []
    for xp in (ft, torch):
        x = xp.asarray(TIED.copy()).requires_grad_()
        y = eval(line, {"xp": xp, "x": x})
        y.backward(xp.asarray(np.random.default_rng(0).normal(size=y.shape)))
        gradients.append(x.grad)
    assert_same(gradients[0], gradients[1].numpy(), 1e-10)
