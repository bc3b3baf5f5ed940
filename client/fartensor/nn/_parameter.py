"""`Parameter`."""

from typing import Any

from fartensor._autograd.graph import notes
from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor, set_scalar


def is_parameter(x: object) -> bool:
    return type(x) is Tensor and notes(x).is_parameter


class _ByMark(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return is_parameter(instance)


class Parameter(metaclass=_ByMark):
    """A leaf that counts among a module's parameters once it is made an attribute of the module.

    It shares the data of the tensor that it is given. What comes back is a plain `Tensor`, since
    ops know their operands by that exact type; `isinstance(x, Parameter)` tells the two apart.
    """

    def __new__(cls, data: Operand, requires_grad: bool = True) -> Tensor:  # type: ignore[misc]
        tensor = recorder.as_tensor(data).detach()
        notes(tensor).is_parameter = True
        return set_scalar(tensor, False).requires_grad_(requires_grad)
