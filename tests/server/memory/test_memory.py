"""`--memory`, on a server that has 64 MiB."""

import numpy as np
import pytest

import fartensor as ft

pytestmark = pytest.mark.usefixtures("small_session")


def mebibytes(count):
    return ft.ones(count << 17)


def test_the_error_gives_what_was_asked_what_is_used_and_the_limit():
    held = mebibytes(40)
    with pytest.raises(ft.OutOfMemoryError, match=r"30 MiB, but cpu has 40 MiB in use .* 64 MiB"):
        mebibytes(30).numpy()
    del held
    assert mebibytes(64)[-1:].tolist() == [1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: ft.zeros((10**6, 10**6)),
        lambda: ft.ones((10**6, 10**6)) + 1,
        lambda: ft.ones((10**6, 1), "int8") * ft.ones(10**6, "int8"),
        lambda: ft.ones((10**6, 0)) @ ft.ones((0, 10**6)),
        lambda: ft.arange(10**12),
        lambda: ft.zeros((10**12, 0)).sum(axis=1),
    ],
)
def test_a_huge_result_is_refused_and_the_session_goes_on(make, small_session):
    with pytest.raises(ft.OutOfMemoryError):
        make().numpy()
    assert ft.ones(2).sum().item() == 2
    assert small_session.stats().live_bytes == 0


def test_a_refused_upload_is_called_one():
    with pytest.raises(ft.OutOfMemoryError, match=r"^asarray: needs 65 MiB"):
        ft.asarray(np.zeros(65 << 17))


def test_a_huge_empty_result_takes_no_time():
    x = ft.ones((10**12, 0, 0))
    assert (x @ x + 1).numpy().shape == x.shape


@pytest.mark.parametrize(
    "op",
    [
        lambda x: ft.argmax(x.reshape(1, -1)[:, ::-1]),  # Its workspace does not fit.
        lambda x: ft.linalg.eigh(x.reshape(-1, 64, 64))[0],  # Its second result does not.
        lambda x: x.reshape(2, -1).T.reshape(-1),
    ],
)
def test_running_out_in_the_middle_of_an_op_leaves_usage_as_it_was(op, small_session):
    x = mebibytes(40)
    result = op(x)
    with pytest.raises(ft.OutOfMemoryError):
        result.numpy()
    assert small_session.stats().live_bytes == x.nbytes


@pytest.mark.parametrize("cause", ["copy on write", "overlap"])
def test_a_write_that_cannot_get_memory_changes_nothing(cause, small_session):
    x = mebibytes(40)
    if cause == "overlap":
        x += x[::-1]
    else:
        _backup = x.copy()
        x *= 2
        x += 1
    with pytest.raises(ft.OutOfMemoryError):
        small_session.sync()
    assert x.max().item() == 1


def test_the_op_that_fails_is_the_one_that_would_without_fusion(small_session):
    x = mebibytes(24)
    fits, too_much = x + 1, x + 2
    assert fits[0].item() == 2
    with pytest.raises(ft.OutOfMemoryError):
        too_much.numpy()
    del fits
    fits, too_much = x * 2 + 1, ft.zeros(x.shape)
    assert fits[0].item() == 3
    with pytest.raises(ft.OutOfMemoryError, match=r"^zeros"):
        too_much.numpy()


def test_what_was_freed_counts_as_free_even_while_work_is_put_off(small_session):
    total = ft.zeros(())
    for _ in range(20):
        x = ft.asarray(np.ones(20 << 17)) * 2
        total += x[0]
        del x
    assert total.item() == 40
    for size in range(1, 200):  # Nor do small buffers kept for reuse cause a refusal.
        ft.ones(size)
    del total
    ft.zeros(64 << 17)
    small_session.sync()


def test_the_limit_is_shared_and_one_sessions_refusal_is_its_own(small_server, small_session):
    held = mebibytes(40)
    small_session.sync()
    with small_server.connect():
        with pytest.raises(ft.OutOfMemoryError):
            mebibytes(40).numpy()
        assert mebibytes(20).sum().item() == 20 << 17
    assert small_server.memory_used() == held.nbytes
    small_session.sync()


def test_a_new_tensor_never_shows_what_was_freed():
    for size in (8, 100_000):
        ft.full(size, 7.0)
        assert not ft.empty(size).any()
