"""Failures of single ops, which travel with the data until a read or a sync reports them."""

import logging
from dataclasses import dataclass

from fartensor_protos import errors
from fartensor_protos.limits import MAX_UNREPORTED_FAILURES
from fartensor_server import metrics

_log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Failure:
    """Why one op failed. It holds no exception, whose traceback would keep arrays alive."""

    kind: type[errors.Error]
    message: str
    site: int = 0
    order: int = 0
    """The op's place in its session's program."""
    reports: int = 0
    """How often the client has been told."""

    @classmethod
    def of(cls, error: Exception, op: str, site: int = 0, order: int = 0) -> "Failure":
        kind: type[errors.Error]
        if isinstance(error, errors.Error):
            kind, message = type(error), str(error)
        elif isinstance(error, MemoryError):
            kind, message = errors.OutOfMemoryError, "the device has no room left"
        elif isinstance(error, OverflowError):
            kind, message = errors.ScalarOverflowError, str(error)
        else:
            _log.error("%s failed", op, exc_info=error)
            kind, message = errors.InternalError, "a fault in the server; its log has the details"
        metrics.ERRORS.labels(kind.__name__).inc()
        prefix = f"{op}: "
        return cls(kind, prefix + message.removeprefix(prefix), site, order)


class FailureLog:
    """The failures that a session's client has not been told of.

    It keeps only the earliest, so that a loop that fails for ever takes no memory. A later one is
    still raised by a read of anything that it spoiled.
    """

    def __init__(self) -> None:
        self._unreported: set[Failure] = set()

    def add(self, failure: Failure) -> None:
        if len(self._unreported) < MAX_UNREPORTED_FAILURES:
            self._unreported.add(failure)

    def earliest(self) -> Failure | None:
        return min(self._unreported, key=lambda failure: failure.order, default=None)

    def report(self, failure: Failure) -> Failure:
        """Note that the client is being told. That clears the marks that the failure has left."""
        failure.reports += 1
        self._unreported.discard(failure)
        if (
            failure.kind is errors.CancelledError
        ):  # One `sync` for each dropped op would be no news.
            self._unreported = {x for x in self._unreported if x.kind is not failure.kind}
        return failure
