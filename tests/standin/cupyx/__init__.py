from contextlib import contextmanager

from cupy.linalg import _errstate


@contextmanager
def errstate(*, linalg=None):
    _errstate.linalg = linalg
    try:
        yield
    finally:
        _errstate.linalg = None
