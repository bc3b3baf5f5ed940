"""The bounds on laziness, with an executor and no socket."""

import time

import numpy as np
import pytest

from fartensor_backends import Stream
from fartensor_backends.cpu import CpuBackend
from fartensor_protos import limits
from fartensor_protos.commands import Call
from fartensor_protos.errors import InternalError, LimitError
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.devices import Device, Devices
from fartensor_server.store.catalog import Store
from fartensor_server.users.registry import Users
from tests.support.oracle import LARGE

ZEROS = Call("zeros", "cpu", 0, params=(("shape", LARGE),))
COS = Call("cos", "cpu", 1)


class CountingBackend(CpuBackend):
    def __init__(self):
        super().__init__(2)
        self.live = set()
        self.made = 0

    def _count(self, array):
        self.live.add(id(array))
        self.made += 1
        return array

    def allocate(self, spec):
        return self._count(super().allocate(spec))

    def zeros(self, spec):
        return self._count(super().zeros(spec))

    def duplicate(self, array):
        return self._count(super().duplicate(array))

    def free(self, array):
        self.live.remove(id(array))

    def open_stream(self):
        return Stream()  # NumPy's error state is the test process's own.


@pytest.fixture
def backend():
    return CountingBackend()


@pytest.fixture
def executor(backend):
    device = Device(backend)
    executor = Executor([device], Store(Devices([device]), Users(), lease=1), "alice")
    executor.commands.run([apply(ZEROS, 1)])
    yield executor
    executor.close()
    assert (backend.live, device.account.used) == (set(), 0)


def apply(call, *handles):
    return (call, 0, list(handles), b"")


def test_a_chain_fuses_across_batches_and_allocates_only_its_result(executor, backend, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LAZY_SECONDS", 1e9)
    for batch in ([apply(COS, 1, 2)], [apply(COS, 2, 3)], [2, apply(COS, 3, 4)], [3]):
        executor.commands.run(batch)
        assert not executor.state.idle
    assert (executor.meter.counts().kernels, backend.made) == (1, 2)
    snapshot = executor.reads.read(4)
    assert np.frombuffer(next(snapshot.chunks()))[0] == pytest.approx(np.cos(np.cos(1.0)))
    snapshot.close()


def test_the_window_is_bounded_in_ops(executor, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LAZY_OPS", 3)
    executor.commands.run([apply(COS, 1, 2), apply(COS, 1, 3)])
    assert not executor.state.idle
    executor.commands.run([apply(COS, 1, 4)])
    assert executor.state.idle


def test_the_window_is_bounded_in_pinned_bytes(executor, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LAZY_PINNED_BYTES", LARGE)
    executor.commands.run([apply(ZEROS, 2), apply(COS, 1, 3), apply(COS, 2, 4), 1])
    assert not executor.state.idle
    executor.commands.run([2])
    assert executor.state.idle


def test_the_window_is_bounded_in_time(executor):
    executor.commands.run([apply(COS, 1, 2)])
    time.sleep(limits.MAX_LAZY_SECONDS)
    executor.commands.run([])
    assert executor.state.idle


def test_a_snapshot_outlasts_writes_and_the_session(executor, backend):
    snapshot = executor.reads.read(1)
    executor.commands.run([apply(Call("cos", "cpu", 1, writes=True, results=0), 1, 1)])
    executor.state.flush()
    executor.close()
    assert len(backend.live) == 1
    assert not any(b"".join(snapshot.chunks()))
    snapshot.close()


def test_closing_drops_what_was_put_off(executor, backend):
    executor.commands.run([apply(COS, 1, 2), apply(COS, 2, 3)])
    executor.close()
    assert backend.made == 1


def test_a_fault_in_a_fused_kernel_fails_its_results_and_leaks_nothing(executor, backend):
    backend.prepare_fused = lambda *arguments: 1 / 0
    executor.commands.run([apply(COS, 1, 2), apply(COS, 2, 3)])
    failure = executor.reads.check(3)
    assert failure.kind is InternalError
    assert "division" not in failure.message
    assert (executor.reads.check(1), len(backend.live)) == (None, 1)


def test_handles_are_limited(executor):
    executor.state.handles.room = 2
    executor.commands.run([apply(ZEROS, 2), apply(ZEROS, 3)])
    assert executor.reads.sync().kind is LimitError
    executor.commands.run([2, apply(ZEROS, 3)])
    assert executor.reads.sync() is None
