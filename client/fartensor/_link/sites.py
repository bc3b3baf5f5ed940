"""Where in the user's code an op was called, as one integer that the server can hand back."""

import os
import sys
import sysconfig
from functools import cache
from itertools import count
from types import FrameType

import fartensor_formats
import fartensor_protos

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_OURS = (_PACKAGE, *[x.__path__[0] + os.sep for x in (fartensor_formats, fartensor_protos)])
_INSTALLED = frozenset({"site-packages", "dist-packages"})
_LINE_BITS = 24

# Each file's number, shifted clear of the line; 0 for the files of this package.
_bases: dict[str, int] = {}
_numbers = count(1)


def current_site() -> int:
    """The innermost frame outside this package. It is at least three calls above this one."""
    frame: FrameType | None = sys._getframe(3)
    while frame is not None:
        file = frame.f_code.co_filename
        base = _bases.get(file)
        if base is None:
            base = 0 if file.startswith(_PACKAGE) else next(_numbers) << _LINE_BITS
            base = _bases.setdefault(file, base)
        if base:
            return base + (frame.f_lineno or 0)
        frame = frame.f_back
    return 0


def users_site() -> int:
    """Like `current_site`, but slower, and it looks past other libraries too."""
    _, frame = users_frame()
    file = frame.f_code.co_filename
    if file.startswith(_OURS):
        return 0
    base = _bases.get(file) or _bases.setdefault(file, next(_numbers) << _LINE_BITS)
    return base + (frame.f_lineno or 0)


def users_frame() -> tuple[int, FrameType]:
    """The innermost frame of the user's own code, and its `stacklevel` from the caller.

    If all the code is installed, the user's is taken to be the first outside this project.
    """
    level, outside = 1, None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not (file := frame.f_code.co_filename).startswith(_OURS):
            if not _is_installed(file):
                return level, frame
            outside = outside or (level, frame)
        level, frame = level + 1, frame.f_back
    return outside or (1, sys._getframe(1))


@cache
def _is_installed(file: str) -> bool:
    standard = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
    return file.startswith(standard) or not _INSTALLED.isdisjoint(file.split(os.sep))


def describe(site: int) -> str | None:
    """`file:line`, if `site` came from `current_site`."""
    line = site & (1 << _LINE_BITS) - 1
    for file, base in list(_bases.items()):
        if base and base == site - line:
            return f"{_known_as(file)}:{line}"
    return None


def _known_as(file: str) -> str:
    """A notebook's cell has a made-up file, and its user knows it as `In[7]`."""
    ipython = sys.modules.get("IPython")
    compiler = getattr(ipython and ipython.get_ipython(), "compile", None)
    name_cell = getattr(compiler, "format_code_name", None)
    cell = name_cell and name_cell(file)
    return str(cell[1]) if cell else file
