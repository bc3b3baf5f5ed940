"""Keeps whatever the tests and benchmarks start away from the user's own store and credentials.

Importing this moves the user's folders, for this process and all that it starts.
"""

import os
import tempfile

# What platformdirs reads on Linux and macOS, and on Windows.
_FOLDERS = {"XDG_DATA_HOME": "data", "XDG_STATE_HOME": "state", "WIN_PD_OVERRIDE_LOCAL_APPDATA": ""}


def home_variables(home):
    """With these, fartensor keeps under `home` all that it would keep in the user's folders."""
    return {name: os.path.join(home, folder) for name, folder in _FOLDERS.items()}


if "TESTS_HOME" not in os.environ:  # Or it is a child, and its parent clears the folder away.
    _home = tempfile.TemporaryDirectory(prefix="fartensor-home-", ignore_cleanup_errors=True)
    os.environ["TESTS_HOME"] = _home.name
HOME = os.environ["TESTS_HOME"]
os.environ.update(home_variables(HOME))
