"""Einstein summation, as views, sums and batched matrix products."""

from __future__ import annotations

from collections import Counter
from itertools import combinations
from math import prod
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import axis_order, recorder, views
from fartensor._core.axis_order import Order
from fartensor._core.tensor import Tensor, storage_of
from fartensor._numpy import datatypes, manipulation
from fartensor._numpy.outputs import Casting, check_cast, deliver
from fartensor_protos.dtypes import as_dtype
from fartensor_protos.errors import ArgumentError, ShapeError, quote

__all__ = ["einsum", "einsum_path"]

_LETTERS = ascii_uppercase + ascii_lowercase
# The axes under an ellipsis get these labels, which no user can write.
_UNNAMED = "".join(map(chr, range(0x100, 0x140)))


class _Term(NamedTuple):
    tensor: Tensor
    labels: str

    def arranged(self, labels: str) -> Tensor:
        """A view with an axis for each of `labels`, of length 1 where the term has none."""
        order = [self.labels.index(label) for label in labels if label in self.labels]
        key = [slice(None) if label in self.labels else None for label in labels]
        return self.tensor.transpose(order)[*key, ...]


def einsum(
    *arguments: Any,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    optimize: object = True,
    order: Order = "K",
    casting: Casting = "same_kind",
) -> Tensor:
    """Sums of products, by subscripts such as `"bij,bjk->bik"`, followed by the operands.

    Operands are always contracted in pairs, smallest result first, whatever `optimize` says.
    """
    subscripts, operands = _split(arguments)
    tensors = recorder.as_tensors(*operands)
    inputs, output = _parse(subscripts, tensors)
    lengths = _lengths(inputs, tensors)
    if dtype is None:  # A wider `out` widens the sums.
        dtype = datatypes.result_type(*tensors, *[out] if isinstance(out, Tensor) else [])
    for x in tensors:
        check_cast(x.dtype, as_dtype(dtype), casting)
    terms = [
        _distinct(x.astype(dtype, copy=False), labels, lengths)
        for x, labels in zip(tensors, inputs, strict=True)
    ]

    def needed_besides(*chosen: int) -> set[str]:
        return set(output).union(*[t.labels for at, t in enumerate(terms) if at not in chosen])

    def result_size(pair: tuple[int, int]) -> int:
        labels = needed_besides(*pair).intersection(terms[pair[0]].labels + terms[pair[1]].labels)
        return prod(lengths[label] for label in labels)

    terms = [_summed(term, needed_besides(at)) for at, term in enumerate(terms)]
    while len(terms) > 1:
        first, second = min(combinations(range(len(terms)), 2), key=result_size)
        needed = needed_besides(first, second)
        terms[first] = _contracted(terms[first], terms.pop(second), needed, lengths)
    result = terms[0].arranged(output)[()]
    if storage_of(result) is not storage_of(tensors[0]):  # Else it is a view, as NumPy's is.
        views.doubt(result)
    if axis_order.letter(order, "K") == "A":
        order = "F" if all(x.flags.f_contiguous for x in tensors) else "C"
    if axis_order.letter(order, "K") != "K":
        result = result.astype(result.dtype, order, copy=False)
    return deliver(result, out, casting=casting)


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's choice of an order of contractions, and its report. It needs only the shapes."""
    shaped = [np.broadcast_to(0, x.shape) if isinstance(x, Tensor) else x for x in operands]
    return np.einsum_path(*shaped, optimize=optimize)


def _split(arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """The subscripts and the operands, also where each operand is followed by a list of numbers."""
    if len(arguments) < 2:
        raise ArgumentError("give the subscripts, and at least one operand")
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]

    def spelt(numbers: Any) -> str:
        if any(n is not ... and n not in range(len(_LETTERS)) for n in numbers):
            raise ArgumentError(f"{quote(numbers)} is not numbers below {len(_LETTERS)}")
        return "".join("..." if number is ... else _LETTERS[number] for number in numbers)

    output = f"->{spelt(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(spelt, arguments[1::2])) + output, arguments[:-1:2]


def _parse(subscripts: str, tensors: list[Tensor]) -> tuple[list[str], str]:
    """The labels of each operand's axes, and of the result's."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    given = left.split(",")
    if len(given) != len(tensors):
        raise ArgumentError(f"{quote(subscripts)} does not suit {len(tensors)} operands")
    for labels in (*given, right):
        if not set(labels.replace("...", "", 1)) <= set(_LETTERS):
            raise ArgumentError(f"{quote(labels)} is not letters and at most one '...'")
    inputs = []
    for labels, x in zip(given, tensors, strict=True):
        unnamed = _UNNAMED[: max(x.ndim - len(labels) + 3, 0)][::-1]
        inputs.append(labels.replace("...", unnamed))
        if len(inputs[-1]) != x.ndim:
            raise ShapeError(f"{quote(labels)} does not suit an operand of shape {x.shape}")
    counts = Counter("".join(inputs))
    unnamed = "".join(sorted(counts.keys() & set(_UNNAMED), reverse=True))
    once = "".join(label for label in _LETTERS if counts[label] == 1)
    output = right.replace("...", unnamed) if arrow else unnamed + once
    if len(set(output)) < len(output) or not set(unnamed) <= set(output) <= counts.keys():
        raise ArgumentError(
            f"the output {quote(right)} must name axes of the operands, once each, "
            "and keep their '...'"
        )
    return inputs, output


def _lengths(inputs: list[str], tensors: list[Tensor]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for labels, x in zip(inputs, tensors, strict=True):
        for label, length in zip(labels, x.shape, strict=True):
            known = lengths.setdefault(label, length)
            if length != x.shape[labels.index(label)] or len({known, length} - {1}) > 1:
                name = "..." if label in _UNNAMED else label
                raise ShapeError(f"axis {name!r} has lengths {known} and {length}")
            lengths[label] = length if known == 1 else known
    return lengths


def _distinct(x: Tensor, labels: str, lengths: dict[str, int]) -> _Term:
    """The term with a diagonal for each label that repeats, and without the axes that broadcast."""
    while repeated := next((label for label in labels if labels.count(label) > 1), None):
        first = labels.index(repeated)
        x = manipulation.diagonal(x, 0, first, labels.index(repeated, first + 1))
        labels = labels.replace(repeated, "", 2) + repeated
    whole = [length == lengths[label] for label, length in zip(labels, x.shape, strict=True)]
    kept = "".join(label for label, keep in zip(labels, whole, strict=True) if keep)
    return _Term(x.reshape([lengths[label] for label in kept]), kept)


def _summed(term: _Term, needed: set[str]) -> _Term:
    x, labels = term
    axes = tuple([axis for axis, label in enumerate(labels) if label not in needed])
    kept = "".join(label for label in labels if label in needed)
    return _Term(x.sum(axes, x.dtype), kept) if axes else term


def _contracted(a: _Term, b: _Term, needed: set[str], lengths: dict[str, int]) -> _Term:
    rows = "".join(label for label in a.labels if label not in b.labels)
    columns = "".join(label for label in b.labels if label not in a.labels)
    batch = "".join(label for label in a.labels if label in b.labels and label in needed)
    inner = "".join(label for label in a.labels if label in b.labels and label not in needed)
    labels = batch + rows + columns
    if not inner:
        return _Term(a.arranged(labels) * b.arranged(labels), labels)

    def matrices(term: _Term, *sides: str) -> Tensor:
        shape = [prod(lengths[label] for label in group) for group in (*batch, *sides)]
        return term.arranged(batch + "".join(sides)).reshape(shape)

    product = matrices(a, rows, inner) @ matrices(b, inner, columns)
    return _Term(product.reshape([lengths[label] for label in labels]), labels)
