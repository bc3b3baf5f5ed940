"""Every op and every view, on chunks of a few elements. Tasks run in the server, not on Dask."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import fartensor as ft
from fartensor_conformance.oracle import assert_close, ordinary
from fartensor_conformance.samples import SAMPLES
from fartensor_conformance.test_ops import check
from fartensor_protos.dtypes import DTYPES, kind
from fartensor_protos.ops import OPS, Kind
from tests.server.engine.test_random_programs import run
from tests.support.agreement import check_all
from tests.support.clusters import serve_inline
from tests.support.expressions import EXPRESSIONS
from tests.support.oracle import agrees, assert_same, sample
from tests.support.programs import generate


@pytest.fixture(scope="module")
def fine():
    """Five elements to a chunk."""
    with serve_inline(40) as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture(scope="module")
def coarse():
    """128 elements to a chunk."""
    with serve_inline(1024) as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture
def session(fine):
    with fine.connect("cluster") as opened:
        yield opened
        opened.sync()


@pytest.fixture
def coarse_session(coarse):
    with coarse.connect("cluster") as opened:
        yield opened
        opened.sync()


@pytest.mark.parametrize("op", [op for op in SAMPLES if OPS[op].kind is not Kind.ELEMENTWISE])
def test_the_conformance_samples(op, fine, coarse):
    checked = 0
    with fine.connect("cluster") as small, coarse.connect("cluster") as large:
        for name in ("bool", "int8", "bfloat16", "float32", "complex128"):
            dtype = DTYPES[name]
            for number, case in enumerate(SAMPLES[op]):
                size = sum(x.size for x in case.operands(dtype))
                if kind(dtype) in case.kinds and size < 7000:
                    with small if size < 200 else large:
                        checked += check(case, dtype, f"sample {number} of {op}, on {dtype}")
    assert checked


@pytest.mark.parametrize("topic", EXPRESSIONS)
def test_numpy_code(topic, session):
    check_all(EXPRESSIONS[topic], ft)


@pytest.mark.long
def test_random_programs(fine):
    for seed in range(20):
        run(generate(seed, 6), fine.connect("cluster"))


@settings(max_examples=120)
@given(npst.array_shapes(max_dims=3, min_side=0, max_side=7), st.data())
def test_chains_of_views_are_read_and_written(session, shape, data):
    base = sample(shape, data.draw(st.sampled_from(["int8", "float64", "complex64"])))
    tensor = ft.asarray(base)
    ours, theirs = tensor, base
    for _ in range(data.draw(st.integers(1, 3))):
        key = data.draw(npst.basic_indices(theirs.shape, min_dims=1, allow_newaxis=True))
        ours, theirs = ours[key], theirs[key]
        axes = data.draw(st.permutations(range(theirs.ndim)))
        ours, theirs = ours.transpose(axes), theirs.transpose(axes)
        if data.draw(st.booleans()):
            ours, theirs = (x.reshape(x.shape[::-1]) for x in (ours, theirs))
    assert_same(ours, theirs)
    assert_same(ours.sum(axis=0), theirs.sum(axis=0), rtol=1e-5)
    for view in (ours, theirs):
        view += view[::-1] * 2
    assert_same(tensor, base)


def test_an_element_of_a_wider_dtype_may_lie_in_two_chunks(session):
    def program(xp, x):
        wide = x.reshape(-1).view("int64")
        wide[1::2] += wide[::2]
        return xp.concat([wide[::-1].copy().view("int8"), x.reshape(-1)])

    agrees(program, sample((16, 3), "int8"))


@pytest.mark.parametrize("shape", [(25, 40), (8, 125), (2, 500), (10, 2, 50)], ids=str)
def test_positions_in_a_view_whose_rows_cross_chunks(shape, coarse_session):
    array = sample(1000, "float64")
    ours, theirs = ft.asarray(array).reshape(shape), array.reshape(shape)
    for view in (lambda x: x, lambda x: x.T, lambda x: x[::-1, 1:]):
        assert_same(view(ours), view(theirs))
        assert_same(view(ours).argmax(), view(theirs).argmax())
        assert_same(ft.flatnonzero(view(ours > 0)), np.flatnonzero(view(theirs > 0)))


def test_an_upload_may_come_in_any_order_and_between_other_ops(session):
    x, expected = ft.zeros(30, "uint8"), np.zeros(30, "uint8")
    for offset, data in ((13, b"abcdefgh"), (1, b"ij"), (3, b"k"), (14, b"l"), (29, b"m")):
        session._link.put_data(x._storage.handle, offset, data)
        expected[offset : offset + len(data)] = list(data)
        if offset == 3:
            x += 1
            expected += 1
    assert_same(x, expected)


def test_sliding_windows_and_diagonals(session):
    x = sample((9, 8), "int32")
    windows = [xp.lib.stride_tricks.sliding_window_view for xp in (ft, np)]
    for view in (np.ravel, np.transpose, np.diagonal):
        ours, theirs = (f(view(y), 4, -1) for f, y in zip(windows, (ft.asarray(x), x), strict=True))
        assert_same(ours, theirs)
        assert_same(ours.max(axis=-1), theirs.max(axis=-1))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("shape", [(1000, 3), (300, 1), (90, 20), (4, 500)], ids=str)
def test_a_tall_or_wide_matrix_is_factorised_in_parts(shape, dtype, coarse_session):
    x = ordinary(shape, dtype)
    near = partial(assert_close, slack=16)
    identity = np.eye(min(shape))
    q, r = (factor.numpy() for factor in ft.linalg.qr(x))
    near(q @ r, x)
    near(q.conj().T @ q, identity)
    near(np.abs(r), np.abs(np.linalg.qr(x).R))
    u, s, vh = (factor.numpy() for factor in ft.linalg.svd(x, full_matrices=False))
    near(u * s @ vh, x)
    near(u.conj().T @ u, identity)
    near(vh @ vh.conj().T, identity)
    near(s, np.linalg.svdvals(x))
    near(ft.linalg.svdvals(x).numpy(), s)


def test_a_tall_matrix_of_float32_is_factorised_in_double(coarse_session):
    x = np.vander(np.linspace(0, 1, 1000), 10).astype("float32")
    np.testing.assert_allclose(ft.linalg.svdvals(x).numpy(), np.linalg.svdvals(x), rtol=1e-6)


def test_a_tall_matrix_that_is_not_finite_is_an_error(coarse_session):
    x = np.ones((500, 3))
    x[321, 1] = np.inf
    with pytest.raises(ft.LinAlgError, match="svd"):
        ft.linalg.svd(x, full_matrices=False).S.numpy()


@pytest.mark.parametrize(
    "work",
    [
        lambda: ft.sort(ft.ones(10_000)),
        lambda: ft.fft.fft(ft.ones(10_000)),
        lambda: ft.linalg.det(ft.eye(100)),
        lambda: ft.linalg.svd(ft.ones((100, 2))).S,
        lambda: ft.random.default_rng(0).permutation(10_000),
    ],
)
def test_what_cannot_be_cut_up_is_refused_past_a_limit(work, coarse_session):
    with pytest.raises(ft.UnsupportedError, match=r'limit of 64 KiB; move .* to\("cpu"\)'):
        work().numpy()


def test_a_bad_index_or_exponent_in_a_late_chunk_writes_nothing(session):
    values = np.arange(40)
    x = ft.asarray(values)
    x[ft.asarray([*range(30), 40])] = 0
    with pytest.raises(ft.OutOfRangeError, match="assign: index 40 is out of range"):
        x.numpy()
    x **= ft.asarray([2] * 39 + [-1])
    with pytest.raises(ft.ArgumentError, match="negative"):
        x.numpy()
    assert_same(x, values)


def test_a_spread_is_not_swamped_by_a_large_mean(coarse_session):
    x = 1e9 + sample((400, 2), "float64")
    assert_same(ft.asarray(x).std(axis=0), x.std(axis=0), rtol=1e-9)


def test_large_draws_depend_on_the_seed_and_not_on_the_chunks(fine, coarse):
    def draws(server):
        with server.connect("cluster"):
            rng, legacy = ft.random.default_rng(5), ft.random.RandomState(5)
            means = ft.arange(1.0, 8.0) * 1000
            drawn = rng.random((70, 7)), rng.random((70, 7)), legacy.rand(70, 7)
            return [x.numpy() for x in (*drawn, rng.poisson(means, (70, 7)) / means)]

    *uniform, poisson = first = draws(fine)
    assert np.array_equal(first, draws(coarse))
    assert len(np.unique(uniform)) == 3 * 490
    assert np.allclose(np.mean(uniform), 0.5, atol=0.03)
    assert np.allclose(poisson.mean(axis=0), 1, atol=0.02)


def test_a_small_draw_is_numpys(session):
    ours, theirs = (xp.random.default_rng(3) for xp in (ft, np))
    for _ in range(2):
        assert_same(ours.normal(2, 3, (8, 8)), theirs.normal(2, 3, (8, 8)))
