"""`--dask local`: a scheduler and workers on this machine, for this server alone.

They are a child process of the server, so that the scheduler takes neither its GIL nor its memory.
The child ends when its standard input does, so it cannot outlive the server.

Dask runs the code of whoever it talks to, and the host's other users can reach loopback. So each
of its ports asks for a certificate, whose key only the server and the child have.
"""

import logging
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress

import dask
import distributed

from fartensor_backends.cluster.connection import Scheduler
from fartensor_backends.cpu.host import capacity

_STOP_SECONDS = 3
_LOOPBACK = "127.0.0.1"


class LocalCluster:
    def __init__(self, workers: int | None) -> None:
        self._workers = workers or capacity.cores()
        self._process: subprocess.Popen[bytes] | None = None
        self._scheduler = Scheduler("")
        self._cleanup = ExitStack()

    def locate(self) -> Scheduler:
        """Its scheduler. If it is not running, it is started."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._scheduler = self._start()
        if not self._scheduler.address:
            raise OSError("the local cluster did not start; the server's log has the details")
        return self._scheduler

    def close(self) -> None:
        self._cleanup.close()

    def _start(self) -> Scheduler:
        # Dask imports from its scratch folder. By default that has a fixed name, which any user
        # of the host could take first.
        scratch = tempfile.mkdtemp(
            prefix="fartensor-dask-", dir=dask.config.get("temporary-directory", None)
        )
        self._cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        security = distributed.Security.temporary()
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self._workers), scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,  # So that Ctrl-C reaches only the server.
        )
        self._cleanup.callback(_stop, process)
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(BrokenPipeError):  # Then it gives no address either.
            pickle.dump(security, process.stdin)
        with process.stdout:
            return Scheduler(process.stdout.readline().decode().strip(), security)


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    process.stdin.close()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()  # Each worker ends with its parent.


def _serve(workers: int, scratch: str) -> None:
    # Dask's HTTP servers cannot be turned off, but they can be left with nothing to serve.
    dask.config.set({f"distributed.{x}.http.routes": [] for x in ("scheduler", "worker")})
    dask.config.set({"distributed.scheduler.worker-ttl": "60s", "temporary-directory": scratch})
    try:
        with distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=max(capacity.cores() // workers, 1),
            memory_limit=capacity.memory() // workers,
            host=_LOOPBACK,
            security=pickle.load(sys.stdin.buffer),
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster:
            print(cluster.scheduler_address, flush=True)
            while os.read(sys.stdin.fileno(), 1024):
                pass
    finally:
        shutil.rmtree(scratch, ignore_errors=True)  # A server that was killed cannot.


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
