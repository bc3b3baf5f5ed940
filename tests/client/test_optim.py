"""The optimisers, and whole training steps. `tests/pytorch` compares their steps with PyTorch's."""

import copy
import itertools
import signal

import numpy as np
import pytest

import fartensor as ft
from fartensor import nn, optim
from tests.support.oracle import assert_same

OPTIMISERS = {
    "SGD": lambda params: optim.SGD(params, 0.1, momentum=0.5),
    "Adam": lambda params: optim.Adam(params, 0.1, amsgrad=True),
    "AdamW": lambda params: optim.AdamW(params, 0.1),
}
each_optimiser = pytest.mark.parametrize("make", OPTIMISERS.values(), ids=OPTIMISERS)


def descend(optimiser, steps):
    (x,) = optimiser.param_groups[0]["params"]
    for _ in range(steps):
        optimiser.zero_grad(set_to_none=False)
        optimiser.step(lambda: (x * x / 2).sum().backward())
    return x


@pytest.mark.parametrize(
    ("make", "steps", "expected"),
    [
        (lambda p: optim.SGD(p, 0.1, weight_decay=1), 1, 1.6),
        (lambda p: optim.SGD(p, 0.1, maximize=True), 1, 2.2),
        (lambda p: optim.SGD(p, 0.1, momentum=0.5), 2, 1.8 - 0.1 * 2.8),
        (lambda p: optim.SGD(p, 0.1, momentum=0.5, nesterov=True), 1, 1.7),
        (lambda p: optim.Adam(p, 0.1, eps=0, weight_decay=1), 1, 1.9),
        (lambda p: optim.Adam(p, 1, (0.5, 0.5), eps=0), 2, 1 - 4 / 3 / 2**0.5),
        (lambda p: optim.AdamW(p, 0.1, eps=0, weight_decay=1), 1, 1.7),
    ],
)
def test_steps_on_a_parabola(make, steps, expected, session):
    assert descend(make([nn.Parameter(2.0)]), steps).item() == pytest.approx(expected)


def test_groups_have_their_own_settings(session):
    a, b, idle = (nn.Parameter(1.0) for _ in range(3))
    optimiser = optim.SGD([{"params": a}], lr=0.5)
    optimiser.add_param_group({"params": [b, idle], "lr": 0.25})
    (a + b).backward()
    optimiser.step()
    optimiser.param_groups[0]["lr"] = 0
    optimiser.step()
    assert [x.item() for x in (a, b, idle, a.grad)] == [0.5, 0.5, 1, 1]
    assert repr(optimiser).startswith("SGD(lr=0, momentum=0,")


@each_optimiser
def test_training_resumes_from_a_state_or_a_copy(make, session):
    first = make([nn.Parameter([1.0, 2.0])])
    second = make([nn.Parameter(descend(first, 2).copy())])
    second.param_groups[0]["lr"] = 9
    second.load_state_dict(first.state_dict())
    third = copy.deepcopy(first)
    expected = descend(first, 2).numpy()
    assert_same(descend(second, 2), expected)
    assert_same(descend(third, 2), expected)


@each_optimiser
def test_the_state_follows_a_parameter_to_another_dtype(make, session):
    layer = nn.Linear(2, 1, bias=False)
    optimiser = make(layer.parameters())
    descend(optimiser, 1)
    layer.to("float64")
    descend(optimiser, 1)
    state = optimiser.state_dict()["state"][0]
    assert {x.dtype.name for name, x in state.items() if name != "step"} == {"float64"}


@each_optimiser
@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize(("before", "unread"), [(0, 0), (0, 2), (2, 0), (2, 3)])
def test_a_step_with_a_bad_label_changes_nothing(make, set_to_none, before, unread, session):
    """`unread` further steps are queued before the error is raised."""

    def train(model, optimiser, labels):
        for label in labels:
            optimiser.zero_grad(set_to_none)
            loss = nn.functional.cross_entropy(model[:2](ft.arange(2)), ft.asarray([0, label]))
            (loss + model[2].weight.sum()).backward()  # That gradient does not fail.
            optimiser.step()
        return labels and loss.item()

    def everything(model, optimiser):
        states = optimiser.state_dict()["state"].values()
        held = [*model.parameters(), *[x for state in states for x in state.values()]]
        return [x.tolist() if isinstance(x, ft.Tensor) else x for x in held]

    model = nn.Sequential(nn.Embedding(2, 3), nn.Linear(3, 2), nn.Linear(1, 1, bias=False))
    ours, undisturbed = ((m, make(m.parameters())) for m in (model, copy.deepcopy(model)))
    for run in (ours, undisturbed):
        train(*run, [1] * before)
    with pytest.raises(IndexError):
        train(*ours, [7] + [1] * unread)
    assert everything(*ours) == everything(*undisturbed)
    assert train(*ours, [0, 1]) == train(*undisturbed, [0, 1])
    assert everything(*ours) == everything(*undisturbed)


class LateAnswer:
    """A step's ticket, whose answer comes only after it has been looked for several times."""

    def __init__(self, ticket, looks):
        self._outcomes = itertools.chain([None] * looks, itertools.repeat(ticket.outcome))

    @property
    def outcome(self):
        return next(self._outcomes)


@each_optimiser
@pytest.mark.parametrize("looks", range(1, 5))
def test_a_failed_first_step_is_taken_back_whenever_its_answer_comes(make, looks, session):
    layer = nn.Linear(2, 2)
    optimiser = make(layer.parameters())
    for label in (7, 1, 1, 1):
        optimiser.zero_grad()
        nn.functional.cross_entropy(layer(ft.eye(2)), ft.asarray([0, label])).backward()
        optimiser.step()
        session.stats()
        ticket, states = optimiser._steps._open.pop()
        optimiser._steps._open.append((LateAnswer(ticket, looks if label == 7 else 1), states))
    with pytest.raises(IndexError):
        layer.weight.numpy()
    for _ in range(9):
        optimiser._steps.settle()
    assert not optimiser.state


def test_adam_takes_the_kind_of_decay_from_a_state(session):
    saved = optim.AdamW([nn.Parameter(2.0)], 0.1, eps=0, weight_decay=1).state_dict()
    saved["param_groups"][0]["decoupled_weight_decay"] = True
    adam, adamw = optim.Adam([nn.Parameter(2.0)]), optim.AdamW([nn.Parameter(2.0)])
    adam.load_state_dict(saved)
    saved["param_groups"][0]["decoupled_weight_decay"] = False
    adamw.load_state_dict(saved)
    assert [descend(x, 1).item() for x in (adam, adamw)] == pytest.approx([1.7, 1.7])


def test_a_step_between_forward_and_backward_is_an_error(session):
    optimiser = optim.SGD([nn.Parameter([1.0, 2.0])])
    loss = (descend(optimiser, 1) ** 2).sum()
    optimiser.step()
    with pytest.raises(ft.GradientError, match="overwritten"):
        loss.backward()


def test_mistakes_say_what_to_do(session):
    x = nn.Parameter([1.0, 2.0])
    other = optim.Adam([nn.Parameter([1.0])])
    descend(other, 1)
    for call, message in [
        (lambda: optim.SGD(x), "give a list"),
        (lambda: optim.SGD(nn.Linear(1, 1)), r"parameters\(\), not the module"),
        (lambda: optim.SGD([x]).load_state_dict(other.state_dict()), "lacks momentum_buffer"),
        (lambda: optim.SGD([x]).load_state_dict({"weight": x}), "param_groups"),
        (lambda: descend(optim.Optimizer([x], {}), 1), "no step of its own"),
        (lambda: optim.SGD(iter([])), "no parameters"),
        (lambda: optim.SGD([x, x]), "given twice"),
        (lambda: optim.SGD([x * 2]), "computed from others"),
        (lambda: optim.SGD([np.ones(1)]), "cannot optimise a ndarray"),
        (lambda: optim.SGD([{"params": [x], "lr": -1}]), "lr must be at least 0"),
        (lambda: optim.SGD([x], nesterov=True), "needs momentum"),
        (lambda: optim.Adam([x], betas=(0.9, 1)), "betas must be"),
        (lambda: optim.Adam([x]).load_state_dict(other.state_dict()), "exp_avg has shape"),
        (lambda: optim.Adam([x, x.detach()]).load_state_dict(other.state_dict()), "do not suit"),
    ]:
        with pytest.raises(ft.Error, match=message):
            call()


class Adagrad(optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @ft.no_grad()
    def step(self):
        for group in self.param_groups:
            for x in group["params"]:
                state = self.state[x]
                state["sum"] = state.get("sum", 0) + x.grad**2
                x -= group["lr"] * x.grad / ft.sqrt(state["sum"])


def test_an_optimiser_of_ones_own(session):
    layer = nn.Linear(1, 1, bias=False)
    layer.load_state_dict({"weight": [[0.0]]})
    optimiser = Adagrad(layer.named_parameters(), 0.5)
    assert layer.weight not in optimiser.state
    for slope in (3.0, 4.0):
        optimiser.zero_grad()
        layer([slope]).backward()
        optimiser.step()
    assert layer.weight.item() == pytest.approx(-0.5 - 0.4)
    assert [state["sum"].item() for state in optimiser.state.values()] == [25]
    assert optimiser.state_dict()["state"][0]["sum"].item() == 25


class Tagger(nn.Module):
    def __init__(self):
        self.words = nn.Sequential(nn.Embedding(5, 4, 0), nn.LayerNorm(4), nn.Dropout(0.1))
        self.attention = nn.MultiheadAttention(4, 2, dropout=0.1)
        self.cell, self.head = nn.LSTMCell(4, 4), nn.Linear(4, 5)

    def forward(self, words):
        x, state = self.words(words), None
        for step in x + self.attention(x, x, x, is_causal=True)[0]:
            state = self.cell(step, state)
        return self.head(state[0])


@each_optimiser
def test_a_training_step_waits_for_nothing_and_keeps_nothing(make, session):
    ft.random.seed(0)
    model, words = Tagger(), np.random.default_rng(0).integers(5, size=(2, 16))
    optimiser = make(model.parameters())

    def train(steps):
        for _ in range(steps):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(words), words[-1])
            loss.backward()
            optimiser.step()
        return loss, session.stats()

    first, early = train(2)  # After one step, a momentum still shares its gradient's buffer.
    last, late = train(6)
    assert late.round_trips == 0
    assert late.live_bytes - early.live_bytes == last.nbytes
    assert last < first


@pytest.mark.gpu
def test_steps_on_a_gpu_and_across_devices_are_those_on_the_cpu(gpu_session):
    rng = np.random.default_rng(0)
    inputs, labels = rng.normal(size=(8, 3)).astype("float32"), rng.integers(2, size=8)
    start = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))

    def train(*placements):
        model, losses = copy.deepcopy(start), []
        optimiser = optim.Adam(model.parameters(), 0.1)
        for body, head in placements:
            model[:2].to(body)
            model[2].to(head)
            before = gpu_session.stats().round_trips
            optimiser.zero_grad()
            losses.append(nn.functional.cross_entropy(model[2](model[:2](inputs).to(head)), labels))
            losses[-1].backward()
            optimiser.step()
            assert gpu_session.stats().round_trips == before
            assert [x.grad.device for x in model.parameters()] == [body, body, head, head]
        return [x.item() for x in losses], [x.numpy() for x in model.parameters()]

    gpu, cpu = "cuda:0", "cpu"
    expected_losses, expected_weights = train(*[(cpu, cpu)] * 3)
    assert expected_losses[-1] < expected_losses[0]
    for placements in ([(gpu, gpu)] * 3, [(gpu, cpu), (cpu, gpu), (gpu, cpu)]):
        losses, weights = train(*placements)
        assert losses == pytest.approx(expected_losses, abs=1e-4)
        for found, expected in zip(weights, expected_weights, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-3)


@each_optimiser
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_in_the_middle_of_a_step_is_raised_after_it(make, presses, session, monkeypatch):
    weights = [nn.Parameter(ft.ones(3)) for _ in range(4)]
    for w in weights:
        w.grad = ft.ones(3)
    optimiser = make(weights)
    update = optimiser._update
    session.sync()

    def interrupted(x, *others):
        update(x, *others)
        for _ in range(presses * (x is weights[1])):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(optimiser, "_update", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            optimiser.step()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    try:
        session.sync()
    except ft.CancelledError:  # The second press cancels what has not begun.
        assert (presses, {w[0].item() for w in weights}) == (2, {1})
    else:
        (value,) = {w[0].item() for w in weights}
        assert value < 1
