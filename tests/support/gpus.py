"""Servers whose CuPy is the stand-in in `tests/standin`."""

import shutil
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from tests.support.forking import ForkedServer

STANDIN = Path(__file__).parents[1] / "standin"
GPU_BACKENDS = {"FARTENSOR_BACKENDS": "cuda,cpu"}

FUSING_EVERYTHING = """
from fartensor_backends.cuda import backend, maps
from fartensor_backends.cuda.kernels import products
backend._SMALL = products._CUBLAS_FROM = 0
maps.LARGE = 2
"""
"""A server's `patch`, with which small tensors take every path that large ones do."""


class StandinServer(ForkedServer):
    """It has two GPUs. Files in `control` steer them, as `cupy._hardware` describes."""

    def __init__(self, *flags, cache, patch=None, **variables):
        assert shutil.which("g++"), "the stand-in for a GPU needs g++"
        self._control = tempfile.TemporaryDirectory()
        self.control = Path(self._control.name)
        env = standin_environment(cache, self.control) | variables
        super().__init__(*flags, env=env, patch=patch)

    def kernels_loaded(self):
        """The source of each kernel that has been loaded."""
        libraries = (self.control / "loads").read_text().splitlines()
        return [Path(library).with_suffix(".cu").read_text() for library in libraries]

    @contextmanager
    def counting(self):
        """Afterwards, how often the block made the GPUs launch, wait and so on."""
        counts, log = Counter(), self.control / "counts"
        log.touch()
        yield counts
        counts.update(log.read_text().split())
        log.unlink()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self._control.cleanup()


def standin_environment(cache, control):
    paths = {"PYTHONPATH": STANDIN, "STANDIN_CACHE": cache, "STANDIN_CONTROL": control}
    paths["XDG_CACHE_HOME"] = control
    return GPU_BACKENDS | {name: str(path) for name, path in paths.items()}
