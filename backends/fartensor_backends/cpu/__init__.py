"""The `cpu` device, on NumPy. `backend` stands on `engine`, and that on `kernels` and `host`."""

from fartensor_backends.cpu.backend import CpuBackend
from fartensor_backends.interface import Plugin

__all__ = ["CpuBackend", "plugin"]

plugin = Plugin(interface=1, open=lambda options: [CpuBackend(options.threads, options.jit)])
