"""The backward pass. It queues ordinary ops, and never waits."""

from collections.abc import Callable, Iterable

from fartensor import _numpy as xp
from fartensor._autograd import rules  # noqa: F401 (it fills the table)
from fartensor._autograd.graph import Node, Patch, Place
from fartensor._autograd.mode import recording
from fartensor._core.tensor import Tensor, set_scalar
from fartensor_protos.dtypes import widened


def ancestry(roots: Iterable[Place], since: int = 0) -> list[Node]:
    """The nodes that lead to the roots, oldest first. None older than `since` is looked into."""
    found = {place.node for place in roots}
    pending = list(found)
    while pending:
        node = pending.pop()
        if node.order >= since:
            for place in node.inputs:
                if place is not None and place.node not in found:
                    found.add(place.node)
                    pending.append(place.node)
    return sorted(found, key=lambda node: node.order)


def seed_for(root: Tensor, gradient: Tensor | None = None) -> Tensor:
    """`gradient`, or else ones, made to depend on `root`.

    So if the root has failed, the gradients share that failure, and do not each meet it anew.
    """
    return xp.where(True, 1.0 if gradient is None else gradient, root.detach())


def propagate(
    root: Place,
    gradient: Tensor,
    is_goal: Callable[[Node], bool],
    *,
    since: int = 0,
    retain_graph: bool,
    create_graph: bool,
) -> dict[Node, Tensor]:
    """Pull the gradient of `root` back to the goals, none of which is older than `since`.

    Each goal that it reaches gets a whole storage of its own. Whatever stands in the way is raised
    before any op is queued or any node released.
    """
    goals, route = set[Node](), list[Node]()
    needed: set[Node] = set()
    for node in ancestry([root], since):
        if is_goal(node):
            goals.add(node)
            needed.add(node)
        elif node.order >= since and (
            node.spent or any(x is not None and x.node in needed for x in node.inputs)
        ):
            node.check()
            route.append(node)
            needed.add(node)

    totals = _Totals()
    with recording(create_graph):
        totals.add(root, gradient)
        for node in reversed(route):
            _step(node, totals, needed, create_graph)
            if not retain_graph:
                node.release()
        return {node: _own(found[0]) for node in goals if (found := totals.pop(node))}


def _step(node: Node, totals: "_Totals", needed: set[Node], create_graph: bool) -> None:
    """A function of its own, so that its temporaries are freed before the next step is queued."""
    if gradients := totals.pop(node):
        wanted = [place is not None and place.node in needed for place in node.inputs]
        pulled = node.pull(gradients, wanted, create_graph)
        for place, asked, gradient in zip(node.inputs, wanted, pulled, strict=True):
            if place is not None and asked and gradient is not None:
                totals.add(place, gradient)


class _Totals:
    """The sum of the gradients that have reached each place."""

    def __init__(self) -> None:
        self._sums: dict[Node, dict[int, Tensor]] = {}
        self._writable: dict[Node, set[int]] = {}
        """Those that were made here, so that nothing else can see a write to them."""

    def add(self, place: Place, gradient: Tensor | Patch) -> None:
        node, result, spec, device = place
        sums = self._sums.setdefault(node, {})
        total = sums.get(result)
        if isinstance(gradient, Patch):
            writable = self._writable.setdefault(node, set())
            if total is None:
                total = xp.zeros(spec.shape, spec.dtype, device=device)
            elif result not in writable:
                total = _own(total)
            writable.add(result)
            gradient.add_into(total)
        else:
            gradient = _fitted(gradient, place)
            total = gradient if total is None else total + gradient
            self._writable.get(node, set()).discard(result)  # A sum may not be row-major.
        sums[result] = total

    def pop(self, node: Node) -> dict[int, Tensor]:
        self._writable.pop(node, None)
        return self._sums.pop(node, {})


def _fitted(g: Tensor, place: Place) -> Tensor:
    """Undo what the op did to its operand before it computed: broadcast, convert and move it."""
    shape, dtype, _ = place.spec
    if g.shape != shape:
        added = g.ndim - len(shape)
        spread = [added + i for i, n in enumerate(shape) if n != g.shape[added + i]]
        g = g.sum((*range(added), *spread), widened(g.dtype), keepdims=bool(spread))
        g = g if g.shape == shape else g.reshape(shape)
    if g.dtype != dtype or g.device is not place.device:
        g = xp.astype(g, dtype, copy=False, device=place.device)
    return g


def _own(g: Tensor) -> Tensor:
    """A copy that can be written. For a whole storage, the server only shares the buffer."""
    copy = g.copy()
    return set_scalar(copy, False)
