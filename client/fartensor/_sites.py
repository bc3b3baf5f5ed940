"""Where in the user's code an op was called, as one integer that the server can hand back."""

import os
import sys
from itertools import count
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep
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
