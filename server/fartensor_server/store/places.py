"""Where a server keeps things when it is not told where. Nothing here makes a directory."""

import errno
from collections.abc import Callable
from pathlib import Path

import platformdirs


def data_directory() -> Path:
    """The store's."""
    return _of_the_user(platformdirs.user_data_path)


def state_directory() -> Path:
    """That of credentials, and of the notices of running servers."""
    return _of_the_user(platformdirs.user_state_path)


def _of_the_user(find: Callable[..., Path]) -> Path:
    homeless = OSError(errno.ENOENT, "the server's user has no home directory")
    try:
        path = find("fartensor", appauthor=False)
    except RuntimeError:
        raise homeless from None
    if not path.is_absolute():  # As the older releases of platformdirs report it.
        raise homeless
    return path
