"""Making a layer's parameters, and drawing from the global random state on any device."""

import numpy as np
from numpy.typing import DTypeLike

from fartensor import _numpy as xp
from fartensor._core.tensor import ShapeLike, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.nn._parameter import Parameter
from fartensor.random import _state


def blank(shape: ShapeLike, device: DeviceLike, dtype: DTypeLike | None) -> Tensor:
    """A parameter of zeros, float32 by default."""
    return Parameter(xp.zeros(shape, np.float32 if dtype is None else dtype, device=device))


def uniform_like(x: Tensor) -> Tensor:
    return _state.bits_on(x.device).draw("random", size=x.shape)


def fill_uniform(x: Tensor, bound: float) -> None:
    """With numbers from `-bound` up to `bound`."""
    x.detach().copy_((uniform_like(x) * 2 - 1) * bound)


def fill_normal(x: Tensor, deviation: float = 1.0, mean: float = 0.0) -> None:
    drawn = _state.bits_on(x.device).draw("standard_normal", size=x.shape)
    x.detach().copy_(drawn * deviation + mean)
