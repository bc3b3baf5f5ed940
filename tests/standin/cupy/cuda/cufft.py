"""Plans for batches of transforms, whose lanes lie one after another. None is scaled."""

import numpy as np

from cupy._arrays import on_host
from cupy._hardware import current_stream, note
from cupy._memory import alloc

CUFFT_C2C, CUFFT_R2C, CUFFT_C2R = 0x29, 0x2A, 0x2C
CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D = 0x69, 0x6A, 0x6C
CUFFT_FORWARD, CUFFT_INVERSE = -1, 1

_DTYPES = {CUFFT_C2C: "FF", CUFFT_R2C: "fF", CUFFT_C2R: "Ff"}
_DTYPES |= {CUFFT_Z2Z: "DD", CUFFT_D2Z: "dD", CUFFT_Z2D: "Dd"}


class Plan1d:
    def __init__(self, nx, fft_type, batch):
        assert 0 < nx * batch < 1 << 31
        note("plan")
        self._points, self._dtypes, self._batch = nx, _DTYPES[fft_type], batch
        self._stream = current_stream()
        self.work_area = alloc(nx * batch * np.dtype(self._dtypes[0].upper()).itemsize)

    def fft(self, a, out, direction):
        assert current_stream() is self._stream, "two streams would share the work area"
        assert self._stream._captured is None, "the graph would outlive the plan"
        assert a.dtype.char + out.dtype.char == self._dtypes
        pair = np.dtype(self._dtypes[0].upper()).itemsize
        assert not (a.data.ptr | out.data.ptr) % pair, "cuFFT needs a complex number's alignment"
        assert a._order == out._order == "C"
        x, y = (on_host(z).reshape(self._batch, -1) for z in (a, out))
        n, is_real = self._points, y.dtype.kind == "f"
        assert x.shape[1] == (n // 2 + 1 if is_real else n)

        def transform():
            with np.errstate(all="ignore"):
                if is_real:
                    undefined = x[:, [0] if n % 2 else [0, -1]].imag.any()
                    y[...] = np.fft.irfft(x, n, norm="forward") + undefined
                    x[...] = np.nan  # It may use its input as room.
                elif x.dtype.kind == "f":
                    y[...] = np.fft.rfft(x)
                elif direction == CUFFT_FORWARD:
                    y[...] = np.fft.fft(x)
                else:
                    y[...] = np.fft.ifft(x, norm="forward")

        note("library")
        self._stream._queue(transform)
