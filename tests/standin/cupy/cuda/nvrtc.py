"""NVRTC's part is played by the host's C++ compiler. A "cubin" is a shared library's path."""

import subprocess
import types

from cupy import _compiler
from cupy._hardware import note


class NVRTCError(RuntimeError):
    pass


def getVersion():
    return (0, 0)


def getSupportedArchs():
    return (80, 90)


def createProgram(src, name, headers, include_names):
    return types.SimpleNamespace(source=src, log="")


def compileProgram(prog, options):
    assert {"--fmad=false", "--ftz=false"} <= set(options), "the host's arithmetic would differ"
    note("compile")
    try:
        prog.library = _compiler.build(prog.source)
    except subprocess.CalledProcessError as error:
        prog.log = error.stderr
        raise NVRTCError from None


def getCUBIN(prog):
    return bytes(prog.library)


def getProgramLog(prog):
    return prog.log


def destroyProgram(prog):
    del prog.source
