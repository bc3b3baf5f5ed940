"""`--dask local`: a scheduler and workers on this machine, on loopback.

They are a child process of the server, so that the scheduler takes neither its GIL nor its memory.
The child ends when its standard input does, so it cannot outlive the server.
"""

import subprocess
import sys

from fartensor_backends.cpu import host

_STOP_SECONDS = 3
_LOOPBACK = "127.0.0.1"


class LocalCluster:
    def __init__(self, workers: int | None) -> None:
        self._workers = workers or host.cores()
        self._process: subprocess.Popen[str] | None = None
        self._address = ""

    def address(self) -> str:
        """That of its scheduler. If it is not running, it is started."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self._workers)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                start_new_session=True,  # So that Ctrl-C reaches only the server.
            )
            assert process.stdout is not None
            with process.stdout:
                self._address = process.stdout.readline().strip()
        if not self._address:
            raise OSError("the local cluster did not start; the server's log has the details")
        return self._address

    def close(self) -> None:
        if self._process is not None:
            try:
                self._process.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()  # Each worker ends with its parent.


def _serve(workers: int) -> None:
    import logging
    import os

    import dask
    import distributed

    # Dask's HTTP servers cannot be turned off, but they can be left with nothing to serve.
    dask.config.set({f"distributed.{x}.http.routes": [] for x in ("scheduler", "worker")})
    dask.config.set({"distributed.scheduler.worker-ttl": "60s"})
    with distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=max(host.cores() // workers, 1),
        memory_limit=host.memory() // workers,
        host=_LOOPBACK,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        print(cluster.scheduler_address, flush=True)
        while os.read(sys.stdin.fileno(), 1024):
            pass


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
