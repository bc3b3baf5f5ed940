"""Failures of single ops, which travel with the data until a read or a sync reports them.

A result that could not be made has its failure for good. A tensor that lost a write still has its
old contents, and is only marked, until the client has been told in a way that concerns it.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol
from weakref import WeakKeyDictionary, WeakSet

from fartensor_protos import errors
from fartensor_protos.limits import MAX_TRACKED_MARKS, MAX_UNREPORTED_FAILURES
from fartensor_server import metrics

_log = logging.getLogger(__name__)

# Every failure has this bit, so any report of its cause clears a mark that has it.
_ANY_REPORT = 1


class Markable(Protocol):
    """A storage."""

    failure: "Failure | None"


class Cause:
    """What went wrong, however many tensors it has reached: one op, or one cancel."""

    def __init__(self) -> None:
        self.bits = WeakKeyDictionary[Markable, int]()
        """For each storage that it has marked, the bit that stands for that mark."""
        self._count = 0

    def bit_for(self, storage: Markable) -> int:
        """Past the limit it is 0, and only a read of the storage or a sync clears the mark."""
        if storage not in self.bits:
            self._count += 1
            self.bits[storage] = 1 << self._count if self._count <= MAX_TRACKED_MARKS else 0
        return self.bits[storage]

    def marked(self) -> list[Markable]:
        return [x for x in self.bits if x.failure and x.failure.cause is self]


@dataclass(frozen=True, slots=True, eq=False)
class Failure:
    """Why a tensor is spoiled. It holds no exception, whose traceback would keep arrays alive."""

    kind: type[errors.Error]
    message: str
    site: int = 0
    order: int = 0
    """The failed op's place in its session's program."""
    cause: Cause = field(default_factory=Cause)
    marks: int = _ANY_REPORT
    """The bits of the marked storages by way of which it came."""
    op: str = ""

    @classmethod
    def of(cls, error: Exception, op: str, site: int = 0, order: int = 0) -> "Failure":
        kind: type[errors.Error]
        if isinstance(error, errors.Error):
            kind, message = type(error), error.reason
        elif isinstance(error, MemoryError):
            kind, message = errors.OutOfMemoryError, "the device has no room left"
        elif isinstance(error, OverflowError):
            kind, message = errors.ScalarOverflowError, str(error)
        else:
            _log.error("%s failed", op, exc_info=error)
            kind, message = errors.InternalError, "a fault in the server; its log has the details"
        metrics.ERRORS.labels(kind.__name__).inc()
        return cls(kind, message, site, order, op=op)

    def by_way_of(self, marks: int) -> "Failure":
        return replace(self, marks=self.marks | marks) if marks & ~self.marks else self


def inherited(storages: Iterable[Markable]) -> Failure | None:
    """The failure that an op gets from its operands: the first, with all the marks of its cause."""
    found = None
    for storage in storages:
        if failure := storage.failure:
            if found is None:
                found = failure
            elif failure.cause is found.cause:
                found = found.by_way_of(failure.marks)
    return found


class FailureLog:
    """What a session's client has yet to be told.

    It keeps only the earliest failures, so that a loop that fails for ever takes no memory. A later
    one is still raised by a read of anything that it spoiled.
    """

    def __init__(self) -> None:
        self._untold: dict[Cause, Failure] = {}
        self._marking = WeakSet[Cause]()
        self._cancel = Cause()

    def add(self, error: Exception, op: str, site: int = 0, order: int = 0) -> Failure:
        """Note that an op has failed."""
        failure = Failure.of(error, op, site, order)
        if failure.kind is errors.CancelledError:
            failure = replace(failure, cause=self._cancel)
        self._keep(failure)
        return failure

    def begin_cancel(self) -> None:
        """From any thread. A cancel that the client has not heard of is one with the next."""
        if self._cancel not in self._untold:
            self._cancel = Cause()

    def mark(self, storage: Markable, failure: Failure, *, together: bool = False) -> Failure:
        """Note a lost write. One that was lost `together` with others is cleared by any report."""
        cause = failure.cause
        if together:
            cause.bits[storage] = _ANY_REPORT
        storage.failure = failure = failure.by_way_of(cause.bit_for(storage))
        self._marking.add(cause)
        self._keep(failure)  # That is news even if its cause has been reported.
        return failure

    def untold(self) -> list[Failure]:
        """Earliest first."""
        return sorted(self._untold.values(), key=_order)

    def earliest(self) -> Failure | None:
        """Of the failures that are untold, or that still mark a storage."""
        standing = []
        for cause in list(self._marking):
            if marked := cause.marked():
                standing.append(marked[0].failure)
            else:
                self._marking.discard(cause)
        return min([*self._untold.values(), *filter(None, standing)], key=_order, default=None)

    def report_read(self, storage: Markable, failure: Failure) -> None:
        """The client is being told why `storage` is spoiled. That clears the marks on the way."""
        cause = failure.cause
        self._untold.pop(cause, None)
        for marked in cause.marked():
            if marked is storage or cause.bits[marked] & failure.marks:
                marked.failure = None

    def report_all(self, failure: Failure) -> None:
        """The client is being told of a failure as such. That clears all its marks."""
        self._untold.pop(failure.cause, None)
        for marked in failure.cause.marked():
            marked.failure = None

    def _keep(self, failure: Failure) -> None:
        if len(self._untold) < MAX_UNREPORTED_FAILURES:
            self._untold.setdefault(failure.cause, failure)


def _order(failure: Failure) -> int:
    return failure.order
