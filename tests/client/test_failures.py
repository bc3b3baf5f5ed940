"""What only the server can see: which ops fail, when it is raised, and what is left."""

import inspect
import re

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import LARGE

pytestmark = pytest.mark.usefixtures("session")
either_size = pytest.mark.parametrize("size", [4, LARGE])


def failing(size):
    return ft.full(size, 2) ** ft.full(size, -1)


@either_size
def test_a_failure_spoils_only_what_is_computed_from_it(size, session):
    good = ft.ones(size) * 2
    bad, line = ft.full(size, 2) ** ft.full(size, -1), inspect.currentframe().f_lineno
    spoiled = [bad, (bad + 1) * good, bad[::2], bad.copy(), ft.concat([good, bad]).sum()]
    good += 1
    for tensor in spoiled * 2:
        with pytest.raises(ValueError, match=rf"^pow: .*{re.escape(__file__)}:{line}\)$"):
            tensor.numpy()
    assert good[-1].item() == 3


@either_size
def test_sync_raises_each_failure_once_earliest_first(size, session):
    ft.ones(size) + 1
    first = failing(size)
    ft.zeros((10**6, 10**6))
    read = ft.linalg.eigh(ft.full((3, 3), np.nan))[0]
    first + 1
    with pytest.raises(ft.LinAlgError):
        read.numpy()
    with pytest.raises(ft.ArgumentError):
        session.sync()
    with pytest.raises(ft.OutOfMemoryError):
        session.sync()
    session.sync()


@either_size
def test_a_failed_write_keeps_the_old_contents_and_marks_the_storage(size, session):
    x = ft.full(size, 3)
    view = x[:2]
    exponents = ft.full(size, 2)
    exponents[-1] = -1
    x **= exponents
    used = view + 1
    x[0] = 5  # A partial write fails too.
    assert "ArgumentError: pow" in repr(view)  # This does not clear the mark.
    with pytest.raises(ft.ArgumentError):
        view.numpy()
    assert np.array_equal(x.numpy(), np.full(size, 3))
    assert (view + 1).tolist() == [4, 4]
    with pytest.raises(ft.ArgumentError):
        used.numpy()


@either_size
def test_sync_clears_the_mark_that_it_raises(size, session):
    x = ft.zeros(size, int)
    bad = failing(size)
    for _ in range(2):  # A lost write is news, even when its cause is not.
        x += bad
        with pytest.raises(ft.ArgumentError):
            session.sync()
        assert not x.any()


@either_size
def test_a_full_overwrite_clears_the_mark(size, session):
    x = ft.zeros(size, int)
    x[:1] = failing(1)
    x[::-1] = 7
    assert x.min().item() == 7
    with pytest.raises(ft.ArgumentError):
        session.sync()


def test_a_write_by_index_is_never_a_full_overwrite(session):
    x = ft.zeros(2, int)
    x[:1] = failing(1)
    x[[0]] = 7
    with pytest.raises(ft.ArgumentError):
        x.numpy()
    assert x.tolist() == [0, 0]


def test_the_place_is_the_callers_even_through_the_librarys_own_functions():
    source = "import fartensor as ft\n\nx = ft.ones_like(ft.empty((10**6, 10**6)))"
    names = {}
    exec(compile(source, "dir with spaces/notebook é.py", "exec"), names)
    with pytest.raises(MemoryError, match=r"^full: .*dir with spaces/notebook é\.py:3"):
        names["x"].numpy()
    with pytest.raises(MemoryError, match=r"^zeros: .*é\.py:3"):
        names["x"].device.session.sync()


def test_a_loop_that_keeps_failing_leaves_a_bounded_record(session):
    base, exponent = ft.full(1, 2), ft.full(1, -1)
    for _ in range(1100):
        last = base**exponent
    with pytest.raises(ft.ArgumentError):
        last.numpy()
    for _ in range(1024):
        with pytest.raises(ft.ArgumentError):
            session.sync()
    session.sync()


@pytest.mark.parametrize(
    ("kind", "builtin"),
    [
        (ft.ShapeError, ValueError),
        (ft.DeviceError, ValueError),
        (ft.HandleError, ValueError),
        (ft.LimitError, ValueError),
        (ft.DTypeError, TypeError),
        (ft.OutOfRangeError, IndexError),
        (ft.AxisError, ValueError),
        (ft.NotFoundError, KeyError),
        (ft.UnsupportedError, NotImplementedError),
        (ft.OutOfMemoryError, MemoryError),
        (ft.LinAlgError, np.linalg.LinAlgError),
        (ft.AuthError, PermissionError),
        (ft.UnavailableError, ConnectionError),
        (ft.SessionLostError, ConnectionError),
        (ft.CancelledError, Exception),
    ],
)
def test_error_classes(kind, builtin):
    error = kind("the message")
    assert isinstance(error, ft.Error)
    assert isinstance(error, builtin)
    assert str(error) == "the message"
