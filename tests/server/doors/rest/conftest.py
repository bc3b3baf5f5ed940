import pytest


@pytest.fixture
def http(server):
    """An HTTP client of the shared server. The store is emptied afterwards."""
    yield server.http
    while tensors := server.http.get("/v1/tensors").json()["tensors"]:
        for tensor in tensors:
            server.http.delete(f"/v1/tensors/{tensor['name']}")
