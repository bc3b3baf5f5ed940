"""What cuBLAS, cuSOLVER and cuFFT are given, and what they are spared."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same, sample

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("gpu_session")]

MANY = 1 << 31


def ones(*shape):
    """They take no memory."""
    return ft.broadcast_to(ft.ones((), "float32"), shape)


TOO_LARGE = {
    "rows": lambda: ones(MANY, 2) @ ones(2, 2),
    "columns": lambda: ones(2) @ ones(2, MANY),
    "inner axis": lambda: ones(2, MANY) @ ones(MANY),
    "batch of products": lambda: ones(1 << 16, 1, 2, 2) @ ones(1 << 15, 2, 2),
    "tall matrix": lambda: ft.linalg.svdvals(ones(MANY, 1)),
    "stride of a batch": lambda: ft.linalg.qr(ones(2, 1 << 16, 1 << 15)).R,
    "complete Q": lambda: ft.linalg.qr(ones(1 << 16, 2), mode="complete").R,
    "right-hand sides": lambda: ft.linalg.solve(ft.eye(2), ones(2, MANY)),
    "batch of factorisations": lambda: ft.linalg.det(ones(1 << 16, 1 << 15, 2, 2)),
    "batch of systems": lambda: ft.linalg.solve(ft.eye(2), ones(MANY, 2, 1)),
    "points": lambda: ft.fft.rfft(ones(4), n=MANY),
    "batch of transforms": lambda: ft.fft.fft(ones(MANY, 2)),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_what_a_library_would_count_in_32_bits_is_refused(case):
    with pytest.raises(ft.UnsupportedError, match=r'up to 2,147,483,647 .* to\("cpu"\)'):
        TOO_LARGE[case]()[0].numpy()


def test_a_product_that_is_only_large_as_a_whole_is_not():
    with pytest.raises(ft.OutOfMemoryError):
        (ones(1 << 20, 2) @ ones(2, 1 << 20))[0, 0].item()


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_single_precision_is_factorised_in_double(dtype):
    hilbert = (1 / (1 + np.arange(7) + np.arange(7)[:, None])).astype(dtype)
    for name in ("inv", "svdvals", "eigvalsh"):
        assert_same(getattr(ft.linalg, name)(hilbert), getattr(np.linalg, name)(hilbert), rtol=1e-5)


def test_a_real_transform_of_a_slice_that_starts_at_an_odd_element():
    x = sample(9, "float32")
    assert_same(ft.fft.rfft(ft.asarray(x)[1:]), np.fft.rfft(x[1:]), rtol=1e-5)


def test_a_transform_is_cut_padded_and_scaled_along_any_axis():
    x = sample((6, 5, 4), "float32")
    for name in ("fft", "ifft", "rfft", "irfft"):
        for n, axis, norm in [(1, 2, None), (4, 0, "ortho"), (9, 1, "forward"), (None, 2, None)]:
            found = getattr(ft.fft, name)(x, n, axis, norm)
            assert_same(found, getattr(np.fft, name)(x, n, axis, norm), rtol=1e-4)


VIEWS = {
    "as it is": lambda x: x,
    "transposed": lambda x: x.mT,
    "part of wider rows": lambda x: x[..., 3:, 3:],
    "every other element": lambda x: x[..., ::2, ::2],
    "backwards": lambda x: x[::-1, ::-1, ::-1],
    "one matrix": lambda x: x[0, 0],
    "one batch axis": lambda x: x[:, :1],
    "heads": lambda x: x.reshape(2, 140, 2, 140).transpose(0, 2, 1, 3),
    "a column": lambda x: x[0, 0, :, 1],
}


@pytest.mark.parametrize("dtype", ["float32", "complex128", "float16"])
def test_products_in_every_layout(dtype):
    x = np.random.default_rng(0).integers(-2, 3, (2, 2, 140, 140)).astype(dtype)
    x *= 1 + 2j if x.dtype.kind == "c" else 1
    tensor, exact = ft.asarray(x), x.astype(np.promote_types(dtype, "float32"))
    for left in VIEWS.values():
        for right in VIEWS.values():
            if left(x).shape[-1] == right(x).shape[-1] and left(x).ndim + right(x).ndim > 3:
                expected = (left(exact) @ right(exact)).astype(dtype)
                assert_same(left(tensor) @ right(tensor), expected)


@pytest.mark.parametrize("device", ["cuda:0", "cpu"])
def test_the_transform_of_nothing_is_zeros(device):
    for name in ("fft", "rfft", "irfft"):
        assert ft.full(4, 1234.5, device=device).tolist()  # It leaves its values in memory.
        assert not getattr(ft.fft, name)(ft.zeros(0, device=device), 4).numpy().any()
