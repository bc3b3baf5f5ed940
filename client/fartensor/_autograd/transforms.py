"""JAX's interface: functions that give the gradient of a function.

Each call differentiates with respect to nodes of its own, which is why nested calls cannot confuse
their variables, even if they are given the same tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

from fartensor import _numpy as xp
from fartensor._autograd.backward import ancestry, propagate, seed_for
from fartensor._autograd.graph import Leaf, Node, Place, attach, place_at, ticks
from fartensor._autograd.leaves import check_real
from fartensor._autograd.mode import mode, recording
from fartensor._autograd.recording import current_place, place_of
from fartensor._autograd.trees import leaves_of, map_leaves
from fartensor._core import dimensions, recorder
from fartensor._core.tensor import Tensor, is_scalar, set_scalar
from fartensor._link.sites import known_as
from fartensor_protos.errors import ArgumentError, DTypeError


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of `fun`, whose result is one real number.

    It is with respect to the positional argument at `argnums`; a sequence of those gives a tuple.
    An argument may be a tensor, an array or a float, or nested lists, tuples and dicts of them, and
    its gradient is nested alike. With `has_aux`, `fun` gives a pair `(value, aux)`, and the new
    function gives `(gradient, aux)`. No tensor's `grad` is touched.
    """
    both = value_and_grad(fun, argnums, has_aux)

    @wraps(fun, updated=())
    def gradient_of(*args: Any, **kwargs: Any) -> Any:
        result, gradient = both(*args, **kwargs)
        return (gradient, result[1]) if has_aux else gradient

    return gradient_of


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function gives the result of `fun` and then the gradient."""
    if not callable(fun):
        raise ArgumentError(f"takes a function, not a {type(fun).__name__}")
    numbers = dimensions.integers("argnums", argnums)

    @wraps(fun, updated=())
    @known_as("grad")
    def value_and_gradient_of(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions = _positions(numbers, len(args))
        beside = next((x for x in leaves_of(args) if type(x) is Tensor), None)
        since = next(ticks)
        variables = {at: map_leaves(lambda x: _variable(x, beside), args[at]) for at in positions}
        # `fun` may write to its arguments, or to their containers, so note now where they start.
        starts = map_leaves(lambda x: _Start(current_place(x)), list(variables.values()))
        with _differentiating(since):
            result = fun(*[variables.get(at, x) for at, x in enumerate(args)], **kwargs)
        value, aux = _split(result, has_aux, beside)

        nested = mode.recording and _reaches_outside((value, aux), since)
        gradients = _gradients(value, starts, since, nested)
        if not nested:
            value, aux = map_leaves(lambda x: x.detach() if _tracked(x) else x, (value, aux))
        several = isinstance(argnums, Sequence)
        return (value, aux) if has_aux else value, tuple(gradients) if several else gradients[0]

    return value_and_gradient_of


class _Start:
    """A variable's first place. Being a tuple, the place itself would not count as a leaf."""

    def __init__(self, place: Place | None) -> None:
        assert place is not None
        self.place = place


def _positions(numbers: Sequence[int], count: int) -> list[int]:
    if not all(-count <= number < count for number in numbers):
        raise ArgumentError(f"argnums {numbers} do not suit {count} positional arguments")
    positions = [number % count for number in numbers]
    if len(set(positions)) < len(positions):
        raise ArgumentError(f"argnums {numbers} name an argument twice")
    return positions


def _variable(given: Any, beside: Tensor | None) -> Tensor:
    """A copy of an argument at a new node, through which any outer gradient passes unchanged."""
    if isinstance(given, int):
        raise DTypeError(f"only real floats have gradients, not {given}; give it as a float")
    if callable(given):
        raise ArgumentError(
            f"cannot differentiate with respect to a {type(given).__name__}; give tensors "
            "in lists, tuples and dicts, or for a module use backward()"
        )
    x = recorder.as_tensor(given, beside)
    check_real(x)
    node = Node("grad", (place_of(x),), lambda gradients, wanted: [gradients[0]])
    variable = x.detach().copy()
    set_scalar(variable, is_scalar(x) or isinstance(given, float))
    return attach(variable, place_at(node, 0, x))


@contextmanager
def _differentiating(since: int) -> Iterator[None]:
    outer = mode.differentiating_since
    mode.differentiating_since = since if outer is None else outer
    try:
        with recording(True):
            yield
    finally:
        mode.differentiating_since = outer


def _split(result: Any, has_aux: bool, beside: Tensor | None) -> tuple[Tensor, Any]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise ArgumentError("with has_aux=True, the function must give a pair (value, aux)")
    value, aux = result if has_aux else (result, None)
    if value is None or isinstance(value, tuple | list | dict):
        raise ArgumentError(
            f"the function must give one number, not a {type(value).__name__}; "
            "to give more, return (value, aux) and pass has_aux=True"
        )
    value = recorder.as_tensor(value, beside)
    if value.ndim:
        raise ArgumentError(
            f"the function must give one number, not a tensor of shape {value.shape}; "
            "reduce it, with sum() for one"
        )
    check_real(value)
    return value, aux


def _tracked(x: object) -> bool:
    return type(x) is Tensor and x.requires_grad


def _reaches_outside(results: Any, since: int) -> bool:
    """Whether the results depend on something else that requires grad, as the gradient may then."""
    roots = [place for x in leaves_of(results) if (place := place_of(x))]
    return any(node.order < since or type(node) is Leaf for node in ancestry(roots, since))


def _gradients(value: Tensor, starts: Any, since: int, nested: bool) -> Any:
    found: dict[Node, Tensor] = {}
    if root := current_place(value):
        goals = {start.place.node for start in leaves_of(starts)}
        seed = seed_for(value)
        found = propagate(
            root, seed, goals.__contains__, since=since, retain_graph=nested, create_graph=nested
        )

    def gradient(start: _Start) -> Tensor:
        node, _, spec, device = start.place
        return found[node] if node in found else xp.zeros(spec.shape, spec.dtype, device=device)

    return map_leaves(gradient, starts)
