"""Compiles generated kernels with the real NVRTC. Importing this needs CuPy."""

import locale

from fartensor_backends.cuda import compiler


def compile_for(capability, source):
    before = locale.setlocale(locale.LC_ALL)  # Older releases of NVRTC change it.
    try:
        return compiler.compile_for(capability, source)
    finally:
        locale.setlocale(locale.LC_ALL, before)


def compile_together(sources, capability=90, header=""):
    """One module for all: starting NVRTC costs more than a small kernel does."""
    parts = [
        f"namespace n{at} {{ {source.replace('void kernel(', f'void kernel{at}(')} }}"
        for at, source in enumerate(sorted(sources))
    ]
    binary = compile_for(capability, header + "\n".join(parts))
    assert all(b"kernel%d" % at in binary for at in range(len(parts)))
    return binary
