"""Ops that repeat give the same, whether or not the server replays them."""

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos import compiled
from fartensor_protos.limits import RECORDED_FROM
from tests.support.forking import ForkedServer
from tests.support.oracle import assert_same, sample
from tests.support.programs import generate
from tests.support.replaying import PATIENT, REPLAYING
from tests.support.servers import eventually

pytestmark = pytest.mark.skipif(
    not compiled.load("fartensor_server.engine.loop.routines"), reason="nothing is replayed"
)

CALLS = RECORDED_FROM + 3


@pytest.fixture(scope="module")
def server():
    with ForkedServer(patch=REPLAYING + PATIENT) as started:
        yield started
        assert "Traceback" not in started.log()


def kernels_of(session, call):
    before = session.stats().kernels
    result = call()
    kernels = session.stats().kernels - before
    del result
    return kernels


def counts_of(session, call):
    """The kernels of the first call, and of one that should be replayed."""
    counts = [kernels_of(session, call) for _ in range(CALLS)]
    return counts[0], counts[-1]


def chain(x, scale=2):
    return ft.tanh(x * scale + 1) - x / 3


def test_what_comes_between_two_waits_is_replayed_as_fewer_kernels(session):
    x = ft.ones(5)
    assert counts_of(session, lambda: chain(x)) == (5, 1)
    assert_same(chain(x), np.tanh(np.full(5, 3.0)) - 1 / 3)


def test_jit_is_not_needed_and_does_no_harm():
    assert ft.jit(chain) is chain
    with pytest.raises(ft.ArgumentError, match="takes a function"):
        ft.jit(3)


def test_a_loop_that_never_waits_is_replayed_with_changing_numbers_and_rows(session):
    def simulate(xp, forces, turns=1500):
        path, x = xp.zeros((turns, 4)), xp.zeros(4)
        for turn in range(turns):
            x = x * (1 - 1 / (turn + 2)) + forces[turn]
            path[turn] = x - x[::-1]
        return path

    forces, found = sample((1500, 4), float), []
    on_server = ft.asarray(forces)
    assert kernels_of(session, lambda: found.append(simulate(ft, on_server))) < 4 * 1500 * 0.8
    assert_same(found[0], simulate(np, forces))


def test_so_is_one_over_batches_that_are_transposed_and_columns_that_are_written(session):
    def descend(xp, data):
        w, history = xp.ones((5, 1)), xp.zeros((5, 1200))
        for turn in range(1200):
            batch = data[3 * turn : 3 * turn + 3]
            w = w - 0.01 * (batch.T @ (batch @ w / 99))
            history[:, turn] = w[:, 0]
        return history

    data, found = sample((3600, 5), float), []
    on_server = ft.asarray(data)
    assert kernels_of(session, lambda: found.append(descend(ft, on_server))) < 6 * 1200 * 0.95
    assert_same(found[0], descend(np, data), 1e-9)


def test_commands_that_wait_for_more_run_after_a_pause():
    with ForkedServer(patch=REPLAYING) as server, server.connect() as session:
        x = ft.zeros(4)
        for _ in range(3000):
            x += 1
        last = ft.zeros(32 << 20, bool)
        eventually(lambda: server.memory_used() > last.nbytes)
        assert session.stats().ops == 3002


def test_it_gives_numpys_values_and_is_not_charged_to_the_session(session):
    def busy(xp, x, w):
        y = xp.zeros(x.shape)
        y[1:] += xp.tanh(x[:-1] * 2 + 1) - 0.5
        w *= 0.5
        z = xp.where(y > 0, y, -x) / (1 + abs(y).max())
        return z + w[0], z[::-1].copy() @ z

    x, w = sample(5, float), np.ones(2)
    remote, weights = ft.asarray(x), ft.asarray(w)
    for _ in range(CALLS):
        (remote, product), (x, expected) = busy(ft, remote, weights), busy(np, x, w)
        assert_same(product, expected, 1e-12)
    assert_same(remote, x, 1e-12)
    assert_same(weights, w)
    del remote, weights, product
    assert (session.stats().live_tensors, session.stats().live_bytes) == (0, 0)


@pytest.mark.parametrize(
    "server_name", ["server", pytest.param("gpu_server", marks=pytest.mark.gpu)]
)
def test_random_programs_replayed_and_run(server_name, request):
    """Their results are often views, of each other and of the arguments, so each is written to."""
    server, outcomes = request.getfixturevalue(server_name), [[], []]
    for seed in range({"server": 10, "gpu_server": 1}[server_name]):
        program = generate(seed, 6, 40)
        lines = [x for x in program.lines if "observe" not in x and "asarray(data" not in x]
        names = [x.split()[0] for x in program.lines if "asarray(data" in x]
        source = "\n".join(lines).replace(".shape, -1)", ".shape, 3)")
        for is_replayed, outcome in enumerate(outcomes):
            with server.connect() as session:
                given = [ft.stack([ft.asarray(x)] * 2)[1, ...] for x in program.data]
                for _ in range(CALLS):
                    values = {"xp": ft, "np": np, **dict(zip(names, given, strict=True))}
                    if is_replayed:
                        exec(source, values)
                    else:
                        with ft.profile():
                            exec(source, values)
                    found = [x for x in values.values() if type(x) is ft.Tensor]
                    values.clear()
                    session.sync()
                outcome += ft.fetch(*found, *given)
                for x in found:
                    if x.size:
                        x[(slice(1),) * x.ndim] = 1
                outcome += ft.fetch(*found, *given)
        for x, y in zip(*outcomes, strict=True):
            np.testing.assert_array_equal(x, y, source, strict=True)
        outcomes = [[], []]


def test_random_numbers_are_new_each_time(session):
    rng, oracle = ft.random.default_rng(3), np.random.default_rng(3)
    for _ in range(CALLS):
        assert_same((rng.random(3) * 2 + 1) * 3, (oracle.random(3) * 2 + 1) * 3)


def test_views_that_overlap_only_sometimes(session):
    def shift(x, start):
        a, b = x[:3], x[start : start + 3]
        a += 1
        b *= 2
        return (a - b) * 3

    x, expected = ft.zeros(9), np.zeros(9)
    for start in [6, 3, 1, 0] * CALLS:
        snapshot, before = x.copy(), expected.copy()
        assert_same(shift(x, start), shift(expected, start))
        assert_same(snapshot, before)
    assert_same(x, expected)


def test_a_backward_pass_is_replayed(session):
    gradient = ft.grad(lambda w, x: (ft.tanh(x @ w) ** 2).sum())
    w, x = ft.asarray(sample(3, float) / 9), ft.asarray(sample((4, 3), float))
    expected = gradient(w, x).numpy()
    plain, replayed = counts_of(session, lambda: gradient(w, x))
    assert replayed < plain
    assert_same(gradient(w, x), expected)


@pytest.mark.parametrize(
    "server_name", ["server", pytest.param("gpu_server", marks=pytest.mark.gpu)]
)
def test_a_failure_names_its_line_and_spoils_only_what_follows_from_it(server_name, request):
    def pick(x, at):
        x += 1
        return x[at] * 2, 1 / x[:1]

    with request.getfixturevalue(server_name).connect() as session:
        x, first, outside = ft.zeros(3), ft.asarray([0]), ft.asarray([3])
        for _ in range(CALLS):
            session.sync()
            pick(x, first)
        session.sync()
        bad, good = pick(x, outside)
        line = pick.__code__.co_firstlineno + 2
        with pytest.raises(ft.OutOfRangeError, match=f"test_replays.py:{line}"):
            bad.numpy()
        assert (good.item(), pick(x, first)[0].item()) == (1 / (CALLS + 1), 2 * (CALLS + 2))


def test_a_recordings_memory_gives_way_to_any_session_and_goes_with_its_own():
    with ForkedServer("--memory", "64MiB", patch=REPLAYING + PATIENT) as server:
        watcher, used = server.connect(), server.memory_used
        with server.connect() as session:
            x = ft.ones(1000)
            assert counts_of(session, lambda: chain(x)) == (5, 1)
            assert used() > 2 * x.nbytes
            rest = ft.zeros((64 << 20) - x.nbytes, ft.uint8, device=watcher.devices()[0])
            watcher.sync()
            assert used() == 64 << 20
            del rest
            watcher.sync()
            assert counts_of(session, lambda: chain(x)) == (5, 1)
        eventually(lambda: used() == 0)


def test_recordings_take_a_bounded_share_and_a_large_routine_is_not_recorded():
    with (
        ForkedServer("--memory", "64MiB", patch=REPLAYING + PATIENT) as server,
        server.connect() as session,
    ):
        for size in range(50_000, 50_010):
            x = ft.ones(size)
            assert counts_of(session, lambda x=x: chain(x)) == (5, 1)
        del x
        assert 2 << 20 < session.devices()[0].memory_used <= 4 << 20
        plain, later = counts_of(session, lambda: chain(ft.ones(1 << 20)).cumsum()[::9] + 1)
        assert plain == later


def test_what_comes_before_a_mask_is_replayed(session):
    def masked(x):
        y = chain(x)
        y[y > 0] *= 2
        return y

    x = ft.ones(16)
    expected = masked(x).tolist()
    plain, replayed = counts_of(session, lambda: masked(x))
    assert replayed < plain
    assert masked(x).tolist() == expected


def test_on_a_gpu_a_loop_becomes_graphs(standin):
    def step(x):
        return (x - x.mean(axis=0)) @ x / (x * x).sum() + x[0].max()

    with standin(patch=PATIENT) as server, server.connect():
        expected = sample((70, 70), float)
        x = ft.asarray(expected)
        for _ in range(CALLS):
            with server.counting() as counts:
                x, expected = step(x), step(expected)
                assert_same(x, expected, 1e-9)
        # The product is cuBLAS's, between two graphs. The launches copy in and out.
        assert counts == {"graph": 2, "library": 1, "launch": 2, "wait": 1}
