"""Many names at once, and single rows."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.rest import refusal, stored, strict
from tests.support.team import Team

DIE_AT_SECOND = """
import os
from fartensor_server.store.directory import Directory
method, calls = Directory.{0}, []
def dying(*args):
    calls.append(None)
    return os._exit(9) if len(calls) == 2 else method(*args)
Directory.{0} = dying
"""


def on_disk(folder, *flags, **options):
    return ForkedServer("--data-dir", str(folder), *flags, **options)


@pytest.fixture(scope="module", params=["disk", "memory"])
def either(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    with on_disk(folder) if request.param == "disk" else ForkedServer() as server:
        yield server


def test_a_checkpoint_takes_one_round_trip_each_way(either):
    with either.connect() as session:
        tensors = {f"m.{i}": ft.full(3, i) for i in range(122)}
        before = session._link.round_trips
        session.store.update(tensors, other=[1.5])
        loaded = session.store.load("m.")
        assert session._link.round_trips - before == 2
        assert {k: x.tolist() for k, x in loaded.items()} == {f"m.{i}": [i] * 3 for i in range(122)}
        assert session.store.load("none") == {}


def test_load_asks_again_for_more_names_than_it_expected(either, monkeypatch):
    monkeypatch.setattr("fartensor._core.store._SPARE_HANDLES", 2)
    with either.connect() as session:
        session.store.update({f"many{i}": i for i in range(5)})
        assert [int(x) for x in session.store.load("many").values()] == list(range(5))


def test_an_update_with_a_failed_tensor_stores_nothing(either):
    with either.connect() as session:
        with pytest.raises(ft.LinAlgError):
            session.store.update(good=ft.ones(2), bad=ft.linalg.inv(ft.zeros((2, 2))))
        assert "good" not in session.store


@pytest.mark.parametrize(
    ("method", "survivor"), [pytest.param("draft", 0, marks=pytest.mark.long), ("install", 1)]
)
def test_an_update_is_all_or_none_across_a_crash(tmp_path, method, survivor):
    with on_disk(tmp_path) as server:
        server.connect().store.update(a=0, b=0, c=0)
    dying = on_disk(tmp_path, patch=DIE_AT_SECOND.format(method))
    with dying, pytest.raises(ConnectionError):
        dying.connect().store.update(a=1, b=1, c=1)
    with on_disk(tmp_path) as server:
        assert [int(x) for x in server.connect().store.load().values()] == [survivor] * 3
    assert not os.listdir(tmp_path / "drafts")


def test_rows_are_set_as_in_numpy_and_readers_keep_their_snapshot(either):
    expected = np.arange(24, dtype=np.float32).reshape(6, 4)
    keys = [2, -1, slice(1, 4), slice(None, None, -2), [4, 0, 1, 4], expected[:, 0] > 9, ..., []]
    with either.connect() as session:
        session.store["t"] = expected
        rows, rng = session.store.open("t"), np.random.default_rng(0)
        for key in keys:
            for values in (rng.random(expected[key].shape), 7, ft.arange(4)):
                held = (session.store["t"], expected.copy()) if np.ndim(values) > 1 else None
                rows[key], expected[key] = values, np.asarray(values)
                assert_array_equal(rows[...].numpy(), expected, strict=True)
                if held:
                    assert_array_equal(held[0].numpy(), held[1])
        rows.append([1, 2, 3, 4])
        rows.append(ft.ones((2, 4)))
        expected = np.vstack([expected, [1, 2, 3, 4], np.ones((2, 4))], dtype=np.float32)
        assert_array_equal(session.store["t"].numpy(), expected, strict=True)
        for key, values, error in [
            (9, 0, IndexError),
            ((0, 1), 0, ft.ArgumentError),
            (0, [1, 2], ft.ShapeError),
        ]:
            with pytest.raises(error):
                rows[key] = values
        with pytest.raises(ft.ShapeError, match="rows of"):
            rows.append([1, 2])
        assert len(rows) == 9


def test_rows_over_http(either):
    http = either.http
    strict(http.put("/v1/tensors/r?dtype=int16", json=[[1, 2], [3, 4]]))
    assert strict(http.post("/v1/tensors/r/rows", json=[5, 6]))["shape"] == [3, 2]
    strict(http.put("/v1/tensors/r/rows?start=-2", content="7,8\n9,10\n"))
    assert "int16" in refusal(http.post("/v1/tensors/r/rows", json=[0.5, 1]))
    assert "do not lie within 3" in refusal(http.put("/v1/tensors/r/rows?start=3", json=[0, 0]))
    assert "not that of rows" in refusal(http.put("/v1/tensors/r/rows?start=0", json=[0]))
    assert_array_equal(stored(http, "r"), np.int16([[1, 2], [7, 8], [9, 10]]), strict=True)


def test_only_the_rows_are_written_and_they_survive_a_kill(tmp_path):
    expected = np.random.default_rng(0).random((1000, 333))
    with on_disk(tmp_path) as server:
        store = server.connect().store
        store["t"] = expected
        (file,) = (tmp_path / "tensors").iterdir()
        before = file.stat()
        expected[393:395] = 1  # They lie across two of the pieces in which a file is read.
        store.open("t")[393:395] = 1
        store.open("t").append(expected[0])
        assert file.stat().st_ino == before.st_ino
        assert file.stat().st_size - before.st_size < 4 * expected[0].nbytes
        server.process.kill()
    with file.open("ab") as torn:
        torn.write(b"ftrows1?" + bytes(range(50)))
    with on_disk(tmp_path) as server:
        store = server.connect().store
        store.open("t").append(expected[1])
        assert_array_equal(store["t"].numpy(), np.vstack([expected, expected[:2]]))
    data = bytearray(file.read_bytes())
    data[-20] ^= 1
    file.write_bytes(data)
    with on_disk(tmp_path) as server, pytest.raises(ft.DamagedError, match="checksum"):
        server.connect().store["t"]


def test_a_long_log_is_folded_into_its_file(tmp_path):
    with on_disk(tmp_path) as server, server.connect() as session:
        session.store["t"] = ft.zeros((2, 1 << 15))
        for value in range(20):
            session.store.open("t")[value % 2] = value
        session.store.open("t").append(ft.ones(1 << 15))
        assert session.store["t"][:, -1].tolist() == [18, 19, 1]
        assert sum(x.stat().st_size for x in Path(tmp_path, "tensors").iterdir()) < 3 << 20


def test_rows_heed_quotas_shares_and_read_only_tokens(tmp_path):
    users = {"ann": ["--disk", "1KiB"], "bob": [], "eve": ["--scope", "read"]}
    with Team(tmp_path, "--data-dir", str(tmp_path / "store"), **users) as team:
        ann, bob, eve = (team.session_of(name).store for name in users)
        ann["t"] = np.zeros(100)
        with pytest.raises(ft.OutOfMemoryError, match="quota"):
            ann.open("t").append(np.zeros(100))
        for name, reader in (("bob", bob), ("eve", eve)):
            ann.share("t", name)
            with pytest.raises(ft.AuthError, match="read-only"):
                reader.open("ann:t")[0] = 1
        with pytest.raises(ft.AuthError, match="token is read-only"):
            eve.update(a=1, b=2)
        assert ann["t"].tolist() == [0] * 100
