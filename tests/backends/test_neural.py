"""The ops of neural networks at random geometries, in many slices, against their definitions."""

import tracemalloc

import numpy as np
import pytest

import fartensor as ft
from fartensor_backends.cpu import CpuBackend
from fartensor_conformance.neural import Mask, Wide, conv, operands_of, results_of
from fartensor_conformance.oracle import assert_close
from fartensor_protos import ops
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.spec import Spec
from tests.support.forking import ForkedServer

FINE_ON_THE_CPU = """
from fartensor_backends.cpu.kernels.neural import attention, convolution, normalisation, pooling
attention.ELEMENTS = normalisation.ELEMENTS = pooling.ELEMENTS = 12
attention._FEWEST_QUERIES = 2
convolution._MOST_TILE_ELEMENTS = 100
from fartensor_backends.cpu.engine import costs
costs.PER_THREAD = 1
"""
FINE_ON_A_GPU = """
from fartensor_backends.cuda.kernels import products
from fartensor_backends.cuda.kernels.neural import convolution, steps
steps.TILE_ELEMENTS = 40
convolution._PRODUCTS_FROM = products._CUBLAS_FROM = 0
"""


@pytest.fixture(
    scope="module", params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.long])]
)
def fine(request):
    if request.param == "cpu":
        started = ForkedServer("--threads", "3", patch=FINE_ON_THE_CPU)
    else:
        started = request.getfixturevalue("start_gpu_server")(patch=FINE_ON_A_GPU)
    with started as server, server.connect():
        yield
        assert "Traceback" not in server.log()


def check(op, *shapes, dtype="float64", edit=lambda x: x, **params):
    """The operands are views, reversed along their last axis."""
    operands = [edit(x) for x in operands_of(shapes, DTYPES[dtype])]
    tensors = [ft.asarray(x[..., ::-1].copy())[..., ::-1] for x in operands]
    exact = [x if x.dtype == bool else x.astype(float) for x in operands]
    with np.errstate(all="ignore"):
        expected = results_of(np, op, *exact, **params)
    for actual, wanted in zip(results_of(ft, op, *tensors, **params), expected, strict=True):
        assert_close(actual.numpy(), wanted, 8, f"{op} of {shapes} with {params}")


def geometries(count):
    """Lengths, a window's size, and its steps."""
    rng = np.random.default_rng(0)
    for turn in range(count):
        rank = 1 + turn % 3
        size, stride, dilation, padding = rng.integers([[1], [1], [1], [0]], 4, (4, rank))
        lengths = np.maximum(dilation * (size - 1) + 1 - 2 * padding, 1) + rng.integers(
            7 - rank, size=rank
        )
        steps = {"stride": stride, "padding": padding, "dilation": dilation}
        yield (
            tuple(lengths.tolist()),
            tuple(size.tolist()),
            {k: tuple(x.tolist()) for k, x in steps.items()},
        )


@pytest.mark.parametrize(
    ("groups", "channels", "filters"), [(1, 3, 2), (2, 2, 3), (3, 1, 1), (2, 1, 2)]
)
def test_convolutions(fine, groups, channels, filters):
    for lengths, size, steps in geometries(8):
        x, w = (3, groups * channels, *lengths), (groups * filters, channels, *size)
        y = conv(np.zeros(x), np.zeros(w), groups, **steps)[0].shape
        check("nn.conv", x, w, groups=groups, **steps)
        check("nn.conv_transpose", y, w, lengths=lengths, groups=groups, **steps)
        check("nn.conv_weights", x, y, size=size, groups=groups, **steps)


def test_wide_convolutions_of_three_by_three(session):
    """The CPU takes these by Winograd's way, unless a value is not finite."""
    x, w = (6, 48, 9, 11), (50, 48, 3, 3)
    check("nn.conv", x, w, padding=1, dtype="float32")
    check("nn.conv_transpose", (6, 50, 7, 9), w, lengths=x[2:], dtype="float32")
    ones = np.ones(x, "float32")
    ones[1, 2, 4, 4] = np.inf
    (y,) = results_of(ft, "nn.conv", ft.asarray(ones), ft.ones(w, "float32"), padding=1)
    assert np.array_equal(y.numpy(), conv(ones, np.ones(w), padding=1)[0])


def with_ties_and_nan(x):
    return np.select([x > 1.4, x < -1], [np.nan, -np.inf], np.round(x))


def test_pools(fine):
    for lengths, size, steps in geometries(6):
        for op in ("nn.sum_pool", "nn.max_pool", "nn.argmax_pool"):
            check(op, (2, 3, *lengths), size=size, edit=with_ties_and_nan, **steps)
        check(
            "nn.sum_pool_transpose", (2, 3, *[2] * len(size)), lengths=lengths, size=size, **steps
        )


@pytest.mark.parametrize("lanes", [(1, 7, 5), (4, 7, 1), (2, 3, 5000)])
def test_normalisation(fine, lanes):
    each, across = Wide((1, lanes[1], 1)), Wide((1, 1, lanes[2]))
    check("nn.normalise", lanes, across, each, eps=0.01)
    check("nn.normalise_backward", lanes, lanes, each, each, each)


def test_a_large_mean_does_not_cancel_the_variance(fine):
    x = ft.asarray(np.float32([[[1e4 - 1, 1e4 + 1] * 8]]))
    one = ft.ones((1, 1, 1), "float32")
    assert results_of(ft, "nn.normalise", x, one, one, eps=0)[2].item() == 1


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(9, 7), (1, 4), (3, 11)])
def test_attention(fine, queries, keys, causal):
    q, k, v, out = (2, queries, 3, 2), (2, keys, 3, 2), (2, keys, 3, 4), (2, queries, 3, 4)
    for masks in ([], [Mask((2, 1, queries, keys))], [Mask((1, 3, queries, 1))], [(2, 1, 1, keys)]):
        check("nn.attention", q, k, v, *masks, scale=0.7, causal=causal)
        given = out, out, Wide((2, 3, queries)), q, k, v, *masks
        check("nn.attention_backward", *given, scale=0.7, causal=causal)


def test_an_empty_batch_gives_the_weights_no_gradient(fine):
    check("nn.conv_weights", (0, 2, 5), (0, 3, 4), size=(2,))


@pytest.mark.parametrize(
    ("op", "shapes", "params", "reason"),
    [
        ("nn.conv", [(1, 3, 5), (2, 2, 3)], {}, "takes 2 channels"),
        ("nn.conv", [(1, 2, 2), (2, 2, 3)], {}, "does not fit"),
        ("nn.conv", [(1, 2, 5), (3, 1, 3)], {"groups": 2}, "3 channels cannot be cut into 2"),
        ("nn.conv", [(1, 2, 5), (2, 2, 3)], {"stride": 0}, "stride must be"),
        ("nn.max_pool", [(1, 1, 5, 5)], {"size": (2000, 2000)}, "passes 1048576 elements"),
        ("nn.normalise", [(1, 2, 3), (1, 1, 2), (1, 1, 1)], {}, "does not suit the lanes"),
        ("nn.attention", [(1, 2, 1, 3), (1, 2, 1, 4), (1, 2, 1, 3)], {"scale": 1}, "not those of"),
    ],
)
def test_what_does_not_fit_is_refused(session, op, shapes, params, reason):
    with pytest.raises(ft.Error, match=reason):
        results_of(ft, op, *map(ft.ones, shapes), **params)


IMAGES, LANES, HEADS = (4, 16, 60, 60), (8, 40, 2000), (1, 1200, 2, 16)
LARGE = [
    ("nn.conv", [IMAGES, (8, 16, 5, 5)], {}),
    ("nn.conv", [(3, 64, 21, 21), (96, 64, 3, 3)], {}),
    ("nn.conv", [IMAGES, (16, 1, 3, 3)], {"groups": 16}),
    ("nn.conv_transpose", [IMAGES, (16, 8, 3, 3)], {"lengths": (121, 121), "stride": 2}),
    ("nn.conv_weights", [IMAGES, IMAGES], {"size": 3, "padding": 1}),
    ("nn.argmax_pool", [IMAGES], {"size": 2}),
    ("nn.normalise", [LANES, Wide((1, 1, 1)), Wide((1, 1, 1))], {}),
    ("nn.normalise_backward", [LANES, LANES, *[Wide((1, 40, 1))] * 3], {}),
    ("nn.attention", [HEADS] * 3, {"scale": 1, "causal": True}),
    ("nn.attention_backward", [HEADS, HEADS, Wide((1, 2, 1200)), *[HEADS] * 3], {"scale": 1}),
]


@pytest.mark.parametrize(("op", "shapes", "params"), LARGE, ids=[case[0] for case in LARGE])
def test_the_cpu_allocates_no_more_than_it_declares(op, shapes, params):
    backend, operands = CpuBackend(1), operands_of(shapes, DTYPES["bfloat16"])
    bound = ops.bind_named(
        op, tuple(Spec(x.shape, x.dtype) for x in operands), tuple(params.items())
    )
    kernel, outputs = backend.prepare(bound), list(map(backend.allocate, bound.outputs))
    tracemalloc.start()
    with np.errstate(all="ignore"):
        kernel.run(*operands, *outputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= kernel.workspace(*operands) + 100_000


def test_attention_needs_no_room_for_its_scores(small_session):
    x = ft.ones((1, 4500, 1, 2), "float32")  # They would take 77 of the server's 64 MiB.
    out, _ = results_of(ft, "nn.attention", x, x, x, scale=1)
    assert_close(out.numpy(), x.numpy(), 8)


@pytest.mark.parametrize(
    ("op", "shapes", "params"),
    [
        ("nn.conv", [(1, 1, 2), (1, 1, 1)], {"places": 1 << 50}),
        ("nn.max_pool", [(1 << 20, 1 << 19, 2)], {"size": 1}),
        ("nn.attention", [(1 << 20, 1 << 19, 1, 1)] * 3, {"scale": 1}),
    ],
)
def test_a_result_that_cannot_fit_is_refused_without_being_cut_up(
    small_session, op, shapes, params
):
    operands = [ft.broadcast_to(ft.ones(()), shape) for shape in shapes]
    with pytest.raises(ft.OutOfMemoryError):
        results_of(ft, op, *operands, **params)[0].sum().item()
