"""Starts real servers, as a user would. The benchmarks use it too."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import nullcontext
from functools import cached_property
from unittest import mock

import fartensor as ft
from tests.support.homes import home_variables

TOKEN = "test-token"
SERVE = (sys.executable, "-m", "fartensor", "serve")

EAGER = """
from fartensor_backends.cpu import CpuBackend
from fartensor_backends.cpu.engine import costs, folding, fused
CpuBackend.fuse_from, fused.TILE_BYTES, folding._PARTIAL_BYTES = 1, 40, 100
costs.PER_THREAD, fused._BRIEF_SECONDS = 0.01, 0
"""
"""A patch by which small tensors take the paths of large ones."""


def is_inherited(variable):
    """Of the project's variables, only the one that says which way the whole run is made."""
    return variable == "FARTENSOR_COMPILED" or not variable.startswith("FARTENSOR_")


def clean_environment(**more):
    """This process's environment, with nothing that would lead to another server or a GPU."""
    inherited = {k: v for k, v in os.environ.items() if is_inherited(k)}
    return inherited | {"FARTENSOR_BACKENDS": "cpu"} | more


class Server:
    """A `fartensor serve` process on free loopback ports."""

    def __init__(self, *flags, token=TOKEN, env=None, patch=None, home=None):
        """`patch` is Python that the process runs first.

        The store is in memory, unless there is `--data-dir`, or a `home` for the user's folders.
        """
        env = (home_variables(home) if home else {"FARTENSOR_NO_PERSIST": "1"}) | (env or {})
        self.token, self.home = token, home
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._sessions = []
        flags = ["--port", "0", "--http-port", "0", *flags, *(["--token", token] if token else [])]
        self.process = self._start(flags, env, patch)
        self.ready_line = self.process.stdout.readline()
        if not self.ready_line:
            log = self.log()
            self.__exit__()
            raise AssertionError(log)
        _, _, self.url, self.http_url = self.ready_line.split()
        self.address = self.url.partition("://")[2]
        self.port = int(self.address.rpartition(":")[2])

    def _start(self, flags, env, patch):
        patched = (sys.executable, "-c", f"{patch}\nimport fartensor_server.__main__")
        return subprocess.Popen(
            [*(patched if patch else SERVE), *flags],
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=clean_environment(**env),
            text=True,
        )

    @property
    def pin(self):
        """Of the certificate that it made."""
        return re.search(r'/pin=([^"]+)', self.log())[1]

    @cached_property
    def http(self):
        """An HTTP client with the token."""
        import httpx  # Only here, since a machine that runs just the GPU tests may lack it.

        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        client = httpx.Client(base_url=self.http_url, headers=headers, trust_env=False, timeout=60)
        self._sessions.append(client)
        return client

    def connect(self, device=None, token=None, url=None, reconnect=0, by_grpc=False, **options):
        """With `by_grpc`, it is as if from another machine."""
        options |= {"device": device, "reconnect": reconnect, "new": True}
        with mock.patch.dict(os.environ, FARTENSOR_LOCAL_SOCKET="0") if by_grpc else nullcontext():
            self._sessions.append(ft.connect(url or self.url, token or self.token, **options))
        return self._sessions[-1]

    def get(self, path, token=None, method="GET"):
        """The status, JSON body and headers of an HTTP request."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(self.http_url + path, headers=headers, method=method)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, json.loads(response.read() or "null"), response.headers

    def memory_used(self):
        """What the device's account holds. Asking does not disturb any session."""
        return self.get("/v1/devices", self.token)[1]["devices"][0]["memory_used"]

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for session in self._sessions:
            session.close()
        self.process.terminate()
        self.process.communicate(timeout=30)
        self._log.close()


def eventually(condition, seconds=30):
    """Wait for `condition()`. The deadline only ends a test that would hang."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.01)
