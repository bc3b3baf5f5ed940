"""Ctrl-C in a wait, and `Session.cancel`. A gate in the server's kernels makes them repeatable."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.oracle import LARGE
from tests.support.relay import Relay
from tests.support.servers import eventually

# `cbrt` notes each call in a file, and does not return while the gate's file exists.
GATE = """
import os, time, ml_dtypes, numpy as np
cbrt = np.cbrt
def gated(*arrays, **options):
    with open(os.environ["GATE"] + ".calls", "a") as calls:
        calls.write(".")
    while os.path.exists(os.environ["GATE"]):
        time.sleep(0.002)
    return cbrt(*arrays, **options)
np.cbrt = gated
"""


class Gate:
    def __init__(self, path):
        self.path, self._calls = path, path.with_suffix(".calls")

    def shut(self):
        self.path.touch()
        self._calls.write_text("")

    def calls(self):
        return len(self._calls.read_text())

    def cancel_within(self, session):
        eventually(self.calls)
        session.cancel()
        self.path.unlink()


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    gate = Gate(tmp_path_factory.mktemp("gate") / "gate")
    with ForkedServer("--threads", "1", patch=GATE, env={"GATE": str(gate.path)}) as server:
        yield server, gate


@pytest.fixture
def gate(gated):
    gated[1].shut()
    return gated[1]


@pytest.fixture
def session(gated):
    with gated[0].connect() as opened:
        yield opened
        gated[1].path.unlink(missing_ok=True)  # Or a test that failed would wait here for ever.


def test_computation_is_dropped_and_everything_else_is_intact(session, gate):
    x, a, b, doomed = ft.arange(6.0), ft.ones(2), ft.ones(2), ft.ones(1000)
    running = ft.cbrt(x)
    dropped = x + 1
    a += 1
    b[0] = 5
    del doomed
    view, copy, flat, uploaded = x[::2], x.copy(), x.reshape(2, 3).T.reshape(-1), ft.asarray([7])
    items = ft.TensorList([x[1:3], dropped[:2]])
    gate.cancel_within(session)

    later = x * 2
    assert [t.tolist() for t in (view, flat, uploaded)] == [[0, 2, 4], [0, 3, 1, 4, 2, 5], [7]]
    assert (later[1].item(), copy[1].item(), running[1].item()) == (2, 1, 1)
    assert (len(items), items[0].tolist()) == (2, [1, 2])
    assert session.stats().live_bytes < 1000
    for spoiled in (dropped, dropped, dropped * 2, items[1]):
        with pytest.raises(ft.CancelledError, match=r"add: it was cancelled \(called at .*py:\d+"):
            spoiled.numpy()
    for written in (a, b):
        with pytest.raises(ft.CancelledError):
            session.store["w"] = written
        assert written.tolist() == [1, 1]  # Raising the failure has cleared its mark.
    session.sync()


def test_a_write_that_was_dropped_is_not_remembered(session, gate):
    x = ft.arange(6.0)
    assert x[0] == 0
    ft.cbrt(x)
    x[0] = x[1] + 5
    gate.cancel_within(session)
    with pytest.raises(ft.CancelledError):
        float(x[0])
    assert float(x[0]) == 0


def test_sync_tells_of_a_cancel_once(session, gate):
    x = ft.ones(2)
    results = [ft.cbrt(x) for _ in range(5)]
    gate.cancel_within(session)
    with pytest.raises(ft.CancelledError):
        session.sync()
    session.sync()
    session.cancel()  # With nothing queued, it does nothing.
    assert (gate.calls(), (results[0] + 1).tolist()) == (1, [2, 2])


def test_one_sync_clears_every_write_that_a_cancel_dropped(session, gate):
    weights = [ft.ones(2) for _ in range(5)]
    ft.cbrt(weights[0])
    for w in weights:
        w += 1
    gate.cancel_within(session)
    with pytest.raises(ft.CancelledError):
        session.sync()
    assert [w.tolist() for w in weights] == [[1, 1]] * 5


def test_training_goes_on_once_a_cancel_has_been_raised(session, gate):
    def train(optimiser, steps):
        for _ in range(steps):
            optimiser.zero_grad()
            loss = sum((x * x).sum() for x in optimiser.param_groups[0]["params"])
            loss.backward()
            optimiser.step()
        return loss

    ours, undisturbed = (
        ft.optim.AdamW([ft.nn.Parameter([1.0, n]) for n in range(3)], 0.1) for _ in range(2)
    )
    train(ours, 2)
    ft.cbrt(ft.ones(1))
    train(ours, 3)
    gate.cancel_within(session)
    with pytest.raises(ft.CancelledError):
        train(ours, 1).item()
    assert train(ours, 2).item() == train(undisturbed, 4).item()
    session.store["checkpoint"] = ours.state_dict()["state"][2]["exp_avg"]
    del session.store["checkpoint"]
    session.sync()


def test_a_step_that_has_begun_is_finished(session, gate):
    class Slow(ft.optim.SGD):
        def _update(self, x, g, state, group):
            super()._update(x, ft.cbrt(g), state, group)

    weights = [ft.nn.Parameter([1.0]) for _ in range(3)]
    sum(weights).sum().backward()
    Slow(weights, lr=1).step()
    later = weights[0].detach() + 1
    gate.cancel_within(session)
    assert [w.item() for w in weights] == [0, 0, 0]
    with pytest.raises(ft.CancelledError):
        later.item()


def test_closing_drops_long_work_and_shows_what_failed_before_it(session, gate, capsys):
    x = ft.ones(2)
    x[ft.asarray([9])]
    for _ in range(3):
        ft.cbrt(x)
    cancel = session.cancel
    session.cancel = lambda: (eventually(gate.calls), cancel(), gate.path.unlink())
    session.close()
    shown = capsys.readouterr().err
    assert (gate.calls(), "OutOfRangeError" in shown, "Cancelled" in shown) == (1, True, False)


@pytest.mark.parametrize("writes", [False, True])
def test_a_fused_program_stops_at_a_block_unless_it_has_begun_a_write(session, gate, writes):
    x = ft.full(8 * LARGE, 7.0)
    session.sync()
    y = ft.cbrt(x + 1, out=x if writes else None)
    gate.cancel_within(session)
    if writes:
        assert (np.unique(x.numpy()).tolist(), gate.calls() > 8) == ([2], True)
    else:
        with pytest.raises(ft.CancelledError):
            y.numpy()
        assert (gate.calls(), session.stats().live_bytes) == (1, x.nbytes)


def test_ctrl_c_cancels_and_the_read_that_it_ends_reports_nothing(session, gate):
    x = ft.ones(2)
    ft.cbrt(x)
    x += 1

    def interrupt():
        eventually(lambda: session._link._backlog.asked and gate.calls())
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            x.numpy()
    finally:
        signal.signal(signal.SIGINT, handler)
    gate.path.unlink()
    with pytest.raises(ft.CancelledError, match="add: it was cancelled"):
        x.numpy()
    assert x.tolist() == [1, 1]


def test_another_threads_wait_gets_what_is_intact(session, gate):
    x = ft.ones(2)
    _, dropped = ft.cbrt(x), x + 1
    with ThreadPoolExecutor(2) as pool:
        reads = [pool.submit(t.tolist) for t in (x, dropped)]
        eventually(lambda: len(session._link._tickets) == 2)
        gate.cancel_within(session)
    assert (reads[0].result(), type(reads[1].exception())) == ([1, 1], ft.CancelledError)


def test_a_cancel_while_the_connection_is_lost_arrives_with_the_next(gated, gate):
    server, _ = gated
    with Relay(server) as relay, server.connect(url=relay.url, reconnect=60) as session:
        x = ft.ones(2)
        ft.cbrt(x)
        eventually(gate.calls)
        relay.refusing = True
        relay.cut()
        dropped = x + 1
        session.cancel()
        kept, relay.refusing = x + 2, False
        gate.path.unlink()
        assert kept.tolist() == [3, 3]
        with pytest.raises(ft.CancelledError):
            dropped.numpy()


def test_a_session_that_is_stuck_in_a_kernel_holds_up_no_other(gated, gate, session):
    server, _ = gated
    x = ft.ones(2)
    stuck = [ft.cbrt(x), *[x + 1 for _ in range(100)]]
    eventually(gate.calls)
    with server.connect():
        assert sum([ft.ones(1)] * 2000).item() == 2000
    (shown,) = server.http.get("/v1/status").json()["sessions"]
    assert shown["running"] == "cbrt"
    assert server.http.delete(f"/v1/sessions/{shown['number']}").status_code == 204
    with pytest.raises(ft.SessionLostError, match="the session was ended by owner"):
        stuck[-1].numpy()
    gate.path.unlink()
    eventually(lambda: server.memory_used() == 0)
