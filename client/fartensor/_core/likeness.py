"""What else `isinstance` takes a tensor for, by its `__class__`."""

from types import FrameType

import numpy as np

from fartensor_protos.dtypes import DType

_ABSTRACT: dict[type, type] = {np.float64: np.floating, np.complex128: np.complexfloating}
_PANDAS_TESTS = ("is_bool_indexer", "is_array_like_deprecate_non_pandas")


def scalar_class(dtype: DType) -> type:
    """NumPy's, and so one of the `numbers`. Compiled code would read a value from a `float`."""
    return _ABSTRACT.get(dtype.type, dtype.type)


def mask_class(own: type, asker: FrameType) -> type:
    """pandas takes only an array for a mask. Its `iloc` would take the bools for positions."""
    return np.ndarray if asker.f_code.co_name in _PANDAS_TESTS else own
