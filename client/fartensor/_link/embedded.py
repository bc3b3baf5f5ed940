"""The embedded server: a private child process, for when no address is given."""

import os
import secrets
import subprocess
import sys
from importlib import import_module

from fartensor_protos import compiled
from fartensor_protos.errors import UnavailableError

_STOP_SECONDS = 10
_NO_OTHER_AUTH = {"FARTENSOR_NO_AUTH": "0"} | {
    f"FARTENSOR_{name}": "" for name in ("TOKEN_FILE", "USERS", "TLS_CERT", "TLS_KEY")
}


class EmbeddedServer:
    """A server on loopback that lives until its standard input closes.

    This process holds the other end of that pipe, and the system closes it however we end.
    """

    def __init__(self) -> None:
        self.token = secrets.token_hex(24)
        # -P: a file in the user's folder must not shadow a module that the server imports.
        command = [sys.executable, "-P", "-m", "fartensor_server", "--embedded"]
        variables = _NO_OTHER_AUTH | compiled.variables_for_child()
        self._process = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", "0", "--http-port", "0"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **variables, "FARTENSOR_TOKEN": self.token},
            # Ctrl-C at the terminal, or a notebook's interrupt, goes to the whole process group.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdout is not None
        try:
            with self._process.stdout as lines:
                import_module("grpc")  # It is needed next, and loads while the server starts.
                ready = next((line for line in lines if line.startswith(b"fartensor ready ")), None)
            if ready is None:
                raise UnavailableError(
                    f"the embedded server exited with status {self._process.wait()} before it was "
                    "ready; it gave the reason on standard error"
                )
        except BaseException:
            self.stop()
            raise
        self.url = ready.split()[2].decode()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def disown(self) -> None:
        """Let go of the pipe. A forked child does this, so as not to keep the server alive."""
        assert self._process.stdin is not None
        self._process.stdin.close()

    def stop(self) -> None:
        self.disown()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
