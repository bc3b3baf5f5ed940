"""Ops that the user did not ask for, whose failures the user must never meet."""

from typing import Any

from numpy.typing import NDArray

from fartensor import _dispatch, _transfer
from fartensor._device import Device
from fartensor._prepare import params_of
from fartensor._session import raise_failure
from fartensor._tensor import Tensor
from fartensor._ticket import Ticket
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
        result = _dispatch.apply(op, operands, params_of(**params), self._device, out)
        outbox = self._device.session._outbox
        self._checks.append(outbox.request(pb.Request(check=result._handle)))
        return result

    def read(self, *results: Tensor) -> tuple[NDArray[Any], ...]:
        """The values, in one round trip; or the error of any op so far."""
        values = _transfer.peek(*results)
        while self._checks:
            raise_failure(self._checks.pop().wait())
        return values
