"""Layers, optimisers and training loops on the device, against the same on the CPU."""

import copy

import pytest
import torch
from torch import nn, optim
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from tests.support.on_device import DEVICE, assert_alike, check, check_training, moved

pytestmark = pytest.mark.usefixtures("session")


def cnn():
    return nn.Sequential(
        *[nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True)],
        *[nn.MaxPool2d(3, 2, 1), nn.Conv2d(8, 16, 3, 2, groups=2), nn.GELU()],
        *[nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.LayerNorm(64), nn.Linear(64, 10)],
    )


def batches(count, size=8):
    return [(torch.randn(size, 3, 16, 16), torch.randint(10, (size,))) for _ in range(count)]


def loss_of(model, batch):
    return F.cross_entropy(model(batch[0]), batch[1], label_smoothing=0.1)


def test_a_cnn_has_the_cpus_losses_with_no_round_trip_and_flat_memory(session):
    check_training(session, cnn(), batches(20), loss_of, lambda p: optim.AdamW(p, 3e-3))


@pytest.mark.parametrize(
    "source",
    [
        "SGD(p, 0.05, momentum=0.9, nesterov=True, weight_decay=0.01)",
        "SGD(p, 0.05, momentum=0.9, dampening=0.1, fused=True)",
        "Adam(p, 0.01, amsgrad=True, foreach=False)",
        "Adam(p, 0.01, weight_decay=0.1, amsgrad=True, maximize=True, fused=True)",
        "AdamW(p, torch.tensor(0.01), fused=True)",
        *[f"{name}(p, 0.003)" for name in ("RMSprop", "Adagrad", "Adamax", "NAdam", "RAdam")],
    ],
)
def test_optimisers(source, session):
    check_training(
        session,
        cnn(),
        batches(4),
        loss_of,
        lambda p: eval(source, vars(optim) | {"p": p, "torch": torch}),
    )


def test_training_goes_on_from_a_checkpoint(tmp_path):
    def train(model, data, saves):
        optimiser = optim.Adam(model.parameters())
        for batch in data:
            optimiser.zero_grad()
            loss_of(model, batch).backward()
            optimiser.step()
            if saves:
                torch.save([model.state_dict(), optimiser.state_dict()], tmp_path / "state")
                model = cnn().to(DEVICE)
                optimiser, states = optim.Adam(model.parameters()), torch.load(tmp_path / "state")
                model.load_state_dict(states[0]), optimiser.load_state_dict(states[1])
        return list(model.state_dict().values())

    model, data = cnn(), batches(2)
    assert_alike(train(*moved((model, data)), True), train(model, data, False), 1e-3)


LAYERS = {
    "nn.Conv1d(4, 6, 4, padding='same', dilation=2, padding_mode='reflect')": (2, 4, 9),
    "nn.Conv2d(4, 4, 3, groups=4).to(memory_format=torch.channels_last)": (2, 4, 6, 5),
    "nn.Conv3d(2, 3, (1, 2, 3), (2, 1, 2), 1)": (2, 2, 4, 3, 5),
    "nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2)": (2, 4, 3, 5),
    "nn.utils.parametrizations.weight_norm(nn.ConvTranspose1d(3, 2, 4, 3))": (3, 5),
    "nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)": (2, 2, 6, 7),
    "nn.MaxPool3d(2, 1, dilation=2, return_indices=True)": (2, 4, 5, 3),
    "nn.BatchNorm1d(4).eval()": (3, 4),
    "nn.GroupNorm(2, 4)": (3, 4, 5),
    "nn.InstanceNorm2d(3, affine=True, track_running_stats=True)": (2, 3, 4, 2),
    "nn.RMSNorm(5)": (3, 5),
    "nn.Upsample(scale_factor=1.5, mode='bicubic')": (1, 2, 4, 5),
    "nn.LSTM(3, 4, 2, bidirectional=True)": (5, 2, 3),
    "nn.GRU(3, 4, batch_first=True)": (2, 5, 3),
    "nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)": (2, 5, 8),
}


@pytest.mark.parametrize("source", LAYERS)
def test_layers(source):
    check(lambda layer, x: layer(x), eval(source), torch.randn(LAYERS[source], requires_grad=True))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_model_in_another_dtype(dtype):
    (x, _), tolerance = batches(1)[0], 30 * torch.finfo(dtype).eps
    with torch.no_grad():
        check(lambda model, x: model(x), cnn().to(dtype), x.to(dtype), tolerance=tolerance)


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_layers_of_inference(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first).eval()
    x, padded = torch.randn(3, 3, 8), torch.arange(3) > torch.tensor([[2], [1], [0]])
    ahead = torch.ones(3, 3, dtype=torch.bool).triu(1)
    with torch.inference_mode():
        for masks in ((None, None), (ahead, None), (None, padded), (ahead, padded)):
            check(lambda layer, *args: layer(*args), layer, x, *masks)
            check(lambda f, x, a, b: f(x, x, x, b, attn_mask=a), layer.self_attn, x, *masks)


@pytest.mark.parametrize(
    "options",
    [
        {"is_causal": True, "scale": 0.3},
        {
            "attn_mask": torch.arange(7) > torch.arange(5)[:, None] + 2
        },  # The last query sees no key.
        {"attn_mask": torch.linspace(0, 1, 14).view(2, 1, 1, 7).requires_grad_()},
    ],
)
def test_attention(options):
    q, k, v = (
        torch.randn(2, *shape, requires_grad=True) for shape in ((4, 5, 3), (2, 7, 3), (2, 7, 3))
    )
    check(F.scaled_dot_product_attention, q, k, v, enable_gqa=True, **options)


def test_attention_keeps_no_scores_for_its_gradient():
    x = torch.randn(1, 2, 500, 4, device=DEVICE, requires_grad=True)
    y = F.scaled_dot_product_attention(x, x, x, is_causal=True)
    assert torch.fartensor.memory_allocated() < 3 * y.nbytes


def test_a_penalty_on_the_gradient():
    def penalty(model, x):
        (slope,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        return slope.square().mean()

    check(penalty, cnn().double(), batches(1)[0][0].double().requires_grad_(), tolerance=1e-8)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_function_transforms():
    def per_sample(x, w):
        return torch.vmap(torch.func.grad(lambda w, x: (x @ w).tanh().sum()), (None, 0))(w, x)

    check(per_sample, torch.randn(4, 3), torch.randn(3, 2))
    check(torch.func.jacfwd(lambda x: x.softmax(0) * x), torch.randn(3))


def test_checkpointing_draws_the_same_dropout_and_does_not_wait(session):
    block, x = nn.Sequential(nn.Linear(9, 9), nn.Dropout()).to(DEVICE), torch.ones(9, device=DEVICE)
    gradients, before = [], session.stats()
    for run in (block, lambda x: checkpoint(block, x, use_reentrant=False)):
        torch.manual_seed(1)
        gradients += torch.autograd.grad(run(x).square().sum(), block[0].weight)
    assert session.stats().round_trips == before.round_trips
    assert torch.equal(*gradients)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    model, (batch,) = cnn(), batches(1)
    ours, given = moved((model, batch))
    with torch.autocast(DEVICE, dtype):
        scores, loss = ours(given[0]), loss_of(ours, given)
        assert (scores.dtype, scores.softmax(1).dtype, loss.dtype) == (dtype, *[torch.float32] * 2)
        assert model(batch[0]).dtype == torch.float32
    loss.backward()
    (expected := loss_of(model, batch)).backward()
    assert_alike([loss, ours[-1].weight.grad], [expected, model[-1].weight.grad], 0.03)


@pytest.mark.parametrize("fused", [False, True])
def test_a_scaler_skips_the_steps_that_overflow(fused):
    def train(model, xs):
        scaler = torch.amp.GradScaler(xs.device.type, growth_interval=2)
        optimiser, scales = optim.Adam(model.parameters(), 0.1, fused=fused), []
        for x in xs:
            optimiser.zero_grad()
            scaler.scale(model(x).square().sum()).backward()
            scaler.step(optimiser), scaler.update()
            scales.append(scaler.get_scale())
        return scales, copy.deepcopy(list(model.state_dict().values()))

    xs = torch.randn(5, 3)
    xs[1] = 1e30
    assert check(train, nn.Linear(3, 2), xs)[0] == [65536, 32768, 32768, 65536, 65536]


@pytest.mark.long
def test_a_cnn_and_attention_on_the_gpus_kernels(gpu_session):
    check_training(gpu_session, cnn(), batches(12, 2), loss_of, lambda p: optim.SGD(p, 0.01))
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True)
    check(lambda layer, x: layer(x), layer, torch.randn(2, 5, 8))
