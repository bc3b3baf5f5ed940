"""Calls a function of the client with arguments from JSON."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fartensor import Device, Tensor, asarray
from fartensor_protos.errors import ArgumentError, Error, LimitError, about
from fartensor_protos.limits import MAX_FUNCTION_OPERANDS
from fartensor_server.doors.rest.jobs import signatures
from fartensor_server.doors.rest.jobs.functions import Function

# A function's advice to its caller would only fill the server's log.
warnings.filterwarnings("ignore", module=__name__)


class Given(NamedTuple):
    operands: dict[str, Any]
    """As they are in the JSON."""
    plain: dict[str, Any]


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """The JSON objects among nested lists."""
    if type(value) is dict:
        yield value
    elif type(value) is list and not {dict, list}.isdisjoint(map(type, value)):
        for item in value:
            yield from objects_in(item)


def sorted_out(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Given:
    """A null has the parameter's default, unless it is an axis."""
    signature, takes_tensors = signatures.form_of_function(function)
    given = Given({}, {})
    for name, value in signatures.bound_to(
        function.name, signature, args, kwargs
    ).arguments.items():
        parameter = signature.parameters[name]
        if value is None and parameter.default is not parameter.empty and name != "axis":
            continue
        if name in takes_tensors:
            given.operands[name] = list(value) if type(value) is tuple else value
        else:
            with about(function.name):
                given.plain[name] = signatures.plain_argument(function, name, value)
    return given


def converted(
    function: Function, operands: Mapping[str, Any], convert: Callable[[Any], Any]
) -> dict[str, Any]:
    """Each operand as `convert` makes it. A list of several, or with a reference, stays a list."""
    parameters, counted = signatures.form_of_function(function).signature.parameters, count(1)

    def one(value: Any, several: bool = False) -> Any:
        if type(value) is list and (several or any(True for _ in objects_in(value))):
            items = [one(item) for item in value]
            return tuple(items) if function.name == "scatter_add" else items  # A key of axes.
        if next(counted) > MAX_FUNCTION_OPERANDS:
            raise LimitError(f"a function takes at most {MAX_FUNCTION_OPERANDS} operands over HTTP")
        is_word = isinstance(value, str) and (function.name == "einsum" or name == "bins")
        return value if is_word else convert(value)

    found = {}
    for name, value in operands.items():
        variadic = parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
        with about(name):
            several = variadic or signatures.is_sequence(function, name)
            x = found[name] = one(value, several)
        if several and isinstance(x, Tensor) and x.ndim:  # Its rows are the operands.
            _check_size(name, len(x), MAX_FUNCTION_OPERANDS)
    return found


def results(function: Function, arguments: Mapping[str, Any], device: Device) -> list[Tensor]:
    """The tensors that the function gives. Those that it makes from nothing go to `device`."""
    if function.most and (name := function.most[0]) in arguments:
        _check_size(name, arguments[name], function.most[1])
    named, leading = dict(arguments), []
    for x in inspect.signature(function.call).parameters.values():
        if x.kind is x.VAR_POSITIONAL:
            leading += named.pop(x.name, [])
        elif x.kind is x.POSITIONAL_ONLY or (
            x.default is x.empty and x.kind is x.POSITIONAL_OR_KEYWORD
        ):
            leading.append(named.pop(x.name, x.default))
        elif x.name == "device":
            named["device"] = device
    try:
        with np.errstate(all="ignore"):
            result = function.call(*leading, **named)
    except Error:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ArgumentError(f"it cannot take these arguments: {str(error)[:200]}") from None
    several = result if isinstance(result, list | tuple) else [result]
    return [asarray(x, device=device) for x in several if x is not None]


def _check_size(name: str, value: Any, most: int) -> None:
    if isinstance(value, Tensor):
        value = value.size if value.ndim else value.item()
    elif isinstance(value, list):
        value = len(value)
    # Several integers are counts only as the bins of two axes; elsewhere they are positions.
    counts = value if isinstance(value, tuple) and name == "bins" else [value]
    if any(type(x) is int and abs(x) > most for x in counts):
        raise LimitError(f"over HTTP, {name} can be at most {most}, or have that many elements")
