"""Makes this process what `python script.py` or `python -m module` would have been."""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType

_NO_SUCH_FILE = 2


class Program:
    """What Python's command line would name."""

    def __init__(self, name: str, args: list[str], is_module: bool) -> None:
        self._name, self._args, self._is_module = name, args, is_module
        self._path = os.path.join(os.getcwd(), name)
        self._source: bytes | None = None
        if is_module:
            self.folder = os.getcwd()
        elif pkgutil.get_importer(self._path):  # A folder or a zip file, with a `__main__.py`.
            self.folder = self._path
        else:
            self.folder = os.path.dirname(os.path.realpath(name))
            try:
                self._source = Path(name).read_bytes()
            except OSError as error:
                print(f"fartensor run: cannot open {name!r}: {error.strerror}", file=sys.stderr)
                sys.exit(_NO_SUCH_FILE)

    def run(self) -> None:
        """It stays `__main__` afterwards, for its threads and exit handlers."""
        main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        sys.argv[:] = ["-m" if self._is_module else self._name, *self._args]
        if not sys.flags.safe_path:
            sys.path[0] = self.folder
        elif self.folder == self._path:
            sys.path.insert(0, self.folder)
        try:
            if self._source is None:
                # Python calls this itself. The public functions put the old `__main__` back.
                start = vars(runpy)["_run_module_as_main"]
                start(self._name if self._is_module else "__main__", self._is_module)
            else:
                loader = SourceFileLoader("__main__", self._path)
                vars(main).update(__file__=self._path, __cached__=None, __loader__=loader)
                exec(compile(self._source, self._path, "exec", dont_inherit=True), vars(main))
        except BaseException as error:
            _show_only(error.__traceback__ and error.__traceback__.tb_next)
            raise


def _show_only(frames: TracebackType | None) -> None:
    """The error is left to end the process, so that Python chooses the exit status."""
    hook = sys.excepthook
    sys.excepthook = lambda kind, error, _: hook(kind, error.with_traceback(frames), frames)
