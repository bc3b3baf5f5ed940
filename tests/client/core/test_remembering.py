"""Values that the client remembers spare it waits, and are never stale."""

import itertools
import operator
import random
import weakref
from contextlib import suppress

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos import limits
from tests.support.oracle import assert_same, needs_compiled, sample, waits
from tests.support.relay import Relay

pytestmark = pytest.mark.usefixtures("session")


@needs_compiled
@pytest.mark.parametrize(
    ("program", "size", "most"),
    [
        (lambda t: [float(v) for v in sorted(t)], 100, 2),
        (lambda t: [float(v) for v in t], 100, 1),
        (lambda t: [float(v) for v in [t[i:].max() for i in range(40)]], 100, 1),
        (lambda t: np.array([t[i:].min() for i in range(40)]).tolist(), 100, 1),
        (lambda t: sum(1 for v in t if v > 0), 10_000, 5),
        (lambda t: sum(1 for v in t if np.isnan(v) or np.floor(v) == np.sign(v)), 10_000, 5),
        (lambda t: sum(1 for i in range(len(t)) if t[-1 - i] > 0), 100_000, 12),
        (lambda t: [bool(s > 3) for s in itertools.accumulate(t)], 400, 2),
    ],
)
def test_a_loop_over_elements_seldom_waits(program, size, most):
    data = sample(size, "float64")
    t = ft.asarray(data)
    with waits() as counted:
        assert program(t) == program(data)
    assert counted.trips <= most


@needs_compiled
def test_ten_thousand_bounds_seldom_wait():
    starts, x = ft.arange(10_001) * 2, ft.arange(20_000)
    with waits() as counted:
        lengths = {len(x[starts[i] : starts[i + 1]]) for i in range(10_000)}
    assert lengths == {2}
    assert counted.trips <= 10


@needs_compiled
def test_elements_serve_as_bounds_and_follow_writes():
    def program(xp):
        starts, x = xp.arange(0, 3000, 3), xp.arange(300)[::-1].copy()
        for i in range(1, len(x)):  # Insertion, with a branch on what has just been written.
            while i and x[i] < x[i - 1] and i > 290:
                x[i], x[i - 1], i = x[i - 1], x[i], i - 1
        return xp.concat([x[starts[i] : starts[i + 1]] for i in range(100)])

    with waits() as counted:
        found = program(ft)
    assert counted.trips <= 4
    assert_same(found, program(np))


DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES += ["float32", "float64"]
OPERATORS = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne"
BINARY = [getattr(operator, name) for name in OPERATORS.split()]
BINARY += [ft.maximum, ft.minimum, ft.logical_and, ft.logical_or]
UNARY = [operator.neg, operator.pos, abs, operator.invert, ft.square, ft.sqrt, ft.logical_not]
UNARY += [ft.ceil, ft.floor, ft.trunc, ft.sign, ft.isfinite, ft.isinf, ft.isnan, ft.signbit]


def extremes(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "int" in dtype:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        some = [0, 1, 3, 7, 8, 63, 64, -1, -7, 2**24 + 1, 2**60 + 2**36 + 1, low, low + 1, high]
        return np.array([x for x in some if low <= x <= high], dtype)
    info = np.finfo(dtype)
    some = [0, -0.0, 1, 0.1, -2.5, 3, info.max, info.smallest_subnormal, np.inf, -np.inf, np.nan]
    return np.array(some, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_arithmetic_on_known_values_has_the_bits_that_the_server_gives(dtype):
    rng = random.Random(dtype)
    tensors = {name: ft.asarray(extremes(name)) for name in DTYPES}
    for x in tensors.values():
        x[0].item()
    results = []
    for function, a in itertools.product(UNARY, tensors[dtype]):
        with suppress(TypeError):
            results.append(function(a))
    for _ in range(1500):
        a, other = rng.choice(tensors[dtype]), tensors[rng.choice([dtype, *DTYPES])]
        b = rng.choice([rng.choice(other)] * 3 + [2, -3, 0.1, True, np.int8(-2), np.float32(0.3)])
        try:
            match rng.randrange(8):
                case 0:
                    results.append(rng.choice(UNARY)(a))
                case 1:
                    other[-1], last = a, other[-1]
                    results.append(other[-1])
                    other[-1] = last
                case way:
                    results.append(rng.choice(BINARY)(*[a, b][:: 1 if way % 2 else -1]))
        except (TypeError, OverflowError):
            continue
    assert len(results) > 800
    here = [x.numpy() for x in results]
    for x, ours, theirs in zip(results, here, ft.fetch(*results), strict=True):
        assert ours.tobytes() == theirs.tobytes()
        assert bool(x) == bool(theirs)
        assert np.array_equal(float(x), float(theirs), equal_nan=True)
        assert x.dtype.kind == "f" or int(x) == int(theirs)


STEPS = """
seen.append(int(x[i]))
seen.append(int(m[i // 50, j % 50]))
seen.append(bool(x[i] > x[j]))
seen.append(int(x.view("uint8")[4 * i + 1]))
seen.append(int(held[k]))
seen.append([m[(i + n) % len(m)].tolist()[j % 50] for n in range(k)])
seen.append(int(x[i:].sum()))
seen.append(len(x[abs(x[i]) % 7 : abs(x[j]) % 50]))
x[i] = k
x[i] = x[j] + held[k]
x[i] += x[j]
x[i], x[j] = x[j], x[i]
x[i] = x.max() % 9
x[i, ...] *= 2
x[i::7] += 1
x[:] = x[::-1] - x[i]
m.T[j % 50] = k
x[[i, j]] = k
x[x > x[i]] -= 1
x.view("uint8")[4 * i] = k
xp.add(x[i], 1, out=x[j, ...])
held[k] = x[i]
held[k] = m[i // 50][j % 50]
held[k] += x[i] % 5
x = x.copy(); m = x.reshape(-1, 50)
""".strip().split("\n")


@pytest.mark.parametrize("seed", range(12))
def test_reads_among_writes_of_every_kind_agree_with_numpy(session, seed):
    rng, size = random.Random(seed), [100, 3000, 50_000][seed % 3]
    near = rng.sample(range(size), 6)
    program = [
        (step, {"i": rng.choice(near), "j": rng.choice(near), "k": rng.randrange(8)})
        for step in rng.choices(STEPS, k=400)
    ]

    def run(xp):
        x = xp.asarray(sample(size, "int32", seed))
        names = {"xp": xp, "x": x, "m": x.reshape(-1, 50), "seen": [], "held": list(x[:8])}
        for step, numbers in program:
            names |= numbers
            exec(step, names)
        return names["seen"], [int(value) for value in names["held"]], names["x"].tolist()

    assert run(ft) == run(np)


@pytest.mark.parametrize("seed", range(4))
def test_so_they_do_among_failures_cancels_and_reconnects(server, seed):
    rng, data = random.Random(seed), sample([100, 6000][seed % 2], "int32", seed)
    near = rng.sample(range(len(data)), 5)

    def start(xp, values):
        x = xp.array(values)
        return {"xp": xp, "x": x, "m": x.reshape(-1, 50), "seen": [], "held": list(x[:8])}

    with Relay(server) as relay, server.connect(url=relay.url, reconnect=60) as session:
        ours, theirs = start(ft, data), start(np, data)
        for step in rng.choices([*STEPS * 2, "fail", "cancel", "cut"], k=300):
            numbers = {"i": rng.choice(near), "j": rng.choice(near), "k": rng.randrange(8)}
            x, i = ours["x"], numbers["i"]
            if step == "cut":
                relay.cut()
            elif step == "fail":
                session.sync()
                x[[i]] = x[ft.asarray([len(x)])]
                x[i] = 77  # It is lost too, since the tensor is marked.
                with pytest.raises(IndexError):
                    session.sync()
            elif step == "cancel":
                session.sync()
                x[i] += 1
                session.cancel()
                with suppress(ft.CancelledError):
                    session.sync()
                (found,) = ft.fetch(x)
                assert found[i] - theirs["x"][i] in (0, 1)
                theirs["x"][i] = found[i]
            else:
                for names in (ours, theirs):
                    names |= numbers
                    exec(step, names)
        assert ours["seen"] == theirs["seen"]
        assert_same(ours["x"], theirs["x"])


def test_a_write_that_failed_is_not_remembered(session):
    x = ft.arange(4)
    assert x[0] == 0
    x[0] = x[ft.asarray([9])][0]
    with pytest.raises(IndexError):
        x[1].item()
    assert [int(value) for value in x] == [0, 1, 2, 3]


def test_what_the_server_had_no_room_to_compute_is_forgotten_once_that_is_told(small_session):
    x = ft.arange(4)
    assert x[0] == 0
    ballast = []
    for size in 2 ** np.arange(26, -1, -1):
        ballast.append(ft.zeros(size, ft.uint8))
        try:
            small_session.sync()
        except MemoryError:
            ballast.pop()
    x[0] = x[1] + 5
    with pytest.raises(MemoryError):
        small_session.sync()
    del ballast
    assert [int(value) for value in x] == x.tolist() == [0, 1, 2, 3]


def test_nothing_is_remembered_once_the_session_is_closed(session):
    x = ft.arange(4)
    total = x.sum()
    assert (int(total), int(x[1])) == (6, 1)
    session.close()
    for read in (lambda: int(total), lambda: bool(x[1]), lambda: x[2]):
        with pytest.raises(ft.HandleError):
            read()


@needs_compiled
def test_a_read_of_a_small_tensor_brings_the_scalars_that_are_pending():
    x = ft.arange(5.0)
    total, peak = x.sum(), x.max()
    with waits() as counted:
        assert (x.tolist(), float(total), float(peak)) == ([0, 1, 2, 3, 4], 10, 4)
    assert counted.trips == 1


@needs_compiled
def test_only_so_many_pages_are_kept():
    tensors = [ft.arange(100) for _ in range(limits.MAX_REMEMBERED_PAGES + 1)]
    assert [int(x[1]) for x in tensors] == [1] * len(tensors)
    with waits() as counted:
        assert [int(x[2]) for x in tensors[::-1]] == [2] * len(tensors)
    assert counted.trips == 1


def test_an_element_outlives_its_tensor_without_keeping_it(session):
    x = ft.arange(100_000.0)
    kept, weak = x[5], weakref.ref(x[6])
    others = [x[7] + 1 for _ in range(9)]
    assert weak() is None or weak() == 6
    del x, others
    assert session.stats().live_bytes == 8
    assert kept == 5


def test_a_page_does_not_hide_a_failed_write_beside_it():
    x = ft.arange(100_000.0)
    assert x[0] == 0
    x[90_000] = x[ft.asarray([10**7])].sum()
    with pytest.raises(IndexError):
        float(x[5])


@pytest.mark.parametrize("known", [False, True])
@pytest.mark.parametrize("rest", [(1, ...), (1, None), (slice(None),)])
def test_a_computed_index_gives_a_view_whether_it_is_known_or_not(known, rest):
    x, expected, row = ft.ones((3, 2)), np.ones((3, 2)), ft.arange(3).max()
    assert not known or row == 2
    x[row, *rest][...] = expected[2, *rest][...] = 0
    assert_same(x, expected)


@needs_compiled
@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.prod((3, 2**62, 5)),
        lambda xp: xp.sum([1, np.int64(2)]) * 2 + xp.max([4, -9]),
    ],
)
def test_an_exact_function_of_numbers_needs_no_wait(call):
    with waits() as counted:
        here = (result := call(ft)).numpy()
    assert counted.trips == 0
    assert here.tobytes() == ft.fetch(result)[0].tobytes() == call(np).tobytes()


@pytest.mark.parametrize(
    "call",
    [
        lambda xp: xp.sum([0.1, 0.2]),
        lambda xp: xp.sum([200, 100], dtype="uint8"),
        lambda xp: xp.sum([1, 2], keepdims=True),
    ],
)
def test_any_other_is_left_to_the_server(call):
    with waits() as counted, np.errstate(invalid="ignore"):
        assert_same(call(ft), call(np))
    assert counted.trips == 1


@needs_compiled
def test_the_elements_of_a_small_upload_need_no_wait():
    data = sample((30, 40), "int16")
    with waits() as counted:
        assert [int(value) for value in ft.asarray(data.T)[7]] == data[:, 7].tolist()
    assert counted.trips == 0


@needs_compiled
def test_arithmetic_on_known_values_sends_nothing(session):
    def checksum(data):
        total = 0xFFFF
        for byte in data:
            total = (total >> 1) ^ byte if (total ^ byte) & 1 else total + byte * 3
        return total

    data = sample(500, "uint32")
    x, before = ft.asarray(data), session.stats().ops
    total = checksum(x)
    assert (int(total), session.stats().ops) == (checksum(data), before)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "complex64"])
@pytest.mark.parametrize(
    "use",
    [
        lambda xp, s, y: s * y,
        lambda xp, s, y: xp.where(y > 0, s, s),
        lambda xp, s, y: xp.stack([s, s]),
        lambda xp, s, y: s.reshape(1, 1) + s[...],
        lambda xp, s, y: xp.full(3, s),
        lambda xp, s, y: s.astype("complex128").sum(),
        lambda xp, s, y: xp.multiply(s, s, out=xp.zeros(4, "complex128")),
        lambda xp, s, y: y[y > 0] * s,
    ],
)
def test_a_known_element_is_a_scalar_like_any_other(dtype, use):
    data, y = sample(5, dtype, 3), sample(4, "int16")
    assert_same(use(ft, ft.asarray(data)[2], ft.asarray(y)), use(np, data[2], y))


def test_a_known_element_can_have_a_gradient():
    s = ft.asarray([2.0, 3.0])[1].requires_grad_()
    (s * s + 1).backward()
    assert s.grad == 6


@needs_compiled
def test_conjugate_gradients_wait_once_a_turn():
    a = sample((30, 30), "float64")
    a, r, x, turns = ft.asarray(a @ a.T + np.eye(30)), ft.ones(30), ft.zeros(30), 0
    p, squared = r, r @ r
    with waits() as counted:
        while ft.sqrt(squared) > 1e-9 and float(squared) < 1e9 and ft.isfinite(squared):
            alpha, before, turns = squared / (p @ a @ p), squared, turns + 1
            x, r = x + alpha * p, r - alpha * (a @ p)
            squared = r @ r
            p = r + squared / before * p
    assert counted.trips == turns + 1
    assert_same(a @ x, np.ones(30), 1e-8)
