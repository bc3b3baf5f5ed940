"""In half precision, a function and its gradient are computed in float32 and rounded once."""

import numpy as np
import pytest

import fartensor as ft
from fartensor import nn
from fartensor.nn import functional as F
from tests.support.oracle import assert_same, sample

pytestmark = pytest.mark.usefixtures("session")

WIDE = sample((4, 50), float)
SPIKE = np.r_[300.0, np.zeros(99)]  # Its square overflows float16, and its mean square does not.
CASES = {
    "gelu": (F.gelu, WIDE),
    "gelu by tanh": (lambda x: F.gelu(x, "tanh"), WIDE),
    "elu": (lambda x: F.elu(x, 0.7), WIDE),
    "silu": (F.silu, WIDE),
    "softplus": (lambda x: F.softplus(x, 0.3), WIDE),
    "sigmoid": (F.sigmoid, WIDE),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, 50, w, b), WIDE, WIDE[0], WIDE[1]),
    "attention": (F.scaled_dot_product_attention, WIDE * 40, WIDE * 40, WIDE),
    "mse_loss": (F.mse_loss, SPIKE, SPIKE * 0),
    "huber_loss": (lambda x, y: F.huber_loss(x, y, delta=500), SPIKE * 2, SPIKE * 0),
    "kl_div": (lambda x, y: F.kl_div(x, y, reduction="batchmean"), WIDE, abs(WIDE)),
    "cross_entropy": (lambda x: F.cross_entropy(x, [0, 1, 2, 3], label_smoothing=0.1), WIDE),
    "cross_entropy of shares": (F.cross_entropy, WIDE, abs(WIDE) / 150),
    "binary_cross_entropy": (F.binary_cross_entropy, abs(WIDE) / 1e4, abs(WIDE) / 7),
    "with logits": (F.binary_cross_entropy_with_logits, WIDE, abs(WIDE) / 7),
}


@pytest.mark.parametrize("dtype", [ft.float16, ft.bfloat16])
@pytest.mark.parametrize("name", CASES)
def test_it_is_the_float32_result_rounded(name, dtype):
    function, *arguments = CASES[name]

    def outcome(to):
        first, *others = (ft.asarray(x.astype(dtype).astype(to)) for x in arguments)
        y = function(first.requires_grad_(), *others)
        y.backward(ft.ones_like(y))
        return y.detach(), first.grad

    for actual, expected in zip(outcome(dtype), outcome("float32"), strict=True):
        assert_same(actual, expected.numpy().astype(dtype))


def test_a_probability_below_the_normal_numbers_has_its_logarithm():
    p = np.float16([5e-5])
    assert_same(F.binary_cross_entropy(p, [1]), np.float16(-np.log(p.item())))


def test_attention_has_scores_past_the_largest_half():
    x = np.full((2, 64), 100, "float16")
    assert_same(F.scaled_dot_product_attention(x, x, x), x)
    layer = nn.MultiheadAttention(64, 1, bias=False, dtype="float16")
    identity = np.eye(64)
    layer.load_state_dict(
        {"in_proj_weight": np.tile(identity, (3, 1)), "out_proj.weight": identity}
    )
    output, weights = layer(x, x, x, attn_mask=np.full((2, 2), -1e5, "float32"))
    assert_same(output, x)
    assert_same(weights, np.full((2, 2), 0.5, "float16"))


def test_the_gradient_of_a_bias_adds_up_every_row():
    gradient = ft.grad(lambda b: (ft.zeros((1000, 2), "float16") + b).sum() * 0.1)
    assert_same(gradient(np.zeros(2, "float16")), np.full(2, 1000 * np.float16(0.1).item(), "f2"))
