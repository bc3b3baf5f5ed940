"""Stand-ins for the checks of errors and warnings, which note a miss and let the test go on.

A test with a miss still fails. But its later checks of values run too, so none is hidden.
"""

import re
import warnings
from contextlib import contextmanager
from types import SimpleNamespace

import fartensor as ft

WORDS = "The error has other words"
CLASS = "The error has another class"
DEFERRED = "The error comes when the result is read"
ACCEPTED = "NumPy refuses the call, and fartensor does not"
SILENT = "NumPy warns, and fartensor does not"

misses = []
session = None


@contextmanager
def _raising(kind, match=None):
    caught = SimpleNamespace(value=None, match=lambda pattern: _check_words(caught.value, pattern))
    try:
        yield caught
    except Exception as error:
        caught.value = caught.exception = error
        if not isinstance(error, kind):
            misses.append((CLASS, repr(error)))
        _check_words(error, match)
        return
    try:
        session.sync()
        is_warning = isinstance(kind, type) and issubclass(kind, Warning | FloatingPointError)
        misses.append((SILENT if is_warning else ACCEPTED, str(kind)))
    except ft.Error as error:
        misses.append((DEFERRED, repr(error)))


def _check_words(error, pattern):
    if pattern and not re.search(pattern, str(error)):
        misses.append((WORDS, repr(error)))


@contextmanager
def _warning(kind=Warning, match=None):
    with warnings.catch_warnings(record=True, action="always") as given:
        yield given
    if not any(issubclass(x.category, kind) for x in given):
        misses.append((SILENT, str(kind)))


def _around(check, args, kwargs):
    """As a context manager, or with a function to call within it."""
    if not args:
        return check
    with check:
        return args[0](*args[1:], **kwargs)


def raises(kind, /, *args, match=None, **kwargs):
    return _around(_raising(kind, match), args, kwargs)


def raises_regex(kind, pattern, /, *args, **kwargs):
    return raises(kind, *args, match=pattern, **kwargs)


def warns(kind=Warning, /, *args, match=None, **kwargs):
    return _around(_warning(kind), args, kwargs)
