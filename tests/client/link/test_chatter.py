"""The notice that a program is spending its time on round trips."""

import itertools

import pytest

import fartensor as ft
from fartensor._link import chatter


@pytest.fixture
def notices(monkeypatch, caplog):
    """Of a program that waits again and again, on a link with a 20 ms round trip."""

    def run(trips, wait, between):
        clock = itertools.count(0, 0.02)
        monkeypatch.setattr(chatter, "perf_counter", lambda: next(clock))
        listener = chatter.Chatter(lambda: None)
        for number in range(trips):
            listener.note(number * (wait + between), number * (wait + between) + wait)
        return caplog.messages

    return run


def test_it_comes_once_when_seconds_have_been_lost(notices):
    assert notices(90, 0.02, 0.001) == []
    (notice,) = notices(1000, 0.025, 0.001)
    assert "round trips have taken at least 2 s" in notice


@pytest.mark.parametrize(("wait", "between"), [(0.3, 0), (0.02, 0.3)])
def test_time_that_either_side_spends_computing_does_not_count(notices, wait, between):
    assert notices(5000, wait, between) == []


def test_it_names_the_line_that_reads(session, monkeypatch, caplog):
    def read(x):
        return (x + 1).numpy()

    monkeypatch.setattr(chatter, "LOST_SECONDS", 1e-6)
    monkeypatch.setattr(chatter, "_LEAST_SHARE", 1e-6)
    for _ in range(120):
        read(ft.ones(2))
    (notice,) = caplog.messages
    assert f"the last at {__file__}:{read.__code__.co_firstlineno + 1}." in notice


def test_it_comes_once_though_others_wait_meanwhile(monkeypatch, caplog):
    monkeypatch.setattr(chatter, "perf_counter", itertools.count(0, 0.02).__next__)
    others = [2.1, 2.12]
    listener = chatter.Chatter(lambda: others and listener.note(others.pop(), 2.2))
    for number in range(110):
        listener.note(number * 0.021, number * 0.021 + 0.02)
    assert (others, len(caplog.messages)) == ([], 1)
