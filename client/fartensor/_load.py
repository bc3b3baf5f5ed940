"""`load`: tensors from a file on this machine."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Self

from fartensor import _connect
from fartensor._creation import DeviceLike
from fartensor._device import Device
from fartensor._file_access import File, name_of, reading, size_left
from fartensor._file_transfer import upload
from fartensor._tensor import Tensor
from fartensor_protos.errors import ArgumentError, HandleError, NotFoundError, about, quote
from fartensor_protos.formats import npy, npz, safetensors
from fartensor_protos.formats.detect import detect
from fartensor_protos.formats.payload import Payload
from fartensor_protos.formats.reader import Reader


def load(
    file: File,
    mmap_mode: str | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: str = "ASCII",
    *,
    device: DeviceLike = None,
) -> Any:
    """A `Tensor` from `.npy`, an `NpzFile` from `.npz`, or a dict of tensors from safetensors.

    The content decides the format, and is streamed to `device`. A safetensors file that `save`
    made of one tensor gives that tensor. Pickled content is always refused, so `allow_pickle`,
    `fix_imports` and `encoding` do nothing; nor does an `mmap_mode` of "r" or "c".
    """
    label = f"load: {name_of(file)}"
    with about(label), ExitStack() as opened:
        if mmap_mode not in (None, "r", "c", "readonly", "copyonwrite"):
            raise ArgumentError(
                f"mmap_mode must be None, 'r' or 'c', not {quote(mmap_mode)}: "
                "writes to a tensor cannot reach the file, so save it afterwards"
            )
        stream = opened.enter_context(reading(file))
        reader = Reader(stream, size_left(stream))
        kind = detect(reader)
        place = _connect.resolve_device(device)
        match kind:
            case "npy":
                return _upload_array(*npy.read(reader), place)
            case "npz":
                return NpzFile(npz.Index(stream), place, label, opened.pop_all())
            case "safetensors":
                payloads, metadata = safetensors.read(reader)
                tensors = dict(zip(payloads, upload(payloads.values(), place), strict=True))
                return safetensors.unwrapped(tensors, metadata)


class NpzFile(Mapping[str, Tensor]):
    """An open `.npz` archive, from `load`. As in NumPy, each lookup reads its array anew."""

    __module__ = "fartensor"

    def __init__(self, index: npz.Index, device: Device, label: str, opened: ExitStack) -> None:
        self.files = list(index.members)
        """The names of the arrays."""
        self._index = index
        self._device = device
        self._label = label
        self._close = weakref.finalize(self, opened.close)

    def __getitem__(self, name: str) -> Tensor:
        with about(f"{self._label}: {quote(name)}"):
            if not self._close.alive:
                raise HandleError("the archive is closed")
            if (member := self._index.find(name)) is None:
                raise NotFoundError(f"there is no such array; there are {quote(self.files)}")
            with self._index.open(member) as (payload, transposed):
                return _upload_array(payload, transposed, self._device)

    def __contains__(self, name: object) -> bool:
        return self._index.find(name) is not None  # Mapping's own would upload the array.

    def __iter__(self) -> Iterator[str]:
        return iter(self._index.members)

    def __len__(self) -> int:
        return len(self._index.members)

    def close(self) -> None:
        """Close the file, if `load` opened it. Tensors already read stay valid."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<NpzFile of {quote(self.files)}>"


def _upload_array(payload: Payload, transposed: bool, device: Device) -> Tensor:
    (tensor,) = upload([payload], device)
    return tensor.T if transposed else tensor
