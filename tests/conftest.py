import os
import sys
from functools import partial

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("fartensor_conformance", "tests.support")

from tests.support.clusters import Cluster  # noqa: E402
from tests.support.compiling import COMPILING, CountingServer  # noqa: E402
from tests.support.forking import ForkedServer  # noqa: E402
from tests.support.gpus import FUSING_EVERYTHING, GPU_BACKENDS, StandinServer  # noqa: E402
from tests.support.plugins import toy_environment  # noqa: E402
from tests.support.servers import EAGER, Server, is_inherited  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# No test may reach a server that the person running it has set up for their own work.
for name in [name for name in os.environ if not is_inherited(name)]:
    del os.environ[name]

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads this once, when it is first imported.

# `make test-cluster` and `make test-torch` name these, and then they are collected.
collect_ignore = ["cluster", "pytorch"]


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run only the GPU tests, on real GPUs")
    parser.addoption("--thorough", action="store_true", help="run the long tests too")


def pytest_sessionstart(session):
    if session.config.getoption("--gpu"):
        try:
            with Server("--require", "cuda", env=GPU_BACKENDS):
                pass
        except AssertionError as error:
            pytest.exit(str(error).strip(), pytest.ExitCode.TESTS_FAILED)


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.getoption("--gpu"):
            return item.get_closest_marker("gpu")
        return config.getoption("--thorough") or not item.get_closest_marker("long")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session")
def server():
    yield from _serving(Server("--threads", "3"))


@pytest.fixture
def session(server):
    """A new session, current for the test. The test must have raised every failure it caused."""
    with server.connect() as opened:
        yield opened
        if not opened.closed:
            opened.sync()


@pytest.fixture(scope="session")
def small_server():
    yield from _serving(ForkedServer("--memory", "64MiB", "--threads", "2"))


@pytest.fixture
def small_session(small_server):
    """A new session, current for the test, on a server that has 64 MiB."""
    with small_server.connect() as opened:
        yield opened


@pytest.fixture(scope="session")
def standin(request):
    """Starts a server on the stand-in for CuPy. Its compiled kernels are kept from run to run."""
    if sys.platform != "linux":
        pytest.skip("CuPy and its stand-in need Linux")
    return partial(StandinServer, cache=request.config.cache.mkdir("standin"))


@pytest.fixture(scope="session")
def start_gpu_server(request):
    """Starts a server for a test marked `gpu`: on real GPUs with `--gpu`, else on the stand-in."""
    if request.config.getoption("--gpu"):
        return partial(Server, "--require", "cuda", env=GPU_BACKENDS)
    return partial(request.getfixturevalue("standin"), "--require", "cuda")


@pytest.fixture(scope="session")
def gpu_server(start_gpu_server):
    yield from _serving(start_gpu_server())


@pytest.fixture(scope="session")
def fusing_gpu_server(start_gpu_server):
    yield from _serving(start_gpu_server(patch=FUSING_EVERYTHING))


@pytest.fixture
def gpu_session(gpu_server):
    """Like `session`, with `cuda:0` as its default device."""
    with gpu_server.connect() as opened:
        yield opened
        opened.sync()


@pytest.fixture(scope="session")
def toy_server(tmp_path_factory):
    """A server with the CPU, and the example plugin's device `toy`."""
    yield from _serving(ForkedServer(env=toy_environment(tmp_path_factory.mktemp("toy"))))


@pytest.fixture(scope="session")
def unfused_server():
    yield from _serving(ForkedServer("--no-fusion"))


@pytest.fixture(scope="session")
def eager_server():
    """It fuses everything, in tiny blocks, so that small programs take the paths of large ones."""
    yield from _serving(ForkedServer("--threads", "3", "--no-jit", patch=EAGER))


@pytest.fixture(scope="session")
def compiling_server():
    """The same, but it compiles each program before its first run."""
    yield from _serving(CountingServer("--threads", "3", patch=EAGER + COMPILING))


@pytest.fixture(scope="session")
def cluster():
    """A Dask scheduler and two workers. A test that stops any of them must start them again."""
    with Cluster() as started:
        yield started.start()


@pytest.fixture(scope="session")
def cluster_server(cluster, tmp_path_factory):
    """Its chunks are small, and so is its own memory."""
    folder = str(tmp_path_factory.mktemp("store"))
    flags = "--dask-chunk", "1MiB", "--memory", "16MiB", "--data-dir", folder
    yield from _serving(cluster.serve(*flags))


@pytest.fixture
def cluster_session(cluster_server):
    """Like `session`, with `cluster` as its default device."""
    with cluster_server.connect("cluster") as opened:
        yield opened
        if not opened.closed:
            opened.sync()


def _serving(server):
    with server:
        yield server
        assert "Traceback" not in server.log()
