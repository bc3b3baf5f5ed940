import tracemalloc

import numpy as np
import psutil
import pytest

import fartensor as ft
from tests.support.oracle import ALL_DTYPES, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")

LAYOUTS = {
    "plain": lambda x: x,
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, :, ::-1],
    "strided": lambda x: x[:, ::2, 1::3],
    "broadcast": lambda x: np.broadcast_to(x[:1, :1], x.shape),
}


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3, 4), (1_100_000,)], ids=str)
def test_round_trip(dtype, shape):
    array = sample(shape, dtype)
    assert_same(ft.asarray(array), array)
    assert_same(ft.asarray(array) * 1, np.asarray(array * 1, int if dtype == "bool" else dtype))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3, 4, 5), (3, 640, 640)], ids=str)
def test_any_memory_layout(layout, shape):
    array = LAYOUTS[layout](sample(shape, "float32"))
    assert_same(ft.asarray(array), array)
    assert_same(ft.asarray(array).T, array.T)
    assert_same(ft.asarray(array, "int16"), array.astype("int16"))
    assert_same(ft.asarray(array.astype(">f8")), array.astype("float64"))


@pytest.mark.parametrize("size", [4, 1 << 20])
def test_the_tensor_the_source_and_the_download_are_independent(size):
    source = np.ones(size)
    x = ft.asarray(source)
    source[:] = 2
    source.flags.writeable = False
    y = ft.asarray(source)
    y += 1
    download = x.numpy()
    download[:] = 7
    assert [a[-1].item() for a in (x, source, y)] == [1, 2, 3]


def test_only_a_large_upload_waits(session):
    ft.asarray(np.ones(1 << 20, "uint8"))
    assert session.stats().round_trips == 0
    ft.asarray(np.ones((1 << 20) + 1, "uint8"))
    assert session.stats().round_trips == 1


def test_no_second_copy_is_made():
    array = np.ones((4096, 8192), "uint32").T  # 128 MiB, and not contiguous.
    tracemalloc.start()
    try:
        x = ft.asarray(array)
        uploading = tracemalloc.get_traced_memory()[1]
        x.numpy()
        downloading = tracemalloc.get_traced_memory()[1] - array.nbytes
    finally:
        tracemalloc.stop()
    assert max(uploading, downloading) < array.nbytes / 2


@pytest.mark.skipif(psutil.virtual_memory().available < 6 << 30, reason="needs 6 GiB")
@pytest.mark.long
def test_more_than_2_to_the_31_bytes():
    array = np.zeros(2**31 + 1, "uint8")
    places = [0, 2**30 + 5, 2**31 - 1, 2**31]
    array[places] = [1, 2, 3, 4]
    x = ft.asarray(array)
    array[places] = 0
    x.numpy(out=array)
    assert array[places].tolist() == [1, 2, 3, 4]
    assert np.count_nonzero(array) == 4


def test_numpy_out():
    x = ft.arange(6.0).reshape(2, 3)
    for out in (np.empty((2, 3)), np.empty((3, 2)).T):
        assert x.numpy(out=out) is out
        assert out.tolist() == x.tolist()
    with pytest.raises(ft.ShapeError, match=r"out has shape \(6,\)"):
        x.numpy(out=np.empty(6))
    with pytest.raises(ft.DTypeError, match="out has dtype float32"):
        x.numpy(out=np.empty((2, 3), "float32"))
    with pytest.raises(ft.ArgumentError, match="writable"):
        x.numpy(out=np.broadcast_to(0.0, (2, 3)))


def test_an_upload_that_cannot_fit_is_refused_early(small_session):
    huge = np.broadcast_to(np.float64(1), (10**6, 10**6))
    with pytest.raises(ft.OutOfMemoryError, match=r"needs 7\.276 TiB"):
        ft.asarray(huge)
    assert small_session.stats().bytes_sent < 64 << 20
    small_session.sync()
