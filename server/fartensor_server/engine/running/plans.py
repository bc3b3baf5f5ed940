"""Checks a call against its operands and its device, and settles how it will run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from numpy.typing import NDArray

from fartensor_backends._fused import FusingBackend
from fartensor_backends.interface import Kernel
from fartensor_protos import ops, scalars
from fartensor_protos.commands import Call
from fartensor_protos.errors import ArgumentError, ProtocolError, UnsupportedError
from fartensor_protos.spec import Spec
from fartensor_server.memory.devices import Device

Scalars: TypeAlias = tuple[tuple[int, NDArray[Any]], ...]
"""Scalar operands, each with its position among all the operands."""

# A plan holds a spec for each operand, so one for a long `concat` is too large to keep.
MAX_CACHED_OPERANDS = 16

# For empty results. A library may loop over their other, huge, axes.
_NOTHING_TO_DO = Kernel(lambda *arrays: None)


@dataclass(frozen=True, slots=True, eq=False)
class Plan:
    """Everything about an op that does not depend on which tensors it is given."""

    name: str
    outputs: tuple[Spec, ...]
    kernel: Kernel | None
    """None for `zeros` and a transfer, which are methods of the backend."""
    fusable: ops.Bound | None = None
    """The op as a fused program holds it, if it may be in one."""
    folds: ops.Bound | None = None
    """The op, if it is a reduction with which a fused program may end."""
    is_copy: bool = False
    updates: bool = False
    """It keeps part of what its target held, or depends on it."""
    checks: bool = False
    """Its kernel leaves it to the stream to say whether it has failed."""
    opens_group: bool = False
    """It is `fusable`, or a reduction that later ops may join."""


def upload_plan(device: Device, offset: int, data: bytes | memoryview) -> Plan:
    """The plan of a write that copies bytes from the host into its target."""
    kernel = Kernel(lambda out: device.backend.copy_in(out, offset, data))
    return Plan("upload", (), kernel, updates=True)


def check_dtypes(device: Device, specs: tuple[Spec, ...]) -> None:
    for spec in specs:
        if spec.dtype not in device.dtypes:
            raise UnsupportedError(f"device {device.name} does not have dtype {spec.dtype}")


@lru_cache(maxsize=4096)
def scalars_of(call: Call, data: bytes) -> Scalars:
    found = []
    for position, dtype in call.scalars:
        found.append((position, scalars.unpack(data[: dtype.itemsize], dtype)))
        data = data[dtype.itemsize :]
    return tuple(found)


def bound_for(call: Call, device: Device, specs: Sequence[Spec]) -> ops.Bound:
    """Check a call, given its tensor operands and then its target."""
    op = ops.lookup(call.op)
    if op.kind is ops.Kind.VIEW:
        raise ProtocolError("is not a command; a view is given as an operand")
    if op.name not in device.ops:
        raise UnsupportedError(f"device {device.name} does not have this op")
    if op.name == ops.TRANSFER and call.scalars:
        raise ArgumentError("takes one tensor")
    operands = list(specs[: call.tensors])
    for position, dtype in call.scalars:
        operands.insert(position, Spec((), dtype))
    target = specs[-1] if call.writes else None
    bound = ops.bind(op, tuple(operands), call.params, target, device.dtypes)

    results = len(bound.outputs) - call.writes
    if call.results != results:
        raise ProtocolError(f"has {results} results, but was given {call.results} handles")
    check_dtypes(device, bound.inputs + bound.outputs)
    return bound


def plan_for(call: Call, device: Device, *specs: Spec) -> Plan:
    bound = bound_for(call, device, specs)
    op, backend, output = bound.op, device.backend, bound.outputs[0]
    kernel: Kernel | None = None
    if op.name not in ("zeros", ops.TRANSFER):
        kernel = backend.prepare(bound) if any(x.size for x in bound.outputs) else _NOTHING_TO_DO
    is_copy = op.name == "copy" and call.results == 1 and specs == bound.outputs
    updates = op.kind is ops.Kind.UPDATE
    if not (isinstance(backend, FusingBackend) and output.size):
        return Plan(op.name, bound.outputs, kernel, is_copy=is_copy, updates=updates)
    fits = output.nbytes <= device.limit  # Or it is sure to be refused, so it cannot be skipped.
    is_map = op.kind is ops.Kind.ELEMENTWISE and not bound.fallible
    fusable = is_map and fits and output.size >= backend.fuse_from
    folds = not call.scalars and backend.can_reduce(bound)
    opens_group = fusable or (folds and fits and backend.finishes_reductions)
    as_fused = bound if fusable else None, bound if folds else None
    checks = backend.defers(bound)
    return Plan(op.name, bound.outputs, kernel, *as_fused, is_copy, updates, checks, opens_group)


def counted_plan(device: Device, mask: Spec, count: int) -> Plan:
    """That of `flatnonzero`. Counts seldom come again, so it is not kept."""
    return plan_for(Call("flatnonzero", device.name, 1, params=(("count", count),)), device, mask)


cached_plan = lru_cache(maxsize=4096)(plan_for)
last_plan = lru_cache(maxsize=1)(plan_for)
"""For many operands. Lists that grow in step are often joined in a row."""
