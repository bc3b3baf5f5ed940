"""What the optimisers share: groups of parameters, and a state for each parameter."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import fartensor as ft
from fartensor._autograd.leaves import clear_gradients, is_leaf
from fartensor._autograd.mode import no_grad, recording
from fartensor._tensor import Tensor
from fartensor_protos.errors import ArgumentError, ShapeError

Parameters: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]]
Group: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Any]


class Optimizer(ABC):
    """Updates parameters in place from their gradients, without waiting.

    It takes tensors, or dicts that each have some as "params", and settings of their own.
    """

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        """Each has "params" and every setting. A change, as to "lr", holds from the next step."""
        self._states: dict[int, tuple[Tensor, State]] = {}  # By `id`: tensors cannot be hashed.
        if isinstance(params, Tensor):
            raise ArgumentError(f"{self._name}: give a list of tensors, not one tensor")
        given: list[Any] = list(params)
        if not given:
            raise ArgumentError(f"{self._name}: there are no parameters to optimise")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Add "params", with any settings that are to differ from the defaults."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise ArgumentError(f'{self._name}: a group is a dict that has "params"')
        given = param_group["params"]
        tensors = [given] if isinstance(given, Tensor) else list(given)
        known = {id(x) for x in self._parameters()}
        for x in tensors:
            if not isinstance(x, Tensor):
                raise ArgumentError(f"{self._name}: cannot optimise a {type(x).__name__}")
            if x.requires_grad and not is_leaf(x):
                raise ArgumentError(
                    f"{self._name}: a tensor of shape {x.shape} was computed from others, so it "
                    "gets no grad; optimise those, or its detach().requires_grad_()"
                )
            if id(x) in known:
                raise ArgumentError(f"{self._name}: a tensor of shape {x.shape} is given twice")
            known.add(id(x))
        group = {**self.defaults, **param_group, "params": tensors}
        self._check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients; or with `set_to_none=False`, make them zeros."""
        clear_gradients(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Any `closure` runs first; gives its result."""
        with recording(True):
            loss = None if closure is None else closure()
        with no_grad():
            for group in self.param_groups:
                for x in group["params"]:
                    if (g := x.grad) is not None:
                        self._update(x, -g if group["maximize"] else g, self._state_of(x), group)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """The state and the settings, in PyTorch's form. Later steps show in its tensors."""
        numbers = {id(x): number for number, x in enumerate(self._parameters())}
        states = {number: self._state_of(x) for number, x in enumerate(self._parameters())}
        return {
            "state": {number: dict(state) for number, state in states.items() if state},
            "param_groups": [
                {**group, "params": [numbers[id(x)] for x in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a `state_dict`, or one of PyTorch. If it does not fit, nothing changes."""
        saved = state_dict["param_groups"]
        sizes = [[len(group["params"]) for group in side] for side in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ArgumentError(
                f"load_state_dict: groups of {sizes[0]} parameters do not suit groups of {sizes[1]}"
            )
        groups = [
            {**self.defaults, **theirs, "params": ours["params"]}
            for theirs, ours in zip(saved, self.param_groups, strict=True)
        ]
        for group in groups:
            self._check(group)
        numbers = [number for group in saved for number in group["params"]]
        with no_grad():
            self._states = {
                id(x): (x, _loaded(x, state_dict["state"].get(number, {})))
                for x, number in zip(self._parameters(), numbers, strict=True)
            }
        self.param_groups = groups

    def __repr__(self) -> str:
        groups = [
            ", ".join(f"{k}={len(x) if k == 'params' else x}" for k, x in group.items())
            for group in self.param_groups
        ]
        return f"{self._name}({'; '.join(groups)})"

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """In a deep copy, the parameters have other ids."""
        vars(self).update(attributes)
        self._states = {id(x): (x, state) for x, state in self._states.values()}

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _parameters(self) -> list[Tensor]:
        return [x for group in self.param_groups for x in group["params"]]

    def _state_of(self, x: Tensor) -> State:
        """A parameter's state, which follows it to another device or dtype."""
        _, state = self._states.setdefault(id(x), (x, {}))
        for name, held in state.items():
            if isinstance(held, Tensor) and (held.device is not x.device or held.dtype != x.dtype):
                state[name] = ft.astype(held, x.dtype, device=x.device)
        return state

    def _check_not_negative(self, group: Group, *names: str) -> None:
        for name in names:
            if not group[name] >= 0:
                raise ArgumentError(f"{self._name}: {name} must be at least 0, not {group[name]}")

    @abstractmethod
    def _check(self, group: Group) -> None:
        """Refuse settings that make no sense."""

    @abstractmethod
    def _update(self, x: Tensor, g: Tensor, state: State, group: Group) -> None:
        """Write to `x` and its state, but not to `g`. The first time, the state is empty."""


def _loaded(x: Tensor, given: Mapping[str, Any]) -> State:
    state: State = {}
    for name, value in given.items():
        if name == "step":
            state[name] = int(value)
        elif value is not None:
            if ft.shape(value) != x.shape:
                raise ShapeError(
                    f"load_state_dict: {name} has shape {ft.shape(value)}, but its parameter "
                    f"has {x.shape}"
                )
            state[name] = ft.zeros_like(x).copy_(value)
    return state
