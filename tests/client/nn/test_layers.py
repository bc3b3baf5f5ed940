"""Layers and losses. `tests/pytorch` compares their values with PyTorch's."""

import numpy as np
import pytest
from scipy import special

import fartensor as ft
from fartensor import nn
from fartensor.nn import functional as F
from tests.support.differences import check_gradient, tensors_in
from tests.support.layers import CASES, IDS, build, converted
from tests.support.oracle import assert_same, sample

EXTREMES = np.float32([-1e4, -90, -20, 0, 20, 90, 1e4])


@pytest.mark.parametrize("case", CASES, ids=IDS)
def test_a_layer_keeps_float32_never_waits_and_has_a_gradient(case, session):
    ft.random.seed(0)
    source, first, *others = case
    layer = build(source, ft)
    single = converted(case[1:], lambda x: x.astype("float32") if x.dtype == float else x)
    assert {y.dtype.name for y in tensors_in(layer(*single))} <= {"float32"}
    assert session.stats().round_trips == 0
    if first.dtype == float:
        check_gradient(lambda x: layer(x, *others), first, order=1)


def test_values(session):
    x = sample((2, 3), float)
    assert_same(F.gelu(x), x * special.ndtr(x), 1e-12)
    assert_same(F.silu(x), x * special.expit(x), 1e-12)
    assert_same(F.linear(x[None], x, x[0, :2]), x[None] @ x.T + x[0, :2], 1e-12)
    assert_same(F.layer_norm(x, 3, eps=0), (x - x.mean(1)[:, None]) / x.std(1)[:, None], 1e-12)
    assert_same(F.cross_entropy(x, [2, -100]), -special.log_softmax(x[0])[2], 1e-12)
    attended = F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=0.1)
    assert_same(attended, [x[0], special.softmax(x @ x[1] * 0.1) @ x], 1e-12)


@pytest.mark.parametrize(
    "function",
    [
        *[getattr(F, name) for name in ("elu", "gelu", "silu", "softplus", "sigmoid", "softmax")],
        lambda x: F.gelu(x, "tanh"),
        lambda x: F.cross_entropy(x, 0),
        lambda x: F.cross_entropy(ft.where(x < 0, -np.inf, x), np.float32(EXTREMES > 0) / 3),
        lambda x: F.binary_cross_entropy_with_logits(x, EXTREMES < 0),
        lambda x: F.binary_cross_entropy(F.sigmoid(x), EXTREMES < 0),
        lambda x: F.layer_norm(x.astype("float16"), 7),
        lambda x: F.scaled_dot_product_attention(*[x[:, None]] * 3, np.zeros((7, 7), bool)),
        lambda x: F.scaled_dot_product_attention(*[x[:, None]] * 3, np.full((7, 7), -np.inf)),
    ],
)
def test_nothing_overflows(function, session):
    value, gradient = ft.fetch(*ft.value_and_grad(lambda x: function(x).sum())(EXTREMES))
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()


def test_initial_weights_follow_the_seed(session):
    ft.random.seed(3)
    first, second = (nn.Linear(100, 50).weight.numpy() for _ in range(2))
    ft.random.seed(3)
    assert_same(nn.Linear(100, 50).weight, first)
    assert (first != second).any()
    assert 0.099 < abs(first).max() <= 0.1


def test_dropout(session):
    ft.random.seed(0)
    x, layer = ft.ones(10_000, "float32").requires_grad_(), nn.Dropout(0.75)
    y = layer(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4}
    assert y.mean().item() == pytest.approx(1, abs=0.06)
    assert_same(x.grad, y.numpy())
    assert not F.dropout(x, 1).any()
    assert layer.eval()(x) is x


def test_dropout_draws_in_the_session_of_its_input(session, server):
    x = ft.ones(100)
    with server.connect():
        assert 0 < F.dropout(x).sum() < 200


def test_embedding_adds_repeats_and_leaves_the_padding_alone(session):
    layer = nn.Embedding(3, 2, padding_idx=0)
    layer(np.uint8([[0, 2], [2, 1]])).sum().backward()
    assert_same(layer.weight.grad, np.float32([[0, 0], [1, 1], [2, 2]]))
    assert layer.weight[0].tolist() == [0, 0]


@pytest.mark.parametrize("index", [-1, 3])
def test_an_index_out_of_range_never_wraps_around(index, session):
    for call in (nn.Embedding(3, 2), lambda labels: F.cross_entropy(np.ones((1, 3)), labels)):
        with pytest.raises(ft.OutOfRangeError, match=f"index {index} is not from 0 to 2"):
            call(np.array([index]))
        result = call(ft.asarray([index]))
        with pytest.raises(ft.OutOfRangeError):
            result.numpy()


def test_mistakes_say_what_to_do(session):
    x, attention = ft.ones((2, 4)), nn.MultiheadAttention(4, 2)
    for call, message in [
        (lambda: nn.Linear(3, 1)(x), r"\(2, 4\) does not suit a weight of shape \(1, 3\)"),
        (lambda: nn.Embedding(3, 1)(x), "must be integers"),
        (lambda: nn.Embedding(3, 1, 3), "not one of 3 rows"),
        (lambda: nn.LayerNorm(2)(x), "does not end in"),
        (lambda: nn.Dropout(1.5), "from 0 to 1"),
        (lambda: nn.GRUCell(4, 3)(x, x), r"the state has shape \(2, 4\), not \(2, 3\)"),
        (lambda: nn.GRUCell(4, 3)(x[None]), "loop over the steps"),
        (lambda: nn.LSTMCell(4, 4)(x, x), "a pair"),
        (lambda: nn.MultiheadAttention(4, 3), "3 heads cannot share"),
        (lambda: attention(x, x, x[None]), "batch_first is False"),
        (lambda: attention(x, x, x, attn_mask=x), r"attn_mask has shape \(2, 4\), not \(2, 2\)"),
        (lambda: attention(x, x, x, [0, 1]), "bools or floats"),
        (lambda: F.cross_entropy(x, [0, 1, 2]), "classes are along axis 1"),
        (lambda: F.cross_entropy(x, [0.0, 1.0]), "must be integers"),
        (lambda: F.cross_entropy(x, x.astype(int)), "holds probabilities"),
        (lambda: F.mse_loss(x, x, reduction="avg"), "reduction must be"),
        (lambda: F.binary_cross_entropy(x, x[0]), "but the target"),
        (lambda: F.binary_cross_entropy(x, x, x[None]), r"a weight of shape \(1, 2, 4\)"),
        (lambda: F.binary_cross_entropy_with_logits(x, x, pos_weight=x[None]), "a weight of shape"),
        (lambda: F.cross_entropy(x, x, ignore_index=1), "needs a target of classes"),
        (lambda: F.layer_norm(x, 4, x[0, :1]), r"a bias of shape \(1,\) does not suit \(4,\)"),
        (lambda: F.embedding([0], x, padding_idx=2), "not one of 2 rows"),
        (lambda: F.scaled_dot_product_attention(x, x, x, ft.ones((3, 2, 2))), "a mask of shape"),
        (lambda: F.leaky_relu(x.astype(int), inplace=True), "int64"),
        (lambda: F.relu([1.0], inplace=True), "cannot work in place on a list"),
        (lambda: F.softmax(x[None]), "give dim"),
        (lambda: nn.LogSoftmax()(x[None]), "give dim"),
    ]:
        with pytest.raises(ft.Error, match=message):
            call()
    with pytest.warns(UserWarning, match="give them one shape"):
        F.mse_loss(x[:, :1], x[:, 0])


@pytest.mark.parametrize(
    "call",
    [
        F.leaky_relu,
        F.elu,
        F.softplus,
        F.dropout,
        lambda x, a: F.layer_norm(x, 2, eps=a),
        lambda x, a: F.scaled_dot_product_attention(x, x, x, scale=a),
        lambda x, a: F.huber_loss(x, -x, delta=a),
        lambda x, a: F.smooth_l1_loss(x, -x, beta=a),
        lambda x, a: F.cross_entropy(x, [0, 1], label_smoothing=a),
    ],
)
def test_a_setting_that_requires_grad_is_refused(call, session):
    x, learned = ft.eye(2, dtype="float32"), nn.Parameter(0.5)
    with pytest.raises(ft.ArgumentError, match="would get no gradient"):
        call(x, learned)
    assert call(x, learned.detach()).dtype == x.dtype


@pytest.mark.parametrize("function", [F.relu, F.leaky_relu, F.elu, F.silu])
def test_inplace_writes_into_an_array(function, session):
    x = sample(5, "float32")
    expected = function(x)
    function(x, inplace=True)
    assert_same(expected, x)


def test_binary_cross_entropy_has_a_gradient_where_it_is_sure_and_wrong(session):
    value, gradient = ft.value_and_grad(F.binary_cross_entropy)(np.float64([0, 1]), [1, 0])
    assert_same(value, 100.0)
    assert_same(gradient, [-0.5e12, 0.5e12], 1e-12)


def test_gelu_has_a_gradient_at_large_halves(session):
    gradient = ft.grad(lambda x: F.gelu(x, "tanh").sum())(np.float16([-2000, 2000]))
    assert gradient.tolist() == [0, 1]
