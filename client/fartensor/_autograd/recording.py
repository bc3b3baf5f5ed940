"""Puts ops on the tape. This module is the core's `Observer`.

A family's place follows the contents of a whole storage. A view also remembers a place of its own,
which is good until that one moves on; after that it gets a new one, as a part of the whole.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from fartensor._autograd import pseudo_inverse, regions
from fartensor._autograd.graph import (
    GradientError,
    Leaf,
    Node,
    Notes,
    Place,
    Refusal,
    Saved,
    attach,
    no_gradient,
    notes,
    place_at,
)
from fartensor._autograd.mode import mode, no_grad
from fartensor._autograd.table import CONSTANT, REFUSED, THROUGH_COMPLEX, Call, rule_for
from fartensor._autograd.trees import leaves_of
from fartensor._core.tensor import (
    Tensor,
    family_of,
    layout_of,
    note_of,
    spec_of,
    storage_of,
    watch_of,
)
from fartensor_protos.commands import Params
from fartensor_protos.dtypes import NUMPY_DTYPES
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.spec import contiguous

_EXACT = frozenset(dtype for dtype in NUMPY_DTYPES if dtype.kind in "biu")
_ON_HOST = "it reads the values, and computes with them on the client"
_AS_BITS = "it reads or writes a number's bits as another dtype"


def current_place(x: Tensor) -> Place | None:
    """The place of the values that `x` has now, if it requires grad."""
    whole: Place | None = watch_of(x)
    if whole is None:
        return None
    own: Notes | None = note_of(x)
    if own is not None and own.place is not None and own.place[0] is whole:
        return own.place[1]
    if (layout := layout_of(x)) is None:
        return whole
    if x.dtype in _EXACT:
        return None
    if x.dtype == family_of(x).spec.dtype:
        node = Node("view", (whole,), partial(regions.pull_read, spec_of(x), layout))
    else:
        node = _retyped(x, (whole,))
    notes(x).place = whole, (place := place_at(node, 0, x))
    return place


def place_of(x: object) -> Place | None:
    """The input that a new node has for this operand: None under `no_grad`, or for a constant."""
    return current_place(x) if type(x) is Tensor and mode.recording else None


def follows(x: object) -> bool:
    return place_of(x) is not None


def paused() -> no_grad:
    return no_grad()


def before_write(op: str, operands: Sequence[Any], params: Params, target: Tensor) -> Sequence[Any]:
    """Refuse a write to a leaf. Operands that the gradient needs are saved from the write."""
    if not mode.recording:
        return operands
    whole = watch_of(target)
    if whole is not None and type(whole.node) is Leaf:
        raise GradientError(
            "cannot write to a leaf that requires grad, or "
            "to a view of one; write inside `with no_grad():`, or to a copy()"
        )
    if OPS[op].kind is Kind.UPDATE:
        operands = (target, *operands)
    if (rule := rule_for(op, params)) is None:
        return operands
    read = rule.operands_read([place_of(x) is not None for x in operands])
    return [
        x.copy() if at in read and type(x) is Tensor and storage_of(x) is storage_of(target) else x
        for at, x in enumerate(operands)
    ]


def before_delivery(result: Tensor, target: Tensor) -> None:
    if place := place_of(result):
        place.node.rescue(storage_of(target))


def after_op(
    op: str, operands: Sequence[Any], params: Params, results: Sequence[Tensor], writes: bool
) -> None:
    if not mode.recording:
        return
    node = _node(op, operands, params, results)
    for number, x in enumerate(results):
        inexact = x.dtype not in _EXACT
        place = place_at(node, number, x) if node and inexact else None
        if writes and not number:
            _note_write(x, place)
        elif place is not None:
            attach(x, place)


def after_view(op: str, x: Tensor, params: Params, result: Tensor) -> None:
    node = None
    if mode.recording:
        if op == "reinterpret" and result.dtype != x.dtype:
            raise no_gradient(f"{x.dtype} as {result.dtype}", _AS_BITS)
        node = _node(op, (x,), params, (result,))
    notes(result).place = watch_of(x), None if node is None else place_at(node, 0, result)


def after_function(name: str, operands: Any, result: Tensor) -> Tensor:
    """Only the pseudo-inverse has a gradient of its own. The others compute on the client."""
    inputs = [place for x in leaves_of(operands) if (place := place_of(x))]
    if name == "linalg.pinv":
        saved = Saved(operands, inputs[0]), Saved(result, 0)
        return attach(result, place_at(Node(name, inputs, pseudo_inverse.pull, saved), 0, result))
    if inputs and result.dtype not in _EXACT:
        attach(result, place_at(Refusal(name, inputs, _ON_HOST), 0, result))
    return result


def check_exportable(operands: object) -> None:
    """Refuse a call whose result goes into a NumPy array, if it would require grad."""
    if any(map(place_of, leaves_of(operands))):
        raise no_gradient("the result", "it is written to a NumPy array")


def check_implicit_read(x: Tensor) -> None:
    """Refuse a download that the code does not show, of which no gradient would know."""
    if place_of(x):
        raise GradientError(
            "this tensor requires grad, and NumPy or a library is making a local array of it, "
            "through which no gradient passes; compute with fartensor's functions, or give it "
            "t.detach() if a constant is meant"
        )


def check_readable(x: Tensor) -> None:
    """Within `grad`, refuse to turn a value that is being differentiated into a constant."""
    since = mode.differentiating_since
    if since is not None and (place := place_of(x)) and place.node.order >= since:
        raise GradientError(
            "grad cannot follow values that leave the server; compute with fartensor's "
            "functions, or read a detach() of the tensor if a constant is meant"
        )


def _node(
    op: str, operands: Sequence[Any], params: Params, results: Sequence[Tensor]
) -> Node | None:
    if op in CONSTANT or _EXACT.issuperset([x.dtype for x in results]):
        return None
    rule = rule_for(op, params)
    inputs = [
        current_place(x) if type(x) is Tensor and (rule is None or rule.reaches(at)) else None
        for at, x in enumerate(operands)
    ]
    tracked = [place is not None for place in inputs]
    if True not in tracked:
        return None
    if rule is None:
        return Refusal(op, inputs, REFUSED[op])
    if results[0].dtype.kind == "c" or any(x and x.spec.dtype.kind == "c" for x in inputs):
        return Refusal(op, inputs, THROUGH_COMPLEX)

    read = rule.operands_read(tracked)
    saved = [Saved(x, inputs[at]) if type(x := operands[at]) is Tensor else x for at in read]
    if rule.reads_results(tracked):
        saved += [Saved(x, number) for number, x in enumerate(results)]
    shapes = [x.shape if type(x) is Tensor else () for x in operands]
    return Node(op, inputs, Call(rule, params, shapes, read).pull, saved)


def _note_write(target: Tensor, written: Place | None) -> None:
    family = family_of(target)
    before, whole = family.watch, family.spec
    if before is None and written is None:
        return
    if written is not None and layout_of(target) is None:
        family.watch = written
    else:
        # What is overwritten entirely need not be kept, unless it is all that links the storage to
        # the graph: then its gradient is zero, as in PyTorch.
        covered = written is not None and target.nbytes == whole.nbytes
        inputs = (None if covered else before, written)
        if target.dtype == whole.dtype:
            layout = layout_of(target) or contiguous(whole)
            node = Node("assign", inputs, partial(regions.pull_write, spec_of(target), layout))
        else:
            node = _retyped(target, inputs)
        family.watch = Place(node, 0, whole, target.device)
    notes(target).place = None if written is None else (family.watch, written)


def _retyped(x: Tensor, inputs: Sequence[Place | None]) -> Node:
    """For a view whose dtype is not that of its storage."""
    if family_of(x).spec.dtype.kind == "c":
        return Refusal("real or imag", inputs, THROUGH_COMPLEX)
    return Refusal("reinterpret", inputs, _AS_BITS)
