"""What the tape is made of. Every reference leads to something older, so there are no cycles."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

from fartensor._core.session import Device
from fartensor._core.tensor import (
    Storage,
    Tensor,
    layout_of,
    note_of,
    set_note,
    spec_of,
    start_family,
    storage_of,
    twin,
)
from fartensor._link import sites
from fartensor_protos.errors import Error, UnsupportedError
from fartensor_protos.spec import Spec

ticks = count()
"""Numbers the nodes. Each is made after its inputs, so this is a topological order."""


class GradientError(Error, RuntimeError):
    """A gradient was asked for, or a tensor was used, in a way that the tape cannot follow."""

    __module__ = "fartensor"


class Place(NamedTuple):
    """A value's place in the graph: one result of a node. It keeps none of the value's data."""

    node: "Node"
    result: int
    spec: Spec
    device: Device


class Patch(NamedTuple):
    """A gradient that is zero but for a part. Any number of these share one tensor of zeros."""

    add_into: Callable[[Tensor], object]
    """Takes a whole, writable storage of the input's shape and dtype."""


Gradient: TypeAlias = Tensor | Patch | None
"""For an input. A tensor may be of a shape to which the input broadcasts, and of any dtype and
device. It may be a view, or be given for several inputs: nothing writes to it."""

Pull: TypeAlias = Callable[..., Sequence[Gradient]]
"""`pull(gradients, wanted, *saved)` gives a gradient for each input that is `wanted`.

`gradients` maps the number of each result that has a gradient to it, and is never empty. A pull
that is made of recorded ops can itself be differentiated.
"""


class Saved:
    """A tensor's values as an op saw them. They outlive its `free`, `replace` and `to_`."""

    __slots__ = ("_origin", "_values", "_version")

    def __init__(self, x: Tensor, origin: Place | int | None) -> None:
        """For one of the node's own results, `origin` is its number: a place would be a cycle."""
        self._values, self._version, self._origin = twin(x), storage_of(x).version, origin

    def check(self, node: "Node") -> None:
        values = self._values
        if storage_of(values).version != self._version:
            role = "result" if isinstance(self._origin, int) else "operand"
            raise GradientError(
                f"{node} needs its {role} of shape {values.shape}, which has been "
                "overwritten since; write to a copy(), or after backward"
            )

    def rescue(self, doomed: Storage) -> None:
        if storage_of(self._values) is doomed and doomed.version == self._version:
            self._values = self._values.copy()
            self._version = storage_of(self._values).version

    def restore(self, node: "Node", tracked: bool) -> Tensor:
        values, origin = self._values, self._origin
        if origin is None or not tracked:
            return values
        if isinstance(origin, int):
            origin = place_at(node, origin, values)
        return attach(twin(values), origin)


class Node:
    """One recorded op: the places of its inputs, and how to pull gradients back to them."""

    __slots__ = ("_pull", "_saved", "_site", "inputs", "name", "order")

    def __init__(
        self,
        name: str,
        inputs: Sequence[Place | None],
        pull: Pull | None,
        saved: Sequence[object] = (),
    ) -> None:
        """An input that needs no gradient is None. Any `Saved` reaches `pull` as a tensor."""
        self.name, self.inputs, self.order = name, inputs, next(ticks)
        self._pull, self._saved, self._site = pull, saved, sites.current_site()

    def __str__(self) -> str:
        place = sites.describe(self._site)
        return f"{self.name} (called at {place})" if place else self.name

    @property
    def spent(self) -> bool:
        """Whether a backward pass has released it, and with it the knowledge of its inputs."""
        return self._pull is None and bool(self._saved)

    def check(self) -> None:
        """Raise if `pull` would be wrong, or cannot be done."""
        if self.spent:
            raise GradientError(
                f"an earlier backward has freed what {self} saved; compute the result "
                "again, detach() what is carried over, or pass retain_graph=True the first time"
            )
        for item in self._saved:
            if type(item) is Saved:
                item.check(self)

    def rescue(self, doomed: Storage) -> None:
        """Copy what it has saved from a storage that is about to be written."""
        for item in self._saved:
            if type(item) is Saved:
                item.rescue(doomed)

    def pull(
        self, gradients: Mapping[int, Tensor], wanted: Sequence[bool], tracked: bool
    ) -> Sequence[Gradient]:
        assert self._pull is not None
        saved = [x.restore(self, tracked) if type(x) is Saved else x for x in self._saved]
        return self._pull(gradients, wanted, *saved)

    def release(self) -> None:
        """As in PyTorch, a node that saved nothing stays good: `w.T` may serve many passes."""
        if self._saved:
            self.inputs, self._pull, self._saved = (), None, (None,)


class Leaf(Node):
    """Where the gradients of a tensor that was marked with `requires_grad_` arrive."""

    __slots__ = ("owner",)

    def __init__(self, owner: Tensor) -> None:
        super().__init__("requires_grad_", (), None)
        self.owner = weakref.ref(owner)


class Refusal(Node):
    """An op that has no gradient. It is an error only if a backward pass has to go through it."""

    __slots__ = ("_reason",)

    def __init__(self, name: str, inputs: Sequence[Place | None], reason: str) -> None:
        super().__init__(name, inputs, None)
        self._reason = reason

    def check(self) -> None:
        raise no_gradient(str(self), self._reason)


def no_gradient(subject: str, reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"{subject} has no gradient: {reason}; detach() its operands to treat them as constants"
    )


def attach(x: Tensor, place: Place | None) -> Tensor:
    """Put `x` at `place`, and part it from the history of any earlier view. Gives `x`.

    Unless nothing will write to `x` while ops are recorded, it has to be a whole storage.
    """
    start_family(x, place)
    if note_of(x) or (place and layout_of(x)):  # A whole storage is at its family's place.
        notes(x).place = (place, place) if place else None
    return x


def place_at(node: Node, result: int, x: Tensor) -> Place:
    """That of a node's result which is like `x`."""
    return Place(node, result, spec_of(x), x.device)


class Notes:
    """What is kept with one tensor. Its family's `watch` is the place of the whole storage."""

    place: tuple[Place, Place | None] | None = None
    """A place of the whole storage, and the tensor's own at that time."""
    grad: Tensor | None = None
    is_parameter = False


def notes(x: Tensor) -> Notes:
    if note_of(x) is None:
        set_note(x, Notes())
    found: Notes = note_of(x)
    return found
