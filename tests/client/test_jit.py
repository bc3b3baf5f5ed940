"""`ft.jit`: a replay gives what running the function would, or else there is a clear error."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import LARGE, assert_same, sample
from tests.support.programs import generate
from tests.support.servers import Server


def counted(function):
    """The function under `jit`, and the list to which each run of its Python adds."""
    runs = []
    return ft.jit(lambda *args, **kwargs: runs.append(1) or function(*args, **kwargs)), runs


def busy(xp, x, w):
    y = xp.zeros(x.shape)
    y[1:] += xp.tanh(x[:-1] * 2 + 1) - xp.asarray([0.5])
    w *= 0.5
    z = xp.where(y > 0, y, -x) / (1 + abs(y).max())
    return {"next": z + w[0], "rest": (z[::-1].copy() @ z, 3, None)}


@pytest.mark.parametrize("size", [5, LARGE])
def test_replays_give_numpys_values_for_one_command_each(size, session):
    (function, runs), x, w = counted(lambda x, w: busy(ft, x, w)), sample(size, float), np.ones(2)
    remote, weights = ft.asarray(x), ft.asarray(w)
    for _ in range(4):
        before = session.stats()
        found, expected = function(remote, weights), busy(np, x, w)
        remote, x = found["next"], expected["next"]
    after = session.stats()
    assert after.bytes_sent - before.bytes_sent < 100
    assert (len(runs), after.round_trips, found["rest"][1:]) == (1, before.round_trips, (3, None))
    assert_same(remote, x, 1e-12)
    assert_same(weights, w)
    assert_same(found["rest"][0], expected["rest"][0], 1e-12)
    del function, found, remote, weights
    assert (session.stats().live_tensors, session.stats().live_bytes) == (0, 0)


@pytest.mark.parametrize(
    "server_name",
    ["server", "compiling_server", pytest.param("gpu_server", marks=pytest.mark.gpu)],
)
def test_random_programs_replayed_and_run(server_name, request):
    with request.getfixturevalue(server_name).connect():
        for seed in range({"server": 60, "compiling_server": 8, "gpu_server": 2}[server_name]):
            program = generate(seed, 6, 40)
            lines = [x for x in program.lines if "observe" not in x and "asarray(data" not in x]
            names = [x.split()[0] for x in program.lines if "asarray(data" in x]
            source = "\n".join(lines).replace(".shape, -1)", ".shape, 3)")

            def function(*tensors, names=names, source=source):
                values = {"xp": ft, "np": np, **dict(zip(names, tensors, strict=True))}
                exec(source, values)
                return [values.pop(k) for k, x in list(values.items()) if type(x) is ft.Tensor]

            replaying, runs = counted(function)
            ours, theirs = ([ft.asarray(x) for x in program.data] for _ in range(2))
            for _ in range(20 if server_name == "compiling_server" else 3):
                found, expected = replaying(*ours), function(*theirs)
            for x, y in zip(ft.fetch(*found, *ours), ft.fetch(*expected, *theirs), strict=True):
                np.testing.assert_array_equal(x, y, source, strict=True)
            assert len(runs) == 1


def test_what_makes_a_new_trace(session):
    function, runs = counted(lambda x, scale=1: x.reshape(-1) * scale)
    x = np.arange(12.0).reshape(3, 4)
    t = ft.asarray(x)
    for traces, found, expected in [
        (1, lambda: function(t[0]), x[0]),
        (1, lambda: function(t[2]), x[2]),
        (2, lambda: function(t[:2, :2]), x[:2, :2]),
        (2, lambda: function(t[1:, 2:]), x[1:, 2:]),
        (3, lambda: function(x), x),
        (3, lambda: function(x + 1), x + 1),
        (4, lambda: 1 / function(t[0] + 1, scale=0.0), np.full(4, np.inf)),
        (5, lambda: 1 / function(t[0] + 1, scale=-0.0), np.full(4, -np.inf)),
        (6, lambda: function(t.astype("int8"), 2), x.astype("int8") * 2),
        (7, lambda: function(t.astype("int8"), 2.0), x * 2),
    ]:
        assert_same(found(), expected.reshape(-1))
        assert len(runs) == traces
    with pytest.raises(ft.Error, match=r"neither a tensor nor a constant .*set"):
        function(t, {1})
    with pytest.warns(UserWarning, match="traced for more than 64 kinds"):
        assert [function(t, float(n))[1].item() for n in range(70)] == list(range(70))


def test_captured_tensors_are_followed(session):
    held = {"w": ft.ones(2)}
    function, runs = counted(lambda x: x - held["w"])
    assert function(held["w"]).tolist() == [0, 0]
    held["w"] += 1
    assert (function(ft.zeros(2)).tolist(), len(runs)) == ([-2, -2], 1)
    held["w"] = ft.full(2, 5.0)
    assert function(ft.zeros(2)).tolist() == [-5, -5]
    held["w"].replace(ft.full(2, 7.0))
    assert (function(ft.zeros(2)).tolist(), len(runs)) == ([-7, -7], 3)
    held["w"].free()
    with pytest.raises(ft.HandleError):
        function(ft.zeros(2))


SCALE = 1.0


def scaled(x):
    return x * SCALE


def test_a_change_to_what_the_code_names_makes_a_new_trace(session, monkeypatch):
    class Model:
        shift = 0

        def apply(self, x):
            return scaled(x) * rate + self.shift + table[0] + ft.grad(ft.square)(held["w"])

    model, rate, table, held = Model(), 1, np.zeros(1), {"w": ft.asarray(0.0)}
    (function, runs), x, old = counted(Model.apply), ft.ones(1), held["w"]
    found = [function(model, x)]
    rate = 2
    found.append(function(model, x))
    for change in [
        lambda: monkeypatch.setitem(globals(), "SCALE", 2.0),
        lambda: setattr(Model, "shift", 1),
        lambda: setattr(model, "shift", 2),
        lambda: table.fill(1),
        lambda: held.update(w=old + 1),
        lambda: setattr(model, "unread", 1),
        lambda: monkeypatch.setitem(globals(), "SCALE", float("2")),
    ]:
        change()
        found.append(function(model, x))
    assert (ft.concat(found).tolist(), len(runs)) == ([1, 2, 4, 5, 6, 7, 9, 9, 9], 7)
    with pytest.warns(UserWarning, match="anew at each call, because rate changes"):  # noqa: PT031
        for rate in range(3, 70):  # noqa: B007
            function(model, x)


def test_eval_ends_dropout(session):
    model, x = ft.nn.Sequential(ft.nn.Dropout(0.5)), ft.ones(99)
    function = ft.jit(model)
    assert [function(x).min().item() for _ in range(3)] == [0, 0, 0]
    model.eval()
    assert function(x).min().item() == 1


def test_a_grad_that_was_cleared_is_made_again(session):
    w = ft.ones(1).requires_grad_()
    function = ft.jit(lambda x: (w * x).sum().backward())
    for _ in range(3):
        function(ft.ones(1))
    old, w.grad = w.grad, None
    function(ft.ones(1))
    assert (old.item(), w.grad.item()) == (3, 1)


def test_effects_that_a_replay_would_lose_are_refused(session):
    x, kept, state, rng = ft.ones(1), [], {"step": 0}, np.random.default_rng(0)

    def in_a_thread(x):
        with ThreadPoolExecutor() as pool:
            return pool.submit(ft.sin, x).result() + 1

    for function, argument, calls, message in [
        (lambda p: p.update(w=p["w"] * 2), {"w": x}, 1, "changes a list or dict"),
        (lambda a: a.fill(1), np.zeros(1), 1, "writes to a NumPy array"),
        (lambda x: x.replace(x + 1), x, 1, "replaces an argument"),
        (in_a_thread, x, 1, "another thread"),
        (lambda x: state.update(step=state["step"] + 1) or x + 1, x, 2, "an item of state"),
        (lambda x: x + rng.random(1), x, 2, "changes the state of rng"),
        (lambda x: x + random.random(), x, 2, "changes the state of random"),
        (lambda x: x + np.random.rand(), x, 2, "changes the state of numpy.random"),
        (lambda x: kept.append(x[:1]) or x + 1, x, 2, "keeps a tensor"),
        (lambda x: (SimpleNamespace(x=x), x + 1), x, 2, "keeps a tensor"),
    ]:
        replaying = ft.jit(function)
        for _ in range(calls - 1):
            replaying(argument)
        with pytest.raises(ft.JitError, match=message):
            replaying(argument)


def test_arguments_that_overlap_and_results_that_are_values(session):
    @ft.jit
    def shift(a, b):
        a += 1
        return a, b * 1

    x, snapshot = ft.zeros(3), None
    for _ in range(3):
        snapshot, (first, _) = x.copy(), shift(x, ft.zeros(3))
    first += 10
    assert (x.tolist(), snapshot.tolist()) == ([3] * 3, [2] * 3)
    assert shift(x, x)[1].tolist() == [4] * 3


def test_random_numbers_are_new_at_each_call(session):
    rng, oracle = ft.random.default_rng(3), np.random.default_rng(3)
    draw, runs = counted(lambda: rng.normal(size=3) + ft.random.rand(3))
    for seed in (1, 2):
        ft.random.seed(seed)
        legacy = np.random.RandomState(seed)
        for _ in range(5):
            assert_same(draw(), oracle.normal(size=3) + legacy.rand(3))
    assert len(runs) == 4  # After each seed, one run sets the state up.


def test_it_composes_with_grad(session):
    def loss(w, x):
        return (ft.tanh(x @ w["a"]) ** 2).sum()

    w, (gradient, runs) = {"a": ft.asarray(sample(3, float) / 9)}, counted(ft.grad(loss))
    inner = ft.jit(loss)
    for seed in range(3):
        x = ft.asarray(sample((4, 3), float, seed))
        expected = ft.grad(loss)(w, x)["a"].numpy()
        inner(w, x)
        assert_same(gradient(w, x)["a"], expected)
        assert_same(ft.grad(inner)(w, x)["a"], expected)
    assert len(runs) == 1


def test_a_module_is_replayed_without_gradients_and_recorded_with_them(session):
    model, x = ft.nn.Linear(2, 1), ft.ones((1, 2), ft.float32)
    function, runs = counted(model)
    for _ in range(3):
        function(x).sum().backward()
    assert (model.weight.grad.tolist(), len(runs)) == ([[3, 3]], 3)
    with ft.no_grad():
        for _ in range(3):
            model.bias += 1
            assert_same(function(x), model(x).numpy())
    assert len(runs) == 4


def test_a_replayed_write_is_noticed_by_backward(session):
    x, bump = ft.ones(2), ft.jit(lambda x: x.__iadd__(1))
    bump(x)
    weights = ft.ones(2).requires_grad_()
    loss = (weights * x).sum()
    bump(x)
    with pytest.raises(ft.GradientError):
        loss.backward()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, "cannot read a value"),
        (lambda x: np.asarray(x), "cannot read a value"),
        (lambda x: ft.fetch(x), "cannot read a value"),
        (lambda x: x[x > 0], "shape depends on values"),
        (lambda x: ft.TensorList([x]), "cannot use a TensorList"),
        (lambda x: ft.optim.SGD([x], 0.1).step(), "cannot step an optimiser"),
    ],
)
def test_what_cannot_be_replayed_is_refused(function, message, session):
    x = ft.ones(3)
    with pytest.raises(ft.JitError, match=f"jit: <lambda> .*{message}"):
        ft.jit(function)(x)
    assert x.tolist() == [1, 1, 1]


def test_state_that_is_rebound_is_refused(session):
    state = [ft.zeros(1)]

    @ft.jit
    def count():
        state[0] = state[0] + 1

    count()
    with pytest.raises(ft.JitError, match="count keeps a tensor that it makes"):
        count()


def test_another_threads_ops_are_not_traced(session):
    x, seen = ft.ones(1), []

    def function(y):
        thread = threading.Thread(target=lambda: seen.append(x.__iadd__(1).item()))
        thread.start()
        thread.join()
        return y * 2

    replaying = ft.jit(function)
    assert [replaying(x).item() for _ in range(3)] + seen == [4, 4, 4, 2]


def test_a_failure_names_its_line_and_spoils_only_what_follows_from_it(session):
    @ft.jit
    def pick(x, at):
        x += 1
        return x[at], ft.linalg.inv(x[None, :1])

    x = ft.zeros(3)
    for _ in range(3):
        pick(x, ft.asarray([0]))
    bad, good = pick(x, ft.asarray([3]))
    line = pick.__wrapped__.__code__.co_firstlineno + 3
    with pytest.raises(ft.OutOfRangeError, match=f"test_jit.py:{line}"):
        bad.numpy()
    assert (good.item(), pick(x, ft.asarray([2]))[0].item()) == (0.25, 5)


def test_a_recordings_memory_gives_way(small_session):
    function, x = ft.jit(lambda x: x[::-1] * 2 + x), ft.ones(1000)
    for _ in range(3):
        function(x)
    assert small_session.stats().live_bytes > 2 * x.nbytes
    rest = ft.ones((64 << 20) - 5 * x.nbytes // 2, ft.uint8)
    assert (rest[0].item(), small_session.stats().live_bytes) == (1, rest.nbytes + x.nbytes)
    del rest
    assert function(x).min().item() == 3


def test_a_function_that_the_server_has_no_room_for_fails_its_calls():
    patch = "from fartensor_protos import limits; limits.MAX_HANDLES = 12"
    with Server(patch=patch) as server, server.connect():
        x, function = ft.zeros(1), ft.jit(lambda x: [x.__iadd__(1) for _ in range(50)].pop())
        assert function(x).item() == 50
        with pytest.raises(ft.HandleError, match="jit: the function is not on the server"):
            function(x).item()
        assert x.item() == 50


def test_on_a_gpu_its_kernels_are_graphs(standin):
    with standin() as server, server.connect():
        function = ft.jit(lambda x: (x - x.mean(axis=0)) @ x / (x * 2).sum() + x[0].max())
        x = sample((70, 70), float)
        for _ in range(4):
            found = function(ft.asarray(x := x + 1))
        assert_same(found, function.__wrapped__(x), 1e-9)
        assert len((server.control / "graphs").read_text().split()) == 2 * 2
