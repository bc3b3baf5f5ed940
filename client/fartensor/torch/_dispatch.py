"""Registers the table with PyTorch's dispatcher, with each op's forms in place and with `out`."""

import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch._ops import OpOverload

from fartensor._core.tensor import Tensor
from fartensor._link.sites import known_as
from fartensor.torch._places import theirs
from fartensor.torch._recall import FOLLOWED, follow
from fartensor.torch._release import NAME
from fartensor.torch._table import (
    Function,
    Table,
    elsewhere,
    first_on_device,
    has_kernel,
    outs_of,
    overloads_of,
)
from fartensor.torch._tensors import Later, store, unwrap, wrap
from fartensor_protos.errors import DTypeError

_OPTIONS = frozenset({"dtype", "layout", "device", "pin_memory"})
# Autocast has had its say by now, and must not narrow the ops that a kernel is made of.
_AUTOCAST = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastPrivateUse1)

# A library takes its kernels with it when it is collected.
_aten, _everything = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")


class MissingOpError(NotImplementedError):
    """The device has no kernel for an op."""


def install(table: Table) -> None:
    kernels: dict[OpOverload, Function] = {}
    for op, compute in table.computed.items():
        kernels[op] = _functional(op, compute)
        kernels |= _variants(op, compute)
    for op, function in table.differentiated.items():
        kernels |= _variants(op, function)
    for op, function in (kernels | table.kernels | table.differentiated).items():
        _aten.impl(op, _named(op, function), "PrivateUse1")
    for op, function in table.differentiated.items():
        _aten.impl(op, function, "AutogradPrivateUse1")
    _everything.fallback(_refuse, "PrivateUse1")


def _refuse(op: OpOverload, *args: Any, **kwargs: Any) -> NoReturn:
    raise MissingOpError(
        f"{op.name()} is not implemented on device {NAME}; to run it on this machine, move its "
        "operands with cpu()"
    )


def _named(op: OpOverload, function: Function) -> Function:
    """The op is then the subject of any error within it."""

    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
                return function(*args, **kwargs)
        except DTypeError as error:  # PyTorch's operators take a `TypeError` for NotImplemented.
            raise RuntimeError(error) from None

    return known_as(op._schema.name)(run)


def _functional(op: OpOverload, compute: Function) -> Function:
    is_followed = op._schema.name in FOLLOWED

    def run(*args: Any, **kwargs: Any) -> Any:
        results = compute(*args, **kwargs)
        device = kwargs.get("device")
        if device is None:
            first = first_on_device(args, kwargs)
            assert first is not None
            index = first.get_device()
        else:
            index = device.index or 0
        if type(results) is Tensor:
            result = wrap(results, index)
            if is_followed:
                follow(op, result, args, kwargs)
            return result
        if isinstance(results, tuple | list) and type(results) is not Later:
            return tuple([_as_result(x, index, args) for x in results])
        return _as_result(results, index, args)

    return run


def _as_result(x: Any, index: int, args: tuple[Any, ...]) -> Any:
    if isinstance(x, Tensor | Later):
        return wrap(x, index)
    # A decomposition may give an operand back, or a view of one.
    if isinstance(x, torch.Tensor) and any(
        isinstance(given, torch.Tensor) and torch._C._is_alias_of(x, given) for given in args
    ):
        return x.clone()
    return x


def _variants(op: OpOverload, compute: Function) -> Iterator[tuple[OpOverload, Function]]:
    """PyTorch has made the others of the op itself, with a copy."""
    name = op._schema.name.removeprefix("aten::")
    in_place = f"__i{name[2:]}" if name.startswith("__") else f"{name}_"
    options = [x.name for x in op._schema.arguments if x.kwarg_only and x.name in _OPTIONS]
    for other in (*overloads_of(name), *overloads_of(in_place)):
        if other is op or has_kernel(other, "CompositeImplicitAutograd"):
            continue
        lacks = set(options) - {x.name for x in other._schema.arguments}
        if _signature(other, ()) != _signature(op, lacks):
            continue
        if outs := outs_of(other):
            yield other, _with_out(compute, outs, "device" in lacks)
        elif other._schema.name != op._schema.name:
            yield other, _in_place(compute)


def _signature(op: OpOverload, without: Any) -> list[str]:
    given = [x for x in op._schema.arguments if not (x.is_out or x.name in without)]
    return [str(x.type) for x in given]


def _in_place(compute: Function) -> Function:
    def run(*args: Any, **kwargs: Any) -> torch.Tensor:
        target: torch.Tensor = args[0]
        result = _as_ours(compute(*args, **kwargs))
        if result.shape != target.shape:
            raise RuntimeError(
                f"output with shape {list(target.shape)} doesn't match the broadcast shape "
                f"{list(result.shape)}"
            )
        _write(target, result)
        return target

    return run


def _with_out(compute: Function, names: list[str], is_factory: bool) -> Function:
    def run(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in names]
        if is_factory:
            kwargs |= {"dtype": targets[0].dtype, "device": targets[0].device}
        results = compute(*args, **kwargs)
        for target, given in zip(targets, results if len(names) > 1 else [results], strict=True):
            if given is None:
                continue
            result = _as_ours(given)
            if target.shape != result.shape:
                if target.numel():
                    warnings.warn(
                        f"An output of shape {list(target.shape)} was resized", stacklevel=1
                    )
                target.resize_(result.shape)
            _write(target, result)
        return tuple(targets) if len(names) > 1 else targets[0]

    return run


def _as_ours(x: Tensor | Later | torch.Tensor) -> Tensor:
    if isinstance(x, torch.Tensor):
        return unwrap(x).copy("K")
    return x.compute() if isinstance(x, Later) else x


def _write(target: torch.Tensor, result: Tensor) -> None:
    if target.is_cpu:
        raise elsewhere(target)
    dtype = theirs(result.dtype)
    if dtype != target.dtype and not torch.can_cast(dtype, target.dtype):
        raise RuntimeError(
            f"result type {dtype} can't be cast to the desired output type {target.dtype}"
        )
    store(target, result, is_spare=True)
