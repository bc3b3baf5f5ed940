"""Layers and losses against PyTorch's, with weights that PyTorch saved."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import fartensor as ft
from tests.support.layers import CASES, IDS, build, converted
from tests.support.oracle import assert_same

PADDED = ("nn.Embedding(4, 3, padding_idx=-1)", np.array([[0, 3], [3, 1]]))
EXTREMES = np.array([-1e4, -90, -20, 0, 20, 90, 1e4])


def run(library, layer, arguments, dtype):
    """The outputs, and then the gradients of the real arguments and of the parameters."""
    leaves = []

    def convert(x):
        if x.dtype.kind != "f":
            return library.asarray(x)
        leaves.append(library.asarray(x.astype(dtype)).requires_grad_())
        return leaves[-1]

    outputs = layer(*converted(arguments, convert))
    outputs = [y for y in (outputs if isinstance(outputs, tuple) else [outputs]) if y is not None]
    rng = np.random.default_rng(0)
    sum((y * library.asarray(rng.normal(size=y.shape))).sum() for y in outputs).backward()
    leaves += layer.parameters() if hasattr(layer, "parameters") else []
    return [y.detach() for y in outputs] + [x.grad for x in leaves]


def compare(ours, theirs, arguments, dtype, tolerance):
    expected = run(torch, theirs, arguments, dtype)
    for actual, wanted in zip(run(ft, ours, arguments, dtype), expected, strict=True):
        assert_same(actual, wanted.numpy(), tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-11)])
@pytest.mark.parametrize("case", [*CASES, PADDED], ids=[*IDS, PADDED[0]])
def test_outputs_and_gradients(case, dtype, tolerance, session, tmp_path):
    source, *arguments = case
    torch.manual_seed(0)
    ours, theirs = build(source, ft), build(source, torch)
    if isinstance(theirs, torch.nn.Module):
        ours.to(dtype), theirs.to(getattr(torch, dtype))
        for x in theirs.parameters():
            torch.nn.init.normal_(x, std=0.5)  # Biases too, which may start at zero.
        assert list(ours.state_dict()) == list(theirs.state_dict())
        save_file(theirs.state_dict(), tmp_path / "weights.safetensors")
        ours.load_state_dict(ft.load(tmp_path / "weights.safetensors"))
    compare(ours, theirs, arguments, dtype, tolerance)


@pytest.mark.parametrize(
    "name",
    "relu leaky_relu elu gelu silu softplus sigmoid logsigmoid tanh".split(),  # noqa: SIM905
)
def test_activations_at_the_extremes(name, session):
    compare(build(f"F.{name}", ft), build(f"F.{name}", torch), [EXTREMES], "float32", 1e-6)


@pytest.mark.parametrize("link", ["", "F.sigmoid"])
def test_binary_cross_entropy_at_the_ends(link, session):
    source = f"lambda x: F.binary_cross_entropy({link}(x), x.detach() * 0 + 0.25, reduction='none')"
    x = EXTREMES[EXTREMES != -90] if link else np.array([0, 1e-30, 1e-13, 1e-7, 0.5, 1])
    compare(build(source, ft), build(source, torch), [x], "float32", 1e-5)


@pytest.mark.parametrize(
    ("source", "arguments"),
    [
        ("F.binary_cross_entropy", [np.array([5e-5, 0.5]), np.array([1.0, 0])]),
        ("F.scaled_dot_product_attention", [np.full((1, 1, 2, 64), 100.0)] * 3),
        ("lambda x: F.layer_norm(x, (7,))", [EXTREMES]),
        *[(f"F.{name}", [EXTREMES / 7]) for name in ("gelu", "silu", "softplus", "sigmoid")],
    ],
)
def test_half_precision(source, arguments, session):
    compare(build(source, ft), build(source, torch), arguments, "float16", 2e-3)


@pytest.mark.parametrize(
    "source",
    [
        "nn.Linear(300, 200)",
        "nn.Embedding(300, 200, padding_idx=5)",
        "nn.LayerNorm(200)",
        "nn.RNNCell(100, 400)",
        "nn.GRUCell(100, 200)",
        "nn.LSTMCell(100, 200)",
        "nn.MultiheadAttention(400, 4, add_bias_kv=True)",
        "nn.MultiheadAttention(200, 4, kdim=50, vdim=70)",
    ],
)
def test_initial_weights_have_the_same_distributions(source, session):
    ft.random.seed(0)
    torch.manual_seed(0)
    ours, theirs = build(source, ft).state_dict(), build(source, torch).state_dict()
    for name, wanted in theirs.items():
        quantiles = [np.quantile(np.asarray(x), [0.1, 0.5, 0.9]) for x in (ours[name], wanted)]
        slack = 8 * wanted.std().item() / wanted.numel() ** 0.5
        assert ours[name].dtype == "float32"
        np.testing.assert_allclose(*quantiles, atol=slack, err_msg=name)


def test_weights_go_both_ways_in_half_precision(session, tmp_path):
    source, path = (
        "nn.Sequential(nn.Embedding(5, 4), nn.LSTMCell(4, 3))",
        tmp_path / "w.safetensors",
    )
    ours, theirs = build(source, ft), build(source, torch).to(torch.bfloat16)
    save_file(theirs.state_dict(), path)
    ours.load_state_dict(ft.load(path))
    ft.save(path, ours.state_dict())
    torch.testing.assert_close(load_file(path), theirs.float().state_dict(), rtol=0, atol=0)
