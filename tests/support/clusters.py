"""Starts a real Dask scheduler and workers on loopback, as an operator would."""

import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.forking import ForkedServer
from tests.support.servers import clean_environment, eventually

# As Dask's nanny sets them for the workers that it starts.
_WORKER_VARIABLES = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_NO_DASHBOARD = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_INLINE = """
from fartensor_protos import limits
limits.MAX_CLUSTER_TASK_BYTES, limits.CLUSTER_DRAW_ELEMENTS = 1 << 16, 64
from tests.support.inline_cluster import install
install()
"""


class Cluster:
    """Its scheduler keeps its address when it is started again. No worker has a nanny."""

    def __init__(self, protocol="tcp", env=None):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.address = f"{protocol}://127.0.0.1:{self._port}"
        self.scheduler, self.workers = None, []
        self._protocol, self._env = protocol, env or {}
        self._folder = tempfile.TemporaryDirectory()

    def start(self, workers=2, *flags, env=None):
        self.scheduler = self._run("scheduler", "--port", str(self._port))
        for _ in range(workers):
            self.add_worker(*flags, env=env)
        return self

    def add_worker(self, *flags, env=None):
        flags = flags or ("--memory-limit", "2GiB")
        own = self.address, "--no-nanny", "--nthreads", "1", "--local-directory", self._folder.name
        self.workers.append(self._run("worker", *own, *flags, env=_WORKER_VARIABLES | (env or {})))

    def kill_worker(self):
        _kill(self.workers.pop(0))

    @contextmanager
    def frozen_worker(self):
        self.workers[0].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.workers[0].send_signal(signal.SIGCONT)

    def serve(self, *flags, **options):
        """A server on this cluster, once it has found all the workers."""
        server = ForkedServer("--dask", self.address, *flags, env=self._env, **options)
        try:
            self.await_workers(server)
        except BaseException:
            server.__exit__()
            raise
        return server

    def await_workers(self, server):
        expected = f" {len(self.workers) or 'no'} worker"
        eventually(lambda: expected in described(server)["description"], seconds=120)

    def stop(self):
        for process in filter(None, [*self.workers, self.scheduler]):
            _kill(process)
        self.scheduler, self.workers = None, []

    def _run(self, role, *flags, env=None):
        module = f"distributed.cli.dask_{role}"
        place = "--host", "127.0.0.1", "--protocol", self._protocol, *_NO_DASHBOARD
        with (Path(self._folder.name) / "log").open("a") as log:
            return subprocess.Popen(
                [sys.executable, "-m", module, *flags, *place],
                env=clean_environment(**self._env | (env or {})),
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        self._folder.cleanup()


def serve_inline(chunk_bytes):
    """A server whose cluster is that of `inline_cluster`."""
    return ForkedServer("--dask", "local", "--dask-chunk", str(chunk_bytes), patch=_INLINE)


def described(server):
    """What the server says of its cluster device."""
    devices = server.get("/v1/devices", server.token)[1]["devices"]
    return next(device for device in devices if device["name"] == "cluster")


def _kill(process):
    process.kill()
    process.wait()
