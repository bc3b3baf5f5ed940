"""The whole conformance suite, on a real scheduler and workers."""

from functools import partial

import pytest

from fartensor_conformance.conftest import device  # noqa: F401
from fartensor_conformance.test_failures import *  # noqa: F403
from fartensor_conformance.test_memory import *  # noqa: F403
from fartensor_conformance.test_ops import *  # noqa: F403
from fartensor_conformance.test_random import *  # noqa: F403


@pytest.fixture(scope="module")
def roomy_server(cluster):
    with cluster.serve("--dask-chunk", "1MiB") as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture
def connect(roomy_server):
    return partial(roomy_server.connect, "cluster")
