"""Headers that make a write conditional or partial."""

import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.rest import refusal, stored, strict
from tests.support.servers import clean_environment

ABSENT, PRESENT = {"if-none-match": "*"}, {"if-match": "*"}
DATE = "Thu, 01 Jan 2026 00:00:00 GMT"
MAKERS = {
    "tensor": ("PUT", "/v1/tensors/c", lambda n: [0] * n),
    "list": ("PUT", "/v1/lists/c", lambda n: {"size": n}),
    "list from a tensor": ("POST", "/v1/lists/c/from_tensor", lambda n: {"data": [0] * n}),
}


@pytest.fixture(params=MAKERS)
def name(request, http):
    """The path of a name, a way to make it with some length, and a way to ask for that."""
    method, route, body = MAKERS[request.param]
    path = route.removesuffix("/from_tensor")

    def length():
        described = http.get(path).json()
        return described["shape"][0] if "shape" in described else described.get("size")

    yield (
        path,
        lambda n, headers: http.request(method, route, json=body(n), headers=headers),
        length,
    )
    http.delete(path)


def test_a_name_is_made_or_deleted_only_if_the_condition_holds(http, name):
    path, make, length = name
    assert (make(1, PRESENT).status_code, length()) == (412, None)
    assert http.delete(path, headers=PRESENT).status_code == 404
    strict(make(1, ABSENT))
    for headers in (ABSENT, {"if-match": '"v1"'}, [("if-none-match", '"v1"'), *ABSENT.items()]):
        assert refusal(make(2, headers)).startswith("412 ")
        assert (http.delete(path, headers=headers).status_code, length()) == (412, 1)
    strict(make(3, PRESENT | {"if-none-match": '"v1"'}))
    assert length() == 3
    assert (http.delete(path, headers=PRESENT).status_code, length()) == (204, None)


def test_of_uploads_that_all_began_before_the_name_existed_one_wins(http):
    begun = threading.Barrier(4, timeout=30)

    def body(value):
        yield b"[" + b" " * (12 << 20)  # More than a socket holds, so the server is reading.
        begun.wait()
        yield b"%d]" % value

    def put(value):
        return http.put("/v1/tensors/c", content=body(value), headers=ABSENT).status_code

    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(put, range(4)))
    assert sorted(statuses) == [200, 412, 412, 412]
    assert stored(http, "c").tolist() == [statuses.index(200)]


def test_every_route_that_writes_refuses_what_it_would_ignore(http):
    strict(http.put("/v1/tensors/c", json=[7]))
    never = {"content-range": "bytes 8-9/10", "range": "bytes=0-1", "if-unmodified-since": DATE}
    refused = 0
    for route, methods in strict(http.get("/openapi.json"))["paths"].items():
        path = route.format(name="c", op="add", index=0, user="u", number=10**9)
        for method in methods.keys() - {"get"}:
            is_conditional = "412" in methods[method]["responses"]
            for header in (never if is_conditional else never | ABSENT | PRESENT).items():
                answer = refusal(http.request(method, path, json={}, headers=[header]))
                assert answer.lower().startswith(f"400 protocolerror: {header[0]} is refused")
                refused += 1
    assert refused > 80
    assert stored(http, "c").tolist() == [7]
    assert http.get("/v1/tensors/c/data", headers={"range": "bytes=0-1"}).status_code == 200


@pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl")
def test_curl_resuming_an_upload_replaces_nothing(http, server, tmp_path):
    def curl(*words):
        auth, url = f"Authorization: Bearer {server.token}", f"{server.http_url}/v1/tensors/c"
        command = ["curl", "-s", "-o", "answer", "-w", "%{http_code}", "-H", auth, *words, url]
        env = clean_environment(no_proxy="127.0.0.1")
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    (tmp_path / "rows.csv").write_text("1,2\n3,4\n5,6\n7,8\n")
    assert (curl("-T", "rows.csv"), curl("-C", "8", "-T", "rows.csv")) == ("200", "400")
    assert stored(http, "c").shape == (4, 2)
    assert (curl("-X", "PUT", "-d", "42"), stored(http, "c").tolist()) == ("200", 42)
