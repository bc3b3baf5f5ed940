"""Long bodies wait unread or are charged. And the routes that send no values."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.forking import ForkedServer
from tests.support.rest import npy_bytes, refusal, stored, strict
from tests.support.servers import eventually

MIB = 1 << 20
ROWS = 100_000


@pytest.mark.parametrize(
    ("path", "start", "end"),
    [
        ("tensors?format=csv", b"1,2\n" * ROWS, b"3,4\n"),
        ("tensors?format=json", b"[" + b"[1,2]," * ROWS, b"[3,4]]"),
        ("tensors?format=raw&dtype=int64", bytes(16 * ROWS), bytes(16)),
        ("ops/copy", b'{"args": [[' + b"[1,2]," * ROWS, b"[3,4]]]}"),
    ],
    ids=["csv", "json", "raw", "op"],
)
def test_a_body_that_stalls_is_charged_and_holds_up_no_other(http, server, path, start, end):
    resumed, before = threading.Event(), server.memory_used()

    def body():
        yield start
        resumed.wait(60)
        yield end

    with ThreadPoolExecutor(1) as pool:
        stalled = pool.submit(http.post, f"/v1/{path}", content=body())
        try:
            eventually(lambda: server.memory_used() > before + ROWS)
            assert strict(http.put("/v1/tensors/other", content="5,6\n" * 9000))["shape"] == [
                9000,
                2,
            ]
        finally:
            resumed.set()
        assert stalled.result().json()["nbytes"] == 16 * (ROWS + 1)
    assert server.memory_used() == before + 16 * (ROWS + 1 + 9000)


def test_bodies_that_do_not_fit_are_refused_and_leave_nothing():
    numbers = b"0.5," * MIB + b"1"
    with ForkedServer("--memory", "4MiB") as server, ThreadPoolExecutor(4) as pool:
        answers = pool.map(
            lambda x: refusal(server.http.post(f"/v1/{x[0]}", content=x[1])),
            [
                ("tensors", b"1,2\n" * MIB),
                ("tensors", b"[%b]" % numbers),
                ("ops/sum", b'{"args": [{"data": [%b]}]}' % numbers),
                ("tensors?format=npz", bytes(8 * MIB)),
            ],
        )
        assert [x.partition(": the body")[0] for x in answers] == ["413 OutOfMemoryError"] * 4
        assert server.memory_used() == 0


@pytest.mark.parametrize("form", ["{}", '{{"data": {}}}'])
def test_long_inline_data_is_an_operand_like_any_other(http, form):
    array = np.arange(60_000).reshape(2, -1)
    body = f'{{"args": [{form.format(json.dumps(array.tolist()))}, 1], "name": "a"}}'
    strict(http.post("/v1/ops/add", content=body))
    np.testing.assert_array_equal(stored(http, "a"), array + 1, strict=True)


@pytest.mark.parametrize(
    "query", ["format=npy&slice=::2&dtype=float32", "format=raw", "format=csv"]
)
def test_head_gives_the_headers_of_get(http, query):
    strict(http.put("/v1/tensors/a", json=[[1, 2], [3, 4], [5, 6]]))
    strict(http.post("/v1/lists/a/from_tensor", json={"tensor": "a"}))
    for path in ("tensors/a/data", "lists/a/items/0"):
        head, get = (http.request(x, f"/v1/{path}?{query}") for x in ("HEAD", "GET"))
        varying = {"date"} | ({"content-length", "transfer-encoding"} if "csv" in query else set())
        ours, theirs = (
            {k: v for k, v in x.headers.items() if k not in varying} for x in (head, get)
        )
        assert (head.status_code, head.content, ours) == (200, b"", theirs)
    http.delete("/v1/lists/a")
    assert http.head("/v1/tensors/absent/data").status_code == 404


def test_an_unknown_encoding_is_refused_before_the_format_is_looked_for(http):
    answer = http.post("/v1/tensors?encoding=klingon", content=b"1,2\n")
    assert refusal(answer).startswith("422 ArgumentError")


def summary_of(http, array):
    strict(http.put("/v1/tensors/a", content=npy_bytes(array)))
    return strict(http.get("/v1/tensors/a/summary"))


@pytest.mark.parametrize("shape", [(700, 300), (2, 150_000)])
def test_a_summary_misses_no_value(http, shape):
    x = np.random.default_rng(0).normal(size=shape)
    x[1, 1], x[-1, -1], x[0, 299], x[0, 0] = np.nan, -100, 50, np.inf
    found, finite = summary_of(http, x), x[np.isfinite(x)]
    assert [found[k] for k in ("low", "high", "nans", "infinities")] == ["-100", "50", 1, 1]
    assert found["histogram"] == np.histogram(finite, 48)[0].tolist()
    picture = found["picture"]
    levels = np.reshape(picture["levels"], picture["shape"][:2])
    at = [
        tuple(np.array(place) % shape // picture["cell"]) for place in ((1, 1), (-1, -1), (0, 299))
    ]
    assert [levels[place] for place in at[:2]] == [-1, 0]
    assert levels[at[2]] == (255 if at[2] != (0, 0) else -2)


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        (np.array([[2**63 - 2, 2**63 - 1]]), ["9223372036854775806", "9223372036854775807"]),
        (np.array([[-128, 127]], "int8"), ["-128", "127"]),
        (np.array([[False, True]]), ["0", "1"]),
        (np.array([[-1.7e308, 1.7e308]]), ["-1.7e+308", "1.7e+308"]),
        (np.array([[0, 5e-324]]), ["0", "5e-324"]),
        (np.array([[0.1, 3 + 4j]], "complex64"), ["0.1", "5"]),
    ],
)
def test_a_summary_tells_any_two_values_apart(http, values, ends):
    found = summary_of(http, values)
    assert ([found["low"], found["high"]], found["picture"]["levels"]) == (ends, [0, 255])
    assert found["histogram"] == [1, *[0] * 46, 1]


def test_a_summary_is_not_made_again_until_the_tensor_changes(http):
    strict(http.put("/v1/tensors/a", json=[1]))
    condition = {"if-none-match": http.get("/v1/tensors/a/summary").headers["etag"]}
    assert http.get("/v1/tensors/a/summary", headers=condition).status_code == 304
    strict(http.put("/v1/tensors/a", json=[2]))
    assert strict(http.get("/v1/tensors/a/summary", headers=condition))["low"] == "2"
