"""The `cpu` device, on NumPy. The modules of kernels enter themselves in the table."""

from fartensor_backends.cpu import creation, linalg, random, reductions, selection, sequences  # noqa: F401
from fartensor_backends.cpu.backend import CpuBackend
from fartensor_backends.interface import Plugin

__all__ = ["CpuBackend", "plugin"]

plugin = Plugin(interface=1, open=lambda options: [CpuBackend(options.threads, options.jit)])
