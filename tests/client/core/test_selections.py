"""`x[mask]` waits for its length only when that is needed, and is NumPy's either way."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import LARGE, assert_same, needs_compiled, sample, waits
from tests.support.relay import Relay
from tests.support.servers import eventually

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
    "one = x == x.max(); y[one] = x[one] + 1",
    "out = x[m].mean()",
    "out = (n[m] == n.T.copy().T[m]).sum()",
    "out = x[x > 99].sum()",
    "out = x[rows].mean(axis=0)",
    "out = xp.stack([x[n[:, 0] % 3 == j].sum(0, keepdims=True) for j in range(3)])",
    "out = (x[rows] - x[rows].mean(0)).var(-2)",
    "x[rows] = y[rows] * y[0] + y[:1]",
    "x[rows, 1] = y[rows].max(1)",
    "x[rows] = x[rows].sum(1, keepdims=True)",
    "x[xp.nonzero(m)] *= 2",
    "out = abs(x.copy('F')[rows]).mean(0)",
    "n[m] = x[m].astype('int8')",
    "at = xp.flatnonzero(rows); y[at, at % 5] = x[at, 0]",
    "n[n[m] % 6, n[m] % 5] = 7",
    "n[n >= 0] = 2 ** n[n >= 0]",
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
    "out = x[x > 99].max()",
    "out = x[rows].sum(2)",
    "out = x[rows] + x[rows, 0]",
    "out = x[rows] + y",
    "out = x[rows] * y[None, :1]",
    "out = x[rows].argmin(0)",
    "out = x[rows].astype('float32', order='F').ravel('K')",
    "out = x[rows].astype('float32').ravel('K')",
    "out = x.T[m[0]] + 1",
    "x[rows] = y[rows, 0]",
    "x[rows] = y[:2]",
    "x[:, m[0]] = y[m[0], 0]",
    "x[[0, 1]] = y[rows]",
    "out = x[xp.flatnonzero(rows), xp.arange(2)]",
    "out = x[xp.flatnonzero(rows), n[:1, :1] % 5]",
    "out = x[xp.flatnonzero(rows) + 6]",
    "out = x[:0][xp.flatnonzero(x > 99)]",
]


@pytest.fixture(params=["session", pytest.param("gpu_session", marks=pytest.mark.gpu)])
def anywhere(request):
    return request.getfixturevalue(request.param).devices()[0]


def run(xp, line):
    data = {"x": sample((6, 5), "float64"), "y": sample((6, 5), "float64", 1)}
    data |= {"n": sample((6, 5), "int32", 2), "m": sample((6, 5), "bool", 3)}
    names = {name: xp.asarray(array) for name, array in data.items()}
    scope = names | {"xp": xp, "np": np, "out": names["x"], "rows": names["y"][:, 1] > -2}
    exec(line, scope)
    return [scope[name] for name in (*names, "out")]


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("line", WITHOUT_A_WAIT + OTHERS)
def test_it_is_as_in_numpy(line, anywhere):
    try:
        expected = run(np, line)
    except (TypeError, ValueError, IndexError) as error:
        with pytest.raises(
            next(x for x in (TypeError, ValueError, IndexError) if isinstance(error, x))
        ):
            ft.fetch(*run(ft, line))
    else:
        for ours, theirs in zip(run(ft, line), expected, strict=True):
            assert_same(ours, theirs, 0 if anywhere == "cpu" else 1e-14)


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


def test_selections_that_are_kept_hold_only_their_own_elements(session):
    x = ft.arange(1000.0)
    kept = [(x + i)[x == i] for i in range(200)]
    assert session.stats().live_bytes <= x.nbytes + 200 * (8 + 8) + 8  # The last positions.
    assert ft.concat(kept).tolist() == list(range(0, 400, 2))


@needs_compiled
def test_a_large_one_needs_no_wait_either():
    data = sample(8 * LARGE, "int32")
    x = ft.asarray(data)
    with waits() as counted:
        x[x * 2 > 3] -= 1
        total = x[x % 3 == 0].sum()
    data[data * 2 > 3] -= 1
    assert (counted.trips, total.item()) == (0, data[data % 3 == 0].sum())


def test_a_count_that_was_lost_is_made_again(session):
    x, mask = ft.arange(6.0), ft.arange(6) > 2
    mask[ft.asarray([99])] = True
    with pytest.raises(IndexError):
        x[mask].sum().item()
    assert x[mask].sum().item() == 12


def test_one_of_transposed_rows_still_has_a_layout_that_is_in_doubt():
    x = ft.ones((3, 4)).T
    with pytest.raises(ft.UnsupportedError, match="say 'C' or 'F'"):
        (-x[x[:, 0] > 0] + 1).ravel("K")


@needs_compiled
def test_an_op_that_meets_a_lost_connection_says_so_and_runs_once(server, monkeypatch):
    monkeypatch.setattr("fartensor._link.outbox.STRIDE", 50)
    with Relay(server) as relay, server.connect(url=relay.url, reconnect=0.2) as session:
        x, mask = ft.zeros(4), ft.arange(4) > 0
        assert len(x[mask]) == 3
        selected, tries = x[mask], 0
        relay.refusing = True
        relay.cut()
        with pytest.raises(ft.UnavailableError):  # noqa: PT012
            while tries := tries + 1:
                selected += 1
        relay.refusing = False
        eventually(session._link.can_resume)
        assert selected.tolist() == [tries] * 3


def test_one_in_a_loop_follows_its_mask(anywhere):
    x, expected = ft.arange(6.0) / 2, np.arange(6.0) / 2 + 1
    x += 1
    for _ in range(6):
        x, expected = x + x[x > 3].sum() % 3, expected + expected[expected > 3].sum() % 3
    assert_same(x, expected)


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


def test_masks_that_have_served_as_indices_keep_little_memory(session):
    x = ft.ones(50_000)
    masks = [x > i / 100 for i in range(20)]
    before = session.stats().live_bytes
    assert [float((x[mask] + x[mask]).sum()) for mask in masks] == [100_000] * 20
    assert session.stats().live_bytes - before < 2 * x.nbytes
