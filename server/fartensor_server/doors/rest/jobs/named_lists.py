"""Lists that last from one request to the next: named, per user, and gone when long unused."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fartensor import Tensor, TensorList
from fartensor._hosting import pinned, slots_of
from fartensor_protos.errors import LimitError, NotFoundError, quote
from fartensor_protos.limits import MAX_HANDLES
from fartensor_server.doors.rest.jobs.job import Job
from fartensor_server.sessions.registry import Sessions


class Shelf:
    """One user's lists, in a job that lasts as long as they do."""

    def __init__(self, job: Job, lease: float) -> None:
        self.job = job
        self.lock = threading.Lock()
        self.lists: OrderedDict[str, tuple[TensorList, float]] = OrderedDict()
        """Each with the time at which it expires, soonest first."""
        self.temporaries = ExitStack()
        """Emptied after each use, since an error's traceback would keep what is in it."""
        self._lease = lease
        self._at_most = 0
        """Of lists and elements. It is counted exactly only when it reaches the limit."""
        self._unnamed: TensorList | None = None

    def __getitem__(self, name: str) -> TensorList:
        if name not in self.lists:
            raise NotFoundError(f"there is no list named {quote(name)}; it may have expired")
        items, _ = self.lists[name]
        self.lists[name] = items, time.monotonic() + self._lease
        self.lists.move_to_end(name)
        return items

    def __setitem__(self, name: str, items: TensorList) -> None:
        """Only once the list is known to be whole does it replace another."""
        self.make_room(1 + len(slots_of(items).elements))
        self.job.run()
        if name in self.lists:
            del self[name]
        self.lists[name], self._unnamed = (items, time.monotonic() + self._lease), None

    def __delitem__(self, name: str) -> None:
        self[name].close()
        del self.lists[name]

    def make_room(self, count: int) -> None:
        if self._at_most + count > MAX_HANDLES:
            self._at_most = sum(1 + len(slots_of(x).elements) for x, _ in self.lists.values())
        if self._at_most + count > MAX_HANDLES:
            raise LimitError(f"a user can have at most {MAX_HANDLES} lists and elements")
        self._at_most += count

    def made(self, items: TensorList) -> TensorList:
        """A new list, which is closed at the end of this use unless it has been given a name."""
        self._unnamed = items
        self.temporaries.callback(self._close_unnamed)
        return items

    def borrow(self, job: Job, x: Tensor) -> Tensor:
        """A tensor of a request's job, as one that a list can take."""
        borrowed = self.job.take(job, x)
        self.temporaries.callback(borrowed.free)
        return borrowed

    def lend(self, job: Job, x: Tensor) -> Tensor:
        """A tensor that came out of a list, as one of a request's job."""
        self.temporaries.callback(x.free)
        return job.take(self.job, x)

    def _close_unnamed(self) -> None:
        if self._unnamed is not None:
            self._unnamed.close()


class NamedLists:
    """Every user's shelf."""

    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._lock = threading.Lock()
        self._shelves: dict[str, Shelf] = {}
        self._abandoned: set[Shelf] = set()

    def of(self, user: str) -> dict[str, TensorList]:
        """To describe. This is no use of them."""
        shelf = self._shelves.get(user)
        return {name: x for name, (x, _) in sorted(dict(shelf.lists).items())} if shelf else {}

    @contextmanager
    def using(self, user: str) -> Iterator[Shelf]:
        """A user's requests take turns at the shelf."""
        while True:
            with self._lock:
                if user not in self._shelves:
                    job = Job(self._sessions, self._sessions.new_executor(user))
                    self._shelves[user] = Shelf(job, self._sessions.lease)
                shelf = self._shelves[user]
            with shelf.lock:
                if self._shelves.get(user) is not shelf:
                    continue
                try:
                    with pinned(shelf.job.session), shelf.temporaries:
                        yield shelf
                finally:
                    self._tidy(shelf)
                return

    def forget(self, user: str) -> None:
        """Delete a user's lists, with no wait: if they are in use, they go when that use ends."""
        with self._lock:
            if shelf := self._shelves.pop(user, None):
                self._abandoned.add(shelf)
        self.expire()

    def expire(self) -> None:
        with self._lock:
            shelves = [*self._shelves.values(), *self._abandoned]
        for shelf in shelves:
            if shelf.lock.acquire(blocking=False):
                try:
                    self._tidy(shelf)
                finally:
                    shelf.lock.release()

    def _tidy(self, shelf: Shelf) -> None:
        """With its lock: free what is no longer wanted, and leave no failure for the next use."""
        job, lists = shelf.job, shelf.lists
        if job.session.closed:
            return
        while lists and lists[oldest := next(iter(lists))][1] < time.monotonic():
            del shelf[oldest]
        with self._lock:
            if not lists and shelf not in self._abandoned:
                del self._shelves[job.executor.user]
            wanted = bool(lists) and shelf not in self._abandoned
            self._abandoned.discard(shelf)
        if wanted:
            job.link.run()
            job.executor.reads.untold()
            job.executor.meter.report()
        else:
            job.close()
