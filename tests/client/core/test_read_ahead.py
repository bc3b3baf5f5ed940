"""Reads of one slice after another come to one download, which is never stale."""

import random
import subprocess
import sys

import numpy as np
import pytest

import fartensor as ft
from fartensor_protos import limits
from tests.support.oracle import sample
from tests.support.servers import clean_environment

pytestmark = pytest.mark.usefixtures("session")


def test_a_library_that_reads_each_segment_seldom_waits(server):
    program = """if True:
        import numpy as np, fartensor as ft, scipy.signal
        data = np.random.default_rng(0).random((16, 65_536))
        assert np.allclose(scipy.signal.welch(ft.asarray(data))[1], scipy.signal.welch(data)[1])
        stats = ft.connect().stats()
        print(stats.round_trips, stats.bytes_received // data.nbytes)
    """
    # With SCIPY_ARRAY_API it uploads each segment again, and waits for its transform.
    variables = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
    variables.pop("SCIPY_ARRAY_API", None)
    output = subprocess.check_output([sys.executable, "-c", program], env=variables)
    trips, copies = map(int, output.split())
    assert 1 < trips <= 10
    assert copies <= 2


@pytest.mark.parametrize("seed", range(4))
def test_slices_among_writes_agree_with_numpy(seed):
    rng, data = random.Random(seed), sample((40, 30), "complex64", seed)
    x = ft.asarray(data)
    views = [lambda a, i: a[i], lambda a, i: a.T[::-2, i:], lambda a, i: a.imag[:, i]]
    views += [lambda a, i: a.view("int16")[i], lambda a, i: a[i, None][[0, 0]]]
    for _ in range(300):
        view, i = rng.choice(views), rng.randrange(30)
        if rng.random() < 0.03:
            x[i, i] = data[i, i] = i
        elif rng.random() < 0.03:
            view(x, i)[...] = view(data, i)[...] = 1
        values = view(x, i).numpy()
        np.testing.assert_array_equal(values, view(data, i), strict=True)
        values[...] = 0


def test_a_copy_hides_no_failed_write():
    x = ft.arange(100).reshape(10, 10)
    assert [row.tolist() for row in x] == np.arange(100).reshape(10, 10).tolist()
    x[0, ft.asarray([99])] = 1
    with pytest.raises(IndexError):
        x[5].numpy()


def test_a_few_small_slices_do_not_bring_a_large_tensor(session):
    x, before = ft.zeros((1000, 1000)), session.stats().bytes_received
    for row in x[:100, :10]:
        row.numpy()
    assert session.stats().bytes_received - before < 100_000


def test_more_tensors_than_are_kept_are_each_brought_only_once(session):
    tensors = [ft.ones((100, 100)) for _ in range(limits.MAX_READ_AHEAD_COPIES + 2)]
    before = session.stats().bytes_received
    assert sum(x[i].numpy().sum() for i in range(100) for x in tensors) == 10_000 * len(tensors)
    assert session.stats().bytes_received - before < 2 * sum(x.nbytes for x in tensors)


def test_a_guess_that_was_wrong_is_not_made_at_every_step(session):
    x, before = ft.zeros((100, 1000)), session.stats().bytes_received
    for step in range(1, 20):
        x = x + 1
        assert [x[i].numpy()[0] for i in range(7)] == [step] * 7
    assert session.stats().bytes_received - before < 3 * x.nbytes
