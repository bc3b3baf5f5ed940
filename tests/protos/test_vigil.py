"""A wait without sleep ends in time, and is given up for a while when the cores are busy."""

from types import SimpleNamespace

import pytest

from fartensor_protos import vigil


@pytest.fixture
def host(monkeypatch):
    """Its clock moves only when a thread gives way, by one `turn`."""
    host = SimpleNamespace(now=0.0, turn=1e-5)
    host.sched_yield = lambda: setattr(host, "now", host.now + host.turn)
    monkeypatch.setattr(vigil, "os", host)
    monkeypatch.setattr(vigil, "perf_counter", lambda: host.now)
    monkeypatch.setattr(vigil, "_resumes_at", -1)
    return host


def test_it_ends_with_the_arrival_or_the_time(host):
    assert vigil.keep(lambda: host.now > 1e-4, 3e-4)
    assert not vigil.keep(lambda: False, 3e-4)
    assert host.now == pytest.approx(4e-4, abs=3e-5)


def test_after_a_lost_time_slice_it_does_not_give_way_for_a_while(host):
    host.turn = 0.003
    for _ in range(5):
        assert not vigil.keep(lambda: False, 3e-4)
    assert host.now == 0.003
    host.now, host.turn = 1, 1e-5
    assert vigil.keep(lambda: host.now > 1, 3e-4)
