"""An array in a file, of which indexing reads a part."""

from abc import ABC, abstractmethod
from typing import Any

from fartensor._core.session import Device
from fartensor._core.tensor import Tensor
from fartensor._link.sites import known_as
from fartensor_formats.parts import boxes
from fartensor_protos.spec import Spec


class SlicedArray(ABC):
    def __init__(self, label: str, spec: Spec, device: Device) -> None:
        self.shape, self.dtype, self.device = spec.shape, spec.dtype, device
        self.ndim, self.size, self.nbytes = len(spec.shape), spec.size, spec.nbytes
        self._label = label

    @known_as("index")
    def __getitem__(self, key: Any) -> Tensor:
        """A new tensor, of what integers, slices, None and `...` pick."""
        box, rest = boxes.split(key, self.shape)
        return self._read(box)[rest]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._label!r}: {self.dtype} {self.shape}>"

    @abstractmethod
    def _read(self, box: boxes.Box) -> Tensor: ...
