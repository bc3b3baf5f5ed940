"""How the layers above take part in what the core does, without the core's knowing them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from fartensor._core.tensor import Tensor
from fartensor_protos.commands import Params


class Observer(Protocol):
    """Follows values from op to op. The recorder tells it only of ops on watched families."""

    def before_write(
        self, op: str, operands: Sequence[Any], params: Params, target: Tensor
    ) -> Sequence[Any]:
        """It may refuse the write. Gives the operands for `after_op`."""

    def after_op(
        self,
        op: str,
        operands: Sequence[Any],
        params: Params,
        results: Sequence[Tensor],
        writes: bool,
    ) -> None:
        """An op has been queued. If it `writes`, the first result is its target."""

    def after_view(self, op: str, x: Tensor, params: Params, result: Tensor) -> None:
        """A view has been made, which is of the family of `x`."""

    def after_function(self, name: str, operands: Any, result: Tensor) -> Tensor:
        """A new tensor depends on `operands` in a way that its ops do not show. Gives it."""

    def before_delivery(self, result: Tensor, target: Tensor) -> None:
        """A result that was computed apart is to be written over an operand, as in `x @= w`."""

    def check_readable(self, x: Tensor) -> None:
        """The values of `x` are about to leave the session, as the user has asked."""

    def check_exportable(self, operands: object) -> None:
        """The result of a call is about to go into a NumPy array."""

    def follows(self, x: object) -> bool:
        """Whether it would take note of an op on `x`."""

    def paused(self) -> AbstractContextManager[None]:
        """A block in which it notes nothing that this thread does."""


observer: Observer

on_unsettled: Callable[[Tensor, str, Sequence[Any], Params, Tensor | None], Tensor | None]
"""`selections.apply`, which itself records."""

before_connecting: list[Callable[[], object]] = []

on_fallback: list[Callable[[str, int], object]] = []
"""Each is given what `fell_back` is, in the thread that made the call."""


def fell_back(name: str, nbytes: int) -> None:
    """NumPy's function of this name has run on the client, which moved so many bytes."""
    for listener in tuple(on_fallback):
        listener(name, nbytes)
