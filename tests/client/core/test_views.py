from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import fartensor as ft
from tests.support.oracle import ALL_DTYPES, LARGE, agrees, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")


def draw_view(data, shape):
    """A function that takes some view of an array of this shape, in either library."""
    size = int(np.prod(shape))
    match data.draw(st.sampled_from(["index", "permute", "reshape"])):
        case "index":
            key = data.draw(npst.basic_indices(shape, allow_newaxis=True))
            key = key if isinstance(key, tuple) else (key,)
            return lambda x: x[key if ... in key else (*key, ...)]
        case "permute":
            axes = data.draw(st.permutations(range(len(shape))))
            return lambda x: x.transpose(axes)
    first = data.draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0] or [2]))
    new = data.draw(st.sampled_from([(-1,), (first, -1), (-1, 1, first)]))
    return lambda x: x.reshape(new)


@settings(max_examples=400)
@given(npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4), st.data())
def test_chains_of_views_show_and_write_the_elements_that_numpy_does(shape, data):
    base = view = np.arange(int(np.prod(shape)), dtype="int32").reshape(shape).copy()
    tensor = remote_view = ft.asarray(base)
    for _ in range(data.draw(st.integers(1, 4))):
        step = draw_view(data, view.shape)
        view, remote_view = step(view), step(remote_view)
        if not np.may_share_memory(view, base):
            view = view.copy()
    assert_same(remote_view, view)
    view += 100
    remote_view += 100
    assert_same(tensor, base)


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_views_of_every_dtype(dtype):
    def program(xp, x):
        x[1:, ::-2] = x[0, 1]
        return x.T[::-1]

    agrees(program, sample((3, 4), dtype))


@pytest.mark.parametrize(
    "key",
    [
        np.int8(1),
        np.array(1),
        (1, -1),
        (),
        slice(-(10**30), 10**30, 10**30),
        slice(np.int64(1), None),
        3,
        -4,
        (0, 4),
        (0, 0, 0),
        (..., ...),
        1.5,
        "a",
        slice(0.5),
        slice(None, None, 0),
        10**30,
    ],
    ids=repr,
)
def test_indices_good_and_bad(key):
    agrees(lambda xp, x: x[key], sample((3, 4), "int64"))


def draw_key(data, shape):
    """Any mixture of what NumPy takes in a key, with indices that are in range."""
    key, axis = [], 0
    while axis < len(shape) and (kind := data.draw(st.sampled_from("siaammn.0$"))) != "$":
        length = min(shape) if any(item is ... for item in key) else shape[axis]
        indices = st.integers(-length, length - 1)
        if kind == "m":
            key.append(
                data.draw(npst.arrays(bool, shape[axis : axis + data.draw(st.integers(0, 2))]))
            )
        elif kind in "a0":
            chosen = data.draw(st.sampled_from([(2,), (3, 1), (1,)])) if kind == "a" else ()
            key.append(data.draw(npst.arrays("int16", chosen, elements=indices)))
        else:
            choices = {"s": st.slices(shape[axis]), "i": indices, "n": st.none(), ".": st.just(...)}
            key.append(data.draw(choices[kind]))
        axis += key[-1].ndim if kind == "m" else kind not in "n."
    return key


@settings(max_examples=500)
@given(npst.array_shapes(max_dims=4, max_side=3), st.data())
def test_any_key_reads_and_writes_the_elements_that_numpy_does(shape, data):
    array, key = np.arange(np.prod(shape)).reshape(shape), draw_key(data, shape)
    held = [
        ft.asarray(k) if isinstance(k, np.ndarray) and data.draw(st.booleans()) else k for k in key
    ]

    def read(xp, x):
        selected = x[tuple(held if xp is ft else key)]
        x += 100  # A view would see this.
        return selected

    def write(xp, x):
        x[tuple(held if xp is ft else key)] = -1 - read(xp, x)
        return x

    agrees(read, array)
    agrees(write, array)


def test_a_view_that_repeats_elements_is_read_only():
    x = ft.arange(4)
    for view in (ft.broadcast_to(x, (2, 4)), ft.lib.stride_tricks.sliding_window_view(x, 2)):
        with pytest.raises(ValueError, match="read-only"):
            view += 1
        with pytest.raises(ValueError, match="read-only"):
            view[[0]] = 1
        assert view.copy().zero_().sum().item() == 0
    assert x.tolist() == [0, 1, 2, 3]
    with pytest.raises(ft.LimitError, match=r"passes 2\*\*40 elements"):
        ft.broadcast_to(x, (10**15, 4))


def test_a_computed_integer_is_an_index():
    x = ft.asarray([3, 9, 4])
    assert x[x.argmax()].item() == 9
    assert x[: x.min() - 1].tolist() == [3, 9]


@pytest.mark.parametrize(
    "value",
    [2, -1.7, True, [1, 2], np.full((1, 1, 2), 1.5), [[1], [0]], [1, 2, 3], 300, np.nan, 1j],
)
@pytest.mark.parametrize("dtype", ["bool", "int8", "float32"])
def test_assignment_broadcasts_and_converts(value, dtype):
    def program(xp, x, value):
        x[1:, :2] = value
        return x

    agrees(program, sample((3, 3), dtype), value)


@pytest.mark.parametrize("side", [5, 520])
def test_overlapping_writes_read_first(side):
    def program(xp, x):
        x[1:] += x[:-1]
        x[:, :-1] = x[:, 1:]
        x += x.T
        x -= x[0]
        x[...] = x[::-1]
        return x

    agrees(program, sample((side, side), "int64"))


def test_an_element_is_a_value_of_its_own():
    def program(xp, x):
        x[0], x[1] = x[1], x[0]
        element = alias = x[2]
        element += 10
        total = other = x.sum()
        total += 1
        x[3] += 5
        return xp.stack([*x, element, alias, total, other])

    agrees(program, np.arange(4))


def test_nothing_writes_through_a_view_of_a_computed_scalar():
    def program(xp, x):
        total = x.sum()
        views = [total[None], total[...], total.reshape(1), total.real, total.T]
        for view in views:
            view += 1
        return xp.stack([total, *[view.reshape(()) for view in views]])

    agrees(program, np.arange(3.0))


@pytest.mark.parametrize("value", [np.int64(300), np.float64("nan"), np.float32(2.5), np.True_])
def test_assigning_a_numpy_scalar_checks_its_range(value):
    def program(xp, x):
        x[0] = value
        return x

    agrees(program, np.zeros(2, "int8"))


def test_a_refused_assignment_is_called_one():
    with pytest.raises(OverflowError, match=r"^assign: 300 is out of bounds for int8"):
        ft.zeros(2, "int8")[0] = 300


def test_a_0d_array_is_written_in_place():
    def program(xp, x):
        made = alias = xp.zeros(())
        made += 1
        view = x[0, ...]
        view += 7
        return x + alias

    agrees(program, np.arange(3.0))


def test_real_and_imag_are_views():
    def program(xp, z):
        z.real += z.imag[::-1]
        xp.imag(z)[1:] = 0
        z.imag = z.imag * 2
        return z

    agrees(program, sample(4, "complex64"))
    agrees(program, sample(LARGE, "complex128"))


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, x: xp.reshape(x, (6, -1)),
        lambda xp, x: x.reshape(3, 2),
        lambda xp, x: x.reshape(4, -1),
        lambda xp, x: x.reshape(-1, -1),
        lambda xp, x: x[:0].reshape(0, -1),
        lambda xp, x: xp.permute_dims(x, (2, 0, -2)),
        lambda xp, x: xp.permute_dims(x, (0, 1)),
        lambda xp, x: xp.permute_dims(x, (0, 1, 1)),
        lambda xp, x: xp.transpose(x),
        lambda xp, x: x.transpose(1, 2, 0),
        lambda xp, x: x.transpose(),
        lambda xp, x: xp.matrix_transpose(x),
        lambda xp, x: x[0, 0].mT,
        lambda xp, x: xp.expand_dims(x.T, (0, -1)),
        lambda xp, x: xp.expand_dims(x, 5),
        lambda xp, x: x.T.squeeze(),
        lambda xp, x: xp.squeeze(x, 1),
        lambda xp, x: xp.squeeze(x, 0),
    ],
)
def test_rearranging(program):
    agrees(program, sample((2, 1, 3), "float32"))


def test_reshape_can_insist_on_a_copy_or_a_view():
    x = ft.zeros((2, 3))
    ft.reshape(x, 6, copy=True)[0] = 1
    ft.reshape(x, 6, copy=False)[1] = 2
    assert x.tolist() == [[0, 2, 0], [0, 0, 0]]
    with pytest.raises(ValueError, match="without a copy"):
        ft.reshape(x.T, 6, copy=False)


@pytest.mark.parametrize("name", ["concat", "stack"])
def test_joining(name):
    def join(xp, x, y, axis):
        return getattr(xp, name)([x, y, x[::-1] if x.ndim else x], axis=axis)

    shapes = [(), (2,), (2, 3), (0, 3), (2, 1)]
    for a, b, axis in product(shapes, shapes, [0, -1, 2] + [None] * (name == "concat")):
        agrees(join, sample(a, "int8"), sample(b, "float32"), axis)
    agrees(lambda xp: getattr(xp, name)([]))
    agrees(lambda xp, x: getattr(xp, name)([x[0], 300, 0.1]), sample(2, "float16"))
    halves = [sample(2, ft.bfloat16), sample(2, "float16")]
    assert_same(getattr(ft, name)(halves), getattr(np, name)([x.astype("f4") for x in halves]))


@pytest.mark.parametrize("indices", [1, [], [2, -3, 2], np.uint8([[0], [1]]), [12], [-13]], ids=str)
def test_take(indices):
    for axis in (None, 0, -1, 2):
        agrees(lambda xp, x, at, a=axis: xp.take(x.T, at, a), sample((4, 3), "float32"), indices)


def test_joining_many():
    x = ft.arange(2)
    assert_same(ft.stack([x] * 50_000), np.tile([0, 1], (50_000, 1)))
    with pytest.raises(ft.LimitError, match="300000 operands; the limit is 262144"):
        ft.concat([x] * 300_000)
