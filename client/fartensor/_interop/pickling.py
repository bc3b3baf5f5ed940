"""Tensors are pickled by value, on the client. The server unpickles nothing."""

from typing import Any

from numpy.typing import NDArray

from fartensor._autograd.graph import notes
from fartensor._core import connections, recorder
from fartensor._core.tensor import Tensor, is_scalar, note_of, set_scalar
from fartensor._numpy.memory import Flags


def by_value(x: Tensor) -> tuple[Any, ...]:
    values = x.T.numpy().T if Flags(x).fnc else x.numpy()
    is_parameter = bool(note_of(x) and notes(x).is_parameter)
    return restore, (values, x.device.name, is_scalar(x), x.requires_grad, is_parameter)


def restore(
    values: NDArray[Any], device: str, scalar: bool, requires_grad: bool, is_parameter: bool
) -> Tensor:
    """In the current session: on the device of that name if it has one, else on its default.

    Pickles refer to this function by its module and its name, so both must stay.
    """
    default = connections.resolve_device(None)
    place = next((x for x in default.session.devices() if x.name == device), default)
    x = set_scalar(recorder.from_host(values, None, place), scalar)
    if is_parameter:
        notes(x).is_parameter = True
    return x.requires_grad_() if requires_grad else x
