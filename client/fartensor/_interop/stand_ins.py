"""The modules that a program gets in place of NumPy's: fartensor's names, and then NumPy's.

fartensor's own modules would not do. Their `*` has names such as `nn` and `erf`, which would hide
the program's, and a program that checks `__version__` means NumPy's.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from inspect import isbuiltin
from types import ModuleType
from typing import Any

import numpy as np

from fartensor import linalg, random
from fartensor._autograd.trees import leaves_of
from fartensor._core import recorder
from fartensor._core.tensor import Tensor, is_scalar
from fartensor._interop.public import Builtin
from fartensor._numpy.on_host import downloaded, through_numpy

_OF_FILES: list[Callable[..., Any]] = [np.load, np.save, np.savez, np.savez_compressed]
_VIEWS = """
    array_split asanyarray asarray ascontiguousarray asfortranarray atleast_1d atleast_2d atleast_3d
    dsplit expand_dims flip fliplr flipud hsplit imag matrix_transpose moveaxis permute_dims ravel
    real require reshape rollaxis rot90 split squeeze swapaxes transpose unstack vsplit
""".split()  # noqa: SIM905


def for_numpy() -> ModuleType:
    return _stand_in(sys.modules["fartensor"], np)


@cache
def _stand_in(ours: ModuleType, theirs: ModuleType) -> ModuleType:
    # cloudpickle sends a module by its name, so a worker's functions get ours too.
    module = ModuleType(ours.__name__, ours.__doc__)

    def find(name: str) -> Any:
        offered = name != "__version__" and (name[:1] != "_" or name in ours.__all__)
        found = getattr(ours if offered and hasattr(ours, name) else theirs, name)
        if isinstance(found, ModuleType) and found.__name__.startswith("fartensor."):
            other = getattr(theirs, name, None)
            found = _stand_in(found, other) if isinstance(other, ModuleType) else found
        return vars(module).setdefault(name, found)

    vars(module).update(__getattr__=find, __dir__=lambda: sorted({*dir(theirs), *ours.__all__}))
    vars(module).update({x.__name__: x for x in _CLOSER_TO_NUMPY.get(ours, ())})
    return module


def seed(seed: Any = None) -> None:
    """Seed fartensor's global state, and NumPy's too, from which libraries draw."""
    random.seed(seed)
    np.random.seed(seed)
    # With one stream for both, a library's noise would repeat the program's data.
    np.random.seed(np.random.randint(1 << 32, size=8, dtype=np.uint32))


def eig(a: Any) -> Any:
    """Eigenvalues and eigenvectors, which are real if all can be. For a real matrix it waits."""
    return np.linalg.eig(recorder.as_tensor(a))


def eigvals(a: Any) -> Any:
    """Eigenvalues, which are real if all can be. For a real matrix it waits."""
    return np.linalg.eigvals(recorder.as_tensor(a))


def _with_numpys_files(function: Callable[..., Any]) -> Callable[..., Any]:
    """A program may keep strings and objects in them, which fartensor's functions refuse."""
    return wraps(function)(lambda *args, **kwargs: through_numpy(function, *args, **kwargs))


def _viewing(name: str) -> Callable[..., Any]:
    """A view of NumPy's memory stays NumPy's, or writes to it would be lost."""
    ours, theirs = getattr(sys.modules["fartensor"], name), getattr(np, name)

    @wraps(ours)
    def call(*args: Any, **kwargs: Any) -> Any:
        if args and issubclass(type(args[0]), np.ndarray) and "device" not in kwargs:
            found = theirs(args[0], *downloaded(args[1:]), **kwargs)
            if any(
                np.may_share_memory(x, args[0]) for x in leaves_of(found) if type(x) is not Tensor
            ):
                return found
        return ours(*args, **kwargs)

    return Builtin(call) if isbuiltin(theirs) else call


class _TensorOrArray(type):
    def __instancecheck__(cls, x: object) -> bool:
        if cls is not ndarray:
            return super().__instancecheck__(x)
        return not is_scalar(x) if type(x) is Tensor else isinstance(x, np.ndarray)

    def __eq__(cls, other: object) -> bool:
        return other is cls or (cls is ndarray and other in (Tensor, np.ndarray))

    __hash__ = type.__hash__

    def __getattribute__(cls, name: str) -> Any:
        is_tensors = cls is ndarray and name[0] != "_" and hasattr(Tensor, name)
        return getattr(Tensor, name) if is_tensors else super().__getattribute__(name)


class ndarray(np.ndarray[Any, Any], metaclass=_TensorOrArray):
    """Tensors are its instances, as are the arrays that libraries give. Subclasses are NumPy's."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is ndarray and len(args) <= 2 and "buffer" not in kwargs:
            return sys.modules["fartensor"].empty(*args, **kwargs)
        return super().__new__(cls, *args, **kwargs)


_CLOSER_TO_NUMPY: dict[ModuleType, list[Any]] = {
    sys.modules["fartensor"]: [
        ndarray,
        np.frombuffer,
        *map(_with_numpys_files, _OF_FILES),
        *[_viewing(name) for name in _VIEWS if hasattr(np, name)],  # NumPy 2.0 has no `unstack`.
    ],
    random: [seed],
    linalg: [eig, eigvals],
}
