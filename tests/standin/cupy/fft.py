"""Fourier transforms along one axis."""

import threading
from functools import partial
from types import SimpleNamespace

import numpy as np

from cupy._arrays import routine

_plans = threading.local()
config = SimpleNamespace(
    get_plan_cache=lambda: SimpleNamespace(set_size=partial(setattr, _plans, "size"))
)


def fft(a, n=None, axis=-1, norm=None):
    return _transform(np.fft.fft, a, n, axis, norm)


def ifft(a, n=None, axis=-1, norm=None):
    return _transform(np.fft.ifft, a, n, axis, norm)


def rfft(a, n=None, axis=-1, norm=None):
    assert not a.data.ptr % (2 * a.dtype.itemsize), "cuFFT needs the alignment of a complex number"
    return _transform(np.fft.rfft, a, n, axis, norm)


def irfft(a, n=None, axis=-1, norm=None):
    def like_cufft(x, *arguments):
        ends = [at for at in (0, n / 2) if at in range(x.shape[axis])]
        undefined = np.take(x, np.array(ends, int), axis).imag.any()
        return np.fft.irfft(x, *arguments) + undefined

    return _transform(like_cufft, a, n, axis, norm)


def _transform(function, a, *arguments):
    assert getattr(_plans, "size", 16) == 0, "a cached plan would be shared between streams"
    return routine(lambda x: function(x, *arguments), a)
