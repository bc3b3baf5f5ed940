"""`Module`, `Parameter` and the containers."""

import copy
from collections import OrderedDict

import numpy as np
import pytest

import fartensor as ft
from fartensor import nn
from tests.support.oracle import assert_same


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 2), nn.Dropout()])
        self.scale = nn.Parameter(np.ones(2, "float32"))
        self.register_buffer("calls", ft.zeros((), int))
        self.register_buffer("shift", ft.ones(2, "float32"), persistent=False)
        self.constant = ft.ones(2)
        self.head = nn.Linear(2, 2, bias=False)
        self.head.weight = self.layers[0].weight

    def forward(self, x):
        self.calls += 1
        return self.head(self.layers[0](x)) * self.scale + self.shift


def names(named):
    return [name for name, _ in named]


def test_the_namespaces_are_all_and_only_what_they_declare():
    for module in (nn, nn.functional, ft.optim):
        assert {name for name in vars(module) if not name.startswith("_")} == set(module.__all__)
        assert all(getattr(module, name).__doc__ for name in module.__all__)


def test_a_parameter_is_a_leaf_that_shares_its_data(session):
    data = ft.ones(2)
    x = nn.Parameter(data)
    data += 1
    assert (x.tolist(), x.requires_grad, data.requires_grad) == ([2, 2], True, False)
    assert isinstance(x, nn.Parameter)
    assert not any(isinstance(y, nn.Parameter) for y in (data, x * 1, x.detach(), None))
    assert not nn.Parameter([1, 2], requires_grad=False).requires_grad


def test_members_and_their_names(session):
    model = Model()
    assert names(model.named_parameters()) == ["scale", "layers.0.weight", "layers.0.bias"]
    assert names(model.named_parameters("m", recurse=False)) == ["m.scale"]
    assert names(model.named_buffers()) == ["calls", "shift"]
    assert names(model.named_modules()) == ["", "layers", "layers.0", "layers.1", "head"]
    saved = ["scale", "calls", "layers.0.weight", "layers.0.bias", "head.weight"]
    assert list(model.state_dict()) == saved
    visited = []
    model.apply(visited.append)
    assert visited == [*model.layers, model.layers, model.head, model]
    model.scale = None
    assert len(list(model.parameters())) == 2


def test_mistakes_say_what_to_do(session):
    model = Model()
    for call, message in [
        (lambda: setattr(model, "scale", model.scale * 2), "would not be trained"),
        (lambda: model.register_buffer("a.b", None), "use another name"),
        (lambda: model.register_buffer("train", None), "use another name"),
        (lambda: model.register_parameter("w", ft.ones(1)), "must be a Parameter"),
        (lambda: model.add_module("relu", nn.ReLU), "must be a Module"),
        (lambda: model.layers(1), "has no forward"),
        (lambda: model.layers[2], "out of range for 2 modules"),
        (lambda: model.to(int), "must be a real float"),
    ]:
        with pytest.raises(ft.Error, match=message):
            call()


def test_a_state_goes_through_a_file(session, tmp_path):
    first, second, x = Model(), Model(), np.ones((1, 2), "float32")
    expected = first(x).numpy()
    ft.save(tmp_path / "model.safetensors", first.state_dict())
    assert second.load_state_dict(ft.load(tmp_path / "model.safetensors")) == ([], [])
    assert_same(second(x), expected)
    assert second.calls.item() == 2


def test_a_state_that_does_not_fit_changes_nothing(session):
    layer = nn.Linear(2, 1)
    before = layer.weight.numpy()
    given = {"weight": np.ones((1, 2)), "other": np.ones(1)}
    with pytest.raises(RuntimeError, match=r"it lacks bias .* no place for other"):
        layer.load_state_dict(given)
    with pytest.raises(ft.ArgumentError, match=r"bias has shape \(\), not \(1,\)"):
        layer.load_state_dict(given | {"bias": 1.0}, strict=False)
    assert_same(layer.weight, before)
    assert layer.load_state_dict(given, strict=False) == (["bias"], ["other"])
    assert_same(layer.weight, np.ones((1, 2), "float32"))


def test_to_keeps_the_objects_and_their_gradients(toy_server):
    with toy_server.connect("cpu"):
        model = Model().to(ft.float64)
        weight = model.head.weight
        model(np.ones(2)).sum().backward()
        expected = weight.grad.numpy().astype("float32")
        assert (model.shift.dtype, model.calls.dtype) == ("float64", "int64")
        model.calls = None
        model.to("toy", "float32")
        assert weight is model.head.weight
        assert {x.device for x in (weight, weight.grad, model.shift)} == {"toy"}
        assert_same(weight.grad, expected)
        model.zero_grad(set_to_none=False)
        model.to("cpu").head(np.ones(2, "float32")).sum().backward()
        assert_same(weight.grad, np.ones((2, 2), "float32"))


def test_modes_freezing_and_copies(session):
    model = Model().eval()
    assert not any(module.training for module in model.modules())
    assert model.train().layers[1].training
    other = copy.deepcopy(model)
    other.layers.requires_grad_(False)
    other(np.ones(2, "float32")).sum().backward()
    assert other.head.weight is other.layers[0].weight
    assert [x.grad is None for x in other.parameters()] == [False, True, True]
    assert all(x.requires_grad and x.grad is None for x in model.parameters())
    other.zero_grad()
    assert other.scale.grad is None


def test_containers(session):
    model = nn.Sequential(nn.Flatten(), nn.ReLU()).append(nn.Tanh())
    assert_same(model([[[-1.0], [0.5]]]), np.tanh([[0, 0.5]]), 1e-12)
    assert names(model[1:].append(nn.ELU()).named_children()) == ["1", "2", "3"]
    model[-1] = model[1]
    assert len(model) == 3
    named = nn.Sequential(OrderedDict(first=nn.ReLU()))
    assert named[0] is named.first
    assert names(nn.ModuleList(model)[:1].extend([nn.Tanh()]).named_children()) == ["0", "1"]


def test_repr(session):
    model = nn.Sequential(nn.Embedding(3, 2, -1), nn.Sequential(nn.GELU(), nn.GRUCell(2, 1)))
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (0): Embedding(3, 2, padding_idx=2)",
        "  (1): Sequential(",
        "    (0): GELU(approximate='none')",
        "    (1): GRUCell(2, 1)",
        "  )",
        ")",
    ]


def test_a_wrong_kind_of_argument_says_what_is_wanted(session):
    model = nn.Linear(1, 1)
    for call, message in [
        (lambda: model.load_state_dict("model.safetensors"), "not a str.*fartensor.load"),
        (lambda: model.load_state_dict(model), "not a Linear.*state_dict"),
        (lambda: nn.Sequential([model]), r"Sequential\(\*layers\)"),
        (lambda: nn.Sequential(nn.ReLU), r"ReLU\(\)"),
        (lambda: ft.grad(lambda m: m([1.0]).sum())(model), "for a module use backward"),
        (lambda: ft.grad(ft.sin)(2), "not 2; give it as a float"),
    ]:
        with pytest.raises(ft.Error, match=message):
            call()
