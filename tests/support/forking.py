"""Servers that start quickly, for a test that needs dozens: forks of one that has imported all."""

import multiprocessing.connection
import os
import sys

from tests.support.servers import Server, clean_environment


def _serve(flags, env, output, log):
    os.environ.clear()
    os.environ.update(env)
    os.dup2(output.fileno(), 1)
    os.dup2(log.fileno(), 2)
    sys.argv[1:] = flags
    import fartensor_server.__main__  # noqa: F401


class _Forked:
    """As much of `subprocess.Popen` as `Server` uses."""

    def __init__(self, flags, env, log):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["fartensor_server.serve", "fartensor_server.cli", __name__])
        reading, writing = context.Pipe(duplex=False)
        logging = multiprocessing.connection.Connection(os.dup(log.fileno()))
        self._process = context.Process(target=_serve, args=(flags, env, writing, logging))
        with reading, writing, logging:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()))
        self.pid = self._process.pid
        self.kill, self.terminate = self._process.kill, self._process.terminate

    def communicate(self, timeout):
        self._process.join(timeout)
        self.stdout.close()


class ForkedServer(Server):
    def _start(self, flags, env, patch):
        return _Forked(flags, clean_environment(**env), self._log)
