"""Programs that are long enough for the scheduler to be made to forget their past, many times."""

import distributed
import numpy as np
import pytest

import fartensor as ft
from fartensor_protos.limits import MAX_CLUSTER_LINEAGE
from tests.backends.cluster.test_on_dask import tasks
from tests.server.engine.test_random_programs import run
from tests.support.oracle import assert_same, sample
from tests.support.programs import generate


def test_a_stencil_keeps_its_graph_bounded(cluster, cluster_session):
    array, largest = sample((512, 512), "float64"), 0
    tensor = ft.asarray(array)
    with distributed.Client(cluster.address, set_as_default=False) as dask:
        for _ in range(8 * MAX_CLUSTER_LINEAGE):
            for u in (tensor, array):
                u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4
            largest = max(largest, tasks(dask))
    assert_same(tensor, array)
    assert 0 < largest < 16 * MAX_CLUSTER_LINEAGE


def test_training_gives_the_weights_that_it_gives_on_the_cpu(cluster_session):
    def train(device):
        x = ft.asarray(sample((30_000, 8), "float64"), device=device)
        y = x @ ft.arange(8.0, device=device)
        w = ft.zeros(8, device=device).requires_grad_()
        optimiser = ft.optim.Adam([w], lr=0.05)
        for _ in range(150):
            optimiser.zero_grad()
            ((x @ w - y) ** 2).mean().backward()
            optimiser.step()
        return w.detach().numpy()

    np.testing.assert_allclose(train("cluster"), train("cpu"), atol=1e-9)


@pytest.mark.parametrize("seed", range(1000, 1010))
def test_random_programs(seed, cluster_server):
    run(generate(seed, 520), cluster_server.connect("cluster"))
