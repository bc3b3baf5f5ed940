"""What an op is, and how one is bound to operands.

A rule is a pure function. Its positional arguments are the operands' `Spec`s and its keyword
arguments are the op's params. The client runs it to know a result's shape without asking; the
server runs it again, because it trusts no client.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias, TypeVar

from fartensor_protos import limits
from fartensor_protos.commands import Call, Params
from fartensor_protos.dtypes import BOOL, DTYPES, DType, DTypeSet, check_can_hold, narrowed
from fartensor_protos.errors import (
    ArgumentError,
    LimitError,
    OutOfRangeError,
    ShapeError,
    UnsupportedError,
    quote,
)
from fartensor_protos.ops.arguments import broadcasts_to
from fartensor_protos.spec import Layout, Shape, Spec, extent, repeats_elements


class Kind(Enum):
    """How the executor treats an op."""

    ELEMENTWISE = auto()
    """Each element of the one result depends on that element of the broadcast operands alone.
    It can be fused, and can write into an existing tensor."""
    VIEW = auto()
    """Gives another layout of its operand's storage. It is never sent."""
    UPDATE = auto()
    """Reads and changes a tensor that exists, and may have results besides. Its rule takes that
    target before the operands."""
    KERNEL = auto()
    """Anything else."""


@dataclass(frozen=True, slots=True)
class Inferred:
    """What the rule of an op that is not a view returns."""

    outputs: tuple[Spec, ...]
    loop: tuple[DType, ...] = ()
    """The dtype in which each operand enters the computation, if the op converts them."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """The params, checked and in the one form that kernels see."""
    fallible: bool = False
    """Some values make it fail, so it is neither fused nor skipped."""


Viewed: TypeAlias = tuple[Spec, Layout | None]
"""What the rule of a view returns. With no layout, the result is a row-major copy."""


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    """One entry of the table."""

    name: str
    kind: Kind
    rule: Callable[..., Any]
    leading: int = 0
    """How many of its params people write before its operands, as the shape of `full`."""


@dataclass(frozen=True, slots=True, eq=False)
class Bound:
    """An op with everything settled but the values: what a backend prepares a kernel for."""

    op: Op
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    """For a write, the target, whose dtype may differ from `result`; then any new results."""
    loop: tuple[DType, ...]
    result: DType
    """The dtype in which the first result is computed; with none, the target's."""
    params: Mapping[str, Any]
    fallible: bool

    def call(self, device: str, params: Params, scalars: Sequence[int], writes: bool) -> Call:
        """What to send for it. The operands at `scalars` go in the dtypes that the rule gave."""
        sent = tuple([(at, self.inputs[at].dtype) for at in scalars])
        tensors, results = len(self.inputs) - len(sent), len(self.outputs) - writes
        return Call(self.op.name, device, tensors, sent, params, writes, results)


OPS: dict[str, Op] = {}

_ALL_DTYPES = DTypeSet(DTYPES)

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def define(kind: Kind, *names: str, leading: int = 0) -> Callable[[_Rule], _Rule]:
    """Enter a rule in the table, once for each op of its family."""

    def enter(rule: _Rule) -> _Rule:
        OPS.update({name: Op(name, kind, rule, leading) for name in names})
        return rule

    return enter


def lookup(name: str) -> Op:
    if name not in OPS:
        raise UnsupportedError(f"there is no op {quote(name)}")
    return OPS[name]


def bind(
    op: Op,
    operands: tuple[Spec, ...],
    params: Params,
    target: Spec | None = None,
    offered: Set[DType] = _ALL_DTYPES,
) -> Bound:
    """Check an op that is not a view against its operands, and against the target if it writes.

    `offered` are the device's dtypes.
    """
    updated = (target,) if target is not None and op.kind is Kind.UPDATE else ()
    if op.kind is Kind.UPDATE and not updated:
        raise ArgumentError("needs a tensor to write into")
    inferred: Inferred = _run_rule(op, updated + operands, params)
    if len(offered) < len(_ALL_DTYPES):
        inferred = _narrow(inferred, operands, offered, dict(params).get("dtype") is not None)
    loop = inferred.loop or tuple([operand.dtype for operand in operands])
    inputs = tuple(
        [Spec((), dtype) if x.weak else x for x, dtype in zip(operands, loop, strict=True)]
    )
    outputs = inferred.outputs
    for output in outputs:
        _check_limits(output)
    result = (outputs or updated)[0].dtype
    if target is not None and not updated:
        _check_target(op, outputs[0], target)
        outputs = (target,)
    return Bound(op, inputs, updated + outputs, loop, result, inferred.params, inferred.fallible)


@lru_cache(maxsize=4096)
def bind_named(name: str, operands: tuple[Spec, ...], params: Params = ()) -> Bound:
    """For a backend's own work. An update takes its target as its first operand."""
    op = lookup(name)
    if op.kind is Kind.UPDATE:
        return bind(op, operands[1:], params, operands[0])
    return bind(op, operands, params)


def check_fits(target: Shape, result: Shape) -> None:
    """Refuse a result that does not broadcast to the target of a write."""
    if not broadcasts_to(result, target):
        raise ShapeError(f"cannot write a result of shape {result} into a tensor of shape {target}")


def check_writable(spec: Spec, layout: Layout) -> None:
    """Refuse a view as the target of a write, if it shows an element more than once."""
    if repeats_elements(spec, layout):
        raise ArgumentError("a broadcast or a sliding window is read-only; write to a copy() of it")


def bind_view(op: Op, operand: Spec, layout: Layout, params: Params) -> Viewed:
    """Check a view op against its operand, and give the result's spec and layout."""
    viewed: Viewed = _run_rule(op, (operand, layout), params)
    _check_view_limits(viewed[0], operand.size)
    return viewed


@lru_cache(maxsize=4096)
def check_within(spec: Spec, layout: Layout, nbytes: int) -> None:
    """Refuse a view that a storage of `nbytes` cannot have."""
    _check_view_limits(spec, nbytes)
    # A GPU cannot load an element that is not aligned.
    if any(at % spec.dtype.itemsize for at in (layout.offset, *layout.strides)):
        raise ArgumentError(
            f"offset {layout.offset} and strides {layout.strides} are not aligned for {spec.dtype}"
        )
    reach = extent(spec, layout)
    if reach.start < 0 or reach.stop > nbytes:
        raise OutOfRangeError(
            f"a view of bytes {reach.start} to {reach.stop} leaves its storage of {nbytes} bytes"
        )


def _check_view_limits(spec: Spec, viewed: int) -> None:
    _check_limits(spec)
    if spec.size > max(viewed, limits.MAX_VIEW_ELEMENTS):
        raise LimitError(f"shape {quote(spec.shape)} passes 2**40 elements")


def _run_rule(op: Op, operands: tuple[object, ...], params: Params) -> Any:
    named = dict(params)
    try:
        return op.rule(*operands, **named)
    except TypeError:
        try:
            inspect.signature(op.rule).bind(*operands, **named)
        except TypeError as mismatch:
            raise ArgumentError(str(mismatch)[:200]) from None
        raise


def _narrow(
    inferred: Inferred, operands: tuple[Spec, ...], offered: Set[DType], explicit: bool
) -> Inferred:
    """Narrow the 64-bit dtypes that a rule chose, but not an `explicit` one, which is refused."""
    loop = tuple([narrowed(dtype, offered) for dtype in inferred.loop])
    outputs = inferred.outputs
    if not explicit:
        outputs = tuple([Spec(x.shape, narrowed(x.dtype, offered)) for x in outputs])
    mixed_signs = {x.dtype.kind for x in operands if not x.weak} == {"i", "u"}
    if mixed_signs and loop != inferred.loop and outputs[0].dtype == BOOL:
        # uint32 compared with a signed integer: int32 would wrap it, so it stays as it is.
        loop = tuple([x.dtype if x.dtype.kind == "u" else loop[0] for x in operands])
    return replace(inferred, loop=loop, outputs=outputs)


def _check_limits(spec: Spec) -> None:
    if len(spec.shape) > limits.MAX_RANK:
        raise LimitError(f"{len(spec.shape)} axes; the limit is {limits.MAX_RANK}")
    # An empty tensor's strides have to fit in 64 bits too.
    if prod(filter(None, spec.shape)) * spec.dtype.itemsize > limits.MAX_TENSOR_BYTES:
        raise LimitError(f"shape {quote(spec.shape)} of {spec.dtype} passes 2**63 bytes")


def _check_target(op: Op, result: Spec, target: Spec) -> None:
    if op.kind is not Kind.ELEMENTWISE:
        raise ArgumentError("only an elementwise op can write into a tensor")
    check_can_hold(target.dtype, result.dtype)
    check_fits(target.shape, result.shape)
