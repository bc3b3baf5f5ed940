"""How people call an op or a function: operands and plain values, by position or by name."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import BoundArguments, Parameter, Signature
from typing import Any, NamedTuple, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from fartensor_formats import json
from fartensor_protos import dtypes, limits, ops
from fartensor_protos.commands import Params, Value
from fartensor_protos.errors import ArgumentError, LimitError, quote
from fartensor_server.doors.rest.jobs.functions import Function

# A key of slices is the deepest param: a tuple of tuples.
_MAX_PARAM_DEPTH = 2

# The door has its own `out` and `device`. The others would write to an operand, or draw at random.
_WITHHELD = frozenset(
    {"out", "outs", "accumulate", "device", "like", "copy", "inplace", "dropout_p"}
)


class _Exact(tuple[Any, ...]):
    """Params that are not found in the recorder's cache as others that equal them: 1.0 is not 1."""

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))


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
    given = bound_to(op.name, signature, args, kwargs).arguments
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
    return Arguments(operands, _Exact(params))


def bound_to(
    name: str, signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentError(f"{name}{signature}: {str(error)[:200]}") from None


@cache
def form_of_function(function: Function) -> Form:
    """Any parameter may be given by name. Of the options of an elementwise one, it has `dtype`."""
    own = inspect.signature(function.call).parameters.values()
    plain = [
        Parameter("dtype", Parameter.KEYWORD_ONLY, default=None)
        if x.kind is x.VAR_KEYWORD
        else Parameter(
            x.name,
            x.POSITIONAL_OR_KEYWORD if x.kind is x.POSITIONAL_ONLY else x.kind,
            default=None if x.default is ... else x.default,
        )
        for x in own
        if x.name not in _WITHHELD and (x.kind is not x.VAR_KEYWORD or x.name == "options")
    ]
    takes_tensors = [x.name for x in own if re.search(r"\b(Operand|Tensor)\b", str(x.annotation))]
    operands = {*takes_tensors, function.also_operand}
    return Form(Signature(plain), [x.name for x in plain if x.name in operands])


def plain_argument(function: Function, name: str, value: Any) -> Any:
    """One that is no operand, if it is of the type that the function declares."""
    if name == "dtype":
        return dtypes.dtype_named(value if isinstance(value, str) else quote(value))
    plain = _param(name, json.NON_FINITE.get(value, value) if isinstance(value, str) else value)
    try:
        _adapter(function.call, name).validate_python(plain)
    except ValidationError as error:
        wanted = dict.fromkeys(x["msg"].removeprefix("Input should be ") for x in error.errors())
        raise ArgumentError(f"{name} must be {' or '.join(wanted)}, not {quote(value)}") from None
    return plain


def is_sequence(function: Function, name: str) -> bool:
    """Whether a list for this parameter is several operands, and not the data of one."""
    annotation = inspect.signature(function.call).parameters[name].annotation
    return name == "multi_index" or "Sequence[" in str(annotation)[:40]


@cache
def _adapter(call: Callable[..., Any], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(call)[name], config=ConfigDict(strict=True))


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
