"""Rules of the ops that work along one axis: sorts, scans, convolution and FFTs."""

from fartensor_protos import dtypes
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import COMPLEX64, INT64
from fartensor_protos.errors import ArgumentError, DTypeError, ShapeError, quote
from fartensor_protos.ops import arguments
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Spec

SCANS = {
    "cumulative_sum": "add",
    "cumulative_prod": "multiply",
    "cumulative_min": "minimum",
    "cumulative_max": "maximum",
}
"""For kernels: the elementwise op that each of these accumulates."""

SORTS = ("sort", "argsort", "partition", "argpartition")
TRANSFORMS = ("fft.fft", "fft.ifft", "fft.rfft", "fft.irfft")
NORMS = ("backward", "ortho", "forward")


@define(Kind.KERNEL, "sort")
def _sort(x: Spec, /, *, axis: Value = -1) -> Inferred:
    """Ascending and stable, with NaNs last."""
    along = arguments.axis_of(axis, len(x.shape))
    return Inferred((Spec(x.shape, x.dtype),), params={"axis": along})


@define(Kind.KERNEL, "argsort")
def _argsort(x: Spec, /, *, axis: Value = -1, stable: Value = True) -> Inferred:
    along = arguments.axis_of(axis, len(x.shape))
    params = {"axis": along, "stable": arguments.flag("stable", stable)}
    return Inferred((Spec(x.shape, INT64),), params=params)


@define(Kind.KERNEL, "partition")
def _partition(x: Spec, /, *, kth: Value, axis: Value = -1) -> Inferred:
    """A full sort will do."""
    along, places = arguments.axis_of(axis, len(x.shape)), arguments.integers("kth", kth)
    if not places or not all(-x.shape[along] <= k < x.shape[along] for k in places):
        raise ArgumentError(f"kth={quote(kth)} is out of range for length {x.shape[along]}")
    return Inferred((Spec(x.shape, x.dtype),), params={"kth": places, "axis": along})


@define(Kind.KERNEL, "argpartition")
def _argpartition(x: Spec, /, *, kth: Value, axis: Value = -1) -> Inferred:
    return Inferred((Spec(x.shape, INT64),), params=_partition(x, kth=kth, axis=axis).params)


@define(Kind.KERNEL, "convolve")
def _convolve(x1: Spec, x2: Spec, /, *, mode: Value = "full") -> Inferred:
    """Kernels also get `start`: the place in the full convolution of the result's first element."""
    for x in (x1, x2):
        if len(x.shape) != 1 or not x.size:
            raise ShapeError(f"shape {x.shape} is not that of a vector with elements")
    short, long = sorted((x1.size, x2.size))
    start, length = {
        "full": (0, long + short - 1),
        "same": ((short - 1) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[str(arguments.choice("mode", mode, ("full", "same", "valid")))]
    dtype = arguments.common_dtype((x1, x2))
    return Inferred((Spec((length,), dtype),), (dtype, dtype), {"mode": mode, "start": start})


@define(Kind.KERNEL, "cumulative_sum", "cumulative_prod")
def _running_total(x: Spec, /, *, axis: Value = 0, dtype: Value = None) -> Inferred:
    result = arguments.dtype_or(dtype, dtypes.total(x.dtype))
    along = arguments.axis_of(axis, len(x.shape))
    return Inferred((Spec(x.shape, result),), (result,), {"axis": along})


@define(Kind.KERNEL, "cumulative_min", "cumulative_max")
def _running_extreme(x: Spec, /, *, axis: Value = 0) -> Inferred:
    return _running_total(x, axis=axis, dtype=dtypes.name_of(x.dtype))


def _transform(name: str) -> None:
    @define(Kind.KERNEL, name)
    def rule(x: Spec, /, *, n: Value = None, axis: Value = -1, norm: Value = NORMS[0]) -> Inferred:
        along = arguments.axis_of(axis, len(x.shape))
        points = 2 * (x.shape[along] - 1) if name == "fft.irfft" else x.shape[along]
        points = points if n is None else arguments.integer("n", n)
        if points < 1:
            raise ArgumentError(f"a transform needs at least one point, not {points}")
        if name == "fft.rfft" and x.dtype.kind == "c":
            raise DTypeError(f"does not take {x.dtype}; use fft")
        spectrum = dtypes.promote((dtypes.floating_or_double(x.dtype), COMPLEX64))
        real = dtypes.real_part(spectrum)
        signal = x.dtype if dtypes.kind(x.dtype) == "f" else real
        length = points // 2 + 1 if name == "fft.rfft" else points
        shape = (*x.shape[:along], length, *x.shape[along + 1 :])
        return Inferred(
            (Spec(shape, signal if name == "fft.irfft" else spectrum),),
            (real if name == "fft.rfft" else spectrum,),
            {"n": points, "axis": along, "norm": arguments.choice("norm", norm, NORMS)},
        )


for _name in TRANSFORMS:
    _transform(_name)
