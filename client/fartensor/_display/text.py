"""A tensor as text. Only the elements that are shown are fetched, in one round trip."""

from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fartensor._core import transfer
from fartensor._core.tensor import Tensor, handle_of, is_scalar
from fartensor_protos.errors import Error, HandleError
from fartensor_protos.spec import Shape

# NumPy shortens only long axes, so it prints all of a tensor that has many short ones. It is
# followed as far as the corners of this many long axes.
_MAX_LONG_AXES = 5

_PREFIX = "Tensor("


class Corners(NamedTuple):
    """The part of a tensor that is printed."""

    values: NDArray[Any]
    """Each shortened axis has one element between its ends, for NumPy to leave out."""
    abbreviated: bool
    skipped: Shape = ()
    """The leading axes of which only the first entry is here."""

    def text(
        self, separator: str, prefix: str = "", suffix: str = "", width: int | None = None
    ) -> str:
        opening = "[" * len(self.skipped)
        closing = "".join(f"{separator}...]" if n > 1 else "]" for n in reversed(self.skipped))
        body = np.array2string(
            self.values,
            max_line_width=width,
            separator=separator,
            prefix=prefix + opening,
            suffix=suffix,
            threshold=0 if self.abbreviated else None,
        )
        return opening + body + closing


def as_str(x: Tensor) -> str:
    try:
        corners = corners_of(x)
        return corners.text(" ") if x.ndim else str(corners.values)
    except Error as error:
        return excuse(error)


def as_repr(x: Tensor) -> str:
    try:
        corners = corners_of(x)
        # A NumPy scalar shows all its digits, where a 0-d array follows the print options.
        values = str(corners.values) if is_scalar(x) else corners.text(", ", _PREFIX, ",")
    except Error as error:
        values = excuse(error)
    facts = f"shape={shape_of(x)}, dtype={x.dtype}, device={x.device}"
    facts += ", requires_grad=True)" if x.requires_grad else ")"
    start = f"{_PREFIX}{values},"
    fits = len(start.rpartition("\n")[2]) + 1 + len(facts) <= np.get_printoptions()["linewidth"]
    return start + (" " if fits else "\n" + " " * len(_PREFIX)) + facts


def shape_of(x: Tensor) -> Shape | str:
    try:
        return x.shape
    except Error:
        # It is a selection by a mask that cannot be counted.
        return "(?,)" if x.ndim == 1 else "(?, ...)"


def excuse(error: Error) -> str:
    """What stands in place of values that cannot be had."""
    return f"<{type(error).__name__}: {error}>"


def corners_of(x: Tensor) -> Corners:
    """What NumPy's print options show of `x`. It is read through views, which take no memory."""
    if not handle_of(x):
        raise HandleError("the tensor has been freed")
    options = np.get_printoptions()
    if x.size <= options["threshold"] or not x.ndim:
        return Corners(transfer.peek(x)[0], abbreviated=False)

    edge = max(options["edgeitems"], 1)  # Even with none, NumPy prints the last element.
    skip = _axes_to_skip(x.shape, edge, options["threshold"])
    shape = x.shape[skip:]
    both_ends, whole = (slice(edge), slice(-edge, None)), (slice(None),)
    keys = list(product(*[both_ends if n > 2 * edge else whole for n in shape]))
    constant = x.detach()
    pieces = transfer.peek(*[constant[*[0] * skip, *key] for key in keys])
    values = np.zeros([min(n, 2 * edge + 1) for n in shape], x.dtype)
    for key, piece in zip(keys, pieces, strict=True):
        values[key] = piece
    return Corners(values, abbreviated=True, skipped=x.shape[:skip])


def _axes_to_skip(shape: Shape, edge: int, threshold: float) -> int:
    shown = [min(n, 2 * edge) for n in shape]
    if prod(shown) <= max(threshold, (2 * edge) ** _MAX_LONG_AXES):
        return 0
    most = max(threshold, (2 * edge) ** 2)
    return next(skip for skip in range(len(shape)) if prod(shown[skip:]) <= most)
