"""The store through a session: values, names, memory, and what a data directory promises."""

import hashlib
import itertools
import json
import os
import random
import resource
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors

import fartensor as ft
from fartensor_protos.dtypes import DTYPES
from tests.support.forking import ForkedServer, refused
from tests.support.plugins import toy_environment

MIB = 1 << 20


@pytest.fixture
def store(session):
    yield session.store
    session.store.clear()


def durable(folder, *flags, **options):
    return ForkedServer("--data-dir", str(folder), *flags, **options)


def file_of(folder, name):
    digest = hashlib.sha256(f"owner:{name}".encode()).hexdigest()
    return folder / "tensors" / f"{digest}.safetensors"


def test_a_stored_tensor_is_a_snapshot_and_so_is_what_comes_out(store):
    x = ft.arange(6.0).reshape(2, 3)
    store["w"], store["row"] = x, x[1, ::-1]
    x += 100
    taken = store["w"]
    taken[0] = -1
    assert store["w"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert store["row"].tolist() == [5, 4, 3]
    assert (x[0, 0].item(), taken[0, 0].item()) == (100, -1)


def test_it_is_a_mapping(store):
    store.update(b=np.ones((2, 0), "int8"), a=3, ab=[1.5])
    assert (list(store), len(store), "a" in store, "c" in store) == (
        ["a", "ab", "b"],
        3,
        True,
        False,
    )
    assert store.describe("b") == ("b", (2, 0), np.int8, "cpu", 0)
    assert [x.name for x in store.list("a")] == ["a", "ab"]
    assert (store.pop("a").item(), store.get("a"), store.get("no good"), 7 in store) == (
        3, None, None, False,
    )  # fmt: skip
    with pytest.raises(KeyError, match="no tensor named 'a'"):
        del store["a"]


def test_names_outlive_their_session_and_cost_no_copy(small_server):
    with small_server.connect() as first:
        x = ft.ones(40 * MIB, dtype="uint8")
        first.store["big"] = x
        assert first.stats().live_bytes == small_server.memory_used() == 40 * MIB
        del x
        assert first.stats().live_bytes == 0
    with small_server.connect() as second:
        x = second.store["big"]
        assert second.stats().live_bytes == small_server.memory_used() == 40 * MIB
        del second.store["big"]
        x += 1  # Nobody else has the buffer now, so this needs no room for a copy.
        assert x.min().item() == 2
    assert small_server.memory_used() == 0


@pytest.mark.parametrize(
    "name", ["", ".", "...", "a/b", "../x", "a b", "a\n", "a:b:c", "x" * 201, 5]
)
def test_a_bad_name_is_refused_with_the_rule(store, name):
    with pytest.raises(ft.ArgumentError, match="is not a name; a name is 1 to 200 letters"):
        store[name] = 1


def test_names_may_be_in_any_script_and_are_normalised(store):
    for name in ("वज़न", "重み.0", "-.a", "\U00020000" * 200, "cafe\u0301"):
        store[name] = len(name)
    assert store["caf\xe9"].item() == 5
    assert {"caf\xe9", "重み.0", "\U00020000" * 200} <= set(store)


def test_a_failed_tensor_is_not_stored_and_the_old_value_stays(store, server):
    store["w"] = 1
    with pytest.raises(IndexError, match="out of range"):
        store["w"] = ft.zeros(2)[ft.asarray([5])]
    freed = ft.ones(1)
    freed.free()
    with pytest.raises(ft.HandleError, match="freed"):
        store["w"] = freed
    with server.connect(), pytest.raises(ft.DeviceError, match="another session"):
        store["w"] = ft.ones(1)
    assert store["w"].item() == 1


def test_a_listing_crosses_pages(store, monkeypatch):
    monkeypatch.setattr("fartensor._core.store.MAX_PAGE_NAMES", 2)
    store.update(dict.fromkeys("edcba", 0))
    assert list(store) == list("abcde")


@pytest.mark.gpu
def test_sessions_with_their_own_streams_share_a_stored_tensor(gpu_server):
    with gpu_server.connect() as first:
        first.store["w"] = (ft.arange(12.0).reshape(3, 4) * 2).T
    with gpu_server.connect() as second:
        x = second.store.pop("w")
        x += 1
        assert (x.device, x.tolist()) == (
            "cuda:0",
            (np.arange(12.0).reshape(3, 4).T * 2 + 1).tolist(),
        )


def test_every_dtype_and_shape_survives_a_restart_in_the_documented_format(tmp_path):
    values = np.arange(6).reshape(2, 3)
    arrays = {name: values.astype(dtype) for name, dtype in DTYPES.items()}
    arrays |= {"scalar": np.array(1j), "empty": np.zeros((2, 0)), "deep": np.ones((1,) * 32, "D")}
    with durable(tmp_path) as server:
        store = server.connect().store
        store.update(arrays, gone=1)
        del store["gone"]
    with durable(tmp_path) as server:
        store = server.connect().store
        assert (sorted(store), server.memory_used()) == (sorted(arrays), 0)
        for name, array in arrays.items():
            np.testing.assert_array_equal(store[name].numpy(), array, strict=True)

    with safetensors.safe_open(file_of(tmp_path, "complex128"), "numpy") as file:
        metadata = file.metadata()
        assert file.get_tensor("tensor").view("D").reshape(2, 3).tolist() == values.tolist()
    checksum = metadata.pop("crc32")
    expected = {"user": "owner", "name": "complex128", "dtype": "complex128", "shape": "2,3"}
    assert metadata == {"fartensor_store": "1", "device": "cpu", **expected}
    data = file_of(tmp_path, "complex128").read_bytes()
    assert f"{zlib.crc32(data.replace(checksum.encode(), b'00000000', 1)):08x}" == checksum


def test_a_file_of_format_1_opens(tmp_path):
    """Written out by hand, so that no change to the writer can change it."""
    header = (
        b'{"__metadata__":{"fartensor_store":"1","user":"owner","name":"a","dtype":"int16",'
        b'"shape":"2","device":"cuda:3","crc32":"00000000"},'
        b'"tensor":{"dtype":"I16","shape":[2],"data_offsets":[0,4]}}'
    )
    data = len(header).to_bytes(8, "little") + header + b"\x01\x00\xff\xff"
    (tmp_path / "tensors").mkdir()
    file_of(tmp_path, "a").write_bytes(data.replace(b"00000000", b"%08x" % zlib.crc32(data)))
    with durable(tmp_path) as server:
        x = server.connect().store["a"]
        assert (x.tolist(), x.dtype, x.device) == ([1, -1], np.int16, "cpu")  # Its device is gone.


def test_a_tensor_goes_back_to_its_device(tmp_path):
    env = toy_environment(tmp_path)
    with durable(tmp_path / "data", env=env) as server:
        store = server.connect().store
        store.update(a=ft.ones(2, dtype="float32", device="cpu"), b=ft.zeros(2, device="toy"))
    with durable(tmp_path / "data", env=env) as server:
        assert [str(x.device) for x in server.connect().store.values()] == ["cpu", "toy"]


def test_the_store_may_exceed_memory(tmp_path):
    with durable(tmp_path, "--memory", "16MiB") as server, server.connect() as session:
        for i in range(8):
            session.store[f"t{i}"] = ft.full(6 * MIB, i, dtype="uint8")
        assert [session.store[f"t{i}"].max().item() for i in range(8)] == list(range(8))
        x = ft.ones(15 * MIB, dtype="uint8")
        session.store["x"] = x
        x += 1  # The store lets go of the shared buffer, since there is no room to copy it.
        assert x.min().item() == 2
        with pytest.raises(MemoryError, match="loading 'x': needs 15 MiB"):
            session.store["x"]
        x.free()
        assert session.store["x"].max().item() == 1


def test_without_a_directory_nothing_is_evicted(small_session):
    small_session.store["a"] = ft.ones(40 * MIB, dtype="uint8")
    with pytest.raises(MemoryError):
        small_session.store["b"] = ft.ones(40 * MIB, dtype="uint8")
    assert ("b" in small_session.store, small_session.store.pop("a").min().item()) == (False, 1)


def test_a_damaged_file_is_an_error_for_its_name_alone(tmp_path):
    damages = {
        "bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        "cut": lambda data: data[:-1],
        "longer": lambda data: data + b"\0",
        "emptied": lambda data: b"",
        "noise": lambda data: random.Random(0).randbytes(len(data)),
        "dtype": lambda data: data.replace(b'"int32"', b'"uint32"').replace(b"I32", b"U32"),
        "device": lambda data: data.replace(b'"cpu"', b'"cpv"'),
        "swapped": lambda data: file_of(tmp_path, "good").read_bytes(),
        "newer": lambda data: data.replace(b'store":"1"', b'store":"2"'),
    }
    with durable(tmp_path) as server:
        server.connect().store.update(dict.fromkeys([*damages, "good"], np.arange(9, dtype="i")))
    for name, damage in damages.items():
        file_of(tmp_path, name).write_bytes(damage(file_of(tmp_path, name).read_bytes()))
    with durable(tmp_path) as server:
        store = server.connect().store
        for name in damages:
            assert name in store
            with pytest.raises(ft.DamagedError, match=f"the file of '{name}' is damaged") as raised:
                store[name]
        assert "it is in format '2', and this release reads 1; upgrade" in str(raised.value)
        assert server.memory_used() == 0
        status, problem, _ = server.get("/v1/tensors/bit/data", server.token)
        assert (status, problem["title"]) == (409, "DamagedError")
        assert store["good"].tolist() == list(range(9))
        store["noise"] = 7
        del store["emptied"]
        assert (store["noise"].item(), "emptied" in store) == (7, False)


def test_a_full_disk_refuses_the_write_and_keeps_the_old_value(tmp_path):
    with durable(tmp_path) as server:
        store = server.connect().store
        store["w"] = [1, 2]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
        with pytest.raises(ft.DiskError, match="cannot store 'w': the server's disk is full"):
            store["w"] = ft.ones(MIB)
        steps = [{"id": "a", "op": "zeros", "args": [1]}, {"id": "b", "op": "zeros", "args": [MIB]}]
        answer = server.http.post("/v1/run", json={"steps": steps, "outputs": {"a": "w", "b": "b"}})
        assert (answer.status_code, answer.json()["title"]) == (507, "DiskError")
        assert (list(store), store["w"].tolist()) == (["w"], [1, 2])
        assert (os.listdir(tmp_path / "drafts"), server.memory_used()) == ([], 16)
    with durable(tmp_path) as server:
        assert server.connect().store["w"].tolist() == [1, 2]


def test_a_write_is_acknowledged_only_after_its_file_and_then_its_folder_are_synced(tmp_path):
    """No kill can show this, since the system keeps what a dead process wrote."""
    calls = tmp_path / "calls"
    patch = f"""
import json, os, stat
def noting(name, call, detail):
    def noted(*args):
        call(*args)
        with open({str(calls)!r}, "a") as log:
            print(json.dumps([name, detail(*args)]), file=log)
    setattr(os, name, noted)
noting("fsync", os.fsync, lambda fd: stat.S_ISDIR(os.fstat(fd).st_mode) or os.fstat(fd).st_size)
noting("replace", os.replace, lambda *paths: None)
"""
    with durable(tmp_path / "data", patch=patch) as server:
        store = server.connect().store
        calls.unlink()
        store["w"] = ft.ones(1000)
        size = file_of(tmp_path / "data", "w").stat().st_size
        del store["w"]
        seen = [json.loads(line) for line in calls.read_text().splitlines()]
    assert seen == [["fsync", size], ["replace", None], ["fsync", True], ["fsync", True]]


def test_two_servers_cannot_share_a_directory(tmp_path):
    with durable(tmp_path):
        status, message = refused("--data-dir", str(tmp_path))
    assert (status, f"another server is using --data-dir '{tmp_path}'" in message) == (1, True)
    status, message = refused("--data-dir", str(tmp_path / "lock" / "below"))
    assert (status, "cannot use --data-dir" in message) == (1, True)


def test_readers_and_writers_of_one_name_see_only_whole_values(tmp_path):
    def work(number):
        with server.connect() as session:
            for turn in range(25):
                session.store[f"t{turn % 3}"] = ft.full(MIB, number, dtype="uint8")
                x = session.store[f"t{(turn + number) % 3}"]
                assert x.min() == x.max()
                x.free()
                ft.zeros(2 * MIB, dtype="uint8")  # Pressure, so that some reads have to load.
            session.sync()

    with durable(tmp_path, "--memory", "13MiB") as server:
        store = server.connect().store
        store.update(dict.fromkeys(["t0", "t1", "t2"], 0))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
        store.clear()
        assert server.memory_used() == 0


def test_a_kill_during_writes_loses_nothing(tmp_path):
    def write(session):
        try:
            for value in itertools.count(max(begun.values()) + 1):
                name = "ab"[value % 2]
                begun[name] = value
                session.store[name] = ft.full(300_000, value, device=session.devices()[0])
                acknowledged[name] = value
        except ConnectionError:
            pass

    rng, begun, acknowledged, torn = random.Random(0), {"a": 0, "b": 0}, {"a": 0, "b": 0}, 0
    for turn in range(51):
        with durable(tmp_path) as server:
            session = server.connect()
            assert os.listdir(tmp_path / "drafts") == []
            if not turn:
                session.store.update(a=np.zeros(300_000, int), b=np.zeros(300_000, int))
            for name in "ab":
                (value,) = np.unique(session.store[name].numpy())
                assert value in (acknowledged[name], begun[name])
                acknowledged[name] = begun[name] = int(value)
            writer = threading.Thread(target=write, args=(session,))
            writer.start()
            time.sleep(rng.uniform(0.005, 0.05))
            server.process.kill()
            writer.join()
        torn += bool(os.listdir(tmp_path / "drafts"))
    assert torn >= 5  # Or the kills missed the writes, and showed nothing.
