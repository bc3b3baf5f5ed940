"""PyTorch's interface: tensors that are marked to require grad, and collect it in `grad`."""

import threading
from collections.abc import Iterable

from fartensor import _numpy as xp
from fartensor._autograd.backward import propagate, seed_for
from fartensor._autograd.graph import GradientError, Leaf, Node, Place, attach, notes
from fartensor._autograd.mode import recording
from fartensor._autograd.recording import current_place, place_of
from fartensor._core import recorder
from fartensor._core.tensor import (
    Operand,
    Tensor,
    handle_of,
    is_scalar,
    layout_of,
    live,
    note_of,
    set_scalar,
    spec_of,
    twin,
)
from fartensor_protos.dtypes import kind
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError
from fartensor_protos.spec import repeats_elements

_accumulating = threading.Lock()


def requires_grad(x: Tensor) -> bool:
    return current_place(x) is not None


def is_leaf(x: Tensor) -> bool:
    """Whether `x` itself was marked to require grad."""
    place = current_place(x)
    return place is not None and type(place.node) is Leaf


def mark(x: Tensor, required: bool) -> None:
    live(x)
    if required and not requires_grad(x):
        check_real(x)
        set_scalar(x, False)  # `w -= step` has to write to it.
        attach(x, Place(Leaf(x), 0, spec_of(x), x.device))
    elif not required and requires_grad(x):
        if not is_leaf(x):
            raise GradientError(
                "this tensor was computed from one that requires grad; "
                "use detach() to get its values without their history"
            )
        attach(x, None)


def check_real(x: Tensor) -> None:
    if kind(x.dtype) != "f":
        raise DTypeError(f"only real floats have gradients, not {x.dtype}; convert it with astype")


def detach(x: Tensor) -> Tensor:
    return set_scalar(twin(live(x)), is_scalar(x))


def grad_of(x: Tensor) -> Tensor | None:
    grad: Tensor | None = note_of(x) and note_of(x).grad
    return grad if grad is not None and handle_of(grad) else None


def set_grad(x: Tensor, grad: Tensor | None) -> None:
    if grad is not None:
        if type(grad) is not Tensor:
            raise ArgumentError(f"must be a Tensor or None, not {type(grad).__name__}")
        if grad is x:
            raise ArgumentError("a tensor cannot be its own gradient; assign a copy()")
        if grad.shape != x.shape:
            raise ShapeError(f"shape {grad.shape} is not the tensor's, {x.shape}")
        if grad.dtype != x.dtype:
            raise DTypeError(f"dtype {grad.dtype} is not the tensor's, {x.dtype}")
        if grad.device is not x.device:
            raise recorder.mixed(x.device, grad.device)
    notes(x).grad = grad


def clear_gradients(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    for x in tensors:
        grad = grad_of(x)
        if set_to_none or grad is None:
            notes(x).grad = None
        elif requires_grad(grad) or _read_only(grad):
            notes(x).grad = xp.zeros_like(grad)
        else:
            grad.zero_()


def deep_copy(x: Tensor) -> Tensor:
    """The copy of a leaf is a leaf of its own, so that a copied model trains by itself."""
    leaf = is_leaf(x)
    copy = (detach(x) if leaf else x).copy("K")
    notes(copy).is_parameter = notes(x).is_parameter
    if leaf:
        mark(copy, True)
    if (grad := grad_of(x)) is not None:
        notes(copy).grad = detach(grad).copy()
    return copy


def check_replacement(x: Tensor, other: Tensor) -> None:
    """A leaf stays a leaf when it is replaced, so it can take nothing but values."""
    if is_leaf(x):
        check_real(other)
        if other is not x and place_of(other):
            raise GradientError(
                "a leaf that requires grad cannot take on another tensor's history; "
                "give it a detach() of that, or replace it inside `with no_grad():`"
            )


def converted_grad(x: Tensor, like: Tensor) -> Tensor | None:
    """The gradient that `x` is to keep when it comes to stand for `like`."""
    grad = grad_of(x)
    if grad is None or grad.shape != like.shape or kind(like.dtype) != "f":
        return None
    return xp.astype(grad, like.dtype, copy=False, device=like.device)


def backward(
    x: Tensor, gradient: Operand | None, retain_graph: bool | None, create_graph: bool
) -> None:
    live(x)
    root = current_place(x)
    if root is None:
        raise GradientError(
            "this tensor does not require grad; call requires_grad_() on what it is "
            "computed from, and compute it outside no_grad"
        )
    found = propagate(
        root,
        _seed(x, gradient),
        _collects,
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
    )
    arrived = [(leaf, g) for node, g in found.items() if (leaf := _owner(node)) is not None]
    for leaf, g in arrived:
        if leaf.shape != g.shape:
            raise GradientError(
                f"a leaf of shape {g.shape} has been replaced by one of shape "
                f"{leaf.shape} since it was used; compute the result again"
            )
    with _accumulating, recording(create_graph):
        for leaf, g in arrived:
            _accumulate(leaf, xp.astype(g, leaf.dtype, copy=False, device=leaf.device))


def _seed(x: Tensor, gradient: Operand | None) -> Tensor:
    if gradient is None:
        if x.size != 1:
            raise GradientError(
                f"a tensor of shape {x.shape} is not one value; "
                "reduce it first, or pass its gradient"
            )
        return seed_for(x)
    seed = recorder.as_tensor(gradient, beside=x)
    if seed.shape != x.shape:
        raise ShapeError(f"a gradient of shape {seed.shape} does not suit {x.shape}")
    if seed.device is not x.device:
        raise recorder.mixed(x.device, seed.device)
    return seed_for(x, seed)


def _owner(node: Node) -> Tensor | None:
    """The leaf, unless it has been dropped, freed or frozen since it was used."""
    owner = node.owner() if type(node) is Leaf else None
    return owner if owner is not None and is_leaf(owner) else None


def _collects(node: Node) -> bool:
    return _owner(node) is not None


def _accumulate(leaf: Tensor, g: Tensor) -> None:
    total = grad_of(leaf)
    if total is None:
        notes(leaf).grad = g
    elif requires_grad(total) or requires_grad(g) or _read_only(total):
        notes(leaf).grad = set_scalar(total + g, False)
    else:
        xp.add(total, g, out=total)


def _read_only(x: Tensor) -> bool:
    return (layout := layout_of(x)) is not None and repeats_elements(spec_of(x), layout)
