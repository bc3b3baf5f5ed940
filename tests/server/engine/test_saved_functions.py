"""Functions that the server keeps, from Python and over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.rest import refusal, strict
from tests.support.team import Team

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def server():
    with ForkedServer() as started:
        yield started
        assert "Traceback" not in started.log()


def formula(xp, w):
    def f(x, y):
        out = xp.asarray([1.0, 2.0, 3.0])
        out[1:] += (w.T[::-1] @ x)[:2]
        x *= 2
        return {"a": xp.tanh(out) * y[0] + w[1, 2], "b": (x.T, xp.argsort(x)[:2]), "same": y}

    return f


def test_it_gives_what_numpy_gives_for_other_arguments(session):
    w = rng.random((4, 3))
    theirs = ft.asarray(w)
    session.functions.define("f", formula(ft, theirs), ft.ones(4), np.ones(2))
    theirs[...] = 0
    f = session.functions["f"]
    assert f.inputs == {"x": ((4,), np.float64), "y": ((2,), np.float64)}
    for _ in range(3):
        x, y = rng.random(8), rng.random(2)
        given = ft.asarray(x)
        found, expected = f(given[::2], y=y), formula(np, w)(x[::2].copy(), y)
        assert_allclose(found["a"].numpy(), expected["a"])
        assert_array_equal(found["b"][0].numpy(), expected["b"][0])
        assert_array_equal(found["b"][1].numpy(), expected["b"][1])
        assert_array_equal(found["same"].numpy(), y)
        assert_array_equal(given.numpy(), x)
    del found, given, theirs
    assert session.stats().live_tensors == 0
    assert "f" not in session.store
    assert list(session.store) == []


def test_a_scalar_example_is_not_folded_in(session):
    example = ft.asarray([3, 4])[0]
    int(example)
    f = session.functions.define("g", lambda n, m: n * 2 + m, example, 1)
    assert int(f(10, 5)) == 25


def test_a_model_is_saved_with_its_parameters(session):
    model = ft.nn.Sequential(ft.nn.Linear(3, 5), ft.nn.ReLU(), ft.nn.Linear(5, 2))
    x = ft.asarray(rng.random((2, 3)), "float32")
    served = session.functions.define("model", model, ft.zeros_like(x))
    assert_allclose(served(x).numpy(), model(x).detach().numpy(), rtol=1e-5)


def swallowing(x):
    try:
        return x * float(x[0])
    except ft.Error:
        return x


def test_what_cannot_be_recorded_is_refused_and_changes_nothing(session):
    outside, known, generator = ft.zeros(2), ft.asarray([5.0]), ft.random.default_rng(0)
    for f, reason in [
        (lambda x: x if x.sum() > 0 else -x, "reads a value"),
        (lambda x: x * float(known[0]), "reads a value"),
        (swallowing, "reads a value"),
        (outside.__iadd__, "writes to a tensor from outside"),
        (lambda x: x + generator.random(2), "the same numbers"),
        (lambda x: session.store.update(x=x), "changes the store"),
        (lambda x: 1 / 0, "division by zero"),
    ]:
        with pytest.raises((ft.ArgumentError, ZeroDivisionError), match=reason):
            session.functions.define("refused", f, np.ones(2))
    assert ("refused" in session.functions, outside.tolist()) == (False, [1, 1])


def test_another_threads_write_during_a_recording_is_not_lost(session):
    w = ft.zeros(2)

    def f(x):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(w.__iadd__, 1).result()
        return x * 2

    with pytest.raises(ft.ArgumentError, match="from outside"):
        session.functions.define("disturbed", f, np.ones(2))
    assert w.tolist() == [1, 1]


def test_keywords_are_not_swapped_by_a_redefinition(session):
    f = session.functions.define("two", lambda a, b: a - b, 1.0, 1.0)
    session.functions.define("two", lambda b, a: a - b, 1.0, 1.0)
    with pytest.raises(ft.ArgumentError, match="redefined"):
        f(a=3, b=1)
    assert session.functions["two"](a=3, b=1) == 2


def test_wrong_arguments_and_failures_are_errors_of_that_call(session):
    f = session.functions.define("inv", lambda a: ft.linalg.inv(a), np.eye(2))
    for arguments, error in [
        ([np.eye(3)], "'a' was defined for shape"),
        ([ft.eye(2, dtype="float32")], "'a' was defined for dtype"),
        ([], "takes the arguments"),
        ([np.zeros((2, 2))], "(?i)singular"),
    ]:
        with pytest.raises(ft.Error, match=error):
            f(*arguments)
    assert f([[2, 0], [0, 4]]).tolist() == [[0.5, 0], [0, 0.25]]
    del session.functions["inv"]
    with pytest.raises(ft.NotFoundError, match="no function named 'inv'"):
        f(np.eye(2))


def test_steps_are_saved_over_http(server, session):
    http = server.http
    strict(http.put("/v1/tensors/e", json=[[1.0, 2.0], [3.0, 4.0]]))
    definition = {
        "inputs": {"q": {"shape": [2], "dtype": "float64"}},
        "steps": [
            {"id": "scores", "op": "matmul", "args": [{"tensor": "e"}, {"input": "q"}]},
            {"id": "best", "op": "argmax", "args": [{"step": "scores"}]},
        ],
        "outputs": ["scores", "best"],
    }
    strict(http.put("/v1/functions/search", json=definition))
    strict(http.put("/v1/tensors/e", json=[-1.0, 0.0]))
    for body, expected in [
        ({"args": [[1, 1]]}, {"result.best": 1, "result.scores": [3, 7]}),
        ({"kwargs": {"q": {"tensor": "e"}}}, {"result.best": 0, "result.scores": [-1, -3]}),
    ]:
        results = strict(http.post("/v1/functions/search", json=body))["results"]
        assert {x["name"]: x["data"] for x in results} == expected
    assert session.functions["search"]([0, 1])["scores"].tolist() == [2, 4]
    assert "shape (2,), not (1,)" in refusal(
        http.post("/v1/functions/search", json={"args": [[1]]})
    )
    assert "search" in strict(http.get("/v1/functions"))["functions"]
    http.delete("/v1/tensors/e")
    assert http.delete("/v1/functions/search").status_code == 204
    assert http.get("/v1/functions/search").status_code == 404


def test_keep_false_stores_nothing(server):
    http, step = server.http, {"op": "add", "args": [[1, 2], 1]}
    before = strict(http.get("/v1/tensors"))
    values = {"shape": [2], "dtype": "int64", "data": [2, 3]}
    assert strict(http.post("/v1/ops/add?keep=false", json={"args": step["args"]})) == values
    assert strict(http.post("/v1/run?keep=false", json={"steps": [step]})) == {"results": [values]}
    named = http.post("/v1/ops/add?keep=false", json={"args": step["args"], "name": "x"})
    assert "stores nothing" in refusal(named)
    assert strict(http.get("/v1/tensors")) == before


def test_it_lasts_and_is_shared_and_charged_as_a_tensor_is(tmp_path):
    users = {"ann": ["--disk", "16KiB"], "eve": ["--scope", "read"]}
    flags = "--data-dir", str(tmp_path / "store")
    with Team(tmp_path, *flags, **users) as team:
        eve = team.session_of("eve")
        with team.session_of("ann") as ann:
            w = ft.arange(3.0)
            ann.functions.define("dot", lambda x: w @ x, w)
            large = ft.ones(4096)
            with pytest.raises(ft.OutOfMemoryError, match="quota"):
                ann.functions.define("large", lambda x: x * large, 1.0)
            assert "ann:dot" not in eve.functions
            ann.functions.share("dot", "eve")
        assert eve.functions.list(shared=True) == ["ann:dot"]
        assert eve.store.list(shared=True) == []
        with pytest.raises(ft.AuthError, match="read-only"):
            eve.functions.define("own", abs, 1)
        team.process.kill()
    with ForkedServer("--users", str(team.file), *flags, token=None) as server:
        server.token = team.tokens["eve"]
        answer = strict(server.http.post("/v1/functions/ann:dot", json={"args": [[1, 1, 2]]}))
        assert answer["results"][0]["data"] == 5
        assert server.http.delete("/v1/functions/ann:dot").status_code == 403


@pytest.mark.gpu
@pytest.mark.long
def test_a_function_a_job_and_rows_on_a_gpu(gpu_session):
    w = ft.arange(4, dtype="float32")
    f = gpu_session.functions.define("on-gpu", lambda x: x * w[::-1] + 1, w)
    for at in range(20):  # Often enough to be replayed.
        assert f([at] * 4).tolist() == [3 * at + 1, 2 * at + 1, at + 1, 1]
    job = gpu_session.submit(lambda x: x + w, w, repeat=50, name="on-gpu")
    assert job.result().tolist() == [0, 51, 102, 153]
    rows = gpu_session.store.open("on-gpu")
    rows[1] = 7
    rows.append(8)
    assert rows[...].tolist() == [0, 7, 102, 153, 8]
    del gpu_session.store["on-gpu"], gpu_session.jobs["on-gpu"], gpu_session.functions["on-gpu"]
