"""Servers that start quickly, for a test that needs dozens: forks of one that has imported all."""

import multiprocessing.connection
import os
import re
import sys
import tempfile

from tests.support.servers import Server, clean_environment


def _serve(flags, env, patch, output, log):
    os.environ.clear()
    os.environ.update(env)
    os.dup2(output.fileno(), 1)
    os.dup2(log.fileno(), 2)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    sys.argv[1:] = flags
    exec(patch or "", {})
    import fartensor_server.__main__  # noqa: F401


class _Forked:
    """As much of `subprocess.Popen` as `Server` uses."""

    def __init__(self, flags, env, patch, log):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(
            [f"fartensor_server.{x}" for x in ("app.serve", "app.cli", "doors.rest.door")]
            + [__name__]
        )
        reading, writing = context.Pipe(duplex=False)
        logging = multiprocessing.connection.Connection(os.dup(log.fileno()))
        self._process = context.Process(target=_serve, args=(flags, env, patch, writing, logging))
        with reading, writing, logging:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()))
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.poll()

    def communicate(self, timeout):
        self.wait(timeout)
        self.stdout.close()


class ForkedServer(Server):
    """Its `patch` runs after the server's own modules have been imported."""

    def _start(self, flags, env, patch):
        return _Forked(flags, clean_environment(**env), patch, self._log)


def refused(*flags, **env):
    """The exit status and the message of a server that does not start."""
    env = clean_environment(COLUMNS="200", TERMINAL_WIDTH="200", **env)
    with tempfile.TemporaryFile("w+", encoding="utf-8") as log:
        process = _Forked(["--port", "0", "--http-port", "0", *flags], env, None, log)
        if ready := process.stdout.readline():
            process.kill()
        process.communicate(60)
        log.seek(0)
        message = log.read()
    assert not ready
    assert "Traceback" not in message
    return process.poll(), re.sub(r"\x1b\[[\d;]*m", "", message)
