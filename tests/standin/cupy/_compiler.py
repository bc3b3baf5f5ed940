"""Builds a kernel's source for the host, so that undefined behaviour stops the process.

Libraries are kept, beside their source, by its hash in STANDIN_CACHE, which servers may share.
"""

import hashlib
import os
import subprocess
import tempfile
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
_CUDA = (Path(__file__).parent / "cuda_on_host.h").read_text()


def build(source):
    text = f"// {_FLAGS}\n{_CUDA}\n{source}\nEXPORT(kernel)\n"
    folder = Path(os.environ["STANDIN_CACHE"])
    library = folder / f"{hashlib.sha256(text.encode()).hexdigest()}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            built = Path(scratch, "kernel.so")
            command = ["g++", *_FLAGS, "-shared", "-nostdlib", "-fno-use-linker-plugin"]
            command += ["-o", built, "-xc++", "-", "-lm"]
            subprocess.run(command, input=text, text=True, capture_output=True, check=True)
            library.with_suffix(".cu").write_text(source)
            built.replace(library)
    return library
