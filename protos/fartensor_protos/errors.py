"""The error classes. Each is also the builtin that a NumPy user would catch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

import numpy as np


class Error(Exception):
    """The base of every fartensor error. Its message is `subject: reason`."""

    find_subject: ClassVar[Callable[[], str]] = str
    """The client sets this, to give the function that its user is calling."""

    def __init__(self, reason: str | Exception = "") -> None:
        super().__init__(reason.reason if isinstance(reason, Error) else str(reason))
        self.subject = Error.find_subject()
        """What failed, if that is known."""

    @property
    def reason(self) -> str:
        return str(self.args[0])

    @reason.setter
    def reason(self, text: str) -> None:
        self.args = (text,)

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}" if self.subject else self.reason

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class ShapeError(Error, ValueError):
    """The shapes do not suit the op."""


class DeviceError(Error, ValueError):
    """The device is unknown, or the operands are on different devices or sessions."""


class HandleError(Error, ValueError):
    """The tensor was freed, its session is closed, or the server does not know the handle."""


class LimitError(Error, ValueError):
    """The input is past a stated limit."""


class ArgumentError(Error, ValueError, TypeError):
    """An argument has a value or a type that the op cannot take."""


class ZeroWeightsError(ArgumentError, ZeroDivisionError):
    """The weights of a mean sum to zero."""


class ProtocolError(Error, ValueError):
    """A message is malformed, or the two sides do not speak the same protocol."""


class FormatError(Error, ValueError):
    """A file is damaged, pickled, or in no format that is read."""


class EmptyFileError(FormatError, EOFError):
    """There is nothing left to read. NumPy reports that as an `EOFError`."""


class DamagedError(FormatError):
    """A stored tensor's file cannot be read back. Store the name again, or delete it."""


class DiskError(Error, OSError):
    """The server's disk is full or has failed. The name keeps the value that it had."""


class DTypeError(Error, TypeError):
    """The op does not take that dtype."""


class ScalarOverflowError(DTypeError, OverflowError):
    """A Python number does not fit the dtype that it has to take."""


class OutOfRangeError(Error, IndexError):
    """An index or an axis is out of range."""


class AxisError(OutOfRangeError, np.exceptions.AxisError):
    """An axis is out of range. It is a `ValueError` too."""


class NotFoundError(Error, KeyError):
    """There is no such name."""


class UnsupportedError(Error, NotImplementedError):
    """The device lacks the op or the dtype."""


class OutOfMemoryError(Error, MemoryError):
    """The allocation would pass a device's limit or a user's quota."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """The matrix is singular or not positive definite, or the method did not converge."""


class MatrixShapeError(ShapeError, LinAlgError):
    """The op needs matrices, or square ones. NumPy reports that as a `LinAlgError`."""


class AuthError(Error, PermissionError):
    """The token is missing, wrong or revoked, or its user may not do that."""


class UnavailableError(Error, ConnectionError):
    """The server cannot be reached."""


class SessionLostError(Error, ConnectionError):
    """The server no longer has the session: it restarted, or the lease ran out."""


class CancelledError(Error):
    """The op was cancelled."""


class InternalError(Error, RuntimeError):
    """A fault in the server. Its log has the details."""


_BY_NAME = {
    name: value
    for name, value in tuple(globals().items())
    if isinstance(value, type) and issubclass(value, Error)
}


def error_class(name: str) -> type[Error]:
    """The class with this name on the wire. Any other name gives a plain `Error`."""
    return _BY_NAME.get(name, Error)


@contextmanager
def about(context: str) -> Iterator[None]:
    """Put `context`, such as a file's name, before the reason of any `Error` from the block."""
    try:
        yield
    except Error as error:
        caller = Error.find_subject()
        # The failure of an earlier op, which the block has only met, keeps its own subject too.
        inner = error.reason if error.subject == caller else str(error)
        error.subject, error.reason = caller, f"{context}: {inner}"
        raise


def quote(value: object) -> str:
    """A value from outside, made short and printable for a message."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
