"""The part of `numpy.lib` that numerical code uses."""

from fartensor.lib import stride_tricks

__all__ = ["stride_tricks"]
