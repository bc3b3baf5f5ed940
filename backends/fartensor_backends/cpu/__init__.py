"""The `cpu` device, on NumPy."""

from fartensor_backends.cpu.backend import CpuBackend

__all__ = ["CpuBackend"]
