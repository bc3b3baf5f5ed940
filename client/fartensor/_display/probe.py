"""Ops that the user did not ask for, whose failures the user must never meet."""

from typing import Any

from numpy.typing import NDArray

from fartensor._core import recorder, transfer
from fartensor._core.prepare import params_of
from fartensor._core.session import Device, link_of
from fartensor._core.tensor import Tensor, handle_of
from fartensor._link.ticket import Ticket
from fartensor._link.untold import raise_failure
from fartensor_protos.v1 import service_pb2 as pb


class Probe:
    """Runs ops on one device, each with a check behind it, which takes its failure off the log.

    A check would take an operand's failure too, and clear its mark. So the operands must be known
    to have none.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._checks: list[Ticket] = []

    def __call__(
        self, op: str, *operands: object, out: Tensor | None = None, **params: object
    ) -> Tensor:
        result = recorder.apply(op, operands, params_of(**params), self._device, out)
        self._checks.append(link_of(self._device).request(pb.Request(check=handle_of(result))))
        return result

    def read(self, *results: Tensor) -> tuple[NDArray[Any], ...]:
        """The values, in one round trip; or the error of any op so far."""
        values = transfer.peek(*results)
        while self._checks:
            raise_failure(self._checks.pop().wait())
        return values
