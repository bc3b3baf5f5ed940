"""The table of gradient rules. Every op has a rule, is `CONSTANT`, or is `REFUSED` with a reason.

A rule has a pullback for each operand. Its first argument is the gradient of the result. The names
of the others say what else it needs, and the tape saves no more than that:

| Name | Is |
|---|---|
| `x` or `x1`, `x2`, `x3` | an operand: a tensor, or a Python number |
| `indices` | the operands that come after those with pullbacks |
| `y` | the result |
| `shapes` | the operands' shapes |
| keyword-only | the op's param of that name, if the caller gave it |

For an op with several results, the gradient is a dict, by number, of those that have one, and `ys`
has the results. The target of an update is its first operand.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from fartensor._autograd.graph import Gradient
from fartensor._core.tensor import Tensor
from fartensor_protos.commands import Params, Value
from fartensor_protos.dtypes import kind, promote
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.elementwise import COMPARISONS
from fartensor_protos.ops.sequences import TRANSFORMS
from fartensor_protos.spec import Shape

_POSITIONS = {"x": 0, "x1": 0, "x2": 1, "x3": 2}


class Pullback:
    """A function of a rule, and what its signature asks for."""

    def __init__(self, function: Callable[..., Any]) -> None:
        _, *others = inspect.signature(function).parameters.values()
        self.function = function
        self.needs = [p.name for p in others if p.kind is not p.KEYWORD_ONLY]
        self.params = {p.name for p in others if p.kind is p.KEYWORD_ONLY}
        self.operands = {_POSITIONS[name] for name in self.needs if name in _POSITIONS}
        self.reads_results = "y" in self.needs or "ys" in self.needs


class Rule(NamedTuple):
    pullbacks: Sequence[Pullback | None]
    """None is for an operand in which the op is constant, such as a condition."""
    elementwise: bool
    several_results: bool
    variadic: bool
    """One pullback serves any number of operands: it gives a function of their position."""

    def reaches(self, at: int) -> bool:
        """Whether the operand at this position gets a gradient."""
        return self.variadic or (at < len(self.pullbacks) and self.pullbacks[at] is not None)

    def operands_read(self, tracked: Sequence[bool]) -> list[int]:
        """The positions of the operands that the gradients of the `tracked` ones need."""
        read: set[int] = set()
        for pullback, wanted in zip(self.pullbacks, tracked, strict=False):
            if wanted and pullback:
                read |= pullback.operands
                if "indices" in pullback.needs:
                    read.update(range(len(self.pullbacks), len(tracked)))
        return sorted(read)

    def reads_results(self, tracked: Sequence[bool]) -> bool:
        pairs = zip(self.pullbacks, tracked, strict=False)
        return any(wanted and pullback and pullback.reads_results for pullback, wanted in pairs)


class Call(NamedTuple):
    """A rule, and what is known of one use of its op besides the saved values."""

    rule: Rule
    params: Params
    shapes: Sequence[Shape]
    read: Sequence[int]

    def pull(
        self, gradients: Mapping[int, Tensor], wanted: Sequence[bool], *saved: Any
    ) -> Sequence[Gradient]:
        rule, count = self.rule, len(self.read)
        g: Any = gradients if rule.several_results else gradients[0]
        operands = dict(zip(self.read, saved, strict=False))
        if rule.elementwise:
            operands |= {at: _as_real(x, g) for at, x in operands.items() if rule.reaches(at)}
        known = {
            "indices": [x for at, x in operands.items() if at >= len(rule.pullbacks)],
            "y": saved[count] if len(saved) > count else None,
            "ys": saved[count:],
            "shapes": self.shapes,
        }

        def run(pullback: Pullback | None) -> Any:
            assert pullback is not None
            args = [known[x] if x in known else operands[_POSITIONS[x]] for x in pullback.needs]
            params = {name: value for name, value in self.params if name in pullback.params}
            return pullback.function(g, *args, **params)

        if rule.variadic:
            part = run(rule.pullbacks[0])
            return [part(at) if needed else None for at, needed in enumerate(wanted)]
        return [run(rule.pullbacks[at]) if needed else None for at, needed in enumerate(wanted)]


def _as_real(x: Any, g: Tensor) -> Any:
    """An operand as the op computed with it, so that `-x` cannot wrap, nor `x * x` overflow."""
    if type(x) is not Tensor:
        return float(x)
    return x.astype(promote((x.dtype, g.dtype)) if kind(x.dtype) == "f" else g.dtype, copy=False)


RULES: dict[str, Rule] = {}
_VARIANTS: dict[str, dict[tuple[str, Value], Rule]] = {}


def rule_for(op: str, params: Params) -> Rule | None:
    if variants := _VARIANTS.get(op):
        return next((variants[param] for param in params if param in variants), RULES[op])
    return RULES.get(op)


def define(
    names: str,
    *pullbacks: Callable[..., Any] | None,
    several_results: bool = False,
    variadic: bool = False,
) -> None:
    """Enter a rule in the table, for each of the ops in `names`."""
    parsed = [None if function is None else Pullback(function) for function in pullbacks]
    for name in names.split():
        RULES[name] = Rule(parsed, OPS[name].kind is Kind.ELEMENTWISE, several_results, variadic)


def define_variant(name: str, param: tuple[str, Value], *pullbacks: Callable[..., Any]) -> None:
    """Enter other pullbacks, with needs of their own, for an op that is given this param."""
    rule = RULES[name]._replace(pullbacks=[Pullback(function) for function in pullbacks])
    _VARIANTS.setdefault(name, {})[param] = rule


_WITHOUT_OPERANDS = "arange eye zeros"
_WITH_DISCRETE_RESULTS = """
    all any argmax argmin argpartition argsort count_nonzero flatnonzero gcd require searchsorted
    bitwise_and bitwise_invert bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    isfinite isinf isnan logical_and logical_not logical_or logical_xor nn.argmax_pool signbit
"""

CONSTANT = frozenset([*_WITHOUT_OPERANDS.split(), *_WITH_DISCRETE_RESULTS.split(), *COMPARISONS])
"""Ops that have nothing to differentiate. Their results never require grad."""

THROUGH_COMPLEX = "gradients do not pass through complex numbers"

REFUSED = {
    "strided": "its elements may be any of the storage's",
    **dict.fromkeys((*TRANSFORMS, "imag", "linalg.eig", "linalg.eigvals"), THROUGH_COMPLEX),
    **dict.fromkeys(
        ("nn.attention", "nn.attention_backward", "nn.normalise_backward"),
        "it is there for PyTorch, whose own autograd differentiates it",
    ),
    **{
        name: "a random draw is not a function of its parameters"
        for name in OPS
        if name.startswith("random.")
    },
}
"""Ops that have no gradient, and why."""
