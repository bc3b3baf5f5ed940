"""Servers that show whether they have used compiled code, which no client can tell."""

import os
import tempfile

from tests.support.forking import ForkedServer

COMPILING = """
from fartensor_backends.cpu.engine import jit
entry, jit.source._STRIP = jit.Compiler.entry, 32
def compiled_at_once(*arguments):
    compiled = entry(*arguments)
    if compiled and not compiled.ready:
        compiled._compile()
    return compiled
jit.Compiler.entry = compiled_at_once
"""
"""A patch by which each program is compiled before its first run."""

_COUNTING = """
from fartensor_backends.cpu.engine.jit import Compiled
tally = open({path!r}, "ab", buffering=0)
bind = Compiled.bind
Compiled.bind = lambda *arguments: tally.write(b".") and bind(*arguments)
"""


class CountingServer(ForkedServer):
    def __init__(self, *flags, patch=""):
        self._tally = tempfile.NamedTemporaryFile()  # noqa: SIM115
        super().__init__(*flags, patch=patch + _COUNTING.format(path=self._tally.name))

    def compiled_uses(self):
        """How often a program has run as compiled code."""
        return os.fstat(self._tally.fileno()).st_size

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self._tally.close()
