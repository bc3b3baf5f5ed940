"""Compiles generated kernels with the real NVRTC. Importing this needs CuPy."""

import locale
from functools import reduce
from types import SimpleNamespace

from fartensor_backends.cuda import compiler
from fartensor_backends.cuda.arrays import GpuArray
from fartensor_protos.spec import contiguous


def compile_for(capability, source):
    before = locale.setlocale(locale.LC_ALL)  # Older releases of NVRTC change it.
    try:
        return compiler.compile_for(capability, source)
    finally:
        locale.setlocale(locale.LC_ALL, before)


def compile_together(sources, capability=90):
    """One module for all: starting NVRTC costs more than a small kernel does."""
    names = ("block", "lanes", "ordering", "running", "random_bits", "random_distributions")
    parts = [compiler.headers(*names)]
    for at, source in enumerate(sorted(sources)):
        bare = reduce(lambda text, name: text.replace(compiler.headers(name), ""), names, source)
        parts.append(f"namespace n{at} {{ {bare.replace(' kernel(', f' kernel{at}(')} }}")
    binary = compile_for(capability, "\n".join(parts))
    assert all(b"kernel%d" % at in binary for at in range(len(sources)))
    return binary


class _Pointer(int):
    ptr = 0

    def __add__(self, offset):
        return self


def array(spec):
    return GpuArray(_Pointer(), spec, contiguous(spec).strides)


def recorder(sources):
    """In place of a `Gpu`: it notes the source of each launch."""
    stream = SimpleNamespace(enter=bool, arrivals=None)
    return SimpleNamespace(
        allocate=array, zeros=array, stream=stream, launch=lambda source, *_: sources.add(source)
    )
