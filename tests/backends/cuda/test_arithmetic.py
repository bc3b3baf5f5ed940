"""The generated arithmetic, value by value, against NumPy. Without `--gpu`, g++ has compiled it.

Each test queues all its ops before it reads one, so that they fuse and few kernels are built.
"""

import warnings
from contextlib import suppress
from itertools import product

import ml_dtypes
import numpy as np
import pytest

import fartensor as ft
from fartensor_protos.dtypes import kind
from fartensor_protos.ops import OPS, Kind
from tests.support.oracle import ALL_DTYPES, OLD_NUMPY, sample
from tests.support.thorough import quick_for

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.usefixtures("fusing_session"),
    pytest.mark.skipif(OLD_NUMPY, reason="its special values are not those of NumPy 2.4"),
]

UFUNCS = {
    name: ufunc.nin
    for name, op in OPS.items()
    if op.kind is Kind.ELEMENTWISE and isinstance(ufunc := getattr(np, name, None), np.ufunc)
}
# These come from a maths library, or from several roundings. The rest must match to the last bit.
INEXACT = set(
    """acos acosh asin asinh atan atan2 atanh cbrt cos cosh exp exp2 expm1 hypot log log10
    log1p log2 logaddexp pow sin sinh tan tanh""".split()  # noqa: SIM905
)
INEXACT_IF_COMPLEX = {"abs", "divide", "multiply", "reciprocal", "sign", "sqrt", "square"}
# IEEE 754 leaves open which zero these give for 0.0 and -0.0, and NumPy's vary with the CPU.
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "clip"}
REAL_DTYPES = [dtype for dtype in ALL_DTYPES if dtype.kind != "c"]


@pytest.fixture
def fusing_session(fusing_gpu_server):
    with fusing_gpu_server.connect() as opened:
        yield opened


def hard_values(dtype):
    if kind(dtype) == "b":
        return np.array([False, True])
    if kind(dtype) in "iu":
        info = np.iinfo(dtype)
        edges = [info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1, 0, 1, 2, 7]
        edges += [info.bits - 1, info.bits, info.bits + 1, 100] + [-1, -2, -7] * (info.min < 0)
        return np.array(edges, dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 10, 80, 1000, np.inf, 1e-3, 1 + float(info.eps)]
    sizes += [float(x) for x in (info.max, info.tiny, info.smallest_subnormal)]
    return np.array([np.nan, *sizes, *[-float(x) for x in sizes]]).astype(dtype)


def complex_grid(parts, dtype):
    grid = np.empty((len(parts), len(parts)), dtype)
    grid.real, grid.imag = np.array(parts)[:, None], parts
    return grid.reshape(-1)


def oracle(name, *operands, **params):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        if operands[0].dtype != ft.bfloat16 or name == "nextafter":
            return getattr(np, name)(*operands, **params)
        result = getattr(np, name)(*[x.astype("float32") for x in operands], **params)
        return result if result.dtype == bool else result.astype(ft.bfloat16)


def mismatches(name, actual, expected, of_complex=False):
    """Where the two differ by more than the op may."""
    assert actual.dtype == expected.dtype, name
    if kind(actual.dtype) in "biu":
        return actual != expected
    exact = name not in INEXACT and not (of_complex and name in INEXACT_IF_COMPLEX)
    info = ml_dtypes.finfo(actual.real.dtype)
    roundings = 0 if exact else 1 if actual.itemsize == 2 else 8
    with np.errstate(all="ignore"):
        a, e = actual.astype("complex128"), expected.astype("complex128")
        scale = np.maximum(*[np.where(np.isfinite(x), abs(x), 0) for x in (e.real, e.imag)])
        allowed = roundings * (float(info.eps) * scale + float(info.smallest_subnormal))
        wrong = np.zeros(a.shape, bool)
        for x, y in ((a.real, e.real), (a.imag, e.imag)):
            wrong |= ~((x == y) | (abs(x - y) <= allowed) | (np.isnan(x) & np.isnan(y)))
            if name not in EITHER_ZERO and actual.dtype.kind != "c":
                wrong |= (x == 0) & (y == 0) & (np.signbit(x) != np.signbit(y))
    return wrong


def check(calls):
    """Each call is `(op, operands, params)`. Those that the op's rule refuses are left out."""
    tensors = {id(x): ft.asarray(x) for _, operands, _ in calls for x in operands}
    queued = []
    for name, operands, params in calls:
        with suppress(ft.DTypeError):
            result = getattr(ft, name)(*[tensors[id(x)] for x in operands], **params)
            queued.append((name, operands, params, result))
    assert queued
    faults = []
    for name, operands, params, result in queued:
        actual, expected = result.numpy(), oracle(name, *operands, **params)
        wrong = mismatches(name, actual, expected, operands[0].dtype.kind == "c")
        if wrong.any():
            at = np.argmax(wrong)
            given = ", ".join(repr(np.broadcast_to(x, wrong.shape).flat[at]) for x in operands)
            faults.append(
                f"{name}({given}, {params}) is {actual.flat[at]}, not {expected.flat[at]}; "
                f"{wrong.sum()} of {wrong.size} differ"
            )
    assert not faults, "\n".join(faults)


def ufuncs(*operands, skip=()):
    return [
        (n, operands, {}) for n, nin in UFUNCS.items() if nin == len(operands) and n not in skip
    ]


@pytest.mark.parametrize(
    "dtype", quick_for(["int8", "uint64", "float16", "float64"], REAL_DTYPES), ids=str
)
def test_real_ops_on_hard_values(dtype):
    x = np.concatenate([hard_values(dtype), sample(40, dtype)])
    column = x[:, None]
    # To round an integer to tens, NumPy goes by way of a float, which may not fit back in.
    places = (0, 1, 3, 400) + (-1, -400) * (dtype != "uint32")
    calls = ufuncs(x) + [("round", (x,), {"decimals": n}) for n in places]
    calls += ufuncs(column, x, skip=["pow"] * (dtype.kind == "i"))
    calls += [("clip", (column, x, x[::-1]), {}), ("where", (column, x, x[::-1]), {})]
    if dtype.kind == "i":
        calls.append(("pow", (column, x[x >= 0]), {}))
    check(calls)


@pytest.mark.parametrize("dtype", ["float16", ft.bfloat16], ids=["float16", "bfloat16"])
@pytest.mark.long
def test_every_half_there_is(dtype):
    x = np.arange(1 << 16, dtype="uint16").view(dtype)
    shuffled = np.random.default_rng(0).permutation(x)
    check(ufuncs(x) + ufuncs(x, shuffled))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_functions_on_branch_cuts_and_special_values(dtype):
    sizes = [0.0, 1e-20, 1e-3, 0.5, 1, 1.001, 2, 30, 85, 1e10, 1e30, np.inf]
    z = complex_grid([np.nan, *sizes, *[-float(x) for x in sizes]], dtype)
    z = np.concatenate([z, sample(500, dtype)])
    # Whether an overflow in a product gives NaN depends on whether NumPy's build contracts it.
    calls = [*ufuncs(z, skip=["square"]), ("square", (z[abs(z) < 1e19],), {})]
    check([*calls, ("round", (z,), {}), ("round", (z,), {"decimals": 2})])


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_pairs(dtype):
    z = complex_grid([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -2.5], dtype)
    bounds = z[~np.isnan(z)]
    check([*ufuncs(z[:, None], z, skip=["pow"]), ("clip", (z[:, None], bounds, bounds[::-1]), {})])
    bases = complex_grid([0, 0.5, 1, -1.25], dtype)
    exponents = np.array([0, 1, 2, 3, 4, -1, -3, 0.5, -0.5, 1j, 1 - 1j], dtype)
    check([("pow", (bases[:, None], exponents), {})])


@pytest.mark.long
def test_operands_of_two_dtypes():
    dtypes = [np.dtype(name) for name in ("bool", "int8", "uint32", "int64", "uint64", "float16")]
    values = [np.resize(hard_values(dtype), 35) for dtype in (*dtypes, np.dtype("float32"))]
    pairs = list(product([x[:, None] for x in values], values))
    check([(name, pair, {}) for name in ("add", "less", "equal", "floor_divide") for pair in pairs])


@pytest.mark.parametrize("source", quick_for(["int64", "float16", "float64"], ALL_DTYPES), ids=str)
def test_conversions_give_what_the_cpu_gives(source, fusing_session):
    if source.kind == "c":
        x = complex_grid([0, 1.5, -300.7, 100], source)
    else:
        powers = [sign * 2.0**n for n in (7, 8, 15, 16, 24, 31, 32, 63, 64) for sign in (1, -1)]
        ties = [
            1 + 2.0**-11,
            1 + 3 * 2.0**-11,
            1 + 2.0**-8,
            1 + 2.0**-11 + 2.0**-40,
            65520,
            2.0**-25,
        ]
        with np.errstate(all="ignore"):
            more = np.array(powers + ties).astype(source) if kind(source) == "f" else []
            x = np.array([*hard_values(source), *more], source)
    on_gpu, on_cpu = ft.asarray(x), ft.asarray(x, device="cpu")
    results = [(on_gpu.astype(target), target) for target in ALL_DTYPES]
    for result, target in results:
        wrong = mismatches("astype", result.numpy(), on_cpu.astype(target).numpy())
        if target == "uint32" and kind(source) == "f":
            # Here NumPy's vector loop and its scalar one do not agree with each other.
            wrong &= np.array([-(2**31) < float(value) < 2**32 for value in x])
        assert not wrong.any(), f"{x[wrong]} as {target} are {result.numpy()[wrong]}"
