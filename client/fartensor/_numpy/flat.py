"""`Tensor.flat`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fartensor._core import chained, recorder
from fartensor._core.tensor import Flattened, Operand, Tensor, check_writeable, storage_of
from fartensor._link.sites import known_as
from fartensor._numpy import datatypes, manipulation
from fartensor_protos.errors import OutOfRangeError


def _comparison(name: str) -> Callable[["Flat", Any], Any]:
    def method(self: "Flat", other: Any, /) -> Any:
        return getattr(self.base.reshape(-1), name)(other)

    return method


class Flat(Flattened):
    """An iterator over a tensor's elements in row-major order, which also acts as their vector."""

    def __init__(self, base: Tensor) -> None:
        self.base = base
        self.index = 0
        """The position of the next element."""

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Tensor:
        if self.index >= self.base.size:
            raise StopIteration
        self.index += 1
        return self.base[np.unravel_index(self.index - 1, self.base.shape)]

    def __getitem__(self, key: Any) -> Tensor:
        return self.base.reshape(-1)[_checked(key)].copy()

    @known_as("flat")
    def __setitem__(self, key: Any, value: Operand) -> None:
        chained.check_base_held(self)
        check_writeable(self.base)
        elements, key = self.base.reshape(-1), _checked(key)
        if datatypes.ndim(value) and (shape := elements[key].shape):
            value = manipulation.resize(recorder.as_tensor(value, elements), shape)
        elements[key] = value
        if storage_of(elements) is not storage_of(self.base):
            self.base[...] = elements.reshape(self.base.shape)

    def copy(self) -> Tensor:
        """The elements, as a new vector."""
        return self.base.flatten()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.base.reshape(-1).__array__(dtype, copy)

    __eq__, __ne__ = _comparison("__eq__"), _comparison("__ne__")
    __lt__, __le__ = _comparison("__lt__"), _comparison("__le__")
    __gt__, __ge__ = _comparison("__gt__"), _comparison("__ge__")


def _checked(key: Any) -> Any:
    if key is None or isinstance(key, bool | np.bool):  # To NumPy, these are no new axis here.
        raise OutOfRangeError(f"{key} is not an index of it")
    return key
