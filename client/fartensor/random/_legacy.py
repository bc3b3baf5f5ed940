"""NumPy's `RandomState`, on a device."""

from __future__ import annotations

import warnings
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from fartensor._core import connections
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.random import _integers, _multivariate, _picking
from fartensor.random._bits import (
    BitGenerator,
    Drawn,
    Size,
    checked_state,
    move_on,
    or_number,
    refusals,
    seed_of,
)
from fartensor.random._distributions import Distributions
from fartensor_protos.errors import UnsupportedError


class RandomState(Distributions):
    """The legacy interface. On the CPU it gives the numbers of NumPy's, from MT19937."""

    def __init__(self, seed: Any = None, *, device: DeviceLike = None) -> None:
        self._own = BitGenerator(_seeded(seed), connections.resolve_device(device))

    @property
    def _bits(self) -> BitGenerator:
        return self._own

    def _restart(self, state: dict[str, Any]) -> None:
        self._own = BitGenerator(state, self.device)

    def seed(self, seed: Any = None) -> None:
        """Start again from an integer below 2**32 or a sequence of them; with None, afresh."""
        self._restart(_seeded(seed))

    def get_state(self, legacy: bool = True) -> Any:
        """The state, in NumPy's form: a tuple, or else a dictionary. It waits."""
        host = np.random.RandomState(0)
        host.set_state(self._bits.state)
        return host.get_state() if legacy else host.get_state(legacy=False)

    def set_state(self, state: Any) -> None:
        """Go on from what `get_state` gave, here or in NumPy."""
        self._restart(checked_state(state, legacy=True))

    def rand(self, *shape: int) -> Drawn:
        """`random_sample`, with the shape as separate integers."""
        return self.random_sample(shape or None)

    def randn(self, *shape: int) -> Drawn:
        """`standard_normal`, with the shape as separate integers."""
        return self.standard_normal(shape or None)

    def random_sample(self, size: Size = None) -> Drawn:
        """Uniform numbers from 0 up to, but not including, 1."""
        return self._draw("random", size=size)

    random = random_sample

    def standard_normal(self, size: Size = None) -> Drawn:
        """Normal numbers with mean 0 and standard deviation 1."""
        return self._draw("standard_normal", size=size)

    def standard_exponential(self, size: Size = None) -> Drawn:
        """Exponential numbers with mean 1."""
        return self._draw("standard_exponential", size=size)

    def standard_gamma(self, shape: Operand, size: Size = None) -> Drawn:
        """Gamma numbers with scale 1."""
        return self._draw("standard_gamma", shape, size=size)

    def randint(
        self,
        low: Operand,
        high: Operand | None = None,
        size: Size = None,
        dtype: DTypeLike | None = None,
    ) -> Drawn:
        """Integers from `low` up to, but not including, `high`; or from 0 up to `low`."""
        drawn = _integers.integers(self._bits, low, high, size, dtype)
        return or_number(drawn, size) if dtype in (None, int) else drawn

    def random_integers(self, low: int, high: int | None = None, size: Size = None) -> Tensor:
        """Integers from `low` to `high`, or from 1 to `low`, both included. NumPy deprecates it."""
        warnings.warn("random_integers is deprecated; use randint", DeprecationWarning, 2)
        ends = (1, low) if high is None else (low, high)
        return _integers.integers(self._bits, *ends, size, endpoint=True)

    def tomaxint(self, size: Size = None) -> Drawn:
        """Integers from 0 to the largest that int64 holds."""
        words = _integers.integers(self._bits, 0, 1 << 64, size, np.uint64)
        return or_number((words >> 1).astype(np.int64), size)

    def multivariate_normal(
        self,
        mean: Operand,
        cov: Operand,
        size: Size = None,
        check_valid: Literal["warn", "raise", "ignore"] = "warn",
        tol: float = 1e-8,
    ) -> Tensor:
        """Normal vectors. To warn of a `cov` that is a tensor it waits; "raise" does not."""
        return _multivariate.multivariate_normal(
            self._bits, mean, cov, size, check_valid, tol, "svd"
        )

    def choice(
        self, a: Any, size: Size = None, replace: bool = True, p: Operand | None = None
    ) -> Any:
        """Elements of the vector `a`, or integers below `a`, with the probabilities `p`."""
        return _picking.choice(self._bits, a, size, replace, p, axis=0, shuffle=True)

    def permutation(self, x: Any) -> Any:
        """A copy of `x`, or the integers below `x`, in a random order along the first axis."""
        return _picking.permutation(self._bits, x, 0)

    def shuffle(self, x: Any) -> None:
        """Reorder a tensor in place along its first axis. For a list or an array, it waits."""
        _picking.shuffle(self._bits, x, 0)


def _seeded(seed: Any) -> dict[str, Any]:
    if isinstance(seed, np.random.BitGenerator) and not isinstance(seed, np.random.MT19937):
        raise UnsupportedError(f"takes an MT19937, not a {type(seed).__name__}")
    with refusals():
        state = dict(np.random.RandomState(seed_of(seed)).get_state(legacy=False))
    if isinstance(seed, np.random.MT19937):
        move_on(seed)
    return state
