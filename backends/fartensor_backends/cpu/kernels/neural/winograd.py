"""Winograd's F(2x2, 3x3): 16 multiplications for a square of four places, instead of 36.

Its transforms only add and halve, so it is about as accurate as the plain sum. Larger squares save
more, and lose a digit.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos.ops.neural import Slide

# With fewer, the transforms of the data or of the weights cost what is saved.
_FEWEST_CHANNELS, _FEWEST_PLACES = 48, 512

_OF_DATA, _OF_WEIGHTS, _OF_PRODUCTS = (
    np.kron(x, x).astype(np.float32)
    for x in map(
        np.array,
        (
            [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
            [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
            [[1, 1, 1, 0], [0, 1, -1, -1]],
        ),
    )
)


def pays(slides: Sequence[Slide], channels: int, places: int) -> bool:
    is_plain = [(s.taps, s.stride, s.dilation) for s in slides] == [(3, 1, 1)] * 2
    is_large = channels >= _FEWEST_CHANNELS and places >= _FEWEST_PLACES
    return is_plain and is_large and min(s.places for s in slides) > 3


def squares(slide: Slide) -> Slide:
    """That of the windows of 4 elements under each pair of places."""
    return slide._replace(places=-(-slide.places // 2), taps=4, stride=2)


def transformed(weight: Array) -> Array:
    """(16, filters, channels), from (filters, channels, 3, 3)."""
    rows = np.ascontiguousarray(weight, np.float32).reshape(-1, 9)
    result: Array = (_OF_WEIGHTS @ rows.T).reshape(16, *weight.shape[:2])
    return result


def convolve(windows: Array, filters: Array, target: Array) -> bool:
    """False if a value is not finite, since the transforms would spread that to its neighbours."""
    images, down, across, _, _, channels = windows.shape
    data = np.ascontiguousarray(windows.transpose(3, 4, 0, 1, 2, 5)).reshape(16, -1)
    products = filters @ (_OF_DATA @ data).reshape(16, -1, channels).mT
    corners = (_OF_PRODUCTS @ products.reshape(16, -1)).reshape(2, 2, -1, images, down, across)
    if not np.isfinite(np.vdot(corners, corners)):
        return False
    for row, column in product(range(2), repeat=2):
        part = target[:, :, row::2, column::2]
        part[...] = corners[row, column].swapaxes(0, 1)[:, :, : part.shape[2], : part.shape[3]]
    return True
