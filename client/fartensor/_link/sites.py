"""Which function the user called, and where, as one integer that the server can hand back.

That function is the subject of any error within it, at once or later on the server, whichever ops
and other functions it is made of. So no code passes a name along, or puts one in a message.
"""

import os
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from itertools import count
from types import CodeType, FrameType
from typing import Any, TypeVar

import fartensor_formats
import fartensor_protos
from fartensor_protos.errors import Error

_Function = TypeVar("_Function", bound=Callable[..., Any])

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_OURS = tuple(
    x + os.sep for x in (_PACKAGE, *fartensor_formats.__path__, *fartensor_protos.__path__)
)
_INSTALLED = frozenset({"site-packages", "dist-packages"})

# A site is a file's number, then a function's, then a line.
_FUNCTION_SHIFT, _FILE_SHIFT = 24, 40
FIRST_FILE = 1 << _FILE_SHIFT

# Each file's number, shifted; 0 for the files of this project and of the standard library.
_bases: dict[str, int] = {}
_numbers = count(1)
_functions: dict[int, int] = {}
"""By the `id` of a public function's code, its number, shifted."""
_function_numbers = count(1)
_names: dict[int, str] = {}


def known_as(name: str) -> Callable[[_Function], _Function]:
    """Mark a function as one that users call. It costs its calls nothing."""

    def mark(function: _Function) -> _Function:
        function.__code__ = _marked(function.__code__, function.__code__.co_filename, name)
        return function

    return mark


@cache  # A closure is marked each time that it is made. This also keeps each `id` taken.
def _marked(code: CodeType, file: str, name: str) -> CodeType:
    own = code.replace()  # Closures that have other names share the original.
    _functions[id(own)] = number_of(name)
    return own


@cache
def number_of(name: str) -> int:
    """A public function's part of a site."""
    number = next(_function_numbers)
    _names[number] = name
    return number << _FUNCTION_SHIFT


def number_for(function: Callable[..., Any]) -> int:
    """Its part of a site, if it has been marked."""
    return _functions.get(id(function.__code__), 0)


def is_known(function: Callable[..., Any]) -> bool:
    return id(function.__code__) in _functions


def current_site() -> int:
    """The innermost frame of other code than ours, and the outermost public function within it."""
    frame: FrameType | None = sys._getframe(1)
    function = 0
    while frame is not None:
        if (site := site_in(frame)) >= FIRST_FILE:
            return site + function
        function = site or function
        frame = frame.f_back
    return function


def site_in(frame: FrameType) -> int:
    """Its file and line; or if the code is ours, its public function, if it is one."""
    code = frame.f_code
    base = _base_of(code.co_filename)
    return base + (frame.f_lineno or 0) if base else _functions.get(id(code), 0)


def function_at(site: int) -> str:
    return _names.get(site % FIRST_FILE >> _FUNCTION_SHIFT, "")


Error.find_subject = lambda: function_at(current_site())


@cache
def _base_of(file: str) -> int:
    skipped = file.startswith(_OURS) or _is_standard(file)
    return _bases.setdefault(file, 0 if skipped else next(_numbers) << _FILE_SHIFT)


def users_site() -> int:
    """Like `current_site`, but slower, and it looks past other libraries too."""
    _, frame = users_frame()
    base = _base_of(frame.f_code.co_filename)
    return base and base + (frame.f_lineno or 0)


def users_frame() -> tuple[int, FrameType]:
    """The innermost frame of the user's own code, and its `stacklevel` from the caller.

    If all the code is installed, the user's is taken to be the first outside this project.
    """
    level, outside = 1, None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not (file := frame.f_code.co_filename).startswith(_OURS):
            if not is_installed(file):
                return level, frame
            outside = outside or (level, frame)
        level, frame = level + 1, frame.f_back
    return outside or (1, sys._getframe(1))


@cache
def is_installed(file: str) -> bool:
    return _is_standard(file) or not _INSTALLED.isdisjoint(file.split(os.sep))


def _is_standard(file: str) -> bool:
    standard = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
    return file.startswith(standard) and _INSTALLED.isdisjoint(file.split(os.sep))


def describe(site: int) -> str | None:
    """`file:line`, if `site` came from `current_site`."""
    for file, base in list(_bases.items()):
        if base and base >> _FILE_SHIFT == site >> _FILE_SHIFT:
            return f"{_shown(file)}:{site % (1 << _FUNCTION_SHIFT)}"
    return None


def _shown(file: str) -> str:
    """A notebook's cell has a made-up file, and its user knows it as `In[7]`."""
    ipython = sys.modules.get("IPython")
    compiler = getattr(ipython and ipython.get_ipython(), "compile", None)
    name_cell = getattr(compiler, "format_code_name", None)
    cell = name_cell and name_cell(file)
    return str(cell[1]) if cell else file
