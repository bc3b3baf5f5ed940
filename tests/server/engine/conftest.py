import pytest

from tests.support.servers import Server


@pytest.fixture(scope="session")
def sharing_server():
    """Its loop shares even the smallest work among its threads."""
    patch = """
from fartensor_backends.cpu import backend
class Crew:
    def __new__(cls, threads, offer, real=backend._crew.Crew):
        crew = real(threads, offer)
        crew.least_cost = 5
        return crew
backend._crew = type("session", (), {"Crew": Crew})
"""
    with Server("--threads", "4", patch=patch) as server:
        yield server
