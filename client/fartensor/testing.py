"""`numpy.testing`, whose assertions download their arguments."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from fartensor._numpy.on_host import downloaded

__all__ = [
    "assert_allclose", "assert_almost_equal", "assert_approx_equal", "assert_array_almost_equal",
    "assert_array_almost_equal_nulp", "assert_array_equal", "assert_array_less",
    "assert_array_max_ulp", "assert_equal",
]  # fmt: skip


def _on_values(assertion: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(assertion)
    def check(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return assertion(*downloaded(args), **downloaded(kwargs))

    return check


assert_allclose = _on_values(np.testing.assert_allclose)
assert_almost_equal = _on_values(np.testing.assert_almost_equal)
assert_approx_equal = _on_values(np.testing.assert_approx_equal)
assert_array_almost_equal = _on_values(np.testing.assert_array_almost_equal)
assert_array_almost_equal_nulp = _on_values(np.testing.assert_array_almost_equal_nulp)
assert_array_equal = _on_values(np.testing.assert_array_equal)
assert_array_less = _on_values(np.testing.assert_array_less)
assert_array_max_ulp = _on_values(np.testing.assert_array_max_ulp)
assert_equal = _on_values(np.testing.assert_equal)


def __getattr__(name: str) -> Any:
    if name not in np.testing.__all__:
        raise AttributeError(f"module 'fartensor.testing' has no attribute {name!r}")
    return getattr(np.testing, name)
