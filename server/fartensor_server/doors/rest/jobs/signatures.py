"""How people call an op, read off its rule: operands, then params, by position or by name."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from fartensor_protos import limits, ops
from fartensor_protos.commands import Params, Value
from fartensor_protos.errors import ArgumentError, LimitError, quote

# A key of slices is the deepest param: a tuple of tuples.
_MAX_PARAM_DEPTH = 2


class Arguments(NamedTuple):
    operands: list[Any]
    """As they were given. An op that updates a tensor has it first."""
    params: Params


class Form(NamedTuple):
    signature: Signature
    operands: list[str]


@cache
def form_of(op: ops.Op) -> Form:
    given = list(inspect.signature(op.rule).parameters.values())
    if op.kind is ops.Kind.VIEW:
        del given[1]  # The operand's layout.
    operands = [x for x in given if x.kind is not Parameter.KEYWORD_ONLY]
    params = given[len(operands) :]
    ordered = params[: op.leading] + operands + params[op.leading :]
    variadic = next((at for at, x in enumerate(ordered) if x.kind is Parameter.VAR_POSITIONAL), 99)
    plain = [
        Parameter(
            x.name, Parameter.POSITIONAL_OR_KEYWORD if at < variadic else x.kind, default=x.default
        )
        for at, x in enumerate(ordered)
    ]
    return Form(Signature(plain), [x.name for x in operands])


def bind(op: ops.Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
    """Sort JSON's values into operands and params. A null param has its default."""
    signature, names = form_of(op)
    variadic = {x.name for x in signature.parameters.values() if x.kind is x.VAR_POSITIONAL}
    if names and variadic == set(names) and args and isinstance(args[0], list):
        listed, *rest = args
        if not any(isinstance(x, list | dict) for x in rest):  # As in `concat([a, b], 1)`.
            after = list(signature.parameters)[1:]
            if len(rest) <= len(after) and kwargs.keys().isdisjoint(after[: len(rest)]):
                args, kwargs = listed, dict(zip(after, rest, strict=False)) | dict(kwargs)
    if len(args) > limits.MAX_OPERANDS:
        raise LimitError(f"{op.name}: {len(args)} arguments; the limit is {limits.MAX_OPERANDS}")
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise ArgumentError(f"{op.name}{signature}: {str(error)[:200]}") from None
    operands: list[Any] = []
    for name in names:
        operands += given.pop(name, ()) if name in variadic else [given.pop(name)]
    # To `concat`, though, no axis means something other than its default.
    optional = {name for name, x in signature.parameters.items() if x.default is not x.empty}
    params = [
        (name, _param(f"{op.name}: {name}", value))
        for name, value in given.items()
        if value is not None or name == "axis" or name not in optional
    ]
    return Arguments(operands, tuple(params))


def _param(label: str, value: Any, depth: int = 0) -> Value:
    if isinstance(value, dict) or (isinstance(value, list) and depth == _MAX_PARAM_DEPTH):
        raise ArgumentError(f"{label} must be a plain value or a list of them, not {quote(value)}")
    if isinstance(value, list):
        if len(value) > limits.MAX_CALL_BYTES:
            raise LimitError(f"{label} has {len(value)} entries, too many for one call")
        return tuple([_param(label, item, depth + 1) for item in value])
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise LimitError(f"{label} does not fit in 64 bits")
    plain: Value = value
    return plain
