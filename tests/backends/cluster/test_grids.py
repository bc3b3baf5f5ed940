"""How many chunks a tensor gets."""

import pytest

from fartensor_backends.cluster import grids
from fartensor_protos.limits import CLUSTER_CHUNK_BYTES, MIB


@pytest.mark.parametrize(
    ("mib", "threads", "chunks"),
    [(1, 8, 1), (64, 2, 2), (512, 2, 4), (1024, 3, 8), (1024, 800, 32), (1 << 20, 800, 8192)],
)
def test_threads_get_a_chunk_each_as_far_as_that_pays(mib, threads, chunks):
    shape = (mib * MIB // (8 * 64), 64)
    assert grids.count(grids.Chunking(CLUSTER_CHUNK_BYTES, threads).grid(shape)) == chunks


def test_the_cuts_of_tensors_of_one_length_line_up():
    (wide, _), (narrow,) = grids.split((1001, 64), 500), grids.split((1001,), 100)
    assert set(narrow) < set(wide)
