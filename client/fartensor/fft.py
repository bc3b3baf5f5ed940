"""Discrete Fourier transforms.

`n`, or `s` for several axes, crops the operand or pads it with zeros. `norm` says which direction
is scaled: "backward", "forward", or "ortho" for both.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from numpy.typing import DTypeLike

from fartensor._core import dimensions, recorder
from fartensor._core.prepare import params_of
from fartensor._core.tensor import Axis, Operand, Tensor
from fartensor._numpy import creation, masks, precision, rearranging
from fartensor._numpy.creation import DeviceLike
from fartensor._numpy.outputs import deliver
from fartensor_protos.errors import ArgumentError

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
_Axes: TypeAlias = Sequence[int] | None

_OPPOSITE: dict[_Norm, _Norm] = {None: "forward", "backward": "forward", "forward": "backward"}


def fft(
    a: Operand,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """The transform along an axis."""
    return deliver(_along("fft", a, n, axis, norm), out)


def ifft(
    a: Operand,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `fft`."""
    return deliver(_along("ifft", a, n, axis, norm), out)


def rfft(
    a: Operand,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """The non-negative frequencies of the transform of real values."""
    return deliver(_along("rfft", a, n, axis, norm), out)


def irfft(
    a: Operand,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `rfft`, with `n` real values; by default, an even number."""
    return deliver(_along("irfft", a, n, axis, norm), out)


def hfft(
    a: Operand,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """The real transform of a Hermitian signal, given its first half."""
    return deliver(irfft(precision.as_floating(a).conj(), n, axis, _OPPOSITE.get(norm, norm)), out)


def ihfft(
    a: Operand,
    n: int | None = None,
    axis: int = -1,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """The inverse of `hfft`."""
    return deliver(rfft(a, n, axis, _OPPOSITE.get(norm, norm)).conj(), out)


def fftn(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = None,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`fft` along several axes; by default, all."""
    return deliver(_over("fft", a, s, axes, norm), out)


def ifftn(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = None,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`ifft` along several axes; by default, all."""
    return deliver(_over("ifft", a, s, axes, norm), out)


def rfftn(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = None,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`rfft` along the last of several axes, and `fft` along the others."""
    return deliver(_over("rfft", a, s, axes, norm), out)


def irfftn(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = None,
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`irfft` along the last of several axes, and `ifft` along the others."""
    return deliver(_over("irfft", a, s, axes, norm), out)


def fft2(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = (-2, -1),
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`fftn`, by default along the last two axes."""
    return fftn(a, s, axes, norm, out)


def ifft2(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = (-2, -1),
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`ifftn`, by default along the last two axes."""
    return ifftn(a, s, axes, norm, out)


def rfft2(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = (-2, -1),
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`rfftn`, by default along the last two axes."""
    return rfftn(a, s, axes, norm, out)


def irfft2(
    a: Operand,
    s: _Axes = None,
    axes: _Axes = (-2, -1),
    norm: _Norm = "backward",
    out: Tensor | None = None,
) -> Tensor:
    """`irfftn`, by default along the last two axes."""
    return irfftn(a, s, axes, norm, out)


def fftfreq(
    n: int, d: float = 1.0, device: DeviceLike = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The frequencies of `fft`, for `n` samples that are `d` apart."""
    counts = creation.arange(n, device=device)
    return _frequencies(masks.where(counts < (n + 1) // 2, counts, counts - n), n, d, dtype)


def rfftfreq(
    n: int, d: float = 1.0, device: DeviceLike = None, *, dtype: DTypeLike | None = None
) -> Tensor:
    """The frequencies of `rfft`, for `n` samples that are `d` apart."""
    return _frequencies(creation.arange(n // 2 + 1, device=device), n, d, dtype)


def fftshift(x: Operand, axes: Axis = None) -> Tensor:
    """A spectrum with frequency zero moved to its middle."""
    return _shifted(x, axes, 1)


def ifftshift(x: Operand, axes: Axis = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)


def _along(name: str, x: Operand, n: int | None, axis: int, norm: _Norm) -> Tensor:
    return recorder.apply(f"fft.{name}", (x,), params_of(n=n, axis=axis, norm=norm))


def _over(name: str, x: Operand, s: _Axes, axes: _Axes, norm: _Norm) -> Tensor:
    x = recorder.as_tensor(x)
    axes = range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes
    chosen = [dimensions.axis_of(axis, x.ndim) for axis in axes]
    if s is not None and len(s) != len(chosen):
        raise ArgumentError(f"{len(s)} lengths do not suit {len(chosen)} axes")
    points = (
        [None] * len(chosen)
        if s is None
        else [x.shape[i] if n == -1 else n for n, i in zip(s, chosen, strict=True)]
    )
    steps = [
        (name if at == len(chosen) else name.replace("r", ""), n, axis)
        for at, (n, axis) in enumerate(zip(points, chosen, strict=True), 1)
    ]
    # The step on real values comes first on the way there, and last on the way back.
    for step, n, axis in steps if name == "irfft" else steps[::-1]:
        x = _along(step, x, n, axis, norm)
    return x


def _frequencies(counts: Tensor, n: int, d: float, dtype: DTypeLike | None) -> Tensor:
    if dimensions.integers("n", n) < (1,) or not d:
        raise ArgumentError(f"{n} samples that are {d} apart have no frequencies")
    frequencies = counts * (1.0 / (n * d))
    return frequencies if dtype is None else frequencies.astype(dtype, copy=False)


def _shifted(x: Operand, axes: Axis, sign: int) -> Tensor:
    x = recorder.as_tensor(x)
    chosen = dimensions.axes_of(axes, x.ndim)
    return rearranging.roll(x, [sign * (x.shape[axis] // 2) for axis in chosen], chosen)
