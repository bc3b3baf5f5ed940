"""The store of a server that is not told where to keep it."""

import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.homes import home_variables
from tests.support.rest import refusal, strict

BOTH_FLAGS = r"--data-dir .*--no-persist .*FARTENSOR_DATA_DIR .*FARTENSOR_NO_PERSIST=1"


def use_all_but_the_store(server):
    """Gives what the status says is stored."""
    http = server.http
    with server.connect():
        assert ft.ones(2).tolist() == [1, 1]
    name = strict(http.post("/v1/tensors", json=[1, 2]), 201)["name"]
    call = {"args": [{"tensor": name}, 1]}
    added = strict(http.post("/v1/ops/add", json=call))["name"]
    strict(http.post("/v1/ops/add", json=call | {"kwargs": {"out": name}}))
    for generated in (name, added):
        assert strict(http.get(f"/v1/tensors/{generated}/data"))["data"] == [2, 3]
        assert http.delete(f"/v1/tensors/{generated}").status_code == 204
    assert {http.get(path).status_code for path in ("/", "/readyz", "/v1/lists")} == {200}
    status = strict(http.get("/v1/status"))
    store, (owner,) = status["store"], status["users"]
    assert f'user_stored_bytes{{user="owner"}} {store["nbytes"]}.0' in http.get("/metrics").text
    assert (store["durable"], owner["disk_used"]) == (True, store["nbytes"])
    return store["tensors"], store["nbytes"]


def test_it_survives_a_kill_and_is_private(tmp_path):
    with ForkedServer(home=tmp_path) as server:
        stores = [server.connect().store for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda i: stores[i].update({f"w{i}": [i]}), range(4)))
        server.process.kill()
    assert stat.S_IMODE((tmp_path / "data/fartensor").stat().st_mode) == 0o700
    with ForkedServer(home=tmp_path) as server:
        assert [x.tolist() for x in server.connect().store.values()] == [[0], [1], [2], [3]]


def test_a_server_that_does_not_use_it_neither_makes_nor_holds_it(tmp_path):
    with ForkedServer(home=tmp_path) as idle:
        assert use_all_but_the_store(idle) == (0, 0)
        assert not (tmp_path / "data").exists()
        for count, name in enumerate("ab", 1):
            with ForkedServer(home=tmp_path) as busy:
                busy.connect().store[name] = [1.0]
            assert use_all_but_the_store(idle) == (count, 8 * count)


def test_a_second_server_refuses_only_its_store_and_only_while_the_first_has_it(tmp_path):
    with ForkedServer(home=tmp_path) as first, ForkedServer(home=tmp_path) as second:
        first.connect().store["w"] = [1]
        store = second.connect().store
        for use in (
            lambda: store.update(w=[2]),
            lambda: store["w"],
            lambda: "w" in store,
            lambda: store.pop("w", None),
            lambda: store.share("w", "bob"),
            store.list,
        ):
            with pytest.raises(
                ft.UnavailableError, match=f"another server is using .*{BOTH_FLAGS}"
            ):
                use()
        for method in ("PUT", "GET", "DELETE"):
            answer = second.http.request(
                method, "/v1/tensors/w", json=2 if method == "PUT" else None
            )
            assert re.match(f"503 .*{BOTH_FLAGS}", refusal(answer))
        use_all_but_the_store(second)
        generated = strict(second.http.post("/v1/tensors", json=5), 201)["name"]

        first.process.kill()
        first.process.communicate(30)
        assert {name: x.tolist() for name, x in store.items()} == {"w": [1], generated: 5}
        assert "Traceback" not in second.log()


def test_a_home_that_cannot_be_written_is_an_error_at_use(tmp_path):
    (tmp_path / "home").touch()  # Unlike a folder's mode, this stops root too.
    with ForkedServer(home=tmp_path / "home") as server:
        use_all_but_the_store(server)
        store = server.connect().store
        with pytest.raises(
            ft.UnavailableError, match=f"cannot use the data directory '{tmp_path}.*{BOTH_FLAGS}"
        ):
            store["w"] = 1
        (tmp_path / "home").unlink()
        store["w"] = 2
        assert store["w"].item() == 2


def test_so_is_having_no_home(tmp_path):
    patch = f"""
import os, pwd
os.chdir({str(tmp_path)!r})
for name in ["HOME", *{list(home_variables(tmp_path))}]:
    os.environ.pop(name, None)
pwd.getpwuid = {{}}.__getitem__
"""
    with ForkedServer(home=tmp_path, patch=patch) as server:
        use_all_but_the_store(server)
        with pytest.raises(ft.UnavailableError, match=f"has no home directory.*{BOTH_FLAGS}"):
            server.connect().store["w"] = 1
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "variables", "durable"),
    [
        (["--no-persist"], {}, False),
        (["--no-persist"], {"FARTENSOR_DATA_DIR": "chosen"}, False),
        ([], {"FARTENSOR_NO_PERSIST": "1", "FARTENSOR_DATA_DIR": "chosen"}, False),
        (["--data-dir", "chosen"], {"FARTENSOR_NO_PERSIST": "1"}, True),
    ],
)
def test_a_flag_or_a_variable_keeps_it_in_memory(tmp_path, monkeypatch, flags, variables, durable):
    monkeypatch.chdir(tmp_path)
    with ForkedServer(*flags, env=variables, home=tmp_path) as server:
        server.connect().store["w"] = 1
        assert strict(server.http.get("/v1/status"))["store"]["durable"] == durable
    files = [x.relative_to(tmp_path).parts[0] for x in tmp_path.rglob("*.safetensors")]
    assert files == ["chosen"] * durable
