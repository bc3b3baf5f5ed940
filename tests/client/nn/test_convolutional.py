"""What `test_layers` leaves of convolutional networks: state, initial weights and clipping."""

import numpy as np
import pytest

import fartensor as ft
from fartensor import nn
from fartensor.nn import functional as F
from tests.support.differences import check_gradient
from tests.support.oracle import assert_same, sample

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize(("momentum", "shares"), [(0.5, [0.25, 0.25, 0.5]), (None, [0, 0.5, 0.5])])
def test_batch_norm_keeps_running_statistics_and_uses_them_after_eval(momentum, shares):
    layer, batches = nn.BatchNorm2d(3, momentum=momentum), sample((2, 4, 3, 2, 2), "float32")
    for x in batches:
        layer(ft.asarray(x).requires_grad_()).sum().backward()
    mean = np.dot(shares, [np.zeros(3), *batches.mean((1, 3, 4))])
    variance = np.dot(shares, [np.ones(3), *batches.var((1, 3, 4), ddof=1)])
    expected = (x - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
    assert_same(layer.eval()(x).detach(), expected.astype("float32"), 1e-4)
    assert layer.state_dict()["num_batches_tracked"].item() == 2


def test_second_derivatives():
    def network(x, w):
        y = F.batch_norm(F.conv1d(x, w, stride=2, padding=1), None, None, training=True)
        return F.avg_pool1d(y, 2) * F.max_pool1d(y, 2)

    rng = np.random.default_rng(0)
    check_gradient(network, rng.normal(size=(2, 2, 7)), rng.normal(size=(2, 2, 3)))


@pytest.mark.parametrize(
    ("source", "mean", "deviation"),
    [
        ("constant_(w, 3)", 3, 0),
        ("uniform_(w, 1, 4)", 2.5, 0.75**0.5),
        ("normal_(w, 1, 2)", 1, 2),
        ("xavier_uniform_(w, calculate_gain('tanh'))", 0, 5 / 3 * (2 / 900) ** 0.5),
        ("xavier_normal_(w)", 0, (2 / 900) ** 0.5),
        ("kaiming_uniform_(w, 2)", 0, (2 / 5 / 180) ** 0.5),
        ("kaiming_normal_(w, mode='fan_out', nonlinearity='relu')", 0, (2 / 720) ** 0.5),
    ],
)
def test_init(source, mean, deviation):
    ft.random.seed(0)
    w = nn.Conv2d(20, 80, 3).weight
    assert eval(source, vars(nn.init) | {"w": w}) is w
    values = w.detach().numpy()
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.03 * deviation)


@pytest.mark.parametrize(("limit", "norm_type", "norm"), [(1, 2, 5), (9, 2, 5), (2, np.inf, 4)])
def test_clip_grad_norm(limit, norm_type, norm, session):
    a, b, unused = (nn.Parameter(ft.ones(1)) for _ in range(3))
    (3 * a - 4 * b).sum().backward()
    found = nn.clip_grad_norm_([a, b, unused], limit, norm_type)
    assert session.stats().round_trips == 0
    scale = min(limit / norm, 1)
    assert [x.item() for x in (found, a.grad, b.grad)] == pytest.approx(
        [norm, 3 * scale, -4 * scale]
    )


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("nn.Conv2d(3, 4, 3)(ft.ones((1, 2, 5, 5)))", "takes 3 channels"),
        ("nn.Conv2d(3, 4, 3, groups=2)", "do not make 2 groups"),
        ("nn.Conv1d(1, 1, 3, 2, 'same')(ft.ones((1, 5)))", "needs a stride of 1"),
        ("nn.MaxPool2d(3)(ft.ones((1, 2, 2)))", "does not fit"),
        ("nn.BatchNorm1d(3)(ft.ones((1, 3)))", "several values for each channel"),
        ("nn.BatchNorm2d(3)(ft.ones((2, 4, 2, 2)))", "does not suit 4 features"),
    ],
)
def test_an_error_names_its_cause(source, reason):
    with pytest.raises(ft.Error, match=reason):
        eval(source)
