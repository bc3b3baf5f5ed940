"""NumPy's assertions, for tensors. Each downloads its arguments."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from fartensor._numpy.on_host import downloaded

__all__ = [
    "assert_allclose",
    "assert_almost_equal",
    "assert_array_almost_equal",
    "assert_array_equal",
    "assert_array_less",
    "assert_equal",
]


def _on_values(assertion: Callable[..., None]) -> Callable[..., None]:
    @wraps(assertion)
    def check(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        assertion(*downloaded(args), **downloaded(kwargs))

    return check


assert_allclose = _on_values(np.testing.assert_allclose)
assert_almost_equal = _on_values(np.testing.assert_almost_equal)
assert_array_almost_equal = _on_values(np.testing.assert_array_almost_equal)
assert_array_equal = _on_values(np.testing.assert_array_equal)
assert_array_less = _on_values(np.testing.assert_array_less)
assert_equal = _on_values(np.testing.assert_equal)
