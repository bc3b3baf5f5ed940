"""`ft.jit` gives what the plain function gives, whether or not the server replays its ops."""

import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.oracle import LARGE, assert_same, sample
from tests.support.programs import generate

CALLS = 6  # Replays begin with the third.


# Only a GPU replays. Its stand-in takes a second to compile each kernel, so here the CPU does.
REPLAYING = """
from fartensor_backends.cpu import CpuBackend
CpuBackend.records = True
CpuBackend.record = lambda self, launches: lambda: [x.run(*x.arrays) for x in launches]
"""


@pytest.fixture(scope="module")
def server():
    with ForkedServer(patch=REPLAYING) as started:
        yield started
        assert "Traceback" not in started.log()


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """On a busy machine, a call could be cut in two, and then it is not replayed."""
    monkeypatch.setattr("fartensor._link.outbox._HOLD_SECONDS", 60)


def kernels_of(session, call):
    before = session.stats().kernels
    call()
    return session.stats().kernels - before


def chain(x):
    return ft.tanh(x * 2 + 1) - x / 3


def busy(xp, x, w):
    y = xp.zeros(x.shape)
    y[1:] += xp.tanh(x[:-1] * 2 + 1) - xp.asarray([0.5])
    w *= 0.5
    z = xp.where(y > 0, y, -x) / (1 + abs(y).max())
    return {"next": z + w[0], "rest": (z[::-1].copy() @ z, 3, None)}


def test_ops_that_repeat_are_replayed_as_fewer_kernels(session):
    function, x = ft.jit(chain), ft.ones(5)
    counts = [kernels_of(session, lambda: function(x)) for _ in range(CALLS)]
    assert (counts[0], counts[-1], session.stats().round_trips) == (5, 1, 0)
    assert_same(function(x), chain(x).numpy())


@pytest.mark.parametrize("size", [5, LARGE])
def test_it_gives_numpys_values_and_keeps_nothing(size, session):
    function, x, w = ft.jit(lambda x, w: busy(ft, x, w)), sample(size, float), np.ones(2)
    remote, weights = ft.asarray(x), ft.asarray(w)
    for _ in range(CALLS):
        found, expected = function(remote, weights), busy(np, x, w)
        remote, x = found["next"], expected["next"]
    assert_same(remote, x, 1e-12)
    assert_same(weights, w)
    assert_same(found["rest"][0], expected["rest"][0], 1e-12)
    del function, found, remote, weights
    assert (session.stats().live_tensors, session.stats().live_bytes) == (0, 0)


@pytest.mark.parametrize(
    "server_name", ["server", pytest.param("gpu_server", marks=pytest.mark.gpu)]
)
def test_random_programs_replayed_and_run(server_name, request):
    """Their results are often views, of each other and of the arguments, so each is written to."""
    replayed = 0
    with request.getfixturevalue(server_name).connect() as session:
        for seed in range({"server": 40, "gpu_server": 2}[server_name]):
            program = generate(seed, 6, 40)
            lines = [x for x in program.lines if "observe" not in x and "asarray(data" not in x]
            names = [x.split()[0] for x in program.lines if "asarray(data" in x]
            source = "\n".join(lines).replace(".shape, -1)", ".shape, 3)")

            def function(*tensors, names=names, source=source):
                values = {"xp": ft, "np": np, **dict(zip(names, tensors, strict=True))}
                exec(source, values)
                found = [x for x in values.values() if type(x) is ft.Tensor]
                values.clear()
                return found

            outcomes, kernels = [], []
            for call in (ft.jit(function), function):
                given = [ft.stack([ft.asarray(x)] * 2)[1, ...] for x in program.data]
                before = session.stats().kernels
                for _ in range(CALLS):
                    found = call(*given)
                kernels.append(session.stats().kernels - before)
                outcomes.append([*ft.fetch(*found, *given)])
                for x in found:
                    if x.size:
                        x[(slice(1),) * x.ndim] = 1
                outcomes[-1] += ft.fetch(*found, *given)
            for x, y in zip(*outcomes, strict=True):
                np.testing.assert_array_equal(x, y, source, strict=True)
            replayed += kernels[0] < kernels[1]
    assert replayed


@pytest.mark.parametrize(
    ("holder", "read"),
    [
        (np.zeros(8193), lambda held: ft.asarray(held).sum()),
        ([0.0] * 257, lambda held: held[-1]),
        (deque([0.0]), lambda held: held[-1]),
    ],
    ids=["array", "list", "deque"],
)
def test_any_change_from_outside_is_seen(holder, read, session):
    function, x = ft.jit(lambda x: (x * 1 - 0) + read(holder)), ft.zeros(1)
    for value in (0, 1, 0, 2):
        holder[-1] = value
        assert [function(x).item() for _ in range(CALLS)] == [value] * CALLS


def test_so_is_one_that_only_getattr_finds(session):
    settings, name = SimpleNamespace(), "scale"
    function, x = ft.jit(lambda x: (x * 1 - 0) + getattr(settings, name)), ft.zeros(1)
    for value in (0, 1, 0, 2):
        setattr(settings, name, value)
        assert [function(x).item() for _ in range(CALLS)] == [value] * CALLS


def test_every_kind_of_random_number_is_new_at_each_call(session):
    for draw in (lambda: np.random.default_rng().normal(size=1), random.random):
        function = ft.jit(lambda x, draw=draw: chain(x) + draw())
        assert len({function(ft.ones(1)).item() for _ in range(CALLS)}) == CALLS
    rng, oracle = ft.random.default_rng(3), np.random.default_rng(3)
    function = ft.jit(lambda: rng.normal(size=3) * 2 + ft.random.rand(3))
    for seed in (1, 2):
        ft.random.seed(seed)
        legacy = np.random.RandomState(seed)
        for _ in range(CALLS):
            assert_same(function(), oracle.normal(size=3) * 2 + legacy.rand(3))


def test_arguments_and_results_are_the_very_objects(session):
    function, x, array, kept = ft.jit(lambda a, b: (a is b, a)), ft.ones(1), np.ones(1), {1}
    for given in (x, array, kept):
        same, result = function(given, given)
        assert (same, result is given) == (True, True)


def test_arguments_that_overlap_and_results_that_are_views(session):
    @ft.jit
    def shift(a, b):
        a += 1
        made = b * 2 + 1
        return a[1:], made, made[::-1]

    x, other = ft.zeros(4), ft.zeros(3)
    for _ in range(CALLS):
        snapshot, (tail, made, mirrored) = x.copy(), shift(x[1:], other)
    tail += 10
    made[0] = 7
    assert (x.tolist(), snapshot.tolist()) == ([0, 6, 16, 16], [0, 5, 5, 5])
    assert mirrored.tolist() == [1, 1, 7]
    assert shift(x[1:], x[:3])[1].tolist() == [1, 15, 35]


def test_it_may_do_whatever_a_plain_function_does(session):
    w, items, log = ft.zeros(2).requires_grad_(), ft.TensorList(), []
    optimiser = ft.optim.SGD([w], lr=1)

    @ft.jit
    def step(x):
        optimiser.zero_grad()
        (w * x).sum().backward()
        optimiser.step()
        items.append(x[x > 1])
        with ThreadPoolExecutor() as pool:
            log.append(pool.submit(lambda: ft.jit(ft.sum)(w.detach()).item()).result())
        return x if w[0] < -2 else -x

    signs = [step(ft.asarray([1.0, 2]))[0].item() for _ in range(CALLS)]
    assert (signs, items.concat().tolist()) == ([-1, -1, 1, 1, 1, 1], [2] * CALLS)
    assert log == [-3 * n for n in range(1, CALLS + 1)]


def test_it_composes_with_grad(session):
    def loss(w, x):
        return (ft.tanh(x @ w["a"]) ** 2).sum()

    w, outer, inner = {"a": ft.asarray(sample(3, float) / 9)}, ft.jit(ft.grad(loss)), ft.jit(loss)
    for seed in range(CALLS):
        x = ft.asarray(sample((4, 3), float, seed))
        expected = ft.grad(loss)(w, x)["a"].numpy()
        assert_same(outer(w, x)["a"], expected)
        assert_same(ft.grad(inner)(w, x)["a"], expected)
    plain = kernels_of(session, lambda: ft.grad(loss)(w, x))
    assert kernels_of(session, lambda: outer(w, x)) < plain


def test_a_failure_names_its_line_and_spoils_only_what_follows_from_it(session):
    @ft.jit
    def pick(x, at):
        x += 1
        return x[at], 1 / x[:1]

    x = ft.zeros(3)
    for _ in range(3):
        pick(x, ft.asarray([0]))
    bad, good = pick(x, ft.asarray([3]))
    line = pick.__wrapped__.__code__.co_firstlineno + 3
    with pytest.raises(ft.OutOfRangeError, match=f"test_jit.py:{line}"):
        bad.numpy()
    assert (good.item(), pick(x, ft.asarray([2]))[0].item()) == (0.25, 5)


def test_an_exception_leaves_the_ops_before_it_done(session):
    @ft.jit
    def count(x):
        x += 1
        raise KeyError

    x = ft.zeros(1)
    for _ in range(CALLS):
        with pytest.raises(KeyError):
            count(x)
    assert x.item() == CALLS


def test_a_recordings_memory_gives_way():
    with ForkedServer("--memory", "64MiB", patch=REPLAYING) as server, server.connect() as session:
        function, x = ft.jit(lambda x: (x[::-1] * 2 + x) * 1), ft.ones(1000)
        for _ in range(CALLS):
            function(x)
        assert session.stats().live_bytes > 2 * x.nbytes
        rest = ft.ones((64 << 20) - 5 * x.nbytes // 2, ft.uint8)
        assert (rest[0].item(), session.stats().live_bytes) == (1, rest.nbytes + x.nbytes)
        del rest
        assert function(x).min().item() == 3


def test_a_function_keeps_a_bounded_number_of_recordings(session):
    function, x, held = ft.jit(lambda x, n: chain(x) * n), ft.ones(1), []
    for start in (0, 64):
        for n in range(start, start + 64):
            assert [function(x, n) for _ in range(4)].pop().item() == chain(x).item() * n
        held.append(session.stats().live_bytes)
    assert held[0] == held[1] > 64 * x.nbytes


def test_on_a_gpu_its_kernels_are_graphs(standin):
    with standin() as server, server.connect():
        function = ft.jit(lambda x: (x - x.mean(axis=0)) @ x / (x * 2).sum() + x[0].max())
        x = sample((70, 70), float)
        for _ in range(CALLS):
            found = function(ft.asarray(x := x + 1))
            assert_same(found, function.__wrapped__(x), 1e-9)
        assert len((server.control / "graphs").read_text().split()) == 2 * (CALLS - 3)


def test_what_comes_before_a_mask_is_replayed(session):
    def masked(x):
        y = chain(x)
        y[y > 0] *= 2
        return y

    function, x = ft.jit(masked), ft.ones(16)
    counts = [kernels_of(session, lambda: function(x)) for _ in range(CALLS)]
    assert counts[-1] < counts[0]
    assert function(x).tolist() == masked(x).tolist()
