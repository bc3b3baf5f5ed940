import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.servers import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# No test may reach a server that the person running it has set up for their own work.
for name in [name for name in os.environ if name.startswith("FARTENSOR_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def server():
    with Server("--threads", "3") as running:
        yield running
        assert "Traceback" not in running.log()


@pytest.fixture
def session(server):
    """A new session, current for the test. The test must have raised every failure it caused."""
    with server.connect() as opened:
        yield opened
        if not opened.closed:
            opened.sync()


@pytest.fixture(scope="session")
def small_server():
    with Server("--memory", "64MiB", "--threads", "2") as running:
        yield running
        assert "Traceback" not in running.log()


@pytest.fixture
def small_session(small_server):
    """A new session, current for the test, on a server that has 64 MiB."""
    with small_server.connect() as opened:
        yield opened
