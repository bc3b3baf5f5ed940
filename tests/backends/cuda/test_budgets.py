"""How often common work launches a kernel or waits for the GPU, and what the libraries may keep."""

from concurrent.futures import ThreadPoolExecutor
from time import sleep

import pytest

import fartensor as ft
from fartensor.nn import functional
from tests.support.oracle import assert_same, sample
from tests.support.replaying import PATIENT


@pytest.fixture(scope="module")
def server(standin):
    with standin(patch=PATIENT) as started:
        yield started
        assert "Traceback" not in started.log()


def counts_of(server, session, function, *operands):
    """Of a second call, with the wait that ends it."""
    for _ in range(2):
        session.sync()
        with server.counting() as counts:
            result = function(*operands)
            session.sync()
        del result
    return counts


WORK = {
    "sum": (ft.sum, 1),
    "sum of columns": (lambda x: x.sum(0), 1),
    "standard deviation": (ft.std, 2),
    "norm": (lambda x: ft.sqrt((x * x).sum(-1) + 1), 1),
    "softmax": (ft.softmax, 3),
    "softmax of all": (lambda x: ft.softmax(x, None), 3),
    "layer norm": (lambda x: functional.layer_norm(x, x.shape[1:], x[0], x[1]), 3),
    "chain": (lambda x: ft.tanh(x * 2 + 1) - x / 3, 1),
    "sort of rows": (lambda x: ft.sort(x[:, :99]), 1),
    "running maximum": (lambda x: ft.maximum.accumulate(x.ravel()), 2),
}


@pytest.mark.parametrize("name", WORK)
def test_launches(server, session, name):
    function, launches = WORK[name]
    for shape in ((4, 5), (2, 17_000)):
        counts = counts_of(server, session, function, ft.ones(shape, "float32"))
        assert 0 < counts["launch"] <= launches
        assert (counts["wait"], counts["library"]) == (1, 0)


def test_indices_are_checked_with_no_wait_of_their_own(server, session):
    x, at = ft.asarray(sample((6, 5), "float32")), ft.arange(6) % 5
    assert counts_of(server, session, ft.take, x, at, 1) == {"launch": 1, "wait": 1}

    def write():
        x[at] = x[at] * 2
        ft.scatter_add(x, at, x[at])

    for work in (
        write,
        lambda: functional.cross_entropy(x, at),
        lambda: functional.embedding(at, x),
        lambda: ft.topk(x, 2),
    ):
        assert counts_of(server, session, work)["wait"] == 1


@pytest.mark.parametrize("dtype", ["float16", ft.bfloat16], ids=str)
def test_halves_go_to_cublas_as_they_are(server, session, dtype):
    w, x = ft.ones((600, 600), dtype), ft.ones((3, 4, 600), dtype)
    for a, b in ((w, w[0]), (w[0], w), (x, w), (x, w.T), (w[:100, 1:], x.mT[:, 1:])):
        counts = counts_of(server, session, ft.matmul, a, b)
        assert (counts["library"], counts["launch"]) == (1, 0)


def test_a_draw_takes_two_launches(server, session):
    rng = ft.random.default_rng(0)
    assert counts_of(server, session, rng.standard_normal, 999) == {"launch": 2, "wait": 1}


def test_a_plan_is_kept_and_a_forward_transform_copies_nothing(server, session):
    x = ft.ones((3, 64), "float32")
    assert counts_of(server, session, ft.fft.rfft, x) == {"library": 1, "wait": 1}


def test_many_sessions_share_a_few_handles(server):
    a = sample((70, 70), float)

    def work(session):
        x = ft.asarray(a, device=session.devices()[0])
        assert_same(ft.linalg.solve(x, x @ x), a, rtol=1e-6)

    with server.counting() as counts, ThreadPoolExecutor(12) as pool:
        list(pool.map(work, [server.connect() for _ in range(12)]))
    assert 0 < counts["cublas"] <= 8
    assert 0 < counts["cusolver"] <= 4


def test_freed_memory_is_kept_over_a_pause_and_for_the_next_session(standin):
    with standin() as server:
        for turn in range(2):
            sleep(2.2 * turn)
            with server.counting() as counts, server.connect() as session:
                assert ft.zeros(8 << 20, bool)[-1:].tolist() == [False]
                session.sync()
        assert not counts["malloc"]


def test_past_its_allowance_a_session_fuses_only_small_programs_that_are_compiled(standin):
    patch = PATIENT + "limits.MAX_SMALL_COMPILES = 0"
    with standin(patch=patch) as server, server.connect() as session:
        for size, launches in ((4, 2), (1 << 20, 1), (4, 1)):
            x = ft.zeros(size, "int8")
            assert counts_of(server, session, lambda x=x: x + x + x)["launch"] == launches
