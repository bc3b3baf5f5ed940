"""The cluster device on a real scheduler and workers."""

import io
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import distributed
import numpy as np
import pytest
from sklearn.datasets import load_digits

import fartensor as ft
from examples.digits import pca
from fartensor_protos.limits import MAX_CLUSTER_LINEAGE, MIB
from tests.support.clusters import described
from tests.support.forking import refused
from tests.support.manual import ROOT, examples_in, run_examples
from tests.support.oracle import ALL_DTYPES, assert_same, sample
from tests.support.servers import eventually

SHAPE = (8192, 64)
"""Four chunks."""


@pytest.fixture
def dask(cluster):
    """A client of the scheduler, with which to look."""
    with distributed.Client(cluster.address, set_as_default=False) as client:
        yield client


def held(dask):
    """The bytes that each worker holds."""
    return list(dask.run(lambda dask_worker: dask_worker.state.nbytes).values())


def tasks(dask):
    return dask.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def tasks_run(dask):
    return sum(dask.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_the_demos_pca_gives_the_answer_of_the_cpu(cluster_session):
    images = np.tile(load_digits().data, (2, 1))
    points, kept = pca(ft, ft.asarray(images), 20)
    expected_points, expected_kept = pca(ft, ft.asarray(images, device="cpu"), 20)
    assert (str(points.device), str(expected_points.device)) == ("cluster", "cpu")
    assert kept.item() == pytest.approx(expected_kept.item(), rel=1e-12)
    np.testing.assert_allclose(points.numpy(), expected_points.numpy(), atol=1e-8)


def test_the_manuals_example(cluster_server, tmp_path):
    page = ROOT / "docs/cluster.md"
    assert examples_in(page)
    run_examples(page, examples_in(page), cluster_server, tmp_path)


def test_every_dtype_goes_there_and_back(cluster_session):
    arrays = [sample((3, 50_000), dtype) for dtype in ALL_DTYPES]
    tensors = [ft.asarray(x)[::-1, 1:] for x in arrays]
    for tensor, x in zip(tensors, arrays, strict=True):
        assert_same(tensor.to("cpu"), x[::-1, 1:])


def test_writes_reach_the_base_and_gradients_flow(cluster_session):
    array, weights = sample(SHAPE, "float64"), sample((64, 3), "float64", 1)
    x, w = ft.asarray(array), ft.asarray(weights).requires_grad_()
    for y in (x, array):
        y[1000:7000] += 1
        y.T[::-7] *= y[5, :10, None]
        y[y > 20] = 0
    rows = [8000, 3, 4100, 3]
    (ft.concat([x, x[rows]]) @ w).var(axis=0).sum().backward()
    assert_same(x, array)
    covariance = np.cov(np.concat([array, array[rows]]).T, ddof=0)
    assert_same(w.grad, 2 * covariance @ weights, rtol=1e-9)


def test_a_zero_in_one_chunk_outweighs_an_overflow_in_the_others(cluster_session):
    x = ft.full(1 << 20, 10.0)
    x[0] = 0
    assert x.prod().item() == 0
    assert not x.cumprod().any()


def test_a_running_sum_overflows_in_a_chunk_only_if_numpys_does(cluster_session):
    x = np.ones(1 << 19)
    x[[0, 200_000, 200_001, 400_000]] = -1e308, 1e308, 1e308, 1e308
    with np.errstate(over="ignore"):
        assert_same(ft.cumsum(x), x.cumsum())


def test_a_tensor_larger_than_the_servers_memory_lives_on_the_workers(cluster_server, dask):
    eventually(lambda: not any(held(dask)))
    with cluster_server.connect("cluster") as session:
        x = ft.random.default_rng(0).normal(5, 3, (3 << 15, 64))
        z = (x - x.mean(axis=0)) / x.std(axis=0)
        assert np.allclose(ft.fetch(z.mean(), (z * z).mean()), [0, 1])
        assert session.stats().live_bytes == described(cluster_server)["memory_used"] == 96 * MIB
        assert sum(held(dask)) >= 96 * MIB
        assert min(held(dask)) >= MIB  # How evenly they share it is up to the scheduler.
        with pytest.raises(ft.OutOfMemoryError, match="limit of 16 MiB"):
            x.to("cpu").numpy()
        x.free()
        session.sync()
        eventually(lambda: sum(held(dask)) < 49 * MIB)
    eventually(lambda: not any(held(dask)))
    assert not tasks(dask)


def test_a_formula_is_one_task_for_each_chunk(cluster_session, dask):
    x = ft.ones(SHAPE)
    cluster_session.sync()
    counts = []
    for _ in range(5):  # A pause in the client can cut a formula in two.
        before = tasks_run(dask)
        y = ft.tanh(x * 2 + 1) * x - 3
        cluster_session.sync()
        counts.append(tasks_run(dask) - before)
    assert min(counts) == 4
    assert_same(y, np.full(SHAPE, np.tanh(3) - 3), rtol=1e-15)


def test_the_scheduler_forgets_the_past_of_a_loop(cluster_session, dask):
    x, turns = ft.zeros(3), MAX_CLUSTER_LINEAGE + 20
    for _ in range(turns):
        x[1:] += x[:1] + 1
        cluster_session.sync()
    assert x.tolist() == [0, turns, turns]
    assert tasks(dask) <= 21


def test_a_thousand_updates_in_place(cluster_session):
    array = np.zeros(SHAPE, "int32")
    x = ft.asarray(array)
    for turn in range(1024):
        for y in (x, array):
            y[turn * 8] += turn
    assert_same(x, array)


def test_the_store_lists_and_http(cluster_server, cluster_session):
    array = sample(SHAPE, "float32")
    cluster_session.store["a"] = ft.TensorList.split(ft.asarray(array), [5000, 3192]).concat()
    step = {"args": [{"tensor": "a"}, 2], "name": "b"}
    assert cluster_server.http.post("/v1/ops/multiply", json=step).json()["device"] == "cluster"
    data = cluster_server.http.get("/v1/tensors/b/data?format=npy&slice=::-1").content
    assert np.array_equal(np.load(io.BytesIO(data)), array[::-1] * 2)
    cluster_server.http.put("/v1/tensors/a?device=cluster", content=data).raise_for_status()
    assert_same(cluster_session.store.pop("a"), array[::-1] * 2)
    del cluster_session.store["b"]


def test_a_cancel_ends_a_wait_and_a_close_does_not_wait(cluster, cluster_server, dask):
    eventually(lambda: not tasks(dask))
    with cluster_server.connect("cluster") as session, ThreadPoolExecutor() as pool:
        with cluster.frozen_worker():
            x = ft.ones(SHAPE)
            reading = pool.submit(x.numpy)
            eventually(lambda: tasks(dask))
            session.cancel()
            assert isinstance(reading.exception(), ft.CancelledError)
            assert ft.ones(2, device="cpu").tolist() == [1, 1]
        assert x.sum().item() == x.size
        with cluster.frozen_worker():
            x += 1
            eventually(lambda: any(dask.processing().values()))
            session.close()
            eventually(lambda: not tasks(dask))


def test_a_worker_is_killed_in_mid_computation(cluster, cluster_server, cluster_session, dask):
    array = sample(SHAPE, "float64")
    uploaded = cluster_session.store["kept"] = ft.asarray(array)
    made = ft.linspace(0, 1, 1 << 21)
    cluster_session.sync()
    cluster.workers[0].send_signal(signal.SIGSTOP)  # So that its share is sure to be unfinished.
    total, doubled = ft.sqrt(made).sum(), uploaded * 2
    eventually(lambda: any(dask.processing().values()))
    cluster.kill_worker()
    try:
        assert total.item() == pytest.approx(np.sqrt(np.linspace(0, 1, 1 << 21)).sum(), rel=1e-12)
        for lost in (doubled, uploaded):
            with pytest.raises(ft.UnavailableError, match="lost with a worker"):
                lost.numpy()
        spoiled, sound = uploaded + 1, ft.ones(SHAPE) + 1
        with pytest.raises(ft.UnavailableError, match=r"add: .*lost with a worker"):
            spoiled.numpy()
        assert_same(sound, np.full(SHAPE, 2.0))
        assert_same(cluster_session.store.pop("kept"), array)
        uploaded[...] = 7
        assert uploaded.mean().item() == 7
    finally:
        cluster.add_worker()
        cluster.await_workers(cluster_server)


def test_the_scheduler_goes_away_and_comes_back(cluster, cluster_server, cluster_session):
    old = ft.arange(5)
    cluster_session.sync()
    cluster.stop()
    try:
        with pytest.raises(ft.UnavailableError, match="scheduler"):
            (old + 1).numpy()
        assert ft.ones(2, device="cpu").tolist() == [1, 1]
        assert cluster_server.get("/healthz")[0] == 200
        cluster.await_workers(cluster_server)
    finally:
        cluster.start()
        cluster.await_workers(cluster_server)
    assert ft.arange(3).tolist() == [0, 1, 2]
    with pytest.raises(ft.UnavailableError, match="lost when the connection"):
        old.numpy()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dask", "local:0"], "is not local, local:WORKERS or an address"),
        (["--dask-chunk", "1MiB"], "--dask-chunk needs --dask"),
    ],
)
def test_bad_flags_are_refused(flags, message):
    status, said = refused(*flags)
    assert status
    assert message in said


def test_dask_is_loaded_only_when_it_is_asked_for():
    script = """
import sys, fartensor, fartensor_server.app.serve
from fartensor_backends import Options, registry
print(registry.open_backends(Options(), ["cluster"], len).missing["cluster"])
assert not {"dask", "distributed"} & set(sys.modules)
"""
    said = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "started without --dask" in said
