"""The ways of setting a cluster up, and of its going wrong, that each need one of their own."""

import re
import signal
import sys

import distributed
import numpy as np
import psutil
import pytest
import trustme
import yaml
from distributed.cli import dask_scheduler, dask_worker

import fartensor as ft
from fartensor_protos.limits import CLUSTER_PARCEL_BYTES, MIB
from tests.support.clusters import Cluster, described
from tests.support.gpus import standin_environment
from tests.support.manual import ROOT
from tests.support.oracle import assert_same, sample
from tests.support.servers import Server, eventually
from tests.support.team import Team

IMPATIENT = "from fartensor_protos import limits; limits.MAX_DASK_SILENCE_SECONDS = 2"


def works():
    try:
        return ft.arange(4).sum().item() == 6
    except ft.UnavailableError:
        return False


def running(processes):
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if runs(process)]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda x: x.name)
def test_a_local_cluster_is_on_loopback_and_ends_with_its_server(ending):
    with Server("--dask", "local:2") as server:
        with server.connect("cluster"):
            assert works()
        assert "2 workers" in described(server)["description"]
        children = psutil.Process(server.process.pid).children(recursive=True)
        sockets = [x for child in children for x in child.net_connections() if x.status == "LISTEN"]
        assert {x.laddr.ip for x in sockets} == {"127.0.0.1"}
        server.process.send_signal(ending)
        eventually(lambda: not running(children))
        assert "Traceback" not in server.log()


def test_a_local_cluster_that_dies_is_started_again():
    with Server("--dask", "local:1") as server, server.connect("cluster"):
        old = ft.ones(3)
        assert old.sum().item() == 3
        (child,) = psutil.Process(server.process.pid).children()
        workers = child.children(recursive=True)
        child.kill()
        with pytest.raises(ft.UnavailableError, match="scheduler"):
            (old + 1).numpy()
        eventually(works, seconds=120)
        eventually(lambda: not running(workers))


def test_the_server_starts_before_its_cluster():
    with Cluster() as cluster, cluster.serve() as server, server.connect("cluster"):
        with pytest.raises(ft.UnavailableError, match="cannot reach the cluster's scheduler"):
            ft.ones(3).numpy()
        cluster.start(workers=0)
        eventually(lambda: "has no workers" in server.log())
        with pytest.raises(ft.UnavailableError, match="has no workers"):
            ft.asarray(np.ones(1 << 20))
        cluster.add_worker("--memory-limit", "1000MiB")
        eventually(works)
        eventually(lambda: described(server)["memory_limit"] == 800 << 20)


def test_no_read_waits_for_ever_on_a_cluster_that_has_stopped():
    with Cluster() as cluster, cluster.start(1).serve(patch=IMPATIENT) as server:
        server.connect("cluster")
        x = ft.arange(3)
        assert x.tolist() == [0, 1, 2]
        cluster.scheduler.send_signal(signal.SIGSTOP)
        with pytest.raises(ft.UnavailableError, match="has not answered for 2 s"):
            (x + 1).numpy()
        cluster.scheduler.send_signal(signal.SIGCONT)
        eventually(works)
        cluster.kill_worker()
        with pytest.raises(ft.UnavailableError, match="has no workers"):
            (x + 1).numpy()
        cluster.add_worker()
        eventually(works)
        assert x.tolist() == [0, 1, 2]


def test_an_upload_with_a_gap_in_it_is_an_error():
    with Cluster() as cluster, cluster.start(1).serve(patch=IMPATIENT) as server:
        session, parcel = server.connect("cluster"), b"1" * CLUSTER_PARCEL_BYTES
        x = ft.zeros(2 * len(parcel), "uint8")
        session.sync()

        def send(start):
            for at in range(0, len(parcel), MIB):
                session._link.put_data(x._storage.handle, start + at, parcel[at : at + MIB])

        cluster.scheduler.send_signal(signal.SIGSTOP)
        send(0)
        eventually(lambda: "has not answered" in server.log())
        assert ft.ones(1, device="cpu").tolist() == [1]
        cluster.scheduler.send_signal(signal.SIGCONT)
        eventually(lambda: server.log().endswith("the cluster is ready\n"))
        send(len(parcel))
        with pytest.raises(ft.UnavailableError, match="has not answered"):
            x.numpy()


def test_a_read_from_a_frozen_worker_ends_when_the_scheduler_gives_it_up():
    env = {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "5s"}
    with Cluster(env=env) as cluster, cluster.start().serve("--dask-chunk", "1MiB") as server:
        session = server.connect("cluster")
        x = ft.arange(1 << 19)
        session.sync()
        with cluster.frozen_worker():
            assert_same(x, np.arange(1 << 19))


def test_a_worker_without_fartensor_is_named_as_the_cause(tmp_path):
    (tmp_path / "fartensor_backends.py").write_text("raise ImportError('it is not installed')")
    with Cluster() as cluster:
        cluster.start(1, env={"PYTHONPATH": str(tmp_path)})
        with Server("--dask", cluster.address) as server, server.connect("cluster"):
            eventually(lambda: "cannot run" in server.log())
            with pytest.raises(ft.UnavailableError, match=r"worker cannot run .* not installed"):
                ft.ones(3).numpy()


def test_dasks_tls_settings_pass_through(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "own")
    prefix = "DASK_DISTRIBUTED__COMM__"
    env = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(tmp_path / "ca.pem")}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        env[f"{prefix}TLS__{role}__CERT"] = str(tmp_path / "own")
    with Cluster("tls", env) as cluster, cluster.start(1).serve() as server:
        server.connect("cluster")
        x = sample(1 << 18, "float64")
        assert_same(ft.asarray(x) * 2, x * 2)


def test_a_quota_counts_cluster_bytes(cluster, tmp_path):
    with Team(tmp_path, "--dask", cluster.address, ann=["--memory", "1MiB"]) as server:
        server.connect("cluster", server.tokens["ann"])
        eventually(works)
        kept = ft.ones(100_000)
        with pytest.raises(ft.OutOfMemoryError, match="ann on cluster"):
            (kept + 1).numpy()


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for CuPy needs Linux")
def test_gpu_workers_keep_their_chunks_on_the_stand_in_for_a_gpu(request, tmp_path):
    env = standin_environment(request.config.cache.mkdir("standin"), tmp_path)
    with Cluster() as cluster:
        cluster.start(2, "--resources", "GPU=1", env=env)
        with (
            cluster.serve("--dask-chunk", "128KiB") as server,
            server.connect("cluster") as session,
        ):
            assert "CuPy" in described(server)["description"]
            array = sample((2048, 32), "float64")
            x = ft.asarray(array)
            for y in (x, array):
                y[100:1900] += y[::-1][100:1900] * 2 + 1
                y[[5, 2000]] = 3
            assert_same(x[[2047, 0, 900]], array[[2047, 0, 900]])
            assert_same(x.T @ x, array.T @ array, rtol=1e-10)
            assert_same(x.std(axis=0), array.std(axis=0), rtol=1e-10)
            assert_same(ft.linalg.svdvals(x), np.linalg.svdvals(array), rtol=1e-10)
            assert abs(ft.random.default_rng(0).random((1 << 20) + 1).mean().item() - 0.5) < 0.01
            total = ft.zeros((2,) * 10)  # With so many axes, the program is too large for a kernel.
            for turn in range(64):
                total = total + turn
            assert_same(total, np.full(total.shape, sum(range(64)), float))
            session.sync()
            with distributed.Client(cluster.address, set_as_default=False) as dask:
                kinds = dask.run(
                    lambda dask_worker: {type(x).__name__ for x in dask_worker.data.values()}
                )
            assert all("OnGpu" in found for found in kinds.values())


@pytest.mark.parametrize(
    "command", [dask_scheduler.main, dask_worker.main], ids=["scheduler", "worker"]
)
def test_dask_takes_the_commands_of_the_compose_profile(command):
    service = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"][command.name]
    words = service["command"].split() if command.name == "worker" else service["command"]
    name, *flags = [re.sub(r"\$\{\w+:-(.*)}", r"\1", word) for word in words]
    parsed = command.make_context(name, flags).params
    assert (name, parsed["dashboard"], parsed["preload_argv"]) == (command.name, False, ())
    assert service["networks"] == ["dask"]
    assert "ports" not in service
