import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import ALL_DTYPES, NUMPY_DTYPES, agrees, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")


@pytest.mark.parametrize("dtype", [None, float, int, bool, complex, "f4", *ALL_DTYPES], ids=str)
def test_filled(dtype):
    for shape in (3, (), (0,), (2, 0), [2, 3], np.int64(2), np.array([1, 2]), (520, 520)):
        agrees(lambda xp, shape=shape: xp.zeros(shape, dtype))
        agrees(lambda xp, shape=shape: xp.ones(shape, dtype=dtype))
        agrees(lambda xp, shape=shape: xp.full(shape, 7, dtype))
        assert_same(ft.empty(shape, dtype), np.zeros(shape, dtype))
    x = sample((2, 3), "int16")
    agrees(lambda xp, x: xp.zeros_like(x, dtype), x)
    agrees(lambda xp, x: xp.ones_like(x, dtype), x)
    agrees(lambda xp, x: xp.full_like(x, 2.5, dtype), x)
    assert_same(ft.empty_like(x, dtype), np.zeros_like(x, dtype))


@pytest.mark.parametrize(
    "value", [True, 1, 1.0, -0.0, np.nan, 2j, np.float32(1.5), [1, 2], np.ones(2, "uint8"), 2**63]
)
def test_full_takes_its_dtype_from_the_value(value):
    agrees(lambda xp, value: xp.full((3, 2), value), value)


@pytest.mark.parametrize(
    "arguments",
    [
        (5,),
        (5.0,),
        (0,),
        (-3,),
        (2, 11, 3),
        (10, 0, -3),
        (0, 1, 0.1),
        (1, 1.3, 0.1),
        (0, 1e-300, 1e300),
        (np.int64(4),),
        (0.3, 20_000, 0.1),
        (2**62, 2**62 + 3),
    ],
)
@pytest.mark.parametrize("dtype", [None, "int64", "float32", "float64", "complex128"])
def test_arange(arguments, dtype):
    # Some of NumPy's builds contract its multiply and add, which moves the last bit.
    agrees(
        lambda xp: xp.arange(*arguments, dtype=dtype), rtol=2e-7 if dtype == "float32" else 1e-15
    )


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, None], ids=str)
def test_small_ranges_and_matrices(dtype):
    agrees(lambda xp: xp.arange(1, 90, 7, dtype=dtype))
    agrees(lambda xp: xp.linspace(0, 10, 7, dtype=dtype))
    for k in (-9, -1, 0, 2, 9):
        agrees(lambda xp, k=k: xp.eye(3, 4, k=k, dtype=dtype))
        agrees(lambda xp, k=k: xp.eye(5, 2, k=k, dtype=dtype))
        for shape in ((3, 4), (2, 4, 3), (3,), (0, 2)):
            x = sample(shape, dtype)
            agrees(lambda xp, x, k=k: xp.stack([xp.tril(x, k), xp.triu(x, k)]), x)


@pytest.mark.parametrize("num", [0, 1, 2, 11, -1])
@pytest.mark.parametrize("endpoint", [True, False])
def test_linspace(num, endpoint):
    for start, stop in ((0, 1), (2.5, -7), (1j, 3), (np.float32(0), 1), (np.zeros(2), 5)):
        agrees(lambda xp, a, b: xp.linspace(a, b, num, endpoint=endpoint), start, stop)


def test_ranges_take_their_arguments_as_numpys_do():
    agrees(lambda xp: xp.arange(start=2, stop=9, step=3))
    agrees(lambda xp: xp.arange(stop=4))
    agrees(lambda xp: xp.eye(2, k=2**64))
    agrees(lambda xp: xp.linspace(0, 1, 4, False))
    agrees(lambda xp: xp.linspace(start=0, stop=1))


@pytest.mark.parametrize("indexing", ["xy", "ij"])
@pytest.mark.parametrize("count", [0, 1, 2, 3])
def test_meshgrid(indexing, count):
    vectors = [sample(2 + i, ALL_DTYPES[i + 1]) for i in range(count)]
    grids = ft.meshgrid(*map(ft.asarray, vectors), indexing=indexing)
    for grid, expected in zip(grids, np.meshgrid(*vectors, indexing=indexing), strict=True):
        assert_same(grid, expected)


@pytest.mark.parametrize(
    "data", [1, 2.5, True, 1j, [], [[]], [1, 2.5], [[1, 2], [3, 4]], range(3), (1, 2), [2**63]]
)
def test_asarray_of_python_data(data):
    agrees(lambda xp: xp.asarray(data))
    agrees(lambda xp: xp.asarray(data, dtype="float32"))


def test_asarray_of_tensors_stays_on_the_server(session):
    x = ft.arange(3)
    assert ft.asarray(x) is x
    copied, joined = ft.asarray(x, copy=True), ft.asarray([x, [0.5, 1, 2]])
    elements = ft.asarray([x[2], x[0]], dtype="int8")
    x += 1
    assert session.stats().round_trips == 0
    assert_same(copied, np.arange(3))
    assert_same(joined, [[0, 1, 2], [0.5, 1, 2]])
    assert_same(elements, np.int8([2, 0]))


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: ft.zeros((2, -1)), ft.ShapeError, r"zeros: shape \(2, -1\) has a negative length"),
        (lambda: ft.zeros(2.5), ft.ArgumentError, "must be an integer, not 2.5"),
        (lambda: [ft.zeros(3), ft.zeros(3.0)], TypeError, "must be an integer, not 3.0"),
        (lambda: ft.zeros((1,) * 33), ft.LimitError, "33 axes; the limit is 32"),
        (lambda: ft.zeros((2**40, 2**40)), ft.LimitError, r"passes 2\*\*63 bytes"),
        (lambda: ft.zeros((0, 2**62)), ft.LimitError, r"passes 2\*\*63 bytes"),
        (
            lambda: ft.zeros(2, "U3", device="cpu"),
            ft.DTypeError,
            "is not supported; use one of bool, int8",
        ),
        (lambda: ft.zeros(2, "nonsense"), ft.DTypeError, "'nonsense' is not a dtype"),
        (lambda: ft.zeros(2, device="tpu"), ft.DeviceError, "no device 'tpu'; it has cpu"),
        (lambda: ft.full(2, 300, "int8"), OverflowError, "full: 300 is out of bounds for int8"),
        (lambda: ft.full(3, [1, 2]), ft.ShapeError, r"\(2,\) cannot fill shape \(3,\)"),
        (lambda: ft.arange(0, 5, 0), ft.ArgumentError, "step must not be zero"),
        (lambda: ft.arange(np.inf), ft.ArgumentError, "cannot count from 0 to inf"),
        (lambda: ft.arange(0.0, 2**70, 2**69), ft.LimitError, "does not fit in 64 bits"),
        (lambda: ft.arange(300, 302, dtype="int8"), OverflowError, "out of bounds for int8"),
        (lambda: ft.asarray([[1], [2, 3]]), ft.ShapeError, "asarray: .*inhomogeneous"),
        (lambda: ft.asarray(["a"], device="cpu"), ft.DTypeError, "asarray: cannot use this list"),
        (
            lambda: ft.asarray(None, device="cpu"),
            ft.DTypeError,
            "asarray: cannot use this NoneType",
        ),
        (lambda: ft.asarray([300], "int8"), OverflowError, "out of bounds for int8"),
        (lambda: ft.asarray([1], copy=False), ValueError, "without a copy"),
        (lambda: ft.Tensor([1]), TypeError, "make a Tensor with values"),
    ],
)
def test_bad_arguments_raise_at_the_call(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


@pytest.mark.parametrize("arguments", [(3,), ((2, 3), "int8"), ([2, 0], np.float32)])
def test_ndarray_makes_a_tensor_of_a_shape(arguments):
    ours, theirs = ft.ndarray(*arguments), np.ndarray(*arguments)
    assert (type(ours), ours.numpy().shape, ours.dtype) == (ft.Tensor, theirs.shape, theirs.dtype)
