"""Runs PyTorch's code on the CPU and on the device, and compares."""

import copy

import torch
from torch.utils._pytree import tree_leaves, tree_map

import fartensor.torch  # noqa: F401 (it makes the device)

DEVICE = "fartensor"


def moved(tree, device=DEVICE):
    """Each tensor keeps its strides and offset, and a device that is named becomes this one."""

    def move(x):
        if isinstance(x, torch.Tensor):
            plain = x.detach()
            if x.layout == torch.strided and x.numel() and not (x.is_conj() or x.is_neg()):
                length = x.untyped_storage().nbytes() // x.itemsize
                whole = plain.as_strided((length,), (1,), 0).to(device, copy=True)
                plain = whole.as_strided(x.shape, x.stride(), x.storage_offset())
            else:
                plain = plain.to(device, copy=True)
            return plain.requires_grad_(x.requires_grad)
        if isinstance(x, torch.nn.Module):
            return copy.deepcopy(x).to(device)
        return device if isinstance(x, str | torch.device) and str(x) == "cpu" else x

    return tree_map(move, tree, is_leaf=lambda x: isinstance(x, torch.Size))


def assert_alike(actual, expected, tolerance=1e-4):
    """Tensors have the same shapes and dtypes, and are close."""
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        if isinstance(theirs, torch.Tensor):
            ours = ours.detach().cpu()
            close = tolerance if theirs.is_floating_point() or theirs.is_complex() else 0
            is_alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if not (is_alike and torch.allclose(ours, theirs, close, close, True)):  # It is quick.
                torch.testing.assert_close(ours, theirs, rtol=close, atol=close, equal_nan=True)
        elif isinstance(theirs, float):
            torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
        else:
            assert ours == theirs


def with_gradients(function, *args, **kwargs):
    """Its results, and the gradients of a weighted sum of them."""
    results = function(*args, **kwargs)
    given = [
        x.parameters() if isinstance(x, torch.nn.Module) else [x]
        for x in tree_leaves((args, kwargs))
    ]
    leaves = [x for some in given for x in some if isinstance(x, torch.Tensor) and x.requires_grad]
    ends = [y for y in tree_leaves(results) if isinstance(y, torch.Tensor) and y.requires_grad]
    if not (leaves and ends):
        return results, []
    seeded = torch.Generator().manual_seed(0)
    weights = [torch.randn(y.shape, generator=seeded).to(y) for y in ends]
    return results, torch.autograd.grad(ends, leaves, weights, materialize_grads=True)


def check(function, *args, tolerance=1e-4, **kwargs):
    """On copies of the arguments, it gives the CPU's results and gradients. Gives the device's."""
    outcomes = []
    for device in ("cpu", DEVICE):
        given, named = moved((args, kwargs), device)
        outcomes.append(with_gradients(function, *given, **named))
    assert_alike(outcomes[1], outcomes[0], tolerance)
    return outcomes[1][0]


def check_training(session, model, batches, loss_of, make_optimiser, tolerance=1e-3):
    """It has the CPU's losses, no step waits, and from the second on, memory is flat."""
    losses, counts = [], []
    for device in (DEVICE, "cpu"):
        trained = moved(model, device).train()
        optimiser = make_optimiser(trained.parameters())
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
        losses.append(torch.zeros(len(batches), device=device))
        for step, batch in enumerate(batches):
            counts.append(session.stats())
            optimiser.zero_grad()
            loss = loss_of(trained, tree_map(lambda x, device=device: x.to(device), batch))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            losses[-1][step] = loss.detach()
    ours = counts[: len(batches) + 1]
    assert len({count.round_trips for count in ours}) == 1
    assert len({count.live_bytes for count in ours[1:-1]}) == 1
    assert_alike(*losses, tolerance)
