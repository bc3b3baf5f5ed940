"""`Parameter`."""

from typing import Any

from fartensor import _dispatch
from fartensor._tensor import Operand, Tensor


def is_parameter(x: object) -> bool:
    return type(x) is Tensor and x._is_parameter


class _ByMark(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return is_parameter(instance)


class Parameter(metaclass=_ByMark):
    """A leaf that counts among a module's parameters once it is made an attribute of the module.

    It shares the data of the tensor that it is given. What comes back is a plain `Tensor`, since
    ops know their operands by that exact type; `isinstance(x, Parameter)` tells the two apart.
    """

    def __new__(cls, data: Operand, requires_grad: bool = True) -> Tensor:  # type: ignore[misc]
        tensor = _dispatch.as_tensor(data).detach()
        tensor._is_parameter, tensor._scalar = True, False
        return tensor.requires_grad_(requires_grad)
