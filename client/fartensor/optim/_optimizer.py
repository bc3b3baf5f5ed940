"""What the optimisers share: groups of parameters, and a state for each parameter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from fartensor import _numpy as xp
from fartensor._autograd.leaves import clear_gradients, is_leaf
from fartensor._autograd.mode import no_grad, recording
from fartensor._core.session import Session
from fartensor._core.tensor import Tensor
from fartensor.nn import Module
from fartensor.optim import _interrupts
from fartensor.optim._steps import Group, State, Steps, Update
from fartensor_protos.errors import ArgumentError, ShapeError, UnsupportedError

Parameters: TypeAlias = Iterable[Tensor | tuple[str, Tensor]] | Iterable[dict[str, Any]]


# ruff: noqa: SLF001 (`_States` is a view of an optimiser)


class _States(Mapping[Tensor, State]):
    """Each parameter's state, found by identity, since tensors cannot be hashed."""

    def __init__(self, optimiser: Optimizer) -> None:
        self._optimiser = optimiser

    def __getitem__(self, x: Tensor) -> State:
        """It starts empty."""
        self._optimiser._steps.settle()
        return self._optimiser._state_of(x)

    def __contains__(self, x: object) -> bool:
        return any(x is known for known in self)

    def __iter__(self) -> Iterator[Tensor]:
        self._optimiser._steps.settle()
        return iter([x for x, state in self._optimiser._states.values() if state])

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Optimizer:
    """Updates parameters in place from their gradients, without waiting.

    It takes tensors, or dicts that each have some as "params", and settings of their own. For an
    optimiser of your own, override `step`, and keep what it remembers in `state`.
    """

    _state_names: frozenset[str] = frozenset()
    """What a state must have, unless it is empty."""

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        """Each has "params" and every setting. A change, as to "lr", holds from the next step."""
        self._states: dict[int, tuple[Tensor, State]] = {}  # By `id`: tensors cannot be hashed.
        self._steps = Steps()
        if isinstance(params, Tensor):
            raise ArgumentError("give a list of tensors, not one tensor")
        if isinstance(params, Module):
            raise ArgumentError("give the module's parameters(), not the module")
        given: list[Any] = list(params)
        if not given:
            raise ArgumentError("there are no parameters to optimise")
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    @property
    def state(self) -> Mapping[Tensor, State]:
        """A dict for each parameter, of what is carried from one step to the next."""
        return _States(self)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Add "params", with any settings that are to differ from the defaults."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise ArgumentError('a group is a dict that has "params"')
        given = param_group["params"]
        tensors = [given] if isinstance(given, Tensor) else list(given)
        tensors = [x[1] if _is_named(x) else x for x in tensors]
        known = {id(x) for x in self._parameters()}
        for x in tensors:
            if not isinstance(x, Tensor):
                raise ArgumentError(f"cannot optimise a {type(x).__name__}")
            if x.requires_grad and not is_leaf(x):
                raise ArgumentError(
                    f"a tensor of shape {x.shape} was computed from others, so it "
                    "gets no grad; optimise those, or its detach().requires_grad_()"
                )
            if id(x) in known:
                raise ArgumentError(f"a tensor of shape {x.shape} is given twice")
            known.add(id(x))
        group = {**self.defaults, **param_group, "params": tensors}
        self._check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients; or with `set_to_none=False`, make them zeros."""
        clear_gradients(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. Any `closure` runs first; gives its result.

        If a gradient has failed, or the step is cancelled, it changes nothing at all. Ctrl-C is
        raised once the whole step is queued.
        """
        with recording(True):
            loss = None if closure is None else closure()
        by_session: defaultdict[Session, list[Update]] = defaultdict(list)

        def cancel() -> None:
            for session in by_session:
                session.cancel()

        with _interrupts.deferred(cancel), no_grad():
            self._steps.settle()  # Only here, so that no state changes in the middle of the step.
            for group in self.param_groups:
                for x in group["params"]:
                    if (g := x.grad) is not None:
                        state = self._state_of(x)
                        by_session[x.device.session].append(
                            Update(x, g, group, state, frozenset(state))
                        )
                        self._start(x, state, group)
            for updates in by_session.values():
                with self._steps.taking(updates):
                    for x, g, group, state, _ in updates:
                        self._update(x, -g if group.get("maximize") else g, state, group)
        return loss

    def state_dict(self) -> dict[str, Any]:
        """The state and the settings, in PyTorch's form. Later steps show in its tensors."""
        self._steps.settle()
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
        if not isinstance(state_dict, Mapping) or not {"state", "param_groups"} <= set(state_dict):
            raise ArgumentError('an optimiser takes "state" and "param_groups"')
        for state in state_dict["state"].values():
            if state and (lacking := self._state_names - set(state)):
                names = ", ".join(sorted(lacking))
                raise ArgumentError(f"this is no state of {type(self).__name__}: it lacks {names}")
        saved = state_dict["param_groups"]
        sizes = [[len(group["params"]) for group in side] for side in (saved, self.param_groups)]
        if sizes[0] != sizes[1]:
            raise ArgumentError(f"groups of {sizes[0]} parameters do not suit groups of {sizes[1]}")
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
        return f"{type(self).__name__}({'; '.join(groups)})"

    def __getstate__(self) -> dict[str, Any]:
        self._steps.settle()
        return vars(self)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """In a deep copy, the parameters have other ids."""
        vars(self).update(attributes)
        self._states = {id(x): (x, state) for x, state in self._states.values()}

    def _parameters(self) -> list[Tensor]:
        return [x for group in self.param_groups for x in group["params"]]

    def _state_of(self, x: Tensor) -> State:
        """A parameter's state, which follows it to another device or dtype."""
        _, state = self._states.setdefault(id(x), (x, {}))
        for name, held in state.items():
            if isinstance(held, Tensor) and (held.device is not x.device or held.dtype != x.dtype):
                state[name] = xp.astype(held, x.dtype, device=x.device)
        return state

    def _check_not_negative(self, group: Group, *names: str) -> None:
        for name in names:
            if not group[name] >= 0:
                raise ArgumentError(f"{name} must be at least 0, not {group[name]}")

    def _check(self, group: Group) -> None:
        """Refuse settings that make no sense."""

    def _start(self, x: Tensor, state: State, group: Group) -> None:
        """Before each step, give the state any tensor that it lacks and that begins as zeros."""

    def _update(self, x: Tensor, g: Tensor, state: State, group: Group) -> None:
        """Write to `x` and its state, but not to `g`."""
        raise UnsupportedError(f"{type(self).__name__} has no step of its own; define one")


def _is_named(entry: object) -> bool:
    """Whether it is a pair from `named_parameters`."""
    return isinstance(entry, tuple) and len(entry) == 2 and isinstance(entry[0], str)


def _loaded(x: Tensor, given: Mapping[str, Any]) -> State:
    state: State = {}
    for name, value in given.items():
        if name == "step":
            state[name] = int(value)
        elif value is not None:
            if xp.shape(value) != x.shape:
                raise ShapeError(
                    f"{name} has shape {xp.shape(value)}, but its parameter has {x.shape}"
                )
            state[name] = xp.zeros_like(x).copy_(value)
    return state
