"""Builds a kernel's source for the host, so that undefined behaviour stops the process.

Libraries are kept, beside their source, by its hash in STANDIN_CACHE, which servers may share.
"""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_FLAGS = [
    "-std=c++17",
    "-pipe",
    "-fPIC",
    "-fno-exceptions",
    "-fno-asynchronous-unwind-tables",
    "-ffp-contract=off",
    "-fsanitize=alignment,bool,shift,signed-integer-overflow,integer-divide-by-zero",
    "-fsanitize=float-cast-overflow",
    "-fsanitize-undefined-trap-on-error",
]
_FOLDER = Path(__file__).parent
_CUDA = "".join((_FOLDER / name).read_text() for name in ("threads.h", "cuda_on_host.h"))


@cache
def threads():
    """The library that runs kernels, and that they are linked to when they are loaded."""
    source = _FOLDER / "threads.cc"
    path = _place(_CUDA + source.read_text(), ".so")
    if not path.exists():
        _compile(path, "-shared", "-O2", "-fcf-protection=none", source)
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_bool
    return library


def build(source):
    # What comes before this line is the same for every kernel, so it is parsed only once.
    common, _, own = source.rpartition("#line 1\n")
    header = _place(_CUDA + common, ".h")
    if not header.exists():
        _write(header, _CUDA + common)
        _compile(header.with_suffix(".h.gch"), "-xc++-header", header)
    text = f"{own}\nEXPORT(kernel)\n"
    library = _place(header.name + text, ".so")
    if not library.exists():
        _write(library.with_suffix(".cu"), source)
        linking = "-shared", "-nostdlib", "-fno-use-linker-plugin"
        _compile(library, *linking, "-include", header, "-xc++", "-", "-lm", text=text)
    return library


def _place(text, suffix):
    digest = hashlib.sha256(f"{_FLAGS}{text}".encode()).hexdigest()
    return Path(os.environ["STANDIN_CACHE"], digest + suffix)


def _compile(target, *arguments, text=""):
    with _drafting(target) as draft:
        command = ["g++", *_FLAGS, "-o", draft, *arguments]
        subprocess.run(command, input=text, text=True, capture_output=True, check=True)


def _write(target, text):
    with _drafting(target) as draft:
        draft.write_text(text)


@contextmanager
def _drafting(target):
    """Another server sees all of the file or none."""
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        yield Path(scratch, target.name)
        Path(scratch, target.name).replace(target)
