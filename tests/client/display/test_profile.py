"""`ft.profile`: what it counts, and the lines that it blames."""

import inspect
import statistics

import numpy as np
import pytest

import fartensor as ft
from fartensor._core import hooks
from tests.support.oracle import LARGE


def here(offset=0):
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno + offset}"


def test_it_finds_the_line_that_waits_in_a_loop(session):
    x = ft.ones(4)
    with ft.profile() as p:
        for _ in range(7):
            x = x * 2
            x.tolist()
    (wait,), (kernel,) = p.waits, p.kernels
    assert wait._replace(seconds=0) == (here(-2), "read", 7, 0, 7 * 32)
    assert kernel[:3] == (("multiply",), (here(-4),), 7)
    assert p.round_trips == 7
    assert 0 < kernel.seconds < p.seconds > wait.seconds > 0
    assert f"7  test_profile.py:{wait.line.rpartition(':')[2]}  read  224 B" in repr(p)


def test_it_shows_what_was_fused_and_the_bytes_that_moved(session):
    with ft.profile() as p:
        x = ft.asarray(np.ones(LARGE))
        y = ft.exp(
            x * 2
        )  # fmt: skip
        y.numpy()
    (fused,) = [kernel for kernel in p.kernels if len(kernel.ops) > 1]
    assert fused[:3] == (("multiply", "exp"), (here(-4), here(-5)), 1)
    moved = {(wait.line, wait.reason): wait.nbytes for wait in p.waits if wait.nbytes}
    assert moved == {(here(-8), "upload"): x.nbytes, (here(-4), "read"): y.nbytes}
    assert x.nbytes < p.bytes_sent < x.nbytes + 1000 > p.bytes_received > y.nbytes
    assert "2 fused: multiply, exp" in str(p)
    assert "2 fused: multiply, exp" in p._repr_html_()


def test_a_call_that_waits_many_times_is_one_row(session, tmp_path):
    with ft.profile() as p:
        x = ft.asarray(np.ones(5 << 20))
        ft.save(tmp_path / "x.npy", x)
        ft.load(tmp_path / "x.npy")
        ft.fetch(x[:1], x[:2])
        x[:99]._repr_html_()
        ft.linalg.inv(ft.eye(2))
        assert "absent" not in session.store
    reasons = ["upload", "save", "load", "read", "display", "op to succeed", "store"]
    rows = sorted(p.waits)
    assert [row[:3] for row in rows] == [(here(n - 9), x, 1) for n, x in enumerate(reasons)]
    assert [row.nbytes for row in rows[:4]] == [x.nbytes] * 3 + [24]
    assert all(row.seconds > 0 for row in rows)


def test_a_wait_within_a_library_is_put_down_to_the_users_line(session):
    with ft.profile() as p:
        statistics.fmean(ft.ones(()) for _ in range(3))
    assert [(wait.line, wait.calls) for wait in p.waits] == [(here(-1), 3)]


def test_calls_that_fell_back_to_numpy_are_listed_by_line(session):
    with ft.profile() as p:
        for nbytes in (100, 28):
            hooks.fell_back("i0", nbytes)
        hooks.fell_back("packbits", 500)
    hooks.fell_back("i0", 1)
    assert p.fallbacks == [(here(-2), "packbits", 1, 500), (here(-3), "i0", 2, 128)]
    assert "On the client, in NumPy" in p._repr_html_()
    assert "128 B 2 test_profile.py" in " ".join(repr(p).split())
    assert not hooks.on_fallback


def test_a_session_that_ends_in_the_block_leaves_the_waits(server):
    with server.connect() as session, pytest.raises(ft.HandleError), ft.profile() as p:  # noqa: PT012
        ft.ones(1).item()
        session.close()
    assert "1 round trip" in repr(p)


def test_it_covers_its_block_alone_and_raises_no_ops_failure(session):
    x = ft.ones(LARGE)
    before = x + 1
    with ft.profile(session) as p:
        failed = x[ft.asarray([LARGE])]
        unread = ft.sin(x)
        assert "has not ended" in repr(p)
    assert (before - unread).shape == x.shape
    assert {op for kernel in p.kernels for op in kernel.ops} == {"zeros", "upload", "sin"}
    with pytest.raises(ft.OutOfRangeError):
        failed.numpy()


def test_a_block_that_raises_is_still_measured_and_profiles_do_not_nest(session):
    with pytest.raises(ft.Error, match="one profile at a time"), ft.profile() as p:  # noqa: PT012
        ft.ones(3)
        ft.profile().__enter__()
    assert [kernel.ops for kernel in p.kernels] == [("full",)]
    with ft.profile() as empty:
        pass
    assert (empty.kernels, empty.waits, repr(empty).count("\n")) == ([], [], 0)


def test_a_long_table_is_cut(session):
    with ft.profile() as p:
        exec(compile("ft.ones(1)\n" * 40, "<b>.py", "exec"))
    assert (repr(p).endswith("and 25 more"), p.table(None).count("<b>.py")) == (True, 40)
    assert p._repr_html_().count("&lt;b&gt;.py") == 15
