"""Tensors between one session's storages and its user's names."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack

from fartensor_protos.errors import about, quote
from fartensor_protos.names import Stored
from fartensor_protos.spec import Spec
from fartensor_server.buffers import Arena, Buffer
from fartensor_server.devices import Device
from fartensor_server.plans import check_dtypes
from fartensor_server.storage import Storage, View
from fartensor_server.store import Key, Store, Value


def fetch(store: Store, key: Key, arena_of: Callable[[str], Arena]) -> View:
    """A new storage, which shares the stored buffer until it is written."""

    def load(spec: Spec, device: Device, chunks: Iterator[bytes]) -> Buffer:
        arena = arena_of(device.name)
        with about(f"loading {quote(key.name)}"):
            check_dtypes(device, (spec,))
            buffer = arena.allocate(spec)
        try:
            offset = 0
            for chunk in chunks:
                arena.backend.copy_in(buffer.array, offset, chunk)
                offset += len(chunk)
            arena.stream.synchronize()
        except BaseException:
            buffer.release()
            raise
        return buffer

    spec, device, buffer = store.get(key, load)
    storage = Storage(spec, arena_of(device.name))
    storage.buffer = buffer
    return View(storage, spec)


def keep(store: Store, views: Mapping[Key, View], temporary: Collection[Key]) -> list[Stored]:
    """Store what the views, which have been computed, show now."""
    with ExitStack() as shares:
        values = {}
        for key, view in views.items():
            arena, whole = view.storage.arena, view.storage.buffer
            assert whole is not None
            with about(f"storing {quote(key.name)}"):
                buffer = arena.duplicate(view.spec, view.array()) if view.layout else whole.share()
            shares.callback(buffer.release)
            arena.stream.synchronize()  # Other sessions' streams do not wait for this one.
            values[key] = Value(view.spec, arena.device, buffer)
        return store.put(values, temporary)
