"""NumPy's functions and ufuncs, called with a tensor, run on the server.

This is also how an array on the left of an operator, or of `+=`, finds a tensor on the right.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fartensor._autograd.trees import leaves_of
from fartensor._core import hooks, recorder
from fartensor._core.tensor import Tensor
from fartensor._interop import fallback
from fartensor._interop.public import is_labelled
from fartensor._numpy.datatypes import iscomplexobj
from fartensor._numpy.on_host import downloaded
from fartensor._numpy.outputs import write_back

_MODULES = {
    "numpy": "fartensor",
    "numpy.fft": "fartensor.fft",
    "numpy.linalg": "fartensor.linalg",
    "numpy.lib.stride_tricks": "fartensor.lib.stride_tricks",
}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    name = ufunc.__name__
    if any(map(is_labelled, inputs)):
        return NotImplemented  # It has its turn, and may call again with its own tensors.
    function = _ours("fartensor", name)
    if ufunc is not vars(np).get(name, ufunc):  # Another library's, with one of NumPy's names.
        function = None
    if method != "__call__":
        name, function = f"{name}.{method}", getattr(function, method, None)
    if out := options.pop("out", None):
        options["out"] = out[0] if len(out) == 1 else out
    target = inputs[0] if method == "at" else options.get("out")
    if isinstance(target, np.ndarray):
        # The result is wanted here, so the tensors come to it.
        if target.dtype.kind not in "biu":
            hooks.observer.check_exportable(inputs)
        return getattr(ufunc, method)(*downloaded(inputs), **downloaded(options))
    return _call(name, function, getattr(ufunc, method), inputs, options)


def call_function(
    function: Any, types: Sequence[type], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    if not all(issubclass(kind, Tensor | np.ndarray) for kind in types):
        return NotImplemented
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    ours = _ours(_MODULES.get(function.__module__), function.__name__)
    ours = None if ours is function else ours
    if name == "broadcast_arrays" and any(x is None or isinstance(x, str) for x in args):
        return function(*downloaded(args), **kwargs)  # Matplotlib does this with its options.
    if ours is not None and isinstance(out := kwargs.get("out"), np.ndarray):
        write_back(_into_copy(ours, args, kwargs), out)
        return out
    result = _call(name, ours, function, args, kwargs)
    if name in ("linalg.eig", "linalg.eigvals") and not iscomplexobj((*args, *kwargs.values())[0]):
        return _real_if_possible(result)
    return result


def _into_copy(ours: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor:
    """The call, with an upload of `out`: its dtype, and what `where` leaves of it, both count."""
    beside = next((x for x in leaves_of((args, kwargs)) if isinstance(x, Tensor)), None)
    target = recorder.as_tensor(kwargs["out"], beside)
    ours(*args, **kwargs | {"out": target})
    return target


def _real_if_possible(result: Any) -> Any:
    """The standard's eigenvalues are complex, but NumPy's are real if all can be. That waits."""
    if isinstance(result, Tensor):
        return result if result.imag.any() else result.real.copy()
    return result if result[0].imag.any() else result._make(x.real.copy() for x in result)


@lru_cache(maxsize=1024)
def _ours(module: str | None, name: str) -> Any:
    namespace = sys.modules.get(module or "")
    return getattr(namespace, name) if namespace and name in namespace.__all__ else None


def _call(
    name: str,
    ours: Callable[..., Any] | None,
    theirs: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    out = args[0] if name.endswith(".at") else kwargs.get("out")
    if ours is None:
        return fallback.run(name, theirs, args, kwargs, "fartensor does not have it", out)
    try:
        return ours(*args, **kwargs)
    except TypeError:
        # Another release of NumPy may have other parameters.
        if not (reason := _mismatch(ours, args, kwargs)):
            raise
    return fallback.run(name, theirs, args, kwargs, reason, out)


def _mismatch(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> str:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return ""
