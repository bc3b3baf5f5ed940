"""The optimisers' steps against PyTorch's."""

import numpy as np
import pytest
import torch

import fartensor as ft
from tests.support.oracle import assert_same, sample

SETTINGS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.01, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.6), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.3, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.3, "maximize": True}),
]


def start(library, name, settings, dtype):
    shapes = [(3, 2), (2,), ()]
    tensors = [library.asarray(sample(shape, dtype)).requires_grad_() for shape in shapes]
    groups = [{"params": tensors[:1]}, {"params": tensors[1:], "lr": 0.02}]
    return tensors, getattr(library.optim, name)(groups, **settings)


def train(library, tensors, optimiser, steps):
    w, b, sometimes = tensors
    for step in steps:
        optimiser.zero_grad()
        loss = (library.sin(w * b) ** 2).sum()
        (loss if step % 3 else loss * sometimes).backward()
        optimiser.step()
        optimiser.param_groups[0]["lr"] *= 0.9


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_steps(name, settings, dtype, tolerance, session):
    ours, theirs = (start(library, name, settings, dtype) for library in (ft, torch))
    train(ft, *ours, range(12))
    train(torch, *theirs, range(12))
    for actual, expected in zip(ours[0], theirs[0], strict=True):
        assert_same(actual, expected.detach().numpy(), tolerance)


@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_training_resumes_from_pytorchs_state(name, settings, session):
    theirs = start(torch, name, settings, "float64")
    train(torch, *theirs, range(4))
    ours = start(ft, name, {}, "float64")
    for x, source in zip(ours[0], theirs[0], strict=True):
        x.detach().copy_(np.asarray(source.detach()))
    ours[1].load_state_dict(theirs[1].state_dict())
    train(ft, *ours, range(4, 8))
    train(torch, *theirs, range(4, 8))
    for actual, expected in zip(ours[0], theirs[0], strict=True):
        assert_same(actual, expected.detach().numpy(), 1e-11)
