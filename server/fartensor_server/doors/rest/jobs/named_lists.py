"""Lists that last from one job to the next: named, per user, and gone when unused for the lease."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, TypeAlias

from fartensor_protos import commands, limits
from fartensor_protos.errors import LimitError, NotFoundError, quote
from fartensor_protos.lists import Cut, Joiner, Slots
from fartensor_protos.spec import Spec
from fartensor_server.doors.rest.jobs.job import Job, Ref
from fartensor_server.store.catalog import Value
from fartensor_server.store.shares import Key
from fartensor_server.store.turns import Turns


class Element(NamedTuple):
    """A value, or a piece of one. Each slot that holds it owns one share of the buffer."""

    spec: Spec
    whole: Value
    key: commands.Value = None


NamedList: TypeAlias = Slots[Element]


class NamedLists:
    """Every user's lists. One is read or changed only within `using`."""

    def __init__(self, lease: float) -> None:
        self._lease = lease
        self._lock = threading.Lock()
        self._turns = Turns()
        self._idle: OrderedDict[Key, tuple[float, NamedList]] = OrderedDict()
        """With the time at which each expires, soonest first."""
        self._busy: dict[Key, NamedList] = {}
        self._counts: Counter[str] = Counter()
        """Each user's lists and elements."""

    def of(self, user: str) -> dict[str, NamedList]:
        """To describe. This is no use of them."""
        with self._lock:
            lists = {key: slots for key, (_, slots) in self._idle.items()} | self._busy
        return {key.name: lists[key] for key in sorted(lists) if key.user == user}

    def __contains__(self, key: Key) -> bool:
        with self._lock:
            return key in self._idle or key in self._busy

    def changing(self, key: Key) -> AbstractContextManager[None]:
        """Keep other threads from this name, as from a look at it to the write after that."""
        return self._turns.at([key])

    @contextmanager
    def using(self, key: Key) -> Iterator[NamedList]:
        with self._turns.at([key]):
            with self._lock:
                if key not in self._idle:
                    raise _not_found(key)
                slots = self._busy[key] = self._idle.pop(key)[1]
            try:
                yield slots
            finally:
                with self._lock:
                    if wanted := key in self._busy:
                        self._idle[key] = time.monotonic() + self._lease, self._busy.pop(key)
                if not wanted:
                    self._drop(key.user, slots.elements.values(), lists=1)

    def create(self, key: Key, slots: NamedList) -> None:
        """Give a name to a list, whose elements the caller has shares of and keeps them."""
        with self._turns.at([key]):
            self._hold(key.user, slots.elements.values(), lists=1)
            self._install(key, slots)

    def copy(self, key: Key, target: Key, size: int | None) -> NamedList:
        with self._turns.at([key, target]):
            with self.using(key) as slots:
                copied = slots.resized(slots.size if size is None else size)
                self._hold(key.user, copied.elements.values(), lists=1)
            self._install(target, copied)
            return copied

    def put(self, user: str, slots: NamedList, index: int, value: Value) -> None:
        element, device = Element(value.spec, value), value.device.name
        old = slots.elements.get(slots.admit(index, value.spec, device))
        self._hold(user, [element])
        slots.put(index, element, device)
        self._drop(user, [old] if old else [])

    def pop(self, user: str, slots: NamedList) -> None:
        self._drop(user, [slots.pop()[1]])

    def delete(self, key: Key) -> None:
        with self._turns.at([key]), self._lock:
            found = self._idle.pop(key, None)
        if found is None:
            raise _not_found(key)
        self._drop(key.user, found[1].elements.values(), lists=1)

    def forget(self, user: str) -> None:
        """Delete a user's lists, with no wait: one that is in use goes when that use ends."""
        with self._lock:
            self._busy = {key: slots for key, slots in self._busy.items() if key.user != user}
            idle = [self._idle.pop(key)[1] for key in list(self._idle) if key.user == user]
        for slots in idle:
            self._drop(user, slots.elements.values(), lists=1)

    def expire(self) -> None:
        expired = []
        with self._lock:
            while self._idle and next(iter(self._idle.values()))[0] < time.monotonic():
                expired.append(self._idle.popitem(last=False))
        for key, (_, slots) in expired:
            self._drop(key.user, slots.elements.values(), lists=1)

    def _install(self, key: Key, slots: NamedList) -> None:
        with self._lock:
            old = self._idle.pop(key, None)
            self._idle[key] = time.monotonic() + self._lease, slots
        if old:
            self._drop(key.user, old[1].elements.values(), lists=1)

    def _hold(self, user: str, elements: Iterable[Element], lists: int = 0) -> None:
        held = list(elements)
        with self._lock:
            if self._counts[user] + lists + len(held) > limits.MAX_HANDLES:
                raise LimitError(f"a user can have at most {limits.MAX_HANDLES} lists and elements")
            self._counts[user] += lists + len(held)
        for element in held:
            element.whole.buffer.share()

    def _drop(self, user: str, elements: Iterable[Element], lists: int = 0) -> None:
        dropped = list(elements)
        with self._lock:
            self._counts[user] -= lists + len(dropped)
        for element in dropped:
            element.whole.buffer.release()


def cut_list(job: Job, tensor: Ref, rule: Callable[[Spec], Cut]) -> NamedList:
    """A list of pieces of a tensor. They share its buffer for as long as the job is open."""
    cut = rule(tensor.spec)
    whole = job.export(tensor)
    elements = {at: Element(spec, whole, key) for at, key, spec in cut.pieces}
    return Slots(cut.element_shape, whole.spec.dtype, whole.device.name, None, cut.size, elements)


def taken(job: Job, elements: Sequence[Element]) -> list[Ref]:
    """The elements as tensors of the job."""
    wholes = {whole: job.adopt(whole) for whole in {x.whole for x in elements}}
    return [
        wholes[whole] if key is None else job.apply("index", [wholes[whole]], (("key", (key,)),))[0]
        for _, whole, key in elements
    ]


def joined(
    job: Job, slots: NamedList, op: Joiner, indices: Sequence[int] | None, fill_unset: bool
) -> Ref:
    positions, filler, result = slots.join(op, indices, fill_unset)
    device = job.devices.named(slots.device)
    if not positions:
        return job.zeros(result, device)
    chosen = [at for at in dict.fromkeys(positions) if at in slots.elements]
    tensors = dict(zip(chosen, taken(job, [slots.elements[at] for at in chosen]), strict=True))
    if filler:
        tensors = dict.fromkeys(positions, job.zeros(filler, device)) | tensors
    return job.apply(op, [tensors[at] for at in positions])[0]


def _not_found(key: Key) -> NotFoundError:
    return NotFoundError(f"there is no list named {quote(key.name)}; it may have expired")
