"""`/v1/tensors`: bodies in, data out, and the names between."""

import gzip
import io
import json
import lzma
import re
import socket
import urllib.error
import urllib.request

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import fartensor as ft
from fartensor_protos.dtypes import DTYPES
from tests.support.advice import advised
from tests.support.forking import ForkedServer
from tests.support.rest import npy_bytes, refusal, stored, strict
from tests.support.servers import eventually

MATRIX = np.array([[1.5, -2.0, 3.0], [4.0, 5.25, 6.0]])
CURL = {"content-type": "application/x-www-form-urlencoded", "user-agent": "curl/8.5.0"}
OCTETS = {"content-type": "application/octet-stream"}
CSV = b"1.5,-2,3\n4,5.25,6\n"
TEXT = json.dumps(MATRIX.tolist())
TWO = safetensors.numpy.save({"a": np.ones(3), "b": MATRIX, "c": np.ones(2, "int8")})
MIXED = {
    "a": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]},
    "b": {"dtype": "F64", "shape": [2, 3], "data_offsets": [2, 50]},
}


def safetensors_of(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def npz_of(save=np.savez, **arrays):
    save(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


BODIES = {
    "JSON under a comment": (f"// 2, 3\n{TEXT}\n", ""),
    "JSON in a fence": (f"```json\n{json.dumps(MATRIX.tolist(), indent=1)}\n```", ""),
    "npz": (npz_of(x=np.asfortranarray(MATRIX)), ""),
    "one of an npz": (npz_of(np.savez_compressed, a=["a"], **{"/l/w": MATRIX}), "key=/l/w"),
    "a safetensor beside an F8 one": (safetensors_of(MIXED, b"ab" + MATRIX.tobytes()), "key=b"),
    "a list": (TEXT, ""),
    "an object": (json.dumps({"data": MATRIX.ravel().tolist(), "shape": [2.0, 3]}), ""),
    "JSON from Notepad": (("\ufeff \r\n" + TEXT).encode(), ""),
    "JSON from PowerShell": (TEXT.encode("utf-16"), ""),
    "npy": (npy_bytes(MATRIX), ""),
    "big-endian Fortran npy 3.0": (npy_bytes(np.asfortranarray(MATRIX, ">f8"), (3, 0)), ""),
    "Fortran npy, reshaped": (npy_bytes(np.asfortranarray(MATRIX.reshape(3, 2))), "shape=2,3"),
    "npy, converted": (npy_bytes(MATRIX.astype("f2").ravel(), (2, 0)), "dtype=float64&shape=2x3"),
    "safetensors": (safetensors.numpy.save({"x": MATRIX}), ""),
    "one of three safetensors": (TWO, "key=b"),
    "raw": (MATRIX.tobytes(), "dtype=float64&shape=(2, 3)"),
    "CSV": (CSV, ""),
    "CSV from a spreadsheet": ("a;b;c\r\n1,5;-2;3\r\n4;5,25;6\r\n".encode("utf-16"), ""),
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("way", ["untyped", "curl", "chunked", "gzip", "gzip, unannounced"])
def test_the_content_decides_the_format(http, name, way):
    body, query = BODIES[name]
    body = body.encode() if isinstance(body, str) else body
    content, headers = {
        "untyped": (body, {}),
        "curl": (body, CURL),
        "chunked": (iter([body[:3], body[3:]]), {}),
        "gzip": (gzip.compress(body[:5]) + gzip.compress(body[5:]), {"content-encoding": "gzip"}),
        "gzip, unannounced": (gzip.compress(body), CURL),
    }[way]
    answer = strict(http.put(f"/v1/tensors/a?{query}", content=content, headers=headers))
    described = {"name": "a", "shape": [2, 3], "dtype": "float64", "device": "cpu", "nbytes": 48}
    assert answer == described or name == "CSV from a spreadsheet"
    assert_array_equal(stored(http, "a"), MATRIX, strict=True)


def test_the_reply_says_what_was_skipped_of_a_csv(http):
    answer = strict(http.put("/v1/tensors/a", content="Rainfall\n\nx,y\n1,NA\n,4.5\n"))
    assert [(x["row"], x["reason"]) for x in answer["skipped"]][::2] == [
        (1, "title"),
        (3, "header"),
    ]
    assert (answer["columns"], answer["missing"]) == (["x", "y"], 2)
    assert_array_equal(stored(http, "a"), [[1, np.nan], [np.nan, 4.5]])


@pytest.mark.parametrize(
    ("body", "query", "expected"),
    [
        ('"1,234"\n"5,678"\n', {}, [[[1234], [5678]], [[1.234], [5.678]]]),
        ("2,2,cat,dog\n1,2,0\n3,4,1\n", {}, [[[1, 2, 0], [3, 4, 1]]]),
        ("x\n1\nn.a.\n", {"dtype": "float32"}, [[[1], [np.nan]]]),
        ("x\n1\n\n2\n", {}, [[[1], [np.nan], [2]], [[1], [2]]]),
        ('[1, "&"]', {}, [[1, np.nan]]),
        ("[1, null]", {"dtype": "int8"}, [[1, np.nan]]),
        ("1,2,3", {}, [[[1, 2, 3]]]),
    ],
)
def test_advice_is_parameters_that_work(http, body, query, expected):
    results = []
    message = refusal(http.put("/v1/tensors/a", params=query, content=body, headers=CURL))
    for way in advised(message):
        strict(http.put("/v1/tensors/a", params=query | way, content=body, headers=CURL))
        results.append(stored(http, "a").tolist())
    np.testing.assert_equal(results, expected, err_msg=message)


@pytest.mark.parametrize(
    ("body", "query"),
    [
        ("1.5,?\n", ""),
        ("[[1.5, null]]", ""),
        ("1.5,-9\n", "missing=-9"),
        ("[[1.5,-9]]", "missing=-9"),
    ],
)
def test_missing_values(http, body, query):
    strict(http.put(f"/v1/tensors/a?{query}", content=body))
    assert_array_equal(stored(http, "a"), [[1.5, np.nan]], strict=True)


def test_the_charset_in_the_content_type_is_heeded(http):
    headers, body = (
        {"content-type": "text/csv; charset=windows-1251"},
        "Длина\n1\n".encode("cp1251"),
    )
    assert strict(http.put("/v1/tensors/a", content=body, headers=headers))["columns"] == ["Длина"]


@pytest.mark.parametrize("raw", [b"\x1f\x8b\x08\x00", b"1,2\n", b"[12]"])
def test_raw_bytes_that_look_like_something_else_stay_raw(http, raw):
    strict(http.put("/v1/tensors/a?dtype=uint8&shape=4", content=raw, headers=OCTETS))
    assert stored(http, "a").tobytes() == raw


DEEP = "[" * 33 + "1" + "]" * 33
REFUSED = [
    ("[[1, 2], [3]]", "", r"ShapeError: .*ragged: the element at \[1\] has length 1"),
    ("[[1, 2], 3]", "", r"ShapeError: .*the element at \[1\] is 3"),
    ("[1, [2]]", "", r"ShapeError: .*the element at \[1\] is a list among numbers"),
    ('[[1.0, 2], [3, "4"]]', "", r"DTypeError: .*the element at \[1\]\[1\] is '4'"),
    ("[1, null]", "dtype=int8", r"DTypeError: .*\[1\] is missing, and int8 has no NaN"),
    ('{"data": null}', "", r"DTypeError: .*the value is null"),
    *[
        (x, "", r"DTypeError: .*which is too large for any dtype")
        for x in ("[1e400, 1]", "-2E+0400", "[Infinity, 1.8e308]", f"[{'9' * 300}.0e10]")
    ],
    (f"[0.5, {2**53 + 1}]", "", r"\[1\] is 9007199254740993, which float64 would round"),
    (f"[{2**53 + 1}.0]", "dtype=int64", r"which int64 cannot hold exactly"),
    ('{"weight_map": {"w": "2.safetensors"}}', "key=w", r"no values; send '2.safetensors'"),
    (npz_of(a=1, b=2), "", r"holds the tensors \['a', 'b'\]; choose one with \?key="),
    (safetensors_of(MIXED, bytes(50)), "key=a", r"'a': dtype 'F8_E4M3' is not supported"),
    ("[1, 2.5]", "dtype=int8", r"DTypeError: .*\[1\] is 2.5, which int8 cannot hold"),
    ("[1, 128]", "dtype=int8", r"DTypeError: .*\[1\] is 128, which int8 cannot hold"),
    ("[1e39]", "dtype=float32", r"DTypeError: .*\[0\] is 1e\+39, which float32 cannot hold"),
    (f"[0, {2**64}]", "", r"DTypeError: .*\[1\] is 18446744073709551616"),
    (f"[-1, {2**63}]", "", r"DTypeError: .*\[0\] is -1, which does not fit in uint64"),
    ("[1, 2, 3]", "dtype=complex64", r"ShapeError: .*must be \[re, im\]"),
    ('{"data": [1], "shape": "-1"}', "", r"the field shape: '-1' is not a shape"),
    ('{"data": [1], "shape": [2]}', "", r"ShapeError: .*the field shape"),
    ('{"data": [1], "dtype": ["f"]}', "", r"DTypeError: .*not supported; use one of"),
    ('{"data": [1], "dtype": "int8"}', "dtype=int16", r"the field dtype is int8, but int16"),
    ('{"values": [1]}', "", r"'values' is not a field"),
    ("[1, 2", "", r"FormatError: .*not valid JSON.*line 1"),
    (DEEP, "", r"LimitError: .*more than 32 axes"),
    ("[" * 100_000, "", r"LimitError: .*nested too deeply"),
    ("[1]", "shape=-1", r"\?shape: '-1' is not a shape"),
    ("[1]", "shape=2", r"ShapeError: .*1 values, but \?shape \(2,\) needs 2"),
    ("[1]", "dtype=text", r"the query parameter dtype: Input should be 'bool'"),
    ("[1]", "dtpye=int8", r"the query parameter dtpye is unknown"),
    ("[1]", "device=tpu", r"DeviceError: there is no device 'tpu'; there is cpu"),
    ("[1]", "decimal=comma", r"it is json, and \?decimal= is only for csv"),
    ("", "", r"FormatError: the body: it is empty"),
    *[
        (x, "", r"FormatError: .*curl's -d removes line ends")
        for x in ("1,23,4", "1 23 4", "1.52.5")
    ],
    *[("12" * 20, x, r"curl's -d removes line ends[^?]*$") for x in ("", "dtype=float64")],
    ("-9", "missing=-9&dtype=int8", r"the value is missing, and int8 has no NaN"),
    (
        "11",
        "dtype=int16&shape=1",
        r"may be text or raw numbers; give \?format=json or \?format=raw",
    ),
    (b"1,2\n\x1a\0\0\0", "dtype=float32", r"may be damaged text or raw numbers"),
    (lzma.compress(CSV), "dtype=int8", r"it is compressed by xz"),
    ("a,b\n1,2\n#NV,3\n4,5\n", "", r"row 3, column 1 is '#NV'"),
    ("a,b\n1,2\n#####,3\n4,5\n", "", r"row 3, column 1 is '#####'"),
    ('{"data": 1, "device": "tpu"}', "", r"there is no device 'tpu'"),
    ("[1]", "dtype=int8&dtype=int16", r"'dtype' is given twice"),
    ("[" + "{}," * 300_000 + "{}]", "", r"LimitError: .*too many objects"),
    (
        npy_bytes(np.asfortranarray(MATRIX.round() - np.eye(2, 3, 2) / 2)),
        "dtype=int8",
        r"\[0\]\[2\]",
    ),
    (b"\0\1\2\3", "", r"FormatError: .*give \?dtype= and \?shape="),
    (b"\0\1\2", "dtype=int16", r"3 bytes are not a whole number of int16"),
    (b"\0\1\2", "dtype=int8&shape=4", r"truncated: \?shape \(4,\) of int8 needs 4 bytes"),
    (b"\0\1\2", "dtype=bool", r"\[2\] is 2, which bool cannot hold"),
    (npy_bytes(MATRIX)[:-1], "", r"FormatError: .*truncated"),
    (npy_bytes(MATRIX) + b"!", "", r"FormatError: .*stray bytes"),
    (npy_bytes(MATRIX), "dtype=int32", r"\[0\]\[0\] is 1.5, which int32 cannot hold"),
    (npy_bytes(np.array([None])), "", r"FormatError: .*pickled"),
    (gzip.compress(npy_bytes(MATRIX))[:-1], "", r"FormatError: .*gzip"),
    (gzip.compress(npy_bytes(MATRIX) + b"!"), "", r"FormatError: .*stray bytes"),
    (TWO, "", r"holds the tensors \['a', 'b', 'c'\]; choose one with \?key="),
    (b"PK\x03\x04", "", r"the archive is truncated"),
]


@pytest.mark.parametrize(("body", "query", "message"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_body_is_refused_with_its_cause_and_loses_nothing(http, body, query, message):
    strict(http.put("/v1/tensors/a", json=[7]))
    answer = refusal(http.put(f"/v1/tensors/a?{query}", content=body, headers=CURL))
    assert answer.startswith("422 ")
    assert re.search(message, answer), answer
    assert stored(http, "a").tolist() == [7]


def test_forms_and_other_compressions_are_refused(http):
    assert "415 FormatError" in refusal(http.put("/v1/tensors/a", files={"file": CSV}))
    brotli = {"content-encoding": "br"}
    assert "use gzip" in refusal(http.put("/v1/tensors/a", content=CSV, headers=brotli))


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
@pytest.mark.parametrize("kind", ["json", "npy", "csv", "raw", "safetensors"])
def test_every_format_gives_every_dtype_back_exactly(http, dtype, kind):
    noise = np.random.default_rng(0).integers(
        256 if dtype.kind != "b" else 2, size=480, dtype="uint8"
    )
    array = noise.view(dtype).reshape(5, -1).copy()
    if dtype.kind not in "biu":
        array[0, :5] = [np.nan, np.inf, -np.inf, -0.0, 7.038531e-26]
    query = {"dtype": dtype.name, "shape": f"5,{array.shape[1]}"}
    strict(http.put("/v1/tensors/a", params=query, content=array.tobytes(), headers=OCTETS))
    got = http.get("/v1/tensors/a/data", params={"format": kind})
    if (kind, dtype.name) == ("npy", "bfloat16"):
        assert "use ?format=safetensors or ?dtype=float32" in refusal(got)
        return
    if (kind, dtype.name) == ("safetensors", "complex128"):
        assert "use ?format=npy" in refusal(got)
        return
    if kind == "json":
        assert strict(got).keys() == {"data", "shape", "dtype"}
    headers = {"content-type": got.headers["content-type"]}
    query = query if kind in ("raw", "csv") else {}
    strict(http.put("/v1/tensors/b", params=query, content=got.content, headers=headers))
    with np.errstate(invalid="ignore"):
        back, sent = (
            x.astype("D") if x.dtype.kind == "V" else x for x in (stored(http, "b"), array)
        )
    assert_array_equal(back, sent, strict=True)
    assert dtype.kind in "biu" or np.signbit(back[0, 3].real)


@given(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
def test_json_nests_as_tolist_does_however_it_is_cut(shape):
    from fartensor_formats import json as codec
    from fartensor_formats.payload import Payload

    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    for block in (1, 3, 7, 1000):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(codec.writer, "_BLOCK", block)
            document = json.loads(b"".join(codec.encode(Payload.of(array))))
        assert document["data"] == array.tolist()
        assert_array_equal(codec.read_inline(document, None, {array.dtype}), array, strict=True)


@pytest.mark.parametrize(
    ("sent", "dtype", "back"),
    [
        ('{"data": [0.96, 555557.5], "dtype": "float32"}', "float32", [0.96, 555557.5]),
        (f"[{2**63 - 1}, {-(2**63)}]", "int64", [2**63 - 1, -(2**63)]),
        (f"[0, {2**64 - 1}]", "uint64", [0, 2**64 - 1]),
        (f'{{"data": [2.0, {2**62 + 1}], "dtype": "int64"}}', "int64", [2, 2**62 + 1]),
        ('[1, "NaN", -Infinity, "Infinity"]', "float64", [1, "NaN", "-Infinity", "Infinity"]),
        ('{"data": [[1, "NaN"]], "dtype": "complex64"}', "complex64", [[1, "NaN"]]),
        ('{"data": [1e308, 1e-400], "name": "1e400"}', "float64", [1e308, 0]),
        ("[true, false]", "bool", [True, False]),
        ("[[], []]", "float64", [[], []]),
        ("5", "int64", 5),
    ],
)
def test_json_numbers_keep_their_values(http, sent, dtype, back):
    strict(http.put("/v1/tensors/a", content=sent, headers={"content-type": "application/json"}))
    answer = strict(http.get("/v1/tensors/a/data"))
    assert (answer["dtype"], answer["data"]) == (dtype, back)
    described = strict(http.get("/v1/tensors/a?data=true"))
    assert strict(http.put("/v1/tensors/a", json=described)) | {"data": back} == described


@pytest.mark.parametrize("query", ["", "shape=", "dtype=float32"])
def test_a_lone_number_is_a_scalar(http, query):
    for body, value in {"42": 42, "-3.5": -3.5, "1e3": 1000, "true": 1, "NaN": np.nan}.items():
        assert strict(http.put(f"/v1/tensors/a?{query}", content=body, headers=CURL))["shape"] == []
        assert_array_equal(stored(http, "a"), value)


def test_a_file_of_one_line_that_curl_uploads_is_read(http):
    headers = {"user-agent": CURL["user-agent"]}
    assert strict(http.put("/v1/tensors/a", content="1,2,3", headers=headers))["shape"] == [1, 3]


def test_text_that_is_called_an_octet_stream_is_not_taken_for_raw(http):
    path, body = "/v1/tensors/a?dtype=float32", "1,2\n3,4\n"
    assert "give ?format=csv or ?format=raw" in refusal(
        http.put(path, content=body, headers=OCTETS)
    )
    strict(http.put(f"{path}&shape=2,2", content=body, headers=OCTETS))
    assert stored(http, "a").tolist() == [[1, 2], [3, 4]]
    assert strict(http.put(path, content=f"[1] Results\nx,y\n{body}"))["shape"] == [2, 2]


def test_a_query_is_refused_where_none_is_taken(http):
    strict(http.put("/v1/tensors/a", json=[1, 2]))
    assert "'slice' is unknown" in refusal(http.delete("/v1/tensors/a?slice=0"))
    assert http.post("/v1/tensors/a").headers["allow"] == "DELETE, GET, PUT"
    assert stored(http, "a").tolist() == [1, 2]


@pytest.mark.parametrize("index", ["0:2,:", "1", "::-1, -1", "...,None,1:", "1,2,3", "9:", "[0,]"])
def test_a_slice_is_numpys(http, index):
    array = np.arange(24).reshape(2, 3, 4)
    strict(http.put("/v1/tensors/a", content=npy_bytes(array)))
    expected = eval(f"array[{index.strip('[]')}]")
    assert_array_equal(stored(http, "a", slice=index, dtype="float32"), expected)


def test_a_bad_slice_or_format_is_refused(http):
    strict(http.put("/v1/tensors/a", json=[[[1]]]))
    for query, message in {
        "slice=5": "OutOfRangeError: ?slice: index 5 is out of range for axis 0",
        "slice=a": "'a' is not an integer, a slice such as",
        "slice=::0": "step must not be zero",
        "format=csv": "422 ShapeError",
        "format=xml": "the query parameter format",
    }.items():
        assert message in refusal(http.get(f"/v1/tensors/a/data?{query}"))


def test_accept_chooses_the_format(http):
    strict(http.put("/v1/tensors/größe", content=CSV))
    path = "/v1/tensors/größe/data"
    for accept, expected in {
        "text/html,application/xml;q=0.9,*/*;q=0.8": "application/json",
        "*/*, text/csv": "text/csv",
        "": "application/json",
        "application/*": "application/json",
        "text/*": "text/csv",
        "Text/CSV; charset=utf-8, application/json": "text/csv",
        "application/json, text/csv": "application/json",
        "application/json;q=0, */*": "application/x-npy",
        'nonsense,,a/b/c;",text/csv;q=high': "text/csv",
        "text/csv;q=0.2, application/x-npy": "application/x-npy",
    }.items():
        answer = http.get(path, headers={"accept": accept})
        assert answer.headers["content-type"] == expected
    assert_array_equal(np.load(io.BytesIO(answer.content)), MATRIX)
    assert answer.headers["content-disposition"].endswith("UTF-8''gr%C3%B6%C3%9Fe.npy")
    for accept in ("image/png", "text/csv;q=0", "nonsense", ",", '"' + ";" * 30_000):
        assert refusal(http.get(path, headers={"accept": accept})).startswith("406")


def test_names_are_listed_in_pages_and_deleted(http):
    for name in ("b", "a2", "é", "a1", "a3"):
        strict(http.put(f"/v1/tensors/{name}", json=[1]))
    path, pages = "/v1/tensors?limit=2&prefix=a", []
    while path:
        page = strict(http.get(path))
        path = page["next"]
        pages.append(([x["name"] for x in page["tensors"]], page["remaining"]))
    assert pages == [(["a1", "a2"], 1), (["a3"], 0)]
    assert http.delete("/v1/tensors/e\u0301").status_code == 204
    for method in ("GET", "DELETE"):
        assert "404 NotFoundError" in refusal(http.request(method, "/v1/tensors/é"))
    assert "422 ArgumentError: '<b>' is not a name" in refusal(http.put("/v1/tensors/<b>", json=1))
    assert "404" in refusal(http.put("/v1/tensors/..%2Fx", json=1))


def test_both_doors_see_the_same_tensors(http, session):
    large = np.random.default_rng(0).random((3, 640, 640), "float32")
    strict(http.put("/v1/tensors/a", content=npy_bytes(large)))
    session.store["b"] = session.store["a"].T * 2
    assert_array_equal(stored(http, "b"), large.T * 2, strict=True)
    assert_array_equal(np.float32(strict(http.get("/v1/tensors/b/data"))["data"]), large.T * 2)


def test_a_tensor_moves_between_devices(toy_server):
    http = toy_server.http
    assert strict(http.put("/v1/tensors/a?device=toy", json=[1.5]))["dtype"] == "float32"
    strict(http.put("/v1/tensors/b?device=cpu", json=[1.5]))
    mixed = http.post("/v1/ops/add", json={"args": [{"tensor": "a"}, {"tensor": "b"}]})
    assert "DeviceError: add: the tensors are on different devices, toy and cpu" in refusal(mixed)
    assert "UnsupportedError" in refusal(http.post("/v1/tensors/b/to", json={"device": "toy"}))
    assert strict(http.post("/v1/tensors/a/to", json={"device": "cpu"}))["device"] == "cpu"
    with toy_server.connect() as session:
        assert [(x.device, x.tolist()) for x in session.store.values()] == [("cpu", [1.5])] * 2
        session.store.clear()


def test_a_generated_name_is_in_memory_only_and_expires_when_unused(tmp_path):
    with ForkedServer("--lease", "0.6", "--data-dir", str(tmp_path)) as server:
        http = server.http
        made = [http.post("/v1/tensors", json=[1]) for _ in range(3)]
        used, unused, renewed = (answer.headers["location"] for answer in made)
        assert strict(made[0], 201)["temporary"]
        add = {"args": [1, 1], "kwargs": {"out": made[0].json()["name"]}}
        assert strict(http.post("/v1/ops/add", json=add))["temporary"]
        assert list((tmp_path / "tensors").iterdir()) == []
        assert "temporary" not in strict(http.put(renewed, json=[1]))

        def only_the_unused_one_is_gone():
            strict(http.get(used))
            return len(strict(http.get("/v1/tensors"))["tensors"]) == 2

        eventually(only_the_unused_one_is_gone)
        assert http.get(unused).status_code == 404
        eventually(lambda: server.memory_used() == 8)


def test_what_is_too_large_is_refused_without_being_kept(small_server):
    http = small_server.http
    header = npy_bytes(np.zeros(10**9, "uint8")[:0]).replace(
        b"(0,), }" + b" " * 9, b"(1000000000,), }"
    )
    spaces = gzip.compress(b"[" + b" " * (1 << 20)) + gzip.compress(b" " * (1 << 20)) * 300
    assert "413 OutOfMemoryError" in refusal(http.put("/v1/tensors/a", content=iter([header])))
    assert "limit of 256 MiB" in refusal(http.put("/v1/tensors/a", content=spaces))
    assert "413 LimitError" in refusal(http.post("/v1/run", content=spaces))
    many = b"[" + b"0," * (1 << 24) + b"0,0]"
    assert "413 OutOfMemoryError: the body" in refusal(http.put("/v1/tensors/a", content=many))
    rows = gzip.compress(b"0,0,0,0,0,0,0,0\n" * 10_000_000, 1)
    assert "values pass the 64 MiB" in refusal(http.put("/v1/tensors/a", content=rows))
    nothing = {"args": [[10**12, 0]], "name": "a"}
    assert "empty lists" in refusal(http.post("/v1/ops/zeros?data=true", json=nothing))
    assert (small_server.memory_used(), http.get("/v1/tensors/a").status_code) == (0, 404)


def raw_request(server, lines):
    host, port = server.http_url.removeprefix("http://").split(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    head = [*lines, "Host: localhost", f"Authorization: Bearer {server.token}", "", ""]
    connection.sendall("\r\n".join(head).encode())
    return connection


def test_a_stated_length_past_the_limit_is_refused_before_the_body_is_sent(small_server):
    lines = ["PUT /v1/tensors/a HTTP/1.1", f"Content-Length: {10**12}", "Expect: 100-continue"]
    with raw_request(small_server, lines) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_client_that_sends_everything_first_still_hears_the_refusal(small_server):
    request = urllib.request.Request(f"{small_server.http_url}/v1/tensors", bytes(30 << 20))
    with pytest.raises(urllib.error.HTTPError, match="401") as raised:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    raised.value.close()


def test_a_transfer_that_is_dropped_leaves_nothing_behind(small_server):
    size = 30 << 20
    lines = [f"PUT /v1/tensors/a?dtype=uint8&shape={size} HTTP/1.1", f"Content-Length: {size}"]
    with raw_request(small_server, lines) as connection:
        connection.sendall(bytes(size // 2))
        eventually(lambda: small_server.memory_used() == size)
    eventually(lambda: small_server.memory_used() == 0)

    with small_server.connect() as session:
        assert "a" not in session.store
        session.store["a"] = ft.zeros(size, dtype="uint8")
        with raw_request(small_server, ["GET /v1/tensors/a/data HTTP/1.1"]) as connection:
            assert connection.recv(12) == b"HTTP/1.1 200"
            del session.store["a"]
            assert small_server.memory_used() == size  # The download still has it.
        eventually(lambda: small_server.memory_used() == 0)
