"""Tensors between one session's storages and its user's names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from fartensor_protos.commands import Operand, handle_in
from fartensor_protos.errors import Error, LimitError, about, quote
from fartensor_protos.limits import MAX_LOADED_NAMES
from fartensor_protos.names import Stored
from fartensor_protos.spec import Spec
from fartensor_server.engine.reads import Reads
from fartensor_server.engine.running.plans import check_dtypes
from fartensor_server.engine.state import State
from fartensor_server.memory.buffers import Arena, Buffer
from fartensor_server.memory.devices import Device
from fartensor_server.memory.failures import Failure
from fartensor_server.memory.storage import Storage, View
from fartensor_server.store.catalog import Store, Value
from fartensor_server.store.shares import Key


class StoreAccess:
    """Both sides of a copy share one buffer, until either is written."""

    def __init__(self, state: State, reads: Reads, store: Store) -> None:
        self._state, self._reads, self._store = state, reads, store
        self._handles, self._arenas = state.handles, state.arenas

    def fetch(self, name: str, handle: int) -> Stored:
        """Make a new handle stand for a copy of a stored tensor."""
        self._state.flush()  # A load may need the memory that the window keeps.
        user = self._state.user
        with self._arenas:
            load = partial(self.filled, f"loading {quote(name)}")
            spec, device, buffer = self._store.get(Key(user, name), load)
            arena = self._arenas[device.name]
            if buffer.account is not device.account_of(user):
                # It is another user's. A share would keep it in their quota, whatever they did.
                theirs = buffer
                try:
                    with about(f"copying {quote(name)}"):
                        buffer = arena.duplicate(spec, theirs.array)
                finally:
                    arena.release(spec, theirs)
            self._take_in(handle, Storage(spec, arena, buffer))
        return Stored(name, spec, device.name)

    def fetch_all(self, prefix: str, handles: Sequence[int]) -> list[Stored] | int:
        """`fetch` the names that start so, between updates. With too few handles, count them."""
        user, most = self._state.user, MAX_LOADED_NAMES
        turn: list[Key] = []
        while True:
            with self._store.changing(turn):
                found, more = self._store.page(user, "", prefix, most, most=most)
                if more:
                    raise LimitError(f"{most + more} names start so, and the limit is {most}")
                if len(found) > len(handles):
                    return len(found)
                keys = [Key(user, x.name) for x in found]
                if keys == turn:
                    return [self.fetch(x.name, h) for x, h in zip(keys, handles, strict=False)]
            turn = keys

    def change_rows(
        self, name: str, operand: Operand, words: Sequence[int] | None
    ) -> Stored | Failure:
        self._state.uses_store = True
        values = self.export(operand)
        if isinstance(values, Failure):
            return values
        try:
            with self._arenas:
                key, make = (
                    Key(self._state.user, name),
                    partial(self.filled, f"copying {quote(name)}"),
                )
                return self._store.change_rows(
                    key, values, words, make, lambda x: self._arenas[x.name].stream.synchronize()
                )
        finally:
            values.buffer.release()

    def adopt(self, value: Value, handle: int) -> None:
        """Make a new handle stand for a copy of a value."""
        with self._arenas:
            arena = self._arenas[value.device.name]
            self._take_in(handle, Storage(value.spec, arena, value.buffer.share()))

    def export(self, operand: Operand) -> Value | Failure:
        """A snapshot that may outlive the session. The caller must release its buffer."""
        if failure := self._reads.check(handle_in(operand)):
            return failure
        with self._arenas:
            return _value_of(self._handles.view(operand))

    def keep(
        self, tensors: Mapping[str, Operand], temporary: Collection[str] = ()
    ) -> list[Stored] | Failure:
        """Store snapshots under these names: all of them, or none."""
        self._state.uses_store = True
        self._state.flush()
        for handle in map(handle_in, tensors.values()):
            if failure := self._reads.check(handle):
                return failure
        user, values = self._state.user, {}
        with self._arenas, ExitStack() as shares:
            for name, operand in tensors.items():
                with about(f"storing {quote(name)}"):
                    value = values[Key(user, name)] = _value_of(self._handles.view(operand))
                shares.callback(value.buffer.release)
            return self._store.put(values, [Key(user, name) for name in temporary])

    def filled(
        self, action: str, spec: Spec, device: Device, chunks: Iterable[bytes | memoryview]
    ) -> Buffer:
        """Within the arenas' block: a published buffer that starts with this data."""
        arena = self._arenas[device.name]
        with about(action):
            check_dtypes(device, (spec,))
            buffer = arena.allocate(spec)
        return _published(buffer, arena, chunks)

    def _take_in(self, handle: int, storage: Storage) -> None:
        self._state.uses_store = True
        try:
            self._handles.add(handle, View(storage, storage.spec))
        except Error:
            storage.drop_buffer()
            raise


def _value_of(view: View) -> Value:
    """What a view, which has been computed, shows now. The caller must release the buffer."""
    arena, whole = view.storage.arena, view.storage.buffer
    assert whole is not None
    buffer = arena.duplicate(view.spec, view.array()) if view.layout else whole.share()
    return Value(view.spec, arena.device, _published(buffer, arena))


def _published(buffer: Buffer, arena: Arena, chunks: Iterable[bytes | memoryview] = ()) -> Buffer:
    """Fill a buffer with any chunks, and make it fit for other sessions; or release it."""
    try:
        offset = 0
        for chunk in chunks:
            arena.backend.copy_in(buffer.array, offset, chunk)
            offset += len(chunk)
        arena.stream.synchronize()  # Other sessions' streams do not wait for this one.
    except BaseException:
        buffer.release()
        raise
    buffer.publish()
    return buffer
