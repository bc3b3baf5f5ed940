"""`x[mask]` waits for its length only when that is needed, and is NumPy's either way."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos import limits
from tests.support.oracle import assert_same, needs_compiled, sample, waits

pytestmark = pytest.mark.usefixtures("session")

WITHOUT_A_WAIT = [
    "y[m] = x[m] * 2",
    "x[m] += 1",
    "x[m] = x[m] ** 2 + y[m] / x.max()",
    "x[x > 0] = xp.sqrt(x[x > 0])",
    "x.T[x.T > y.T] = -x.T[x.T > y.T]",
    "x[x > x[0, 0]] = 1 / x[x > x[0, 0]]",
    "n[m] = x[m]",
    "y[m] = xp.where(x[m] > 1, x[m], 0)",
    "s = x[m]; x += 1; y[m] = s",
    "s = x[m]; t = s.copy(); s *= 3; y[m] = t - s",
    "none = x > 99; y[none] = x[none]",
]
OTHERS = [
    "s = x[m]; m[0] = ~m[0]; out = s",
    "s = x[m]; m[...] = m[::-1].copy(); y[m] = s",
    "s = x[x > 0]; x[...] = x[::-1].copy(); y[x > 0] = s",
    "x[x > 0] = x[x > 1]",
    "x[x > 0] = y[y > 0]",
    "x[x > 0] = x[x >= 0][::-1]",
    "x[x[::-1] > 0] = x[x > 0]",
    "s = x[m]; out = s[1:]; s += 1",
    "s = x[m]; t = y[m]; len(t); out = s + t",
    "out = x[m] + y[~m]",
    "out = x[m] + x[0, :1]",
    "out = x[m] + np.ones(1)",
    "out = x[m][:, None] + x[0]",
    "out = x[m] @ y[m] // 1",
    "out = x[m].astype('int8')",
    "out = 2 ** n[n >= 0]",
    "out = n[n >= 0] ** n[n >= 0]",
    "s = n[m]; s += 0.5",
    "out = x[m] & 1",
    "x[m] = x[m] * 1j",
    "out = xp.add(x[m], 1, out=y.reshape(-1)[: int(m.sum())])",
    "out = x[m]; xp.add(y[0, 0], 1, out=out)",
    "out = xp.add(x[m], 1, out=y[0, 0, ...])",
    "out = x[m]; out.shape = (1, -1)",
    "out = xp.concat([x[m], y[m]])",
    "out = x[m][y[m] > 0]",
    "out = x[xp.flatnonzero(m[0])[0]]",
    "z = xp.ones((6, 5, 2)); z[m] = x[m]",
    "y[m] = x[m]; out = x[m].max()",
]


def run(xp, line):
    data = {"x": sample((6, 5), "float64"), "y": sample((6, 5), "float64", 1)}
    data |= {"n": sample((6, 5), "int32", 2), "m": sample((6, 5), "bool", 3)}
    names = {name: xp.asarray(array) for name, array in data.items()}
    scope = names | {"xp": xp, "np": np, "out": names["x"]}
    exec(line, scope)
    return [scope[name] for name in (*names, "out")]


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("line", WITHOUT_A_WAIT + OTHERS)
def test_it_is_as_in_numpy(line):
    try:
        expected = run(np, line)
    except (TypeError, ValueError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else ValueError):
            run(ft, line)
    else:
        for ours, theirs in zip(run(ft, line), expected, strict=True):
            assert_same(ours, theirs)


@needs_compiled
@pytest.mark.parametrize("line", WITHOUT_A_WAIT)
def test_it_needs_no_wait(line):
    with waits() as counted:
        run(ft, line)
    assert counted.trips == 0


def test_one_mask_is_counted_once():
    x = ft.arange(9.0)
    mask = x > 2
    with waits() as counted:
        assert [len(x[mask]), len((x + 1)[mask]), len(ft.flatnonzero(mask))] == [6] * 3
    assert counted.trips == 1


def test_gradients_pass_through_a_selection():
    x, w = ft.arange(4.0), ft.asarray(2.0).requires_grad_()
    selected = x[x > 1].requires_grad_()
    ((x[x > 0] * w).sum() + (selected * selected).sum()).backward()
    assert (w.grad.item(), selected.grad.tolist()) == (6, [4, 6])


def test_selections_that_are_kept_hold_only_so_many_whole_copies(session):
    x = ft.arange(1000.0)
    kept = [(x + i)[x == i] for i in range(200)]
    assert session.stats().live_bytes < (limits.MAX_UNSETTLED_SELECTIONS + 4) * 9000
    assert ft.concat(kept).tolist() == list(range(0, 400, 2))


@needs_compiled
def test_one_that_is_freed_or_has_failed_raises():
    x = ft.arange(4.0)
    freed, failed = x[x > 1], x[x[ft.arange(1, 5)] > 1] + 1
    freed.free()
    with pytest.raises(ft.HandleError):
        freed.sum()
    for _ in range(2):
        with pytest.raises(IndexError):
            len(failed)


@needs_compiled
def test_one_that_cannot_be_counted_is_shown_with_its_error():
    x = ft.arange(4.0)
    failed = x[x[ft.arange(1, 5)] > 1]
    assert "OutOfRangeError" in repr(failed)
    assert "shape=(?,)" in repr(failed)
    assert "OutOfRangeError" in failed._repr_html_()


def test_a_failure_that_has_been_raised_does_not_spoil_the_next(session):
    x, kept = ft.arange(6.0), []
    x[ft.asarray([99])] = 1
    with pytest.raises(IndexError):
        kept.append(x[x > 2]) or kept[0].numpy()
    assert x[x > 2].tolist() == [3, 4, 5]


def test_they_leave_a_small_device_its_memory(small_session):
    x = ft.arange(131072.0)
    ballast = ft.zeros(50 << 20, ft.uint8)
    kept = [x[x == i] * 2 for i in range(30)]
    assert [float(s[0]) for s in kept] == list(range(0, 60, 2))
    assert not ballast.any()


def test_threads_may_select_at_once(session):
    x = ft.arange(50.0)

    def select(offset):
        kept = []
        for i in range(1500):
            kept = [*kept[-4:], x[x > i % 40] + offset]
        return kept[-1].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(select, range(4))) == [list(range(20 + n, 50 + n)) for n in range(4)]
