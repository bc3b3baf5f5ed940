"""What `load` gives for `mmap_mode="r"`."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from fartensor._core.session import Device
from fartensor._core.tensor import Tensor, set_read_only
from fartensor._io.file_transfer import upload
from fartensor._io.sliced import SlicedArray
from fartensor_formats import shards
from fartensor_formats.conversion import converted
from fartensor_formats.parts import boxes
from fartensor_formats.parts.sources import Source
from fartensor_protos.dtypes import DType
from fartensor_protos.errors import ArgumentError, about
from fartensor_protos.spec import Spec


class OwnFiles:
    """This machine's, where the caller may read whatever the system allows."""

    def open(self, path: str) -> IO[bytes]:
        return open(path, "rb")

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def listdir(self, path: str) -> list[str]:
        return sorted(x.name + "/" * x.is_dir() for x in Path(path).iterdir())

    def shard(self, index: str, name: str) -> str:
        return str(shards.locate(Path(index), name))


class OpenFile:
    """Closes its files once the last array in them has gone."""

    def __init__(self, label: str) -> None:
        self.label, self.lock, self.opened = label, threading.Lock(), ExitStack()
        weakref.finalize(self, self.opened.close)


class MappedArray(SlicedArray):
    """An array in a file on this machine. A basic index uploads only what it picks.

    Any other use uploads all of it, once, and is then that of a read-only tensor.
    """

    __module__ = "fartensor"

    def __init__(self, file: OpenFile, source: Source, device: Device, dtype: DType | None) -> None:
        spec = source.spec if dtype is None else Spec(source.spec.shape, dtype)
        super().__init__(file.label, spec, device)
        self._file, self._source = file, source

    def __getitem__(self, key: Any) -> Tensor:
        try:
            boxes.split(key, self.shape)
        except ArgumentError:
            return self._whole[key]
        return super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(f"a MappedArray has no attribute {name!r}")
        return getattr(self._whole, name)

    @cached_property
    def _whole(self) -> Tensor:
        return set_read_only(self._read(boxes.whole(self.shape)), True)

    def _read(self, box: boxes.Box) -> Tensor:
        with about(self._label), self._file.lock:
            return upload([converted(self._source.payload(box), self.dtype)], self.device)[0]


def _of_the_whole(name: str) -> Callable[..., Any]:
    def method(x: MappedArray, *args: Any, **kwargs: Any) -> Any:
        given = [y._whole if isinstance(y, MappedArray) else y for y in (x, *args)]  # noqa: SLF001
        return getattr(given[0], name)(*given[1:], **kwargs)

    return method


_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_OTHERS = "eq ne lt le gt ge neg pos abs invert bool int float complex contains array"
for _name in (*_BINARY.split(), *[f"r{x}" for x in _BINARY.split()], *_OTHERS.split()):
    setattr(MappedArray, f"__{_name}__", _of_the_whole(f"__{_name}__"))
