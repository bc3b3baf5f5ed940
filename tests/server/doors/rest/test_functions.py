"""The client's functions, through `/v1/ops` and `/v1/run`."""

import inspect
import warnings
from operator import attrgetter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fartensor as ft
from fartensor_protos.ops import OPS
from fartensor_server.doors.rest.jobs.functions import FUNCTIONS
from tests.support.rest import npy_bytes, refusal, stored, strict

ARRAYS = {
    "x": np.array([[0.4, 0.1, 0.7], [0.1, 0.3, 0.9], [0.6, 0.2, 0.2]]),
    "v": np.array([3.0, 1.0, 2.0]),
    "i": np.array([2, 0, 2]),
    "m": np.array([True, False, True]),
    "c": np.ones((1, 1, 2)),
    "u": np.array([5, 200], "uint8"),
}

# The arguments of the functions that need more than `x` for each operand.
CALLS = {
    "bitwise_not invert bincount": "i",
    "lcm left_shift right_shift": "i, i",
    "empty ones indices": "[2, 3]",
    "identity tri diag_indices tril_indices triu_indices": "3",
    "bartlett blackman hamming hanning fft.fftfreq fft.rfftfreq": "5",
    "kaiser": "5, 2",
    "full_like": "x, 7",
    "diag vander roots polyder polyint": "v",
    "logspace geomspace": "1, 2, 4",
    "linspace": "0, 1",
    "meshgrid correlate convolve linalg.outer polyadd polymul polysub polyval": "v, v",
    "ix_": "i, i",
    "atleast_1d atleast_2d atleast_3d broadcast_arrays": "v, x",
    "moveaxis swapaxes": "x, 0, 1",
    "resize sliding_window_view tile": "x, [2, 2]",
    "reshape": "x, [9], 'F'",
    "block": "[[x, x], [x, x]]",
    "column_stack concatenate dstack hstack vstack linalg.multi_dot": "[x, x, x]",
    "array_split roll linalg.matrix_power": "x, 2",
    "hsplit split vsplit": "x, 3",
    "delete": "x, [0, 2], 1",
    "insert": "v, [0, 3, 0], [7, 8, 9]",
    "pad": "x, [1, 7], 'reflect'",
    "repeat": "x, i, 0",
    "digitize": "x, [0.2, 0.5]",
    "ravel_multi_index": "[i, i], [3, 3]",
    "unravel_index": "i, [2, 2]",
    "compress": "m, x, 0",
    "select": "[m, m], [v, 5]",
    "take_along_axis": "v, i, 0",
    "take": "x, [4, 11], mode='wrap'",
    "copyto fill_diagonal": "x, 5",
    "put_along_axis": "v, i, 9, 0",
    "scatter_add": "v, i, 1",
    "lexsort": "[v, i]",
    "topk": "x, 2",
    "average": "x, 0, v",
    "percentile nanpercentile": "x, 30, 1",
    "quantile nanquantile": "x, [0.25, 0.5], axis=0, method='lower'",
    "histogram histogram_bin_edges": "x, 4, [0, 1]",
    "histogram2d": "v, v, [2, 3]",
    "interp": "x, [0, 1], [5, 7]",
    "polyfit": "v, i, 1",
    "einsum": "'ij,j->i', x, v",
    "clip": "x, None, 0.5",
    "sort": "x, None",
    "argsort": "v, descending=True",
    "std var": "x, ddof=1",
    "searchsorted": "v, 2, sorter=[1, 2, 0]",
    "cumulative_sum cumulative_prod": "v, include_initial=True",
    "linalg.cholesky": "[[2, 1], [1, 2]], upper=True",
    "linalg.solve": "a=x, b=v",
    "linalg.svd": "x, compute_uv=False",
    "linalg.norm": "x, 'Infinity', 1",
    "nn.functional.softmax nn.functional.log_softmax": "x, 1",
    "nn.functional.embedding": "i, x",
    "nn.functional.layer_norm": "x, 3",
    "nn.functional.cross_entropy nn.functional.nll_loss": "x, i",
    "where flatnonzero packbits": "m",
    "bitwise_count trim_zeros": "i",
    "choose": "i, [v, 5, x]",
    "dsplit": "c, 2",
    "ldexp": "x, i",
    "place putmask": "v, m, [7, 8]",
    "rollaxis": "x, 1",
    "row_stack": "[x, x]",
    "unpackbits": "u",
    "linalg.tensorinv": "x, 1",
    "linalg.tensorsolve": "x, v",
}
CALLS = {name: call for names, call in CALLS.items() for name in names.split()}

# Where NumPy has no such function, or no such argument, the Python client is the oracle.
NOT_NUMPYS = {"sort", "argsort", "cumulative_sum", "cumulative_prod", "empty", "empty_like"}

# They give no tensor, or take a file, a callable, a connection or the process's random state.
NOT_OFFERED = """
    apply_along_axis apply_over_axes array2string array_repr array_str broadcast_shapes can_cast
    common_type connect einsum_path fetch finfo from_dlpack frombuffer fromfile fromfunction
    fromiter fromstring genfromtxt grad histogramdd iinfo iscomplexobj isdtype isfortran isrealobj
    isscalar issubdtype jit load loadtxt mask_indices may_share_memory min_scalar_type ndenumerate
    ndim piecewise profile promote_types result_type save savetxt savez savez_compressed
    seterr shape shares_memory size value_and_grad vectorize __array_namespace_info__
    nn.functional.dropout poly polydiv
"""
# The ops `nn.*` are offered in their place.
for name in (
    "adaptive_avg_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "max_pool1d",
    "max_pool2d",
):
    NOT_OFFERED += f" nn.functional.{name}"


@pytest.fixture
def http(http):
    for name, array in ARRAYS.items():
        strict(http.put(f"/v1/tensors/{name}", content=npy_bytes(array)))
    return http


def arguments(name, values, operands=()):
    source = CALLS.get(name) or ", ".join(["x"] * len(operands))
    return eval(f"(lambda *args, **kwargs: (args, kwargs))({source})", dict(values))


def request_for(http, name):
    signature = inspect.signature(FUNCTIONS[name].call).parameters
    operands = [x for x in strict(http.get(f"/v1/ops/{name}"))["operands"] if x in signature]
    needed = [x for x in operands if signature[x].default is inspect.Parameter.empty]
    needed = needed[:1] if name == "gradient" else needed
    args, kwargs = arguments(name, {x: {"tensor": x} for x in ARRAYS}, needed)
    return needed, {"args": list(args), "kwargs": kwargs}


def test_every_function_of_the_client_is_offered_or_has_a_reason():
    spaces = {"": ft, "linalg.": ft.linalg, "fft.": ft.fft, "nn.functional.": ft.nn.functional}
    public = {
        prefix + name
        for prefix, space in spaces.items()
        for name in space.__all__
        if inspect.isfunction(function := inspect.unwrap(getattr(space, name)))
        and function.__module__.startswith("fartensor")
    }
    assert public - OPS.keys() - FUNCTIONS.keys() == set(NOT_OFFERED.split())


def test_every_function_gives_numpys_answer(http, session):
    for name, function in FUNCTIONS.items():
        operands, body = request_for(http, name)
        answer = strict(http.post(f"/v1/ops/{name}", json=body))
        got = [stored(http, x["name"]) for x in answer.get("results", [answer])]
        try:
            oracle, make = attrgetter(name if name not in NOT_NUMPYS else "lacking")(np), np.array
        except AttributeError:
            oracle, make = function.call, ft.asarray
        args, kwargs = arguments(name, {k: make(x) for k, x in ARRAYS.items()}, operands)
        args = [np.inf if isinstance(x, str) and x == "Infinity" else x for x in args]
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            expected = oracle(*args, **kwargs)
        if function.updates:
            assert answer["name"] == body["args"][0]["tensor"]
            expected = args[0]
            http.put(f"/v1/tensors/{answer['name']}", content=npy_bytes(ARRAYS[answer["name"]]))
        several = expected if isinstance(expected, list | tuple) else [expected]
        for ours, theirs in zip(got, map(np.asarray, several), strict=True):
            assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind), name
            assert_allclose(ours, theirs, atol=1e-12, err_msg=name)


def test_a_search_is_five_steps(http):
    rng = np.random.default_rng(0)
    table, query = rng.normal(size=(2000, 16)), rng.normal(size=16)
    strict(http.put("/v1/tensors/table", content=npy_bytes(table)))
    steps = [
        {"id": "length", "op": "linalg.norm", "args": [query.tolist()]},
        {"id": "unit", "op": "divide", "args": [query.tolist(), {"step": "length"}]},
        {"id": "scores", "op": "matmul", "args": [{"tensor": "table"}, {"step": "unit"}]},
        {"id": "odds", "op": "softmax", "args": [{"step": "scores"}]},
        {"id": "best", "op": "topk", "args": [{"step": "odds"}, 10]},
    ]
    values, indices = strict(http.post("/v1/run?data=true", json={"steps": steps}))["results"]
    odds = special.softmax(table @ (query / np.linalg.norm(query)))
    assert indices["data"] == np.argsort(-odds)[:10].tolist()
    assert_allclose(values["data"], odds[indices["data"]])


def test_signatures_are_listed(http):
    assert strict(http.get("/v1/ops/topk")) == {
        "name": "topk",
        "signature": "topk(x, k, axis=-1, *, largest=True)",
        "operands": ["x"],
        "kind": "function",
        "devices": ["cpu"],
    }
    assert strict(http.get("/v1/ops/clip"))["also"].startswith("clip(a, min=None, max=None")


def test_a_function_takes_out_and_leaves_its_operands_alone(http):
    call = {"args": [{"tensor": "x"}, 0], "kwargs": {"out": "v", "accumulate": True}}
    assert strict(http.post("/v1/ops/median", json=call))["name"] == "v"
    assert_allclose(stored(http, "v"), ARRAYS["v"] + np.median(ARRAYS["x"], 0))
    steps = [
        {"id": "same", "op": "asarray", "args": [{"tensor": "x"}]},
        {"op": "fill_diagonal", "args": [{"step": "same"}, 0]},
        {"op": "copy", "args": [{"tensor": "x"}]},
    ]
    (result,) = strict(http.post("/v1/run?data=true", json={"steps": steps}))["results"]
    assert_array_equal(result["data"], ARRAYS["x"])


def test_calls_that_are_equal_in_python_are_not_confused(http):
    steps = [{"id": f"{n}", "op": "arange", "args": [n]} for n in (3, 3.0)]
    answer = strict(http.post("/v1/run", json={"steps": steps, "outputs": {"3": "a", "3.0": "b"}}))
    assert [x["dtype"] for x in answer["results"]] == ["int64", "float64"]


def test_a_failure_names_its_own_step_and_function_even_when_a_later_one_waits(http):
    steps = [
        {"id": "a", "op": "take_along_axis", "args": [{"tensor": "v"}, [9], 0]},
        {"id": "b", "op": "unique", "args": [{"step": "a"}]},
    ]
    for given in (steps, steps[:1]):
        answer = refusal(http.post("/v1/run", json={"steps": given}))
        assert answer.startswith("422 OutOfRangeError: step 'a': take_along_axis: index 9")


LONG = {"step": "long"}
WIDE = {"step": "wide"}


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("unstack", [LONG], "may come to 8192 ops"),
        ("hstack", [WIDE], "tup can be at most 1024"),
        ("diff", [LONG, 10**9], "may come to 8192 ops"),
        ("polyder", [[1, 2], 10**12], "may come to 8192 ops"),
        ("polyval", [LONG, 1], "may come to 8192 ops"),
        ("array_split", [[1, 2], 10**12], "indices_or_sections can be at most 65536"),
        ("histogram", [[1, 2], {"data": 10**12}], "bins can be at most 65536"),
        ("histogram2d", [[1], [2], [2, 10**12]], "bins can be at most 65536"),
        ("hanning", [10**12], "M can be at most 65536"),
        ("tensordot", [[1], [1], 10**12], "axes can be at most 32"),
        ("einsum", ["," * 99, *[1] * 100], "arguments can be at most 32"),
        ("roots", [LONG], "p can be at most 64"),
        ("digitize", [1, LONG], "may have at most 65536, not 1000000000"),
        ("vstack", [[1] * 2000], "at most 1024 operands"),
    ],
)
def test_no_argument_makes_a_function_go_on_without_end(http, name, args, message):
    steps = [
        {"id": "long", "op": "broadcast_to", "args": [1.0, [10**9]]},
        {"id": "wide", "op": "broadcast_to", "args": [1.0, [10**9, 2]]},
        {"id": "last", "op": name, "args": args},
    ]
    answer = refusal(http.post("/v1/run", json={"steps": steps}))
    assert answer.startswith(f"422 LimitError: step 'last': {name}: ")
    assert message in answer


@pytest.mark.parametrize(
    ("name", "args"), [("unstack", [LONG]), ("hanning", [65536]), ("digitize", [1, LONG])]
)
def test_what_the_functions_of_a_request_record_make_and_read_is_bounded(http, name, args):
    steps = [{"id": "long", "op": "broadcast_to", "args": [1.0, [2000]]}]
    steps += [{"op": name, "args": args}] * 2000
    assert "may come to 65536 ops" in refusal(http.post("/v1/run", json={"steps": steps}))


def test_several_axes_are_indexed_by_a_list_of_tensors(http):
    args = [[[0, 0], [0, 0]], [{"data": [0, 0]}, {"data": [1, 1]}], 1]
    answer = strict(http.post("/v1/ops/scatter_add?data=true", json={"args": args}))
    assert answer["data"] == [[0, 2], [0, 0]]


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("topk", {"args": [[1, 2], "2"]}, "topk: k must be a valid integer, not '2'"),
        ("topk", {"args": [[1, 2], {"tensor": "i"}]}, "topk: k must be a plain value"),
        ("topk", {"args": [[1, 2]]}, "missing a required argument: 'k'"),
        ("hstack", {"args": [[[[1]], [[1], [2]]]]}, "422 ShapeError: hstack: "),
        ("median", {"args": ["x"]}, "median: a: 'x' is not a number"),
        ("cumsum", {"args": [[1]], "kwargs": {"dtype": "O"}}, "cumsum: "),
        ("nan_to_num", {"args": [[1]], "kwargs": {"copy": False}}, "unexpected keyword argument"),
        ("equal", {"args": [{"data": [1], "dtype": "uint8"}, 300]}, "422 ScalarOverflowError"),
        ("histogram", {"args": [[1], "stone"]}, "tries too many histograms"),
        ("load", {"args": ["/etc/hostname"]}, "404 NotFoundError: there is no op 'load'"),
        ("linalg.__name__", {}, "404 NotFoundError"),
    ],
)
def test_bad_arguments_are_named(http, name, body, message):
    assert message in refusal(http.post(f"/v1/ops/{name}", json=body))
