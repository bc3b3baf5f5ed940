"""`Module`: a tree of parameters and buffers, and a function of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from textwrap import indent
from types import MappingProxyType
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from fartensor import _numpy as xp
from fartensor._autograd.leaves import clear_gradients
from fartensor._autograd.mode import no_grad
from fartensor._core import transfer
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.nn._card import of_module
from fartensor.nn._parameter import is_parameter
from fartensor_protos.dtypes import DTYPES, as_dtype, kind
from fartensor_protos.errors import ArgumentError, DTypeError, UnsupportedError, quote

_Member = TypeVar("_Member")


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _StateError(ArgumentError, RuntimeError):
    """PyTorch reports a state that does not fit as a `RuntimeError`."""


class Module:
    """The base of layers and models. Give it parameters and modules as attributes, and `forward`.

    Its members are whichever of its attributes are those, in the order of their first assignment.
    """

    training = True
    """False after `eval`."""
    forward: Callable[..., Any]
    _buffers: Mapping[str, bool] = MappingProxyType({})  # Whether each is in `state_dict`.

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(self, "forward"):
            raise UnsupportedError(f"{type(self).__name__} cannot be called: it has no forward")
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        if is_parameter(vars(self).get(name)) and not (value is None or is_parameter(value)):
            raise ArgumentError(
                f"{name} is a parameter, and a {type(value).__name__} in its place would not be "
                "trained; assign a Parameter, or write to it with copy_ under no_grad"
            )
        super().__setattr__(name, value)

    def register_parameter(self, name: str, param: Tensor | None) -> None:
        """Set an attribute to a `Parameter`, or to None."""
        self._register(name, param, is_parameter(param), "a Parameter")

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module, untrained. If persistent, it is saved."""
        self._register(name, tensor, isinstance(tensor, Tensor), "a Tensor")
        self._buffers = {**self._buffers, name: persistent}

    def add_module(self, name: str, module: Module | None) -> None:
        """Set an attribute to a module, or to None."""
        self._register(name, module, isinstance(module, Module), "a Module")

    def _register(self, name: str, value: object, suits: bool, wanted: str) -> None:
        if not isinstance(name, str) or not name or "." in name or hasattr(type(self), name):
            raise ArgumentError(f"{quote(name)} is empty, has a dot, or is taken; use another name")
        if not (suits or value is None):
            raise ArgumentError(f"{name} must be {wanted} or None, not a {type(value).__name__}")
        setattr(self, name, value)

    # Members. One that is shared comes once, under its first name, except in `state_dict`.

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules that are its attributes, with their names."""
        return _distinct(self._own_modules())

    def children(self) -> Iterator[Module]:
        """The modules that are its attributes."""
        return (module for _, module in self.named_children())

    def named_modules(self, *, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all within it, with their dotted names."""
        return _distinct(self._walk(prefix))

    def modules(self) -> Iterator[Module]:
        """This module and all within it."""
        return (module for _, module in self.named_modules())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The parameters, with their dotted names."""
        return _distinct(self._gather(Module._own_parameters, prefix, recurse))

    def parameters(self, recurse: bool = True) -> Iterator[Tensor]:
        """The parameters, as an optimiser takes them."""
        return (x for _, x in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        """The buffers, with their dotted names."""
        return _distinct(self._gather(Module._own_buffers, prefix, recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (x for _, x in self.named_buffers(recurse=recurse))

    def _own_modules(self) -> list[tuple[str, Module]]:
        return [(name, x) for name, x in vars(self).items() if isinstance(x, Module)]

    def _own_parameters(self) -> list[tuple[str, Tensor]]:
        return [(name, x) for name, x in vars(self).items() if is_parameter(x)]

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        return [
            (name, x) for name in self._buffers if isinstance(x := vars(self).get(name), Tensor)
        ]

    def _own_state(self) -> list[tuple[str, Tensor]]:
        saved = [(name, x) for name, x in self._own_buffers() if self._buffers[name]]
        return self._own_parameters() + saved

    def _walk(self, path: str) -> Iterator[tuple[str, Module]]:
        yield path, self
        for name, child in self._own_modules():
            yield from Module._walk(child, _dotted(path, name))

    def _gather(
        self, own: Callable[[Module], list[tuple[str, Tensor]]], prefix: str, recurse: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        for path, module in self._walk(prefix) if recurse else [(prefix, self)]:
            for name, tensor in own(module):
                yield _dotted(path, name), tensor

    # State.

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and persistent buffers, detached. Later updates show in them."""
        return {name: x.detach() for name, x in self._gather(Module._own_state, "")}

    def load_state_dict(
        self, state_dict: Mapping[str, Operand], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy in tensors or arrays, of any dtype and device. If one does not fit, none is copied.

        Unless `strict` is false, the names must be exactly those of `state_dict()`.
        """
        if not isinstance(state_dict, Mapping):
            raise ArgumentError(
                f"takes names and tensors, not a {type(state_dict).__name__}; "
                "give a module's state_dict(), or a file's fartensor.load(path)"
            )
        targets = self.state_dict()
        keys = IncompatibleKeys(
            [name for name in targets if name not in state_dict],
            [name for name in state_dict if name not in targets],
        )
        given = {name: state_dict[name] for name in targets if name in state_dict}
        faults = [
            f"{name} has shape {xp.shape(x)}, not {targets[name].shape}"
            for name, x in given.items()
            if xp.shape(x) != targets[name].shape
        ]
        if strict:
            faults += [
                f"{fault} {', '.join(names)} (strict=False allows that)"
                for fault, names in zip(("it lacks", "there is no place for"), keys, strict=True)
                if names
            ]
        if faults:
            raise _StateError(f"this does not fit {type(self).__name__}: {'; '.join(faults)}")
        with no_grad():
            for name, x in given.items():
                targets[name].copy_(x)
        return keys

    def to(self, device: DeviceLike | DTypeLike = None, dtype: DTypeLike | None = None) -> Self:
        """Move the parameters and buffers, or convert those that are floats, or both.

        They stay the same objects, and keep their gradients. It waits for each that changes.
        """
        place: Any = device
        if isinstance(place, type | np.dtype) or (isinstance(place, str) and place in DTYPES):
            place, dtype = None, place
        wanted = None if dtype is None else as_dtype(dtype)
        if wanted is not None and kind(wanted) != "f":
            raise DTypeError(f"a module's dtype must be a real float, not {wanted}")
        with no_grad():
            for x in (*self.parameters(), *self.buffers()):
                if wanted is not None and kind(x.dtype) == "f" and x.dtype != wanted:
                    converted = xp.astype(x, wanted, device=place)
                    transfer.check(converted)  # A failure must not take the values with it.
                    x.replace(converted)
                elif place is not None:
                    x.to_(place)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training` here and in all modules within. It turns dropout on and off."""
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`. Ops are still recorded: `no_grad` stops that."""
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module within, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze the parameters, with False, or let them be trained again."""
        for x in self.parameters():
            x.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients; or with `set_to_none=False`, make them zeros."""
        clear_gradients(self.parameters(), set_to_none)

    def extra_repr(self) -> str:
        """The settings that `repr` shows. Override it in a layer of your own."""
        return ""

    def __repr__(self) -> str:
        name, settings = type(self).__name__, self.extra_repr()
        lines = [f"({key}): {child!r}" for key, child in self._own_modules()]
        if not lines:
            return f"{name}({settings})"
        body = "\n".join([settings, *lines] if settings else lines)
        return f"{name}(\n{indent(body, '  ')}\n)"

    _repr_html_ = of_module


def _dotted(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _distinct(named: Iterable[tuple[str, _Member]]) -> Iterator[tuple[str, _Member]]:
    seen: dict[int, _Member] = {}  # It holds them, so that no id is used again.
    for name, member in named:
        if id(member) not in seen:
            seen[id(member)] = member
            yield name, member
