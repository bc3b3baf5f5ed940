"""Who may call, and what the server says of itself."""

import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.rest import refusal, strict


def test_every_route_of_the_api_needs_the_token(server):
    paths = strict(server.http.get("/openapi.json", headers={"authorization": ""}))["paths"]
    assert len(paths) > 10
    for path, methods in paths.items():
        for method, operation in methods.items():
            answer = server.http.request(method, path, headers={"authorization": "Bearer wrong"})
            if path.startswith("/v1/"):
                assert refusal(answer) == "401 AuthError: the token is wrong"
            assert ("security" in operation) == (answer.status_code == 401)


@pytest.fixture(scope="module")
def open_server():
    with ForkedServer("--no-auth", token=None) as server:
        yield server


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example:80"},
        {"host": "x@localhost"},
        {"host": "[::1"},
        {"origin": "https://elsewhere.example"},
        {"origin": "http://localhost:1"},
        {"origin": "null"},
    ],
)
def test_with_no_auth_a_foreign_host_or_origin_is_refused(open_server, headers):
    answer = open_server.http.put("/v1/tensors/foreign", json=1, headers=headers)
    assert refusal(answer).startswith("403 AuthError: under --no-auth, a request with the foreign")
    assert open_server.http.get("/v1/tensors/foreign").status_code == 404


@pytest.mark.parametrize("host", ["localhost:8", "127.0.0.1", "[::1]:8"])
def test_with_no_auth_the_servers_own_page_and_a_tunnel_are_served(open_server, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert open_server.http.put("/v1/tensors/own", json=1, headers=headers).status_code == 200


def test_the_status_shows_sessions_and_the_store():
    with ForkedServer() as server, server.connect() as session:
        x = ft.ones(10)
        session.store["a"] = ft.ones(3)
        status = strict(server.http.get("/v1/status"))
        (shown,) = status["sessions"]
        assert (shown["connected"], shown["nbytes"]) == (True, x.nbytes)
        assert shown["peer"].startswith("127.0.0.1:")
        assert status["store"] == {
            "durable": False,
            "tensors": 1,
            "nbytes": 24,
            "nbytes_loaded": 24,
        }
        assert status["devices"][0]["memory_used"] == 104
        assert session._link.opened.session not in str(status)
