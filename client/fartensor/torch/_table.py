"""The table of ATen's ops, and the ways to enter one.

A name is an overload, such as "sum.dim_IntList" or "max.default", or else stands for every overload
that has neither `out` nor a decomposition which autograd sees. `_dispatch` derives the forms that
write in place or to `out`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import torch
from torch._ops import OpOverload

from fartensor._core.axis_order import Axes
from fartensor._core.session import Device
from fartensor._core.tensor import Tensor, storage_of
from fartensor._numpy.precision import in_single
from fartensor.torch._layouts import laid_out, order_like
from fartensor.torch._release import NAME
from fartensor.torch._tensors import Later, block_of, unwrap
from fartensor.torch._transfers import upload
from fartensor_protos.dtypes import FLOAT32, widened

Function: TypeAlias = Callable[..., Any]
_Entered = TypeVar("_Entered", bound=Function)


@dataclass
class Table:
    """Each function takes an op's own arguments, of which PyTorch omits trailing defaults."""

    computed: dict[OpOverload, Function] = field(default_factory=dict)
    """They give new tensors, ours or PyTorch's."""
    kernels: dict[OpOverload, Function] = field(default_factory=dict)
    """They are registered as they are."""
    differentiated: dict[OpOverload, Function] = field(default_factory=dict)
    """They are made of PyTorch's ops, which autograd follows."""


TABLE = Table()


def has_kernel(op: OpOverload, key: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key))


def overloads_of(name: str) -> list[OpOverload]:
    """Without those that only TorchScript has."""
    packet = getattr(torch.ops.aten, name, None)
    found = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return [op for op in found if torch._C._dispatch_has_kernel(op.name())]


def outs_of(op: OpOverload) -> list[str]:
    return [argument.name for argument in op._schema.arguments if argument.is_out]


def named(names: str) -> Iterator[OpOverload]:
    for name in names.split():
        packet, _, overload = name.partition(".")
        if overload:
            yield getattr(getattr(torch.ops.aten, packet), overload)
            continue
        plain = [op for op in overloads_of(packet) if not outs_of(op)]
        found = [op for op in plain if not has_kernel(op, "CompositeImplicitAutograd")]
        assert found, f"aten::{name} needs no kernel"
        yield from found


def _entering(
    part: dict[OpOverload, Function], names: str, adapt: Callable[[Function], Function]
) -> Callable[[_Entered], _Entered]:
    def enter(function: _Entered) -> _Entered:
        part.update({op: adapt(function) for op in named(names)})
        return function

    return enter


def kernel(names: str) -> Callable[[_Entered], _Entered]:
    return _entering(TABLE.kernels, names, lambda function: function)


def differentiated(names: str) -> Callable[[_Entered], _Entered]:
    return _entering(TABLE.differentiated, names, lambda function: function)


def computes(names: str) -> Callable[[_Entered], _Entered]:
    """For a function of PyTorch's tensors."""
    return _entering(TABLE.computed, names, lambda function: function)


def lowers(
    names: str, *, layout: Callable[..., Axes] | None = None, wide: bool = False
) -> Callable[[_Entered], _Entered]:
    """For a function of our tensors, which may give views of them.

    `layout` takes the op's own positional arguments, and gives the order of the first result's
    axes. With `wide`, halves are computed in float32.
    """

    def adapt(function: Function) -> Function:
        def compute(*args: Any, **kwargs: Any) -> Any:
            seen: list[Tensor] = []
            ours, named = lowered(args, kwargs, seen)
            if wide and widened(half := seen[0].dtype) != half:
                ours, named = (
                    [_in_single(x) for x in ours],
                    {k: _in_single(x) for k, x in named.items()},
                )
                results = _each(function(*ours, **named), lambda x: _narrowed(x, half))
            else:
                results = function(*ours, **named)
            order = layout(*args) if layout else ()

            def own(x: Tensor) -> Tensor:
                nonlocal order
                x, order = laid_out(x, order), ()
                storage = storage_of(x)
                x = x.copy("K") if any(storage_of(other) is storage for other in seen) else x
                seen.append(x)
                return x

            return _each(results, own)

        return compute

    return _entering(TABLE.computed, names, adapt)


def mutates(names: str) -> Callable[[_Entered], _Entered]:
    """For a function that writes into our tensors. The op gives its first argument, or nothing."""

    def enter(function: _Entered) -> _Entered:
        TABLE.kernels.update({op: _mutating(function, op) for op in named(names)})
        return function

    return enter


def _mutating(function: Function, op: OpOverload) -> Function:
    has_result = bool(op._schema.returns)

    def mutate(*args: Any, **kwargs: Any) -> Any:
        if isinstance(args[0], torch.Tensor) and args[0].is_cpu:
            raise elsewhere(args[0])
        ours, named = lowered(args, kwargs, [])
        function(*ours, **named)
        return args[0] if has_result else None

    return mutate


def updates(names: str) -> Callable[[_Entered], _Entered]:
    """For a function that writes into its first tensor: the op in place, and the op on a copy."""

    def enter(function: _Entered) -> _Entered:
        def on_copy(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            function(copy := x.copy("K"), *args, **kwargs)
            return copy

        lowers(names, layout=lambda x, *_: order_like(x))(on_copy)
        in_place = [
            name.replace(".", "_.") if "." in name else f"{name}_" for name in names.split()
        ]
        return mutates(" ".join(in_place))(function)

    return enter


def lowered(
    args: tuple[Any, ...], kwargs: dict[str, Any], seen: list[Tensor]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments with our tensors, which are also added to `seen`."""
    ours = [_lower(x, args, kwargs, seen) for x in args]
    return ours, {name: _lower(x, args, kwargs, seen) for name, x in kwargs.items()}


def _lower(x: Any, args: tuple[Any, ...], kwargs: dict[str, Any], seen: list[Tensor]) -> Any:
    if type(x) is list:
        return [_lower(item, args, kwargs, seen) for item in x]
    if not isinstance(x, torch.Tensor):
        return x
    # As on any device, a scalar may be on the CPU, and so may a list of indices.
    if x.is_cpu and x.ndim and not _is_index(x, args):
        raise elsewhere(x)
    seen.append(upload(x, place_of(args, kwargs)) if x.is_cpu else unwrap(x))
    return seen[-1]


def _is_index(x: torch.Tensor, args: tuple[Any, ...]) -> bool:
    is_listed = len(args) > 1 and type(args[1]) is list and any(x is index for index in args[1])
    return is_listed and not x.is_floating_point()


def elsewhere(x: torch.Tensor) -> RuntimeError:
    """In the words that programs and their users know."""
    return RuntimeError(
        f"Expected all tensors to be on the same device, but found {NAME} and {x.device} "
        f'(shape {tuple(x.shape)}); move that tensor with to("{NAME}")'
    )


def first_on_device(args: Any, kwargs: dict[str, Any]) -> torch.Tensor | None:
    for x in (*args, *kwargs.values()):
        if type(x) is list:
            x = first_on_device(x, {})
        if isinstance(x, torch.Tensor) and not x.is_cpu:
            return x
    return None


def place_of(args: Any, kwargs: dict[str, Any]) -> Device:
    first = first_on_device(args, kwargs)
    assert first is not None
    return block_of(first.untyped_storage()).device


def _each(results: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(results, tuple) and type(results) is not Later:
        return tuple([change(x) if type(x) is Tensor else x for x in results])
    return change(results) if type(results) is Tensor else results


def _in_single(x: Any) -> Any:
    return in_single(x) if type(x) is Tensor else x


def _narrowed(x: Tensor, half: Any) -> Tensor:
    return x.astype(half) if x.dtype == FLOAT32 else x
