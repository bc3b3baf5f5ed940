"""The turnstile, with no socket."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx

from fartensor_backends.cpu import CpuBackend
from fartensor_server.doors.rest.app import create_app
from fartensor_server.doors.rest.jobs.named_lists import NamedLists
from fartensor_server.memory.devices import Device, Devices
from fartensor_server.sessions import fairness
from fartensor_server.sessions.fairness import Pace, Turnstile
from fartensor_server.sessions.registry import Sessions
from fartensor_server.store.catalog import Store
from fartensor_server.users.registry import OWNER, Users
from tests.support.servers import eventually


def test_one_thread_works_at_a_time_and_they_take_turns():
    turnstile, inside, order = Turnstile(lapse=1000), threading.Lock(), []

    def work(items):
        taken = list(items)
        if len(taken) == fairness._SLICE:  # The first few need no turn.
            assert inside.acquire(blocking=False)
            if not order:
                eventually(lambda: len(turnstile._line) == 3)
            order.append(taken[0])
            inside.release()

    count = fairness._FEW + 4 * fairness._SLICE
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: turnstile.run(work, [name] * count), "abc"))
    assert (sorted(order), sorted(order[:3])) == (sorted("abc" * 4), list("abc"))


def test_a_long_kernel_does_not_keep_the_turn():
    turnstile, together = Turnstile(), threading.Barrier(3, timeout=60)

    def work(items):
        if 99 in list(items):
            together.wait()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: turnstile.run(work, range(100)), "abc"))
    assert not turnstile._line


def test_a_long_text_is_printed_in_turns_and_sent_between_them():
    turnstile, made_in_turn = Turnstile(), []

    def pieces():
        for size in (10, fairness.SHORT_TEXT_BYTES, 0, 10):
            made_in_turn.append(bool(turnstile._line))
            yield bytes(size)

    sent_in_turn = [bool(turnstile._line) for _ in turnstile.printing(pieces())]
    assert (made_in_turn, sent_in_turn) == ([False, False, True, True], [False] * 4)


def test_a_users_long_requests_wait_for_that_user_alone():
    devices, users = Devices([Device(CpuBackend(1), 16 << 20)]), Users("token")
    sessions = Sessions(devices, Store(devices, users, lease=60), users, lease=60, fusion=True)
    turnstile, app = sessions.turnstile_of(OWNER), create_app(sessions, NamedLists(60))
    assert turnstile is not sessions.turnstile_of("another")

    def waits(method, path, **body):
        async def request():
            options = {"base_url": "http://test", "headers": {"authorization": "Bearer token"}}
            async with httpx.AsyncClient(transport=httpx.ASGITransport(app), **options) as client:
                return await client.request(method, path, **body)

        with (
            mock.patch.object(turnstile, "turn", wraps=turnstile.turn) as turns,
            mock.patch.object(turnstile, "parsing") as parsing,
        ):
            assert asyncio.run(request()).status_code == 200
        return turns.call_count, min(parsing.acquire.call_count, 1)

    steps = [{"op": "add", "args": [[1], 2]}]
    assert waits("POST", "/v1/run", json={"steps": steps}) == (0, 0)
    turns, parses = waits("POST", "/v1/run", json={"steps": steps * 640})
    assert (turns > 20, parses) == (True, 1)
    assert waits("PUT", "/v1/tensors/a", json=[1.5] * 50_000) == (0, 1)
    assert waits("PUT", "/v1/tensors/a", content="1.5,2\n" * 25_000) == (0, 1)
    assert waits("GET", "/v1/tensors/a/data?format=csv")[0] > 10
    assert waits("GET", "/v1/tensors/a/data?format=npy") == (0, 0)


def test_a_pace_lets_a_burst_through_and_spaces_out_the_rest():
    pace = Pace(4)
    assert [pace.delay(100) for _ in range(7)] == [0, 0, 0, 0, 0.25, 0.5, 0.75]
    assert [pace.delay(200) for _ in range(5)] == [0, 0, 0, 0, 0.25]


def test_giving_memory_back_waits_until_there_is_some():
    device = Device(CpuBackend(1), 16 << 20)
    with mock.patch.object(device.backend, "trim") as trim:
        for nbytes, trims in [(100, 0), (8 << 20, 1), (100, 1)]:
            device.account.charge(nbytes)
            device.account.refund(nbytes)
            device.trim_if_worthwhile()
            assert trim.call_count == trims
