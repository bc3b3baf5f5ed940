"""NumPy's ufuncs, called with a tensor, run on the server.

This is also how an array on the left of an operator, or of `+=`, finds a tensor on the right.
"""

from typing import Any

import numpy as np

from fartensor import _dispatch, _linear_algebra
from fartensor_protos.errors import UnsupportedError
from fartensor_protos.ops import OPS

_OP_NAMES = {ufunc: name for name in OPS if isinstance(ufunc := getattr(np, name, None), np.ufunc)}


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    (out, *_) = options.pop("out", (None,))
    if ufunc not in _OP_NAMES or method != "__call__" or options:
        asked = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        given = f" with {', '.join(options)}" if options and ufunc in _OP_NAMES else ""
        raise UnsupportedError(
            f"numpy.{asked}{given} cannot run on the server; call it on t.numpy() instead"
        )
    if isinstance(out, np.ndarray):
        # The result is wanted here, so the tensors come to it.
        return ufunc(*[x.numpy() if hasattr(x, "numpy") else x for x in inputs], out=out)
    if ufunc is np.matmul:
        return _linear_algebra.matmul(inputs[0], inputs[1], out)
    return _dispatch.apply_into(_OP_NAMES[ufunc], inputs, out, False)
