"""Builds the server's compiled modules with the sanitizers, from copies of their sources."""

import hashlib
import os
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import Cython
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "fuzz"

_ROOTS = [ROOT / name for name in ("server", "backends", "protos")]
_NATIVE = ROOT / "backends/fartensor_backends/cpu/native"
_GUARDS = ROOT / "fuzz/guards.c"

# The directives are those of setup.py.
_CYTHON = [sys.executable, "-m", "cython", "-3", "--line-directives", "--no-c-in-traceback"]
_CYTHON += ["-X", "boundscheck=False,cdivision=True,infer_types=True,wraparound=False"]
_CYTHON += [f"-I{root}" for root in _ROOTS]
_CLANG = ["clang", "-c", "-fPIC", "-O1", "-gline-tables-only", "-gdwarf-4", "-w", "-DNDEBUG"]
_CLANG += ["-fno-omit-frame-pointer", "-fno-strict-aliasing"]
_CLANG += ["-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION"]
_CLANG += [f"-I{x}" for x in (sysconfig.get_path("include"), np.get_include(), _NATIVE)]
_SANITIZERS = ["-fsanitize=address,undefined,fuzzer-no-link", "-fno-sanitize-recover=all"]
# CPython calls functions through pointers of other types.
_SANITIZERS += ["-fno-sanitize=function"]


class Edit(NamedTuple):
    """A change to the copy of a source. It keeps the numbers of the lines."""

    file: str
    old: str
    new: str


# These allocations are larger than their contents, so ASan has to be told where those end.
_FENCES = [
    Edit(
        "slots.pyx",
        "lay_out(&slot.whole, data, dtype)",
        "lay_out(&slot.whole, data, dtype); fence(slot.block if slot.block else <void*>slot.cell, "
        "nbytes + slack if slot.block else sizeof(slot.cell), data, nbytes)",
    ),
    Edit(
        "script.pyx",
        "unpack(packed, len(packed), script.words)",
        "unpack(packed, len(packed), script.words); fence(script.words, 8 * len(packed), "
        "script.words, 8 * (script.end - script.words) if script.end else 0)",
    ),
]
_FENCE = """
cdef extern from "fence.h" nogil:
    void fence(const void* block, size_t capacity, const void* data, size_t nbytes)
"""

BUGS = {
    "view-past-end": Edit("slots.pyx", "high > nbytes:", "high > nbytes + itemsize:"),
    "block-too-short": Edit(
        "slots.pyx",
        "cdef int64_t nbytes = size * itemsize_of(dtype)",
        "cdef int64_t nbytes = (size - (size > 1024)) * itemsize_of(dtype)",
    ),
    "freed-too-soon": Edit("sieve.pyx", "if slot.block and not strips.", "if False and strips."),
    "words-past-end": Edit("script.pyx", "if at + 2 > end:", "if at + 1 > end:"),
    "count-trusted": Edit("selection.pyx", "word and found + WORD <= room", "word"),
    "overlap-ignored": Edit("sieve.pyx", "collides |= ", "collides &= "),
}
"""To show that the fuzzer can fail."""


def build(bug: str | None = None) -> Path:
    """The folder of the modules, each named in full. Only what has changed is built again."""
    if not shutil.which("clang"):
        sys.exit("the fuzzer needs clang; on Debian: apt-get install --no-install-recommends clang")
    folder = FOLDER / (bug or "modules")
    if bug and (FOLDER / "modules").exists():
        shutil.copytree(FOLDER / "modules", folder, dirs_exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    sources = {path: path.read_text() for root in _ROOTS for path in sorted(root.rglob("*.pyx"))}
    for edit in _FENCES + ([BUGS[bug]] if bug else []):
        (path,) = [path for path in sources if path.name == edit.file]
        if sources[path].count(edit.old) != 1:
            sys.exit(f"{path} no longer has {edit.old!r} once; update {__file__}")
        sources[path] = sources[path].replace(edit.old, edit.new) + _FENCE * (edit in _FENCES)
    headers = [x for root in (*_ROOTS, ROOT / "fuzz") for x in root.rglob("*.[ph]*")]
    shared = [x.read_text() for x in sorted(headers) if x.suffix in (".pxd", ".h")]
    shared += *_CYTHON, *_CLANG, *_SANITIZERS, Cython.__version__, np.__version__
    sources[_GUARDS] = _GUARDS.read_text()

    def make(path: Path) -> None:
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts[1:])
        digest = hashlib.sha256(repr((sources[path], shared)).encode()).hexdigest()
        stamp = folder / f"{name}.digest"
        if not stamp.exists() or stamp.read_text() != digest:
            stamp.unlink(missing_ok=True)
            _compile(path, sources[path], name, folder)
            stamp.write_text(digest)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(make, sorted(sources, key=lambda path: -len(sources[path]))))
    return folder


def _compile(path: Path, text: str, name: str, folder: Path) -> None:
    copy, flags = folder / path.name, []
    copy.write_text(text)
    if path.suffix == ".pyx":
        subprocess.run([*_CYTHON, "--module-name", name, copy.name], cwd=folder, check=True)
        flags = [*_SANITIZERS, f"-I{_GUARDS.parent}"]
    compiled = copy.with_suffix(".o")
    subprocess.run([*_CLANG, *flags, copy.with_suffix(".c"), "-o", compiled], check=True)
    # Linked apart, or clang would want its own runtime, which is another package. atheris has one.
    subprocess.run(["clang", "-shared", compiled, "-o", folder / f"{name}.so"], check=True)
