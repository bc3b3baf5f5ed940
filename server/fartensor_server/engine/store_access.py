"""Tensors between one session's storages and its user's names."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack

from fartensor_protos.errors import about, quote
from fartensor_protos.names import Stored
from fartensor_protos.spec import Spec
from fartensor_server.engine.running.plans import check_dtypes
from fartensor_server.memory.buffers import Arena, Buffer
from fartensor_server.memory.devices import Device
from fartensor_server.memory.storage import Storage, View
from fartensor_server.store.catalog import Store, Value
from fartensor_server.store.shares import Key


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
        buffer.publish()
        return buffer

    value = store.get(key, load)
    arena = arena_of(value.device.name)
    if value.buffer.account is arena.device.account_of(key.user):
        return view_of(value, arena)
    # It is another user's. A share would keep it in their quota, whatever they then did.
    try:
        with about(f"copying {quote(key.name)}"):
            return view_of(
                value._replace(buffer=arena.duplicate(value.spec, value.buffer.array)), arena
            )
    finally:
        arena.release(value.spec, value.buffer)


def view_of(value: Value, arena: Arena) -> View:
    """A new storage, which takes over the value's share of its buffer."""
    storage = Storage(value.spec, arena)
    storage.buffer = value.buffer
    return View(storage, value.spec)


def value_of(view: View) -> Value:
    """What a view, which has been computed, shows now. The caller must release the buffer."""
    arena, whole = view.storage.arena, view.storage.buffer
    assert whole is not None
    buffer = arena.duplicate(view.spec, view.array()) if view.layout else whole.share()
    try:
        arena.stream.synchronize()  # Other sessions' streams do not wait for this one.
    except BaseException:
        buffer.release()
        raise
    buffer.publish()
    return Value(view.spec, arena.device, buffer)


def keep(store: Store, views: Mapping[Key, View], temporary: Collection[Key]) -> list[Stored]:
    with ExitStack() as shares:
        values = {}
        for key, view in views.items():
            with about(f"storing {quote(key.name)}"):
                values[key] = value_of(view)
            shares.callback(values[key].buffer.release)
        return store.put(values, temporary)
