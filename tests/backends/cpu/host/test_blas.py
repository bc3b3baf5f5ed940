"""BLAS has the threads of `--threads` for large work, on any thread, and one for small work."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import fartensor as ft
from fartensor_backends.cpu.host.blas import Blas
from fartensor_backends.interface import Kernel
from fartensor_protos.ops.linalg import BREAKDOWNS
from tests.support.servers import Server

pytestmark = pytest.mark.skipif(
    not ThreadpoolController().select(user_api="blas"), reason="this BLAS has no setting of threads"
)

# Each kernel logs the count that it finds, and skips its work.
TELLING = """
import sys, threadpoolctl
from fartensor_backends import Kernel
from fartensor_backends.cpu import kernels
prepare = kernels.prepare
def tell(*arrays):
    found = {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}
    print("BLAS threads:", *found, file=sys.stderr, flush=True)
def telling(bound):
    calls_blas = bound.op.name.startswith(("matmul", "linalg."))
    return Kernel(tell) if calls_blas else prepare(bound)
kernels.prepare = telling
"""


@pytest.fixture(scope="module")
def telling_server():
    # The compiled loop would do small products without a kernel that could tell.
    with Server("--threads", "5", env={"FARTENSOR_COMPILED": "0"}, patch=TELLING) as server:
        yield server


def last_count(server):
    return server.log().rpartition("BLAS threads: ")[2].partition("\n")[0]


def count_for(server, work):
    with server.connect() as session:
        kept = work()  # noqa: F841
        session.sync()
    return last_count(server)


@pytest.mark.parametrize("name", ["matmul", *BREAKDOWNS])
def test_a_sessions_large_matrix_gets_the_threads_of_the_flag(name, telling_server):
    function = getattr(ft.linalg, name.removeprefix("linalg."))
    operands = 2 if name in ("matmul", "linalg.solve") else 1
    for side, expected in ((512, "5"), (20, "1")):
        matrices = [np.eye(side)] * operands
        assert count_for(telling_server, lambda: function(*matrices)) == expected  # noqa: B023


@pytest.mark.parametrize(
    "work",
    [
        lambda: ft.linalg.solve(ft.eye(100), ft.ones((100, 5000))),
        lambda: ft.linalg.qr(ft.ones((1500, 20)), mode="complete"),
        lambda: ft.linalg.svd(ft.ones((20, 1500))),
    ],
    ids=["solve", "qr", "svd"],
)
def test_so_does_a_small_matrix_with_a_large_result(work, telling_server):
    assert count_for(telling_server, work) == "5"


def test_so_does_a_request_over_http(telling_server):
    for side, expected in ((512, "5"), (20, "1")):
        with telling_server.connect() as session:
            session.store["a"] = ft.eye(side)
        step = {"args": [{"tensor": "a"}] * 2, "name": "b"}
        telling_server.http.post("/v1/ops/matmul", json=step).raise_for_status()
        assert last_count(telling_server) == expected


def test_work_keeps_its_threads_when_other_work_that_began_earlier_ends():
    libraries = ThreadpoolController().select(user_api="blas")
    first_began, second_began = threading.Event(), threading.Event()
    seen = []

    def look():
        seen.append({library["num_threads"] for library in libraries.info()})

    def first():
        first_began.set()
        assert second_began.wait(30)
        look()

    def second():
        second_began.set()
        earlier.result(30)
        look()
        raise KeyError

    with ThreadPoolExecutor(1) as pool:
        blas = Blas(3)
        earlier = pool.submit(blas.threaded(Kernel(first)).run)
        assert first_began.wait(30)
        with pytest.raises(KeyError):
            blas.threaded(Kernel(second)).run()
        look()
        pool.submit(blas.threaded(Kernel(look)).run).result()
    assert seen == [{3}, {3}, {1}, {3}]
