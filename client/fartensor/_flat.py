"""`Tensor.flat`."""

from collections.abc import Iterator
from typing import Any

from fartensor import _dispatch, _dtypes, _manipulation
from fartensor._tensor import Operand, Tensor


class Flat:
    """A tensor's elements in row-major order."""

    def __init__(self, base: Tensor) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.base.reshape(-1))

    def __getitem__(self, key: Any) -> Tensor:
        return self.base.reshape(-1)[key].copy()

    def __setitem__(self, key: Any, value: Operand) -> None:
        elements = self.base.reshape(-1)
        if type(key) is slice and _dtypes.ndim(value):
            value = _manipulation.resize(_dispatch.as_tensor(value, elements), elements[key].size)
        elements[key] = value
        if elements._storage is not self.base._storage:
            self.base[...] = elements.reshape(self.base.shape)
