"""Several tensors and a `Saved` message as one vector of bytes.

The store keeps that like any tensor, so it is written, cached, shared and charged as one is.
"""

from collections.abc import Iterable, Iterator, Sequence

from fartensor_protos import codec
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.errors import DamagedError
from fartensor_protos.names import Stored
from fartensor_protos.spec import Layout, Spec, contiguous, layout_of
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine.store_access import StoreAccess
from fartensor_server.memory.devices import Device
from fartensor_server.memory.storage import View
from fartensor_server.store.catalog import Value

VERSION = 1

_ALIGNMENT, _LENGTH_BYTES = 256, 8


def room_for(spec: Spec) -> int:
    return spec.nbytes + -spec.nbytes % _ALIGNMENT


def layouts(specs: Iterable[Spec]) -> Iterator[Layout]:
    """Where each tensor lies."""
    offset = 0
    for spec in specs:
        yield layout_of(spec.shape, contiguous(spec).strides, offset)
        offset += room_for(spec)


def packed(stored: StoreAccess, device: Device, values: Sequence[Value], saved: pb.Saved) -> Value:
    """Within the arenas' block. The caller must release the buffer."""
    saved.version = VERSION
    del saved.tensors[:]
    saved.tensors.extend(Stored("", x.spec, x.device.name).encoded() for x in values)
    ending = saved.SerializeToString()
    ending += len(ending).to_bytes(_LENGTH_BYTES, "little")

    def chunks() -> Iterator[bytes | memoryview]:
        for spec, place, buffer in values:
            yield from place.backend.copy_out(buffer.array) if spec.size else ()
            if padding := room_for(spec) - spec.nbytes:
                yield bytes(padding)
        yield ending

    spec = _bytes(sum(room_for(x.spec) for x in values) + len(ending))
    return Value(spec, device, stored.filled("saving it", spec, device, chunks()))


def ending_of(bundle: View) -> bytes:
    """Within the arenas' block: its `Saved` message, serialized."""
    end = bundle.spec.nbytes - _LENGTH_BYTES
    length = int.from_bytes(_read(bundle, end, _LENGTH_BYTES), "little")
    return _read(bundle, end - length, length)


def parsed(ending: bytes) -> pb.Saved:
    saved = codec.parse(pb.Saved, ending)
    if saved.version != VERSION:
        raise DamagedError(f"it was saved in format {saved.version}; upgrade the server")
    return saved


def _read(bundle: View, start: int, length: int) -> bytes:
    if start < 0:
        raise DamagedError("what was saved is cut short")
    part = bundle.derive(_bytes(length), layout_of((length,), (1,), start))
    return b"".join(bundle.storage.arena.backend.copy_out(part.array()))


def _bytes(length: int) -> Spec:
    return Spec((length,), DTYPES["uint8"])
