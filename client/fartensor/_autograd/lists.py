"""Gradients through a TensorList. Its slots remember places, so only cuts and joins need nodes."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate

from fartensor import _numpy as xp
from fartensor._autograd.graph import Gradient, Node, Patch, Place, attach, place_at
from fartensor._autograd.mode import mode
from fartensor._autograd.recording import place_of
from fartensor._core.tensor import Tensor
from fartensor_protos.commands import Value
from fartensor_protos.lists import Joiner, Piece
from fartensor_protos.spec import Spec


def record_get(result: Tensor, place: Place | None) -> None:
    """The result gets a node of its own, or a copy of a leaf would pass for that leaf."""
    if place and mode.recording:
        node = Node("TensorList", (place,), lambda gradients, wanted: [gradients[0]])
        attach(result, Place(node, 0, place.spec, place.device))


def record_cut(x: Tensor, pieces: Sequence[Piece]) -> Sequence[Place | None]:
    """The place of each piece."""
    source = place_of(x)
    if source is None:
        return [None] * len(pieces)
    node = Node("TensorList", (source,), partial(_pull_cut, [piece.key for piece in pieces]))
    return [Place(node, at, piece.spec, source.device) for at, piece in enumerate(pieces)]


def record_join(
    op: Joiner, result: Tensor, places: Sequence[Place | None], specs: Sequence[Spec]
) -> None:
    if not (mode.recording and any(places)):
        return
    keys: Sequence[int | slice] = range(len(specs))
    if op == "concat":
        ends = list(accumulate(spec.shape[0] for spec in specs))
        keys = list(map(slice, [0, *ends], ends))
    node = Node(op, places, partial(_pull_join, keys))
    attach(result, place_at(node, 0, result))


def _pull_cut(
    keys: Sequence[Value], gradients: Mapping[int, Tensor], wanted: Sequence[bool]
) -> Sequence[Gradient]:
    def add_into(whole: Tensor) -> None:
        for at, gradient in gradients.items():
            key = keys[at]
            part = whole[slice(*key) if isinstance(key, tuple) else key, ...]
            xp.add(part, gradient, out=part)

    return [Patch(add_into)]


def _pull_join(
    keys: Sequence[int | slice], gradients: Mapping[int, Tensor], wanted: Sequence[bool]
) -> Sequence[Gradient]:
    pairs = zip(keys, wanted, strict=True)
    return [gradients[0][key, ...] if asked else None for key, asked in pairs]
