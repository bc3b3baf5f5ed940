"""The 15 dtypes, and how they promote.

The rules are NumPy 2.4's. They are spelt out here, not asked of each ufunc, so that a client and a
server with different NumPy releases agree.
"""

from collections.abc import Iterable, Iterator, Mapping, Set
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from fartensor_protos.errors import DTypeError, quote
from fartensor_protos.leaving import left_to_numpy

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype("bool")
INT8: DType = np.dtype("int8")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

_INTEGERS = (np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
_NUMPYS = {x.name: x for x in (BOOL, *_INTEGERS, FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)}
_NAMES = {dtype: name for name, dtype in _NUMPYS.items()}
NUMPY_DTYPES = frozenset(_NAMES)
"""All but bfloat16."""


@cache
def bfloat16() -> DType:
    """Most programs never use it, so they do not load its library."""
    import ml_dtypes

    dtype: DType = np.dtype(ml_dtypes.bfloat16)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


class _Dtypes(Mapping[str, DType]):
    """In the order of their numbers on the wire. Only to ask for bfloat16's value loads it."""

    _names = (*list(_NUMPYS)[:-4], "bfloat16", *list(_NUMPYS)[-4:])

    def __getitem__(self, name: str) -> DType:
        return bfloat16() if name == "bfloat16" else _NUMPYS[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


DTYPES: Mapping[str, DType] = _Dtypes()


class DTypeSet(Set[DType]):
    """The dtypes with these names. To ask whether one is among them loads nothing."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = frozenset(names).intersection(DTYPES)

    @classmethod
    def _from_iterable(cls, dtypes: Iterable[Any]) -> frozenset[Any]:
        return frozenset(dtypes)

    def __contains__(self, dtype: object) -> bool:
        return isinstance(dtype, np.dtype) and dtype.isnative and name_of(dtype) in self._names

    def __iter__(self) -> Iterator[DType]:
        return (DTYPES[name] for name in DTYPES if name in self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __getattr__(self, name: str) -> Any:
        """A frozenset's other methods, such as `issuperset`."""
        return partial(getattr(frozenset, name), frozenset(self))

    def __repr__(self) -> str:
        return "{" + ", ".join(name for name in DTYPES if name in self._names) + "}"


_TWINS = {INT64: DTYPES["int32"], UINT64: DTYPES["uint32"], FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}

# A Python scalar changes a tensor's dtype only if it is of a higher category.
_CATEGORY = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}


def as_dtype(like: Any) -> DType:
    """The supported dtype for anything that `np.dtype` accepts, in native byte order."""
    try:
        dtype = any_dtype(like)
    except (TypeError, ValueError):
        raise DTypeError(f"{quote(like)} is not a dtype") from None
    try:
        return dtype_named(name_of(dtype))
    except DTypeError as error:
        raise left_to_numpy(error) from None


def as_asked(like: Any) -> DType:
    """`as_dtype` for a result. Whoever asks for the other byte order cares about the bytes."""
    dtype = as_dtype(like)
    if not any_dtype(like).isnative:
        raise left_to_numpy(DTypeError(f"a tensor has the machine's byte order; ask for {dtype}"))
    return dtype


def any_dtype(like: Any) -> DType:
    """`np.dtype`, which knows the name "bfloat16" only once that has been loaded."""
    return bfloat16() if isinstance(like, str) and like == "bfloat16" else np.dtype(like)


def dtype_named(name: object) -> DType:
    """The dtype with exactly this name, which is how dtypes cross the wire."""
    if not isinstance(name, str) or name not in DTYPES:
        raise DTypeError(f"dtype {quote(name)} is not supported; use one of {', '.join(DTYPES)}")
    return DTYPES[name]


def name_of(dtype: DType) -> str:
    """`dtype.name`, which NumPy works out anew, and slowly, each time."""
    return _NAMES.get(dtype) or dtype.name


def kind(dtype: DType) -> str:
    """One of `b`, `u`, `i`, `f` and `c`. Unlike `dtype.kind`, it knows that bfloat16 is a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def promote(strong: Iterable[DType], weak: Iterable[DType] = ()) -> DType:
    """The common dtype of tensors (`strong`) and Python scalars (`weak`, by their defaults)."""
    dtypes = set(strong)
    result = _promote_strong(dtypes) if dtypes else BOOL
    for dtype in weak:
        if _CATEGORY[dtype.kind] > _CATEGORY[kind(result)]:
            result = _promote_strong({result, COMPLEX64}) if kind(result) == "f" else dtype
    return result


def _promote_strong(dtypes: set[DType]) -> DType:
    others = {dtype for dtype in dtypes if not is_bfloat16(dtype)}
    if others == dtypes:
        return np.result_type(*dtypes)
    # bfloat16 promotes as float16 does, but neither of the two holds the other.
    result = np.result_type(FLOAT32 if FLOAT16 in others else FLOAT16, *others)
    return bfloat16() if result == FLOAT16 else result


def floating(dtype: DType) -> DType:
    """The smallest floating dtype that holds `dtype`: what `sin` gives for it."""
    return dtype if kind(dtype) in "fc" else np.promote_types(dtype, FLOAT16)


def floating_or_double(dtype: DType) -> DType:
    """`dtype` if it is floating, else float64: what `divide` and `mean` give for it."""
    return dtype if kind(dtype) in "fc" else FLOAT64


def widened(dtype: DType) -> DType:
    """float32 for either half; any other dtype is its own."""
    return FLOAT32 if dtype == FLOAT16 or is_bfloat16(dtype) else dtype


def accumulator(dtype: DType) -> DType:
    """That in which NumPy's routines work: float32 for bfloat16, which they lack."""
    return FLOAT32 if is_bfloat16(dtype) else dtype


def total(dtype: DType) -> DType:
    """The dtype of a sum or a product."""
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def real_part(dtype: DType) -> DType:
    """The dtype of one component of a complex dtype; any other is its own."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def narrowed(dtype: DType, offered: Set[DType]) -> DType:
    """`dtype`; or, if a device lacks it and offers its 32-bit twin, that."""
    twin = _TWINS.get(dtype)
    return twin if twin is not None and dtype not in offered and twin in offered else dtype


def can_hold(target: DType, result: DType) -> bool:
    """Whether `result` may be written into `target`: NumPy's `same_kind` casting."""
    return "buifc".index(kind(target)) >= "buifc".index(kind(result))


def check_can_hold(target: DType, result: DType) -> None:
    if not can_hold(target, result):
        raise DTypeError(
            f"cannot write a {result} result into a {target} tensor; convert it with astype first"
        )
