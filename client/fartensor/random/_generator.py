"""NumPy's `Generator`, on a device."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import connections
from fartensor._core.prepare import plain
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.random import _integers, _multivariate, _picking
from fartensor.random._bits import BitGenerator, Drawn, Size, move_on, refusals, seed_of
from fartensor.random._distributions import Distributions
from fartensor_protos.dtypes import as_dtype
from fartensor_protos.errors import DeviceError, DTypeError, ShapeError, UnsupportedError
from fartensor_protos.ops.random import drawn_shape


class Generator(Distributions):
    """Draws on one device, without waiting. Get one from `default_rng`.

    It takes over the stream of NumPy's `PCG64`, which goes on with another. On the CPU it gives
    NumPy's numbers.
    """

    def __init__(self, bit_generator: np.random.BitGenerator, *, device: DeviceLike = None) -> None:
        if not isinstance(bit_generator, np.random.PCG64):
            kind = type(bit_generator).__name__
            raise UnsupportedError(f"takes a PCG64, not a {kind}")
        self.bit_generator = BitGenerator(bit_generator.state, connections.resolve_device(device))
        """Its `state` can be read and set."""
        self._seeds: Any = bit_generator.seed_seq
        move_on(bit_generator)

    @property
    def _bits(self) -> BitGenerator:
        return self.bit_generator

    def __repr__(self) -> str:
        return f"<Generator on {self.device}>"

    def spawn(self, n_children: int) -> list[Generator]:
        """Independent generators on the same device."""
        with refusals():
            return [default_rng(x, device=self.device) for x in self._seeds.spawn(n_children)]

    def random(
        self, size: Size = None, dtype: DTypeLike | None = None, out: Tensor | None = None
    ) -> Drawn:
        """Uniform numbers from 0 up to, but not including, 1."""
        return self._standard("random", (), size, dtype, out)

    def standard_normal(
        self, size: Size = None, dtype: DTypeLike | None = None, out: Tensor | None = None
    ) -> Drawn:
        """Normal numbers with mean 0 and standard deviation 1."""
        return self._standard("standard_normal", (), size, dtype, out)

    def standard_exponential(
        self,
        size: Size = None,
        dtype: DTypeLike | None = None,
        method: Literal["zig", "inv"] = "zig",
        out: Tensor | None = None,
    ) -> Drawn:
        """Exponential numbers with mean 1."""
        return self._standard("standard_exponential", (), size, dtype, out, method=method)

    def standard_gamma(
        self,
        shape: Operand,
        size: Size = None,
        dtype: DTypeLike | None = None,
        out: Tensor | None = None,
    ) -> Drawn:
        """Gamma numbers with scale 1."""
        return self._standard("standard_gamma", (shape,), size, dtype, out)

    def integers(
        self,
        low: Operand,
        high: Operand | None = None,
        size: Size = None,
        dtype: DTypeLike | None = None,
        endpoint: bool = False,
    ) -> Tensor:
        """Integers from `low` up to `high`, or from 0 up to `low`; `endpoint` includes the end."""
        return _integers.integers(self._bits, low, high, size, dtype, endpoint)

    def multivariate_normal(
        self,
        mean: Operand,
        cov: Operand,
        size: Size = None,
        check_valid: Literal["warn", "raise", "ignore"] = "warn",
        tol: float = 1e-8,
        *,
        method: Literal["svd", "eigh", "cholesky"] = "svd",
    ) -> Tensor:
        """Normal vectors. To warn of a `cov` that is a tensor it waits; "raise" does not."""
        return _multivariate.multivariate_normal(
            self._bits, mean, cov, size, check_valid, tol, method
        )

    def multivariate_hypergeometric(
        self,
        colors: Operand,
        nsample: int,
        size: Size = None,
        method: Literal["marginals", "count"] = "marginals",
    ) -> Tensor:
        """How many of each colour are among `nsample` items that are taken without replacement."""
        return _multivariate.multivariate_hypergeometric(self._bits, colors, nsample, size, method)

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: Operand | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Elements of `a` along an axis, or integers below `a`, with the probabilities `p`."""
        return _picking.choice(self._bits, a, size, replace, p, axis, shuffle)

    def permutation(self, x: Any, axis: int = 0) -> Any:
        """A copy of `x`, or the integers below `x`, in a random order along an axis."""
        return _picking.permutation(self._bits, x, axis)

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
        """A copy of `x` in which each lane of an axis, or else the whole, has its own new order."""
        return _picking.permuted(self._bits, x, axis, out)

    def shuffle(self, x: Any, axis: int = 0) -> None:
        """Reorder a tensor in place along an axis. For a list or an array, it waits."""
        _picking.shuffle(self._bits, x, axis)

    def _standard(
        self,
        name: str,
        given: tuple[Operand, ...],
        size: Size,
        dtype: DTypeLike | None,
        out: Tensor | None,
        **params: object,
    ) -> Drawn:
        if out is None:
            return self._draw(name, *given, size=size, dtype=dtype, **params)
        with refusals():
            wanted = self._bits.real if dtype is None else as_dtype(dtype)
            if not isinstance(out, Tensor) or out.dtype != wanted:
                raise DTypeError(f"out must be a tensor of {wanted}")
            if size is not None and drawn_shape(plain(size, "size")) != out.shape:
                raise ShapeError(f"size {size} is not the shape of out, {out.shape}")
        # NumPy fills it in the order of its memory.
        target = out.T if out.flags.f_contiguous and not given else out
        target.copy_(self._draw(name, *given, size=target.shape, dtype=dtype, **params))
        return out


def default_rng(seed: Any = None, *, device: DeviceLike = None) -> Generator:
    """A generator on `device`, or else on the current one.

    Args:
        seed: None for a fresh one, an integer of any size, a sequence of them, or a `SeedSequence`.
            A `Generator` is returned as it is. NumPy's `Generator` or `PCG64` hands over its
            stream, and goes on with another.
    """
    if isinstance(seed, Generator):
        if (
            device is not None
            and connections.resolve_device(device, seed.device.session) != seed.device
        ):
            raise DeviceError(f"the generator stays on {seed.device}")
        return seed
    with refusals():
        bit_generator = np.random.default_rng(seed_of(seed)).bit_generator
    return Generator(bit_generator, device=device)
