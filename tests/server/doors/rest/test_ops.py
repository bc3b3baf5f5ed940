"""`/v1/ops` and `/v1/run`."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fartensor_protos.ops import OPS
from fartensor_server.doors.rest.jobs.signatures import form_of
from tests.support.rest import npy_bytes, refusal, stored, strict

X = np.array([[4.0, 1.0], [1.0, 3.0]])
A, SEED = {"tensor": "a"}, {"seed": 7}


def rng():
    return np.random.default_rng(7)


# Ops that need more than one matrix for each operand: the arguments, and NumPy's answer.
CALLS = {
    "arange": ([5], np.arange(5)),
    "argpartition": ([A, 0], np.argpartition(X, 0)),
    "astype": ([A, "int8"], X.astype("int8")),
    "broadcast_to": ([A, [2, 2, 2]], np.stack([X, X])),
    "concat": ([[A, [[0, 0]]]], np.concatenate([X, [[0, 0]]])),
    "convolve": ([[1, 2], [3, 4], "valid"], np.convolve([1, 2], [3, 4], "valid")),
    "cumulative_max": ([A], np.maximum.accumulate(X)),
    "cumulative_min": ([A], np.minimum.accumulate(X)),
    "cumulative_prod": ([A], X.cumprod(0)),
    "cumulative_sum": ([A, 1], X.cumsum(1)),
    "erf": ([0], 0),
    "erfc": ([0], 1),
    "expand_dims": ([A, 1], X[:, None]),
    "eye": ([2, 3], np.eye(2, 3)),
    "flatnonzero": ([[0, 5], 1], [1]),
    "full": ([[2], 7], [7, 7]),
    "imag": ([{"data": [[1, 2]], "dtype": "complex64"}], [2]),
    "index": ([A, ["...", [None, None, -1]]], X[..., ::-1]),
    "linspace": ([0, 1, 3], [0, 0.5, 1]),
    "partition": ([A, 0], np.partition(X, 0)),
    "put": ([A, 9, [0], [1]], [[4, 9], [1, 3]]),
    **{
        f"random.{name}": ([SEED, *args], getattr(rng(), name)(*args))
        for names, args in {
            "standard_cauchy": [],
            "pareto power weibull zipf": [2, 3],
            "logseries": [0.5, 3],
            "f negative_binomial noncentral_chisquare vonmises wald": [2, 0.5, 3],
            "hypergeometric noncentral_f triangular": [2, 3, 4, 3],
            "multivariate_hypergeometric": [[2, 3], 4],
        }.items()
        for name in names.split()
    },
    **{
        f"random.{name}": ([SEED, 3], getattr(rng(), name)(size=3))
        for name in ("gumbel", "logistic", "rayleigh")
    },
    "random.beta": ([SEED, 1, 2, 3], rng().beta(1, 2, 3)),
    "random.binomial": ([SEED, 9, 0.5, 3], rng().binomial(9, 0.5, 3)),
    "random.check": ([SEED, 1, "p"], None),
    "random.dirichlet": ([SEED, [1, 2]], rng().dirichlet([1, 2])),
    "random.geometric": ([SEED, 0.1, 3], rng().geometric(0.1, 3)),
    "random.integers": ([SEED, 1, 6, 9], rng().integers(1, 6, 9, endpoint=True)),
    "random.laplace": ([SEED, 3], rng().laplace(size=3)),
    "random.lognormal": ([SEED, 0, 1, 3], rng().lognormal(0, 1, 3)),
    "random.multinomial": ([SEED, 9, [0.5, 0.5]], rng().multinomial(9, [0.5, 0.5])),
    "random.permutation": ([SEED, 5], rng().permutation(5)),
    "random.poisson": ([SEED, A], rng().poisson(X)),
    "random.random": ([SEED, [2, 2]], rng().random((2, 2))),
    "random.sample": ({"state": SEED, "n": 9, "size": 3}, rng().choice(9, 3, replace=False)),
    "random.standard_exponential": ([SEED, 3], rng().standard_exponential(3)),
    "random.standard_gamma": ([SEED, 2, 3], rng().standard_gamma(2, 3)),
    "random.standard_normal": ([SEED], rng().standard_normal()),
    "random.standard_t": ([SEED, 2, 3], rng().standard_t(2, 3)),
    "reinterpret": ([A, "int64"], X.view("int64")),
    "require": ([True, "unmet"], True),
    "reshape": ([A, [-1]], X.ravel()),
    "searchsorted": ([[1, 3], 2], 1),
    "strided": ([[1, 2, 3], [2], [16]], [1, 3]),
    "sliding_window": ([[1, 2, 3], 2], [[1, 2], [2, 3]]),
    "stack": ([A, A], np.stack([X, X])),
    "take": ([A, [1, 1]], X[[1, 1]]),
    "to": ([A, "cpu"], X),
    "trunc_divide": ([-7, 2], -3),
    "zeros": ([[2], "bool"], [False, False]),
}


def test_every_op_is_listed_and_gives_numpys_answer(http):
    catalogue = {entry["name"]: entry for entry in strict(http.get("/v1/ops"))["ops"]}
    assert catalogue.keys() >= OPS.keys()
    assert strict(http.get("/v1/ops/sum")) == catalogue["sum"] == {
        "name": "sum",
        "signature": "sum(x, axis=None, dtype=None, keepdims=False)",
        "operands": ["x"],
        "kind": "kernel",
        "devices": ["cpu"],
    }  # fmt: skip
    for name in [name for name in OPS if not name.startswith("nn.")]:  # NumPy has none of those.
        entry = catalogue[name]
        array = X.astype(int) if name.startswith(("bitwise", "gcd")) else X
        strict(http.put("/v1/tensors/a", content=npy_bytes(array)))
        if name in CALLS:
            args, expected = CALLS[name]
        else:
            args = [A] * len(entry["operands"])
            with np.errstate(all="ignore"):
                expected = eval(f"np.{name}")(*[array] * len(args))
        call = {"kwargs" if isinstance(args, dict) else "args": args}
        answer = strict(http.post(f"/v1/ops/{name}", json=call))
        several = isinstance(expected, tuple)
        assert ("results" in answer) == several
        pairs = zip(answer["results"], expected, strict=True) if several else [(answer, expected)]
        for result, values in pairs:
            if values is not None:
                assert_allclose(stored(http, result["name"]), values, atol=1e-12, err_msg=name)


def test_results_take_names_and_bring_their_values(http):
    strict(http.put("/v1/tensors/a?dtype=float32", json=X.tolist()))
    call = {"args": [A, 2], "kwargs": {}, "name": "c"}
    assert strict(http.post("/v1/ops/multiply?data=true", json=call)) == {
        "name": "c",
        "shape": [2, 2],
        "dtype": "float32",
        "device": "cpu",
        "nbytes": 16,
        "data": (X * 2).tolist(),
    }
    q, r = strict(http.post("/v1/ops/linalg.qr", json={"args": [A], "names": ["q", None]}))[
        "results"
    ]
    assert (q["name"], r["temporary"]) == ("q", True)
    assert_allclose(stored(http, "q") @ stored(http, r["name"]), X, rtol=1e-6)
    converted = {"args": [A], "kwargs": {"dtype": "float64"}}
    assert strict(http.post("/v1/ops/copy?data=true", json=converted))["data"] == X.tolist()
    assert strict(http.post("/v1/ops/concat", json={"args": [[A, A], 1]}))["shape"] == [2, 4]
    flat = {"args": [A, A], "kwargs": {"axis": None}}
    assert strict(http.post("/v1/ops/concat", json=flat))["shape"] == [8]


def test_stored_tensors_are_values(http, session):
    strict(http.put("/v1/tensors/a", json=X.tolist()))
    held = session.store["a"]
    strict(http.post("/v1/ops/index", json={"args": [A, "0"], "name": "row"}))
    call = {"args": [A, A], "kwargs": {"out": A, "accumulate": True}}
    assert strict(http.post("/v1/ops/matmul", json=call))["name"] == "a"
    assert_array_equal(stored(http, "a"), X + X @ X)
    assert (stored(http, "row").tolist(), held.tolist()) == (X[0].tolist(), X.tolist())


def test_concurrent_writes_to_one_name_lose_no_update(http):
    strict(http.put("/v1/tensors/a", content=npy_bytes(np.zeros(100_000))))
    calls = [{"args": [A, 1], "kwargs": {"out": A}}, {"args": [A, 1], "name": "a"}] * 30
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda call: strict(http.post("/v1/ops/add", json=call)), calls))
    assert set(stored(http, "a")) == {60}


def test_a_stored_generator_goes_on_from_draw_to_draw(http):
    strict(http.post("/v1/ops/copy", json={"args": [SEED], "name": "rng"}))
    draw = {"args": [{"tensor": "rng"}, 2]}
    drawn = [strict(http.post("/v1/ops/random.random?data=1", json=draw))["data"] for _ in "12"]
    assert drawn == rng().random((2, 2)).tolist()


def step(id, op, *args, **kwargs):
    return {"id": id, "op": op, "args": args, "kwargs": kwargs}


def test_steps_take_names_inline_data_and_each_other(http):
    strict(http.put("/v1/tensors/a", json=X.tolist()))
    steps = [
        step("before", "index", A, ":,0"),
        step("shifted", "subtract", A, {"data": [1, 0], "dtype": "int8"}, out=A),
        step("qr", "linalg.qr", A),
        step("again", "matmul", {"step": "qr", "index": 0}, {"step": "qr", "index": 1}),
    ]
    outputs = {"again": "b", "qr": ["q", None], "before": None}
    results = strict(http.post("/v1/run?data=true", json={"steps": steps, "outputs": outputs}))
    again, q, _, before = results["results"]
    assert (again["name"], q["name"], before["data"]) == ("b", "q", [4, 1])
    assert_allclose(again["data"], X - [1, 0], atol=1e-12)
    assert_array_equal(stored(http, "a"), X - [1, 0])


def test_steps_fuse_so_their_temporaries_need_no_memory(small_server):
    """Two arrays of this size do not fit."""
    steps = [step("0", "full", 5 << 20, 1.0)]
    steps += [step(str(i + 1), "add", {"step": str(i)}, 1) for i in range(30)]
    steps += [{"op": "max", "args": [{"step": "30"}]}]
    (result,) = strict(small_server.http.post("/v1/run?data=true", json={"steps": steps}))[
        "results"
    ]
    assert (result["data"], small_server.memory_used()) == (31, 8)
    small_server.http.delete(f"/v1/tensors/{result['name']}")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (step("z", "linalg.inv", [[0]]), "422 LinAlgError: step 'z': linalg.inv: .* singular"),
        (step("z", "zeros", 10**13), "413 OutOfMemoryError: step 'z': zeros: needs"),
        (step("z", "matmul", A, [1, 2]), r"422 ShapeError: step 'z': matmul: shapes \(1,\) and"),
        (step("z", "abs", {"tensor": "no"}), "404 NotFoundError: step 'z': .*named 'no'"),
        (step("z", "abs", {"step": "z"}), "no earlier step has the id 'z'"),
        (step("s", "abs", 1), "an earlier step has the same id"),
        (step("z", "eval", 1), "422 UnsupportedError: step 'z': there is no op 'eval'"),
        (step("z", "abs", "a"), "abs: operand 1: 'a' is not a number, a nested list"),
        (step("z", "abs"), r"abs\(x\): missing a required argument: 'x'"),
        (step("z", "sum", A, axes=0), "unexpected keyword argument 'axes'"),
        (step("z", "sum", A, axis=A), "sum: axis must be a plain value"),
        (step("z", "add", A, 0.5, out=A), "DTypeError: .*cannot write a float64 result"),
        (step("z", "add", A, [1, 2], out=A), "ShapeError: .*cannot write a result of shape"),
        (step("z", "add", A, 2**64), "ScalarOverflowError: .*out of bounds for int64"),
        (step("z", "abs", 1, out="b"), "404 NotFoundError"),
        (step("z", "zeros", [1] * 33), "LimitError: .*33 axes"),
        ({"id": "z", "op": "abs", "arg": [1]}, r"steps\[1\].arg is unknown"),
    ],
)
def test_a_run_that_fails_keeps_nothing(http, server, last, message):
    strict(http.put("/v1/tensors/a", json=[1]))
    steps = [step("s", "add", A, 1, out=A), last]
    answer = refusal(http.post("/v1/run", json={"steps": steps, "outputs": {"s": "b"}}))
    assert re.search(message, answer), answer
    assert [x["name"] for x in strict(http.get("/v1/tensors"))["tensors"]] == ["a"]
    assert stored(http, "a").tolist() == [1]


def test_mistakes_in_a_request_are_named(http):
    one = [step("s", "abs", 1), step("t", "abs", 1)]
    for path, body, message in [
        ("ops/powr", {}, "404 NotFoundError: there is no op 'powr'; try power, pow"),
        ("ops/abs", [1], "the body must be a JSON object"),
        ("ops/abs", {"args": [1], "name": "a b"}, "'a b' is not a name"),
        ("ops/linalg.qr", {"args": [[[1]]], "name": "q"}, "2 results, but names for 1"),
        ("run", {"steps": one, "outputs": {"u": "a"}}, "outputs['u']: no earlier step"),
        ("run", {"steps": one, "outputs": {"s": "a", "t": "a"}}, "two results would be stored"),
        ("run", {"steps": one * 5001}, "422 LimitError: steps: List should have at most 10000"),
    ]:
        assert message in refusal(http.post(f"/v1/{path}", json=body))


HALVES = '{"data": [1], "dtype": "float16"}'


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("ops/add", '{"args": [1e400, 1]}', "too large for any dtype"),
        ("ops/add", '{"args": [[-1e400], 1]}', "too large for any dtype"),
        ("run", '{"steps": [{"op": "arange", "args": [0, 1, 1e400]}]}', "too large for any dtype"),
        ("lists/l/from_tensor", '{"data": [1e400]}', "too large for any dtype"),
        ("ops/add", f'{{"args": [{HALVES}, 70000]}}', "70000 is out of bounds for float16"),
        ("ops/full", '{"args": [2, -1e39, "bfloat16"]}', "out of bounds for bfloat16"),
        ("ops/full", '{"args": [2, 1e39, "complex64"]}', "out of bounds for complex64"),
        (
            "ops/abs",
            f'{{"args": [[0.5, {2**53 + 1}]]}}',
            'round, use {"data": ..., "dtype": "float64"}',
        ),
        ("lists/l/from_tensor", f'{{"data": [0.5, {2**53 + 1}]}}', "float64 would round"),
        ("ops/maximum", '{"args": [[1], null]}', "None is not a number"),
    ],
)
def test_no_number_in_a_request_is_changed_in_silence(http, path, body, message):
    assert message in refusal(http.post(f"/v1/{path}", content=body))


def test_infinity_and_missing_values_may_be_written(http):
    body = '{"args": [{"data": [1, null], "dtype": "float16"}, -Infinity]}'
    assert strict(http.post("/v1/ops/add?data=true", content=body))["data"] == ["-Infinity", "NaN"]


def test_inline_data_goes_to_its_device_and_keeps_its_integers_there(toy_server):
    def copy(data):
        call = {"args": [{"data": data, "device": "toy"}], "name": "a"}
        return toy_server.http.post("/v1/ops/copy", json=call)

    assert "16777217, which float32 would round" in refusal(copy([0.5, 2**24 + 1]))
    assert strict(copy([0.5]))["device"] == "toy"
    toy_server.http.delete("/v1/tensors/a")


PLAIN = st.sampled_from(
    [None, True, 0, 1, -1, 2, 3, 0.5, 1e308, 2**63, -(2**63), 10**400, "", "NaN", "...", "bool"]
) | st.sampled_from(["bfloat16", "complex64", "cpu", "a", [], [[]], [0], [2, 2], [[1, 2], [3, 4]]])
VALUES = st.recursive(
    PLAIN | st.sampled_from([A, A, A, SEED, {"step": "s"}]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["data", "dtype", "shape", "seed"]), inner, max_size=2)
    ),
    max_leaves=3,
)
KEYWORDS = sorted(
    {"out", "accumulate", "device"}.union(
        *[form_of(op).signature.parameters for op in OPS.values()]
    )
)


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(OPS)),
    st.lists(VALUES, min_size=1, max_size=3),
    st.dictionaries(st.sampled_from(KEYWORDS), VALUES, max_size=1),
)
@pytest.mark.long
def test_no_arguments_make_the_server_fault(http, op, args, kwargs):
    strict(http.put("/v1/tensors/a", json=X.tolist()))
    call = {"args": args, "kwargs": kwargs}
    assert http.post(f"/v1/ops/{op}?data=true", json=call).status_code in (200, 404, 413, 422)


@pytest.mark.parametrize("strides", [[16], [-8], [3]])
def test_a_strided_view_cannot_leave_its_storage(http, strides):
    answer = http.post("/v1/ops/strided?data=true", json={"args": [[1, 2], [2], strides]})
    assert re.search("leaves its storage|not aligned", refusal(answer))
