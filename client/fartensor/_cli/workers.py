"""Carries the redirection of imports into the processes that `multiprocessing` starts afresh."""

import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing import spawn
from typing import NamedTuple

from fartensor._interop.redirection import redirect


class _Redirection(NamedTuple):
    folder: str

    def __reduce__(self) -> tuple[Callable[[str], None], tuple[str]]:
        return redirect_with_workers, (self.folder,)


def redirect_with_workers(folder: str) -> None:
    """A worker unpickles its parent's settings before it imports the script."""
    redirect(folder)
    settings = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**settings(name), "fartensor": _Redirection(folder)}
    if sys.platform != "win32":
        # The fork server gets no such settings, so it must not import the script.
        multiprocessing.set_forkserver_preload([])
