"""What only NumPy itself can do: text files, callbacks and small tables.

Each of these runs on the client. Tensors are downloaded for it, and its arrays are uploaded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

import numpy as np

from fartensor._core import hooks, recorder, transfer, views
from fartensor._core.tensor import Operand, Tensor, is_scalar
from fartensor_protos.dtypes import DTYPES

__all__ = [
    "array2string", "array_repr", "array_str", "bartlett", "blackman", "frombuffer", "fromfile",
    "fromstring", "genfromtxt", "hamming", "hanning", "kaiser", "loadtxt", "ndenumerate", "roots",
    "savetxt", "vectorize",
]  # fmt: skip


def downloaded(x: Any) -> Any:
    """`x`, with any tensor in it replaced by its values."""
    if type(x) in (tuple, list):
        return type(x)(map(downloaded, x))
    if type(x) is dict:
        return {key: downloaded(value) for key, value in x.items()}
    if isinstance(x, Tensor):
        return transfer.to_host(x)[()] if is_scalar(x) else transfer.to_host(x)
    return x


def fits_a_tensor(x: object) -> bool:
    return type(x) is np.ndarray and x.dtype.name in DTYPES


def through_numpy(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Tensors are downloaded for it, and its arrays of numbers are uploaded."""
    given = [x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)]
    beside = given[0] if given else None

    def uploaded(x: Any) -> Any:
        if type(x) in (tuple, list):
            return type(x)(map(uploaded, x))
        if not fits_a_tensor(x):
            return x
        tensor = views.doubt_unless_plain(recorder.as_tensor(x, beside), *given)
        return hooks.observer.after_function(function.__name__, (args, kwargs), tensor)

    return uploaded(function(*downloaded(args), **downloaded(kwargs)))


def loadtxt(fname: Any, *args: Any, **kwargs: Any) -> Any:
    """`numpy.loadtxt`, as a tensor."""
    return through_numpy(np.loadtxt, fname, *args, **kwargs)


def genfromtxt(fname: Any, *args: Any, **kwargs: Any) -> Any:
    """`numpy.genfromtxt`, as a tensor if it is all numbers."""
    return through_numpy(np.genfromtxt, fname, *args, **kwargs)


def savetxt(fname: Any, X: Operand, *args: Any, **kwargs: Any) -> None:
    """`numpy.savetxt` of a tensor's values. It waits."""
    through_numpy(np.savetxt, fname, X, *args, **kwargs)


def frombuffer(buffer: Any, *args: Any, **kwargs: Any) -> Any:
    """`numpy.frombuffer`, as a tensor, which is a copy."""
    return through_numpy(np.frombuffer, buffer, *args, **kwargs)


def fromfile(file: Any, *args: Any, **kwargs: Any) -> Any:
    """`numpy.fromfile`, as a tensor."""
    return through_numpy(np.fromfile, file, *args, **kwargs)


def fromstring(string: Any, *args: Any, **kwargs: Any) -> Any:
    """`numpy.fromstring`, as a tensor."""
    return through_numpy(np.fromstring, string, *args, **kwargs)


def array2string(a: Operand, *args: Any, **kwargs: Any) -> str:
    """`numpy.array2string` of a tensor's values. It waits."""
    return np.array2string(np.asanyarray(downloaded(a)), *args, **kwargs)


def array_repr(arr: Operand, *args: Any, **kwargs: Any) -> str:
    """`numpy.array_repr` of a tensor's values. It waits."""
    return np.array_repr(np.asanyarray(downloaded(arr)), *args, **kwargs)


def array_str(a: Operand, *args: Any, **kwargs: Any) -> str:
    """`numpy.array_str` of a tensor's values. It waits."""
    return np.array_str(np.asanyarray(downloaded(a)), *args, **kwargs)


def ndenumerate(x: Operand, /) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Each index, with its element as NumPy's scalar. It waits, once."""
    return np.ndenumerate(np.asarray(x.numpy() if isinstance(x, Tensor) else x))


def vectorize(pyfunc: Callable[..., Any] | None = None, *args: Any, **kwargs: Any) -> Any:
    """A function of tensors that calls `pyfunc` for each element, on the client. It waits.

    With only options, it is a decorator.
    """
    if pyfunc is None:
        return lambda function: vectorize(function, *args, **kwargs)
    return _Vectorized(pyfunc, *args, **kwargs)


class _Vectorized(np.vectorize):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return through_numpy(wraps(vectorize)(partial(super().__call__)), *args, **kwargs)


def roots(p: Operand) -> Any:
    """The roots of the polynomial with these coefficients, highest power first. It waits."""
    return through_numpy(np.roots, p)


def bartlett(M: int) -> Tensor:
    """The triangular window of `M` points."""
    return recorder.as_tensor(np.bartlett(M))


def blackman(M: int) -> Tensor:
    """The Blackman window of `M` points."""
    return recorder.as_tensor(np.blackman(M))


def hamming(M: int) -> Tensor:
    """The Hamming window of `M` points."""
    return recorder.as_tensor(np.hamming(M))


def hanning(M: int) -> Tensor:
    """The Hann window of `M` points."""
    return recorder.as_tensor(np.hanning(M))


def kaiser(M: int, beta: float) -> Tensor:
    """The Kaiser window of `M` points."""
    return recorder.as_tensor(np.kaiser(M, beta))
