"""Turns CUDA's errors into the server's."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import cupy

from fartensor_protos.errors import InternalError

_P = ParamSpec("_P")
_R = TypeVar("_R")

_OUT_OF_MEMORY = 2  # Both as a cudaError_t and as a CUresult.

CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)


def translating(function: Callable[_P, _R]) -> Callable[_P, _R]:
    @wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except CUDA_ERRORS as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError from None
            raise InternalError(f"the GPU reported {error}") from None
        except RuntimeError as error:
            if "_ALLOC_FAILED" in str(error):  # From cuBLAS, cuSOLVER or cuFFT.
                raise MemoryError from None
            raise

    return call
