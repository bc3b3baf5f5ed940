"""A strict stand-in for the part of CuPy that the CUDA backend uses, with two imaginary GPUs.

A server whose PYTHONPATH starts with this folder runs the backend's own code and its generated
kernels, compiled for the host. The stand-in is as unforgiving as a GPU may be:

- Work runs only when something waits for it, so a missing wait gives a wrong answer.
- Memory is handed out dirty and reused at once, and a write past its end kills the device.
- Host arrays, pageable memory, the default stream and another device's memory are refused.
- Threads that cooperate run in a changing order, and must all come to each barrier.
- Like CuPy, it is silent about singular matrices.
- Like CuPy, it sorts a vector's NaNs by their bits, so that those with a sign come first.

`_hardware` says how a test steers it.
"""

from cupy import cuda, linalg
from cupy._arrays import argsort, ndarray, sort

__version__ = "14.1.0"
__all__ = ["argsort", "cuda", "linalg", "ndarray", "sort"]
