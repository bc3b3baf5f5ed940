"""Files that are read where they lie."""

import json
import os
import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import fartensor as ft
from tests.support.datasets import ARRAYS, CUBE, keys_for, write_all
from tests.support.forking import ForkedServer
from tests.support.object_store import object_store
from tests.support.rest import refusal, stored, strict
from tests.support.team import Team


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mounts") / "data"
    folder.mkdir()
    write_all(folder)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with ForkedServer("--mount", f"data={folder}", "--memory", "32MiB") as started:
        yield started
        assert "Traceback" not in started.log()


def check_parts(session, path):
    key, expected = ARRAYS[path]
    array = session.open(f"data/{path}", key=key)
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
    for index in keys_for(expected):
        assert_array_equal(array[index].numpy(), expected[index], strict=True)


@pytest.mark.parametrize("path", ARRAYS)
def test_an_index_gives_what_numpy_gives(session, path):
    check_parts(session, path)


def test_a_file_larger_than_memory_is_read_in_parts(server, session, folder):
    large = np.lib.format.open_memmap(folder / "large.npy", "w+", "int32", (1 << 10, 1 << 15))
    large[500:520] = np.arange(20 << 15).reshape(20, -1)
    array = session.open("data/large.npy")
    for index in (np.s_[490:530], np.s_[:, 7], np.s_[::5, ::-999]):
        assert_array_equal(array[index].numpy(), large[index])
    with pytest.raises(ft.OutOfMemoryError, match="needs 128 MiB"):
        array[...]
    with h5py.File(folder / "chunky.h5", "w") as file:
        file.create_dataset("x", (1 << 26,), "u1", chunks=(1 << 26,), compression="gzip")
    with pytest.raises(ft.OutOfMemoryError, match="decoding it"):
        session.open("data/chunky.h5")[0]
    session.sync()
    assert server.memory_used() == 0


def test_nothing_outside_is_reached(session, folder):
    outside = folder.parent
    write_all(outside)
    (folder / "link.npy").symlink_to(outside / "x.npy")
    (folder / "up").symlink_to(outside)
    (folder / "inside.npy").symlink_to(folder / "x.npy")
    shutil.copytree(folder / "x.zarr", folder / "linked.zarr", ignore=lambda *_: ["c"])
    (folder / "linked.zarr/c").symlink_to(outside / "x.zarr/c")
    for name, shard in (("up", "../x.safetensors"), ("root", str(outside / "x.safetensors"))):
        (folder / f"{name}.json").write_text(json.dumps({"weight_map": {"x": shard}}))
    for path in ("../x.npy", "link.npy", "up/x.npy", "linked.zarr", "up.json", "root.json"):
        with pytest.raises(ft.AuthError, match="outside its mount") as caught:
            session.open(f"data/{path}")[...]
        assert str(folder) not in str(caught.value)
    with pytest.raises(ft.AuthError):
        session.listdir("data/up")
    with h5py.File(folder / "links.h5", "w") as file:
        file["external"] = h5py.ExternalLink(str(outside / "x.h5"), "/group")
        file["soft"], file["loop"] = h5py.SoftLink("/external/x"), h5py.SoftLink("/loop")
        file.create_dataset("raw", (8,), "u1", external=[(str(outside / "x.npy"), 0, 8)])
        layout = h5py.VirtualLayout(CUBE.shape, CUBE.dtype)
        layout[...] = h5py.VirtualSource(str(outside / "x.h5"), "group/x", CUBE.shape)
        file.create_virtual_dataset("virtual", layout)
    for key in ("external/x", "soft", "raw", "virtual", "loop"):
        with pytest.raises(ft.FormatError, match=r"not followed|links away"):
            session.open("data/links.h5", key)
    assert_array_equal(session.open("data/inside.npy")[...].numpy(), CUBE)
    assert_array_equal(session.open("data/x.h5", "soft/x")[...].numpy(), CUBE)


def test_hdf5_may_follow_a_block_of_the_users(session, folder):
    with h5py.File(folder / "headed.h5", "w", userblock_size=2048) as file:
        file["x"] = CUBE
    assert_array_equal(session.open("data/headed.h5")[...].numpy(), CUBE)


def test_nothing_is_unpickled(session, folder):
    np.save(folder / "objects.npy", np.array([{}]))
    shutil.copytree(folder / "group.zarr/inner/x", folder / "pickles.zarr")
    document = folder / "pickles.zarr/.zarray"
    document.write_text(
        json.dumps(json.loads(document.read_text()) | {"filters": [{"id": "pickle"}]})
    )
    for path in ("objects.npy", "pickles.zarr"):
        with pytest.raises(ft.FormatError, match="pickled content is never loaded"):
            session.open(f"data/{path}")


@pytest.mark.parametrize("path", ["x.npy", "x.npz", "x.safetensors", "x.h5", "x.parquet"])
def test_a_damaged_file_is_an_error_of_that_call(session, folder, path):
    data = (folder / path).read_bytes()
    (folder / f"cut-{path}").write_bytes(data[: len(data) // 2])
    with pytest.raises(ft.FormatError, match=f"cut-{path}"):
        session.open(f"data/cut-{path}", ARRAYS[path][0])[...]


def test_mistakes_name_their_cause(session, folder):
    os.mkfifo(folder / "pipe")
    pq.write_table(pa.table({"i": [1, None], "f": [1.0, None]}), folder / "gaps.parquet")
    np.save(folder / "changing.npy", np.ones(3))
    changing = session.open("data/changing.npy")
    np.save(folder / "changing.npy", np.ones(4))
    for mistake, reason in [
        (lambda: session.open("other/x.npy"), "no mount 'other'"),
        (lambda: session.open("data/absent.npy"), "no such file"),
        (lambda: session.open("data/pipe"), "not a regular file"),
        (lambda: session.open("data/x.h5"), r"\['group/x', 'one'\]; choose one with key="),
        (lambda: session.open("data/x.h5", "text"), "dtype"),
        (lambda: session.open("data/x.npy", delimiter=";"), "not CSV"),
        (lambda: session.open("data/x.npy", dtype="float64"), "not CSV"),
        (lambda: session.open("data/x.npy")[7], "out of range"),
        (lambda: session.open("data/x.npy")[[1, 2]], "integers, slices"),
        (lambda: ft.sum(session.open("data/x.npy")), "by indexing"),
        (lambda: session.open("data/gaps.parquet", "i")[...], "missing values"),
        (lambda: changing[0], "has changed"),
    ]:
        with pytest.raises(ft.Error, match=reason):
            mistake()
    assert_array_equal(session.open("data/gaps.parquet", "f")[...].numpy(), [1, np.nan])
    assert float(session.open("data/x.h5", "one")[()]) == 2.5


def test_over_http(server):
    http, part = server.http, {"path": "data/x.h5", "key": "group/x", "slice": "1:3,...,-1"}
    assert {"x.h5", "x.zarr/"} <= set(strict(http.get("/v1/files?path=data"))["entries"])
    assert strict(http.get("/v1/files/array?path=data/x.csv"))["columns"] == list("abcde")
    assert strict(http.get("/v1/files/data", params=part))["data"] == CUBE[1:3, ..., -1].tolist()
    strict(http.post("/v1/files/load", params=part | {"name": "part"}))
    assert_array_equal(stored(http, "part"), CUBE[1:3, ..., -1], strict=True)
    http.delete("/v1/tensors/part")
    assert refusal(http.get("/v1/files?path=data/..")).startswith("403")


def test_a_mount_can_be_for_some_users(tmp_path, folder):
    flags = "--mount", f"all={folder}", "--mount", f"hers:ann=file://{folder}"
    with Team(tmp_path, *flags, ann=["--scope", "read"]) as team:
        ann, root = team.session_of("ann"), team.session_of("root")
        assert (ann.listdir(), root.listdir()) == (["all/", "hers/"], ["all/"])
        assert_array_equal(ann.open("hers/x.npy")[0].numpy(), CUBE[0])
        with pytest.raises(ft.NotFoundError, match="no mount"):
            root.open("hers/x.npy")


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("weed"), reason="there is no SeaweedFS")
def test_object_storage(tmp_path):
    (tmp_path / "files").mkdir()
    write_all(tmp_path / "files")
    with object_store(tmp_path) as (system, env):
        system.mkdir("bucket")
        system.put(f"{tmp_path}/files/", "bucket/prefix", recursive=True)
        system.put(f"{tmp_path}/files/x.npy", "bucket/outside.npy")
        with ForkedServer("--mount", "data=s3://bucket/prefix", env=env) as server:
            session = server.connect()
            assert [x.rstrip("/") for x in session.listdir("data")] == sorted(ARRAYS)
            for path in ARRAYS:
                check_parts(session, path)
            for path in ("../outside.npy", "%2e%2e/outside.npy"):
                with pytest.raises(ft.AuthError):
                    session.open(f"data/{path}")
            with pytest.raises(ft.NotFoundError):
                session.open("data/absent.npy")
