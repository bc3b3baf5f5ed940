import errno
import gzip
import io
import json
import os
import pickle
import threading
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from numpy.lib import format as npy_format

import fartensor as ft
from tests.support.advice import advised_keywords
from tests.support.oracle import ALL_DTYPES, NUMPY_DTYPES, assert_same, sample

pytestmark = pytest.mark.usefixtures("session")

SHAPES = [(), (0,), (2, 0), (3, 4)]
SUFFIXES = ["npy", "npz", "safetensors"]
X = sample((3, 4), "float32")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Pipe(io.RawIOBase):
    """A stream that cannot seek, and moves a few bytes at a time."""

    def __init__(self, data=b""):
        self.data = bytearray(data)

    def readable(self):
        return True

    writable = readable

    def readinto(self, buffer):
        piece = self.data[: min(len(buffer), 5)]
        buffer[: len(piece)] = piece
        del self.data[: len(piece)]
        return len(piece)

    def write(self, data):
        self.data += data[:5]
        return len(data[:5])


def written(save, *args, **kwargs):
    stream = io.BytesIO()
    save(stream, *args, **kwargs)
    return stream.getvalue()


def npy_of(data=b"", **changes):
    fields = {"descr": "<f4", "fortran_order": False, "shape": (1,)} | changes
    return written(npy_format.write_array_header_1_0, fields) + data


def zip_of(*members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(stream, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return stream.getvalue()


def safetensors_of(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(start=0, end=4, dtype="F32", shape=(1,)):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def only_tensor(loaded):
    return loaded if isinstance(loaded, ft.Tensor) else next(iter(loaded.values()))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_npy_is_numpys_byte_for_byte(dtype):
    for shape in SHAPES:
        array = sample(shape, dtype)
        ft.save("x", ft.asarray(array))
        assert Path("x.npy").read_bytes() == written(np.save, array)
        assert_same(ft.load("x.npy"), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
@pytest.mark.parametrize("dtype", ["<i2", ">f8", ">c8"])
@pytest.mark.parametrize("order", "CF")
def test_any_version_and_order_gives_a_writable_tensor(version, dtype, order):
    array = sample((3, 4, 5), np.dtype(dtype).name)
    data = written(npy_format.write_array, array.astype(dtype, order), version)
    x = ft.load(io.BytesIO(data))
    x[1] += 1
    array[1] += 1
    assert_same(x, array)


def test_a_loaded_0d_tensor_is_written_in_place():
    x = alias = ft.load(io.BytesIO(written(np.save, 1.0)))
    x += 1
    assert alias.item() == 2


@pytest.mark.parametrize("name", ["savez", "savez_compressed"])
def test_npz_both_ways(name, session):
    named = {"w": X.T, "/layer/ü 1": np.arange(3), "step": 7, "rows": [[1.5], [2.5]]}
    getattr(np, name)("theirs", X, **named)
    getattr(ft, name)(Path("ours"), ft.asarray(X), **named | {"w": ft.asarray(X).T})
    with np.load("ours.npz") as ours, np.load("theirs.npz") as expected:
        assert ours.files == expected.files
        assert ours.zip.filelist[0].compress_type == expected.zip.filelist[0].compress_type
        with ft.load("theirs.npz") as theirs:
            assert theirs.files == list(theirs) == expected.files
            for key, array in expected.items():
                np.testing.assert_array_equal(ours[key], array, strict=True)
                assert_same(theirs[key], array)
            kept = theirs["w.npy"]
    assert_same(kept, X.T)
    with pytest.raises(ft.HandleError, match="closed"):
        theirs["w"]


def test_an_archive_reads_only_what_is_asked_for(session):
    np.savez("a", x=X, labels=["cat"], extra={"a": 1})
    archive = ft.load("a.npz", allow_pickle=True)
    assert ("x" in archive, "y" in archive, archive.get(0), len(archive)) == (True, False, None, 3)
    assert session.stats().ops == 0
    assert_same(archive["x"], X)
    with pytest.raises(KeyError, match=r"a\.npz: 'y': .* \['x', 'labels', 'extra'\]"):
        archive["y"]
    with pytest.raises(ft.FormatError, match=r"'extra': .* pickled"):
        archive["extra"]


def test_safetensors_both_ways():
    arrays = {
        f"{dtype} {shape}": sample(shape, dtype)
        for dtype in ALL_DTYPES
        for shape in SHAPES
        if dtype != ft.complex128
    }
    safetensors.numpy.save_file(arrays, "theirs.bin", metadata={"format": "pt"})
    tensors = ft.load("theirs.bin")
    assert tensors.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_same(tensors[name], array)
    ft.save("ours.safetensors", tensors)
    ours, theirs = (Path(name).read_bytes() for name in ("ours.safetensors", "theirs.bin"))
    assert dict(safetensors.deserialize(ours)) == dict(safetensors.deserialize(theirs))


def test_a_lone_tensor_comes_back_alone():
    ft.save("x.safetensors", ft.asarray(X))
    assert_same(ft.load("x.safetensors"), X)
    np.testing.assert_array_equal(safetensors.numpy.load_file("x.safetensors")["tensor"], X)
    ft.save("x.safetensors", {"tensor": X})
    assert list(ft.load("x.safetensors")) == ["tensor"]


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
@pytest.mark.parametrize("names", ["", "ba"])
def test_a_mapping_can_be_saved_over_its_own_file(suffix, names):
    ft.save(f"w.{suffix}", dict.fromkeys(names, X))
    ft.save(f"w.{suffix}", ft.load(f"w.{suffix}"))
    loaded = ft.load(f"w.{suffix}")
    assert [(name, x.tolist()) for name, x in loaded.items()] == [(n, X.tolist()) for n in names]


def test_a_safetensors_length_that_looks_like_a_pickle():
    data = safetensors_of(json.dumps({"a": entry()}).encode().ljust(0x0280), bytes(4))
    assert ft.load(io.BytesIO(data))["a"].tolist() == [0]


def test_csv_both_ways():
    ft.save("x.csv", ft.asarray(X))
    np.testing.assert_array_equal(np.loadtxt("x.csv", "float32", delimiter=","), X)
    assert_same(ft.load("x.csv", dtype=ft.float32), X)
    np.savetxt("theirs", X, header="a b c d")
    assert_same(ft.load("theirs"), X.astype("float64"))


def test_csv_warns_once_of_what_may_be_missed():
    Path("plain").write_bytes("a;b\r\n\r\n1,5;NA\r\n".encode("utf-16"))
    assert_same(ft.load("plain"), [[1.5, np.nan]])
    Path("titled").write_text("Config: {}\na,b\n1,2\nTotal,2\n")
    with pytest.warns(UserWarning, match="title 'Config: {}' in row 1, the footer") as caught:
        assert_same(ft.load("titled"), [[1.0, 2.0]])
    assert [warning.filename for warning in caught] == [__file__]


def test_rows_that_are_all_missing_keep_their_places():
    loaded = ft.load(io.BytesIO(b"a,b\n,\n1,2\n3,4\n,\n"))
    assert_same(loaded, [[np.nan, np.nan], [1, 2], [3, 4], [np.nan, np.nan]])


def test_an_empty_last_column_with_no_header_is_remarked_on():
    with pytest.warns(UserWarning, match="skipped the empty column 3"):
        assert_same(ft.load(io.BytesIO(b"1,2,\n3,4,\n")), [[1.0, 2], [3, 4]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"id,2020\n1,2", [[[1, 2]]]),
        (b"n,5\na,b\n1,2", [[[1, 2]]]),
        (b"n;x\nbo;1,234", [[[1234]], [[1.234]]]),
        (b"3,2,malignant,benign\n1,2,0,3,4\n5,6,1,7,8\n", [[[1, 2, 0, 3, 4], [5, 6, 1, 7, 8]]]),
        (b",1.5\n,3.5\n", [[[np.nan, 1.5], [np.nan, 3.5]], [[1.5], [3.5]]]),
        (b"a,b\n1,2\n,\n", [[[1, 2], [np.nan, np.nan]], [[1, 2]]]),
        (b'[1, "-", "n.a."]', [[1, np.nan, np.nan]]),
        (b"[2.0, 9007199254740993]", [[2, 2**53], [2, 2**53 + 1]]),
        (b"[0.5, 9007199254740993]", [[0.5, 2**53]]),
    ],
)
def test_advice_is_keyword_arguments_that_work(text, expected):
    with pytest.raises(ft.Error) as refusal:
        ft.load(Pipe(text))
    results = [ft.load(Pipe(text), **x).tolist() for x in advised_keywords(str(refusal.value))]
    np.testing.assert_equal(results, expected)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (b"1.5,?\n?,4\n", {}),
        (b"1.5,-999\n-,4\n", {"missing": ["-", -999]}),
        (b'[[1.5, null], ["NA", 4]]', {}),
        (b'[[1.5, -999.0], ["-", 4]]', {"missing": "-,-999"}),
        (b"// rain, 2 by 2\n[[1.5, NaN],\n [NaN, 4]]\n", {}),
        (b"/* rain\n*/ [[1.5, NaN],\n [NaN, 4]]\n", {}),
        (b'```json\r\n{"data": [[1.5, NaN],\r\n [NaN, 4]]}\r\n```\r\n', {}),
        ('{"name": "größe", "data": [[1.5, NaN], [NaN, 4]]}'.encode("cp1252"), {}),
        ("[[1.5, NaN], [NaN, 4]]".encode("utf-16-le"), {}),
        ("[[1.5, NaN], [NaN, 4]]".encode("cp500"), {"encoding": "cp500"}),
    ],
)
def test_text_as_people_save_it(data, options):
    assert_same(ft.load(io.BytesIO(data), **options), [[1.5, np.nan], [np.nan, 4]])


def test_a_key_picks_one_tensor_whatever_the_others_are():
    header = {"a": entry(0, 2, "F8_E4M3", [2]), "b": entry(2, 6), "c": entry(6, 7, "F8_E5M2")}
    Path("mixed").write_bytes(safetensors_of(header, b"ab" + np.float32(1.5).tobytes() + b"c"))
    assert ft.load("mixed", key="b").tolist() == [1.5]
    with pytest.raises(ft.DTypeError, match=r"'a': .*F8_E4M3.* one of \['b'\]"):
        ft.load("mixed")
    np.savez("two", **{"/layer/w": X, "../b": 1})
    assert_same(ft.load("two.npz", key="/layer/w"), X)
    with pytest.raises(ft.ArgumentError, match="a key does not apply"):
        ft.load(io.BytesIO(NPY), key="b")


def write_checkpoint(folder):
    Path(folder).mkdir(parents=True)
    safetensors.numpy.save_file({"a": X, "c": X + 2, "unlisted": X}, f"{folder}/1.safetensors")
    safetensors.numpy.save_file({"b": X + 1}, f"{folder}/2.safetensors")
    files = {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}
    index = Path(folder, "model.safetensors.index.json")
    index.write_text(json.dumps({"metadata": {"total_size": 144}, "weight_map": files}))
    return index


@pytest.mark.parametrize("is_cached", [False, True], ids=["plain", "linked as by a hub's cache"])
def test_a_sharded_checkpoint_is_loaded_by_its_index(is_cached):
    index = write_checkpoint("blobs")
    if is_cached:
        os.mkdir("snapshot")
        for name in os.listdir("blobs"):
            os.symlink(f"../blobs/{name}", f"snapshot/{name}")
        index = Path("snapshot", index.name)
    loaded = [(name, x.tolist()) for name, x in ft.load(index).items()]
    assert loaded == [(name, (X + i).tolist()) for i, name in enumerate("abc")]
    assert_same(ft.load(index, key="c", dtype="float64"), (X + 2).astype("float64"))
    with pytest.raises(ft.FormatError, match="give its path"):
        ft.load(io.BytesIO(index.read_bytes()))


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        *[(x, "outside its folder") for x in ("../outside", "{}/outside", "link", "up/outside")],
        ("3.safetensors", "is not in its folder"),
        ("1.safetensors", "lacks 'b'"),
        ("pickle.bin", "pickled"),
    ],
)
def test_an_index_reaches_only_its_own_shards(shard, cause, session, tmp_path):
    index = write_checkpoint("model")
    safetensors.numpy.save_file({"b": X}, "outside")
    os.symlink("../outside", "model/link")
    os.symlink("..", "model/up")
    Path("model/pickle.bin").write_bytes(pickle.dumps(X))
    index.write_text(index.read_text().replace("2.safetensors", shard.format(tmp_path)))
    with pytest.raises(ft.FormatError, match=cause) as held:
        ft.load(index)
    assert session.stats().live_tensors == 0, held


@pytest.mark.parametrize("format", ["npy", "safetensors", "csv"])
def test_gzip(format):
    data = gzip.compress(written(ft.save, X, format=format))
    assert_same(ft.load(Pipe(data), dtype="float32"), X)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_of_the_csv_options_other_formats_take_only_dtype(suffix):
    ft.save(f"x.{suffix}", X)
    loaded = ft.load(f"x.{suffix}", dtype="float64", encoding="bytes")
    assert_same(only_tensor(loaded), X.astype("float64"))
    with pytest.raises(ft.DTypeError, match="int8 cannot hold"):
        only_tensor(ft.load(f"x.{suffix}", dtype="int8"))
    with pytest.raises(ft.ArgumentError, match="skip_rows is an option for CSV"):
        ft.load(f"x.{suffix}", skip_rows=1)
    with pytest.raises(ft.ArgumentError, match="encoding is an option for CSV and JSON"):
        ft.load(f"x.{suffix}", encoding="utf-16")
    assert_same(only_tensor(ft.load(f"x.{suffix}", encoding="latin1")), X)


def test_suffixes():
    for name in ("a", "b.npy", Path("c.v2"), b"d", "e.npz"):
        ft.save(name, X)
    ft.save("f.bin", X, format="safetensors")
    ft.savez("g.npy", X)
    expected = ["a.npy", "b.npy", "c.v2.npy", "d.npy", "e.npz", "f.bin", "g.npy.npz"]
    assert sorted(os.listdir()) == expected


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_arrays_follow_each_other_in_a_file_object(opener):
    with opener("log", "wb") as file:
        ft.save(file, ft.asarray(X))
        ft.save(file, ft.arange(3))
    with opener("log", "rb") as file:
        assert_same(ft.load(file), X)
        assert_same(ft.load(file, "r"), np.arange(3))
        with pytest.raises(EOFError):
            ft.load(file)


@pytest.mark.parametrize("format", SUFFIXES)
def test_streams_that_cannot_seek(format):
    pipe = Pipe()
    ft.save(pipe, ft.asarray(X), format=format)
    assert_same(only_tensor(ft.load(io.BytesIO(pipe.data))), X)
    if format == "npz":
        with pytest.raises(ft.FormatError, match="without seeking"):
            ft.load(pipe)
    else:
        assert_same(ft.load(pipe), X)


def test_device(toy_server):
    with toy_server.connect() as session:
        array = sample((3, 800_000), "float32")
        for suffix in SUFFIXES:
            ft.save(f"x.{suffix}", ft.asarray(array, device="toy"))
            for device in session.devices():
                x = only_tensor(ft.load(f"x.{suffix}", device=device.name))
                assert x.device is device
                assert_same(x, array)


@pytest.mark.parametrize("kind", [*SUFFIXES, "fortran"])
def test_large_files_are_streamed(kind):
    array = np.arange(48 << 18, dtype="int32").reshape(3, -1, 1024)
    x, name = ft.asarray(array), "x.npy" if kind == "fortran" else f"x.{kind}"
    if kind == "fortran":
        np.save(name, array.astype(">i4", "F"))
    tracemalloc.start()
    try:
        if kind != "fortran":
            ft.save(name, x)
        loaded = only_tensor(ft.load(name))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < array.nbytes / 3
    assert ft.all(loaded == x).item()


NPY = written(np.save, X)
NPZ = zip_of(("a.npy", NPY))
BAD_FILES = {
    "empty": (b"", ft.FormatError, "empty"),
    "raw": (X.tobytes(), ft.FormatError, "not .npy, .npz"),
    "csv typo": (b"1,2,3\n4,x,6\n", ft.FormatError, "row 2, column 2 is 'x'"),
    "gzip cut": (gzip.compress(NPY)[:-9], ft.FormatError, "gzip.*truncated"),
    "gzip checksum": (gzip.compress(NPY)[:-8] + bytes(8), ft.FormatError, "gzip.*CRC"),
    "gzip of npz": (gzip.compress(NPZ), ft.FormatError, "decompress it first"),
    "pickle": (pickle.dumps(X), ft.FormatError, "pickled"),
    "torch": (zip_of(("m/data.pkl", b""), ("m/data/0", b"")), ft.FormatError, "torch.save"),
    "objects": (written(np.save, np.array([{}])), ft.FormatError, "pickled"),
    "strings": (written(np.save, ["a"]), ft.DTypeError, "'str32' is not supported"),
    "structured": (written(np.save, np.zeros(1, "i4,f4")), ft.DTypeError, "structured"),
    "bfloat16": (written(np.save, X.astype(ft.bfloat16)), ft.DTypeError, "bfloat16.*float32"),
    "npy cut in the header": (NPY[:40], ft.FormatError, "truncated"),
    "npy cut in the data": (NPY[:-1], ft.FormatError, "needs 48 bytes, and has 47"),
    "npy version": (b"\x93NUMPY\x09\x00" + NPY[8:], ft.FormatError, "version 9.0"),
    "npy huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", ft.LimitError, "header claims"),
    "npy garbled": (NPY.replace(b"}", b"("), ft.FormatError, "header is not valid"),
    "npy lying": (npy_of(shape=(10**6, 10**6)), ft.FormatError, "truncated"),
    "npy negative": (npy_of(shape=(-1,)), ft.FormatError, "not a shape"),
    "npy rank": (npy_of(bytes(4), shape=(1,) * 33), ft.LimitError, "33 dimensions"),
    "npy vast and empty": (npy_of(shape=(0, 10**30)), ft.LimitError, "too large"),
    "npz cut": (NPZ[:-30], ft.FormatError, "truncated"),
    "npz checksum": (NPZ.replace(X.tobytes(), bytes(48)), ft.FormatError, "'a'.*CRC"),
    "npz stray": (zip_of(("a.npy", NPY + b"?")), ft.FormatError, "stray bytes"),
    "npz not npy": (zip_of(("a.npy", b"hello")), ft.FormatError, "'a': it is not a .npy"),
    "npz other zip": (zip_of(("a.txt", b"")), ft.FormatError, "no .npy file.*as CSV"),
    "npz twice": (zip_of(("a.npy", NPY), ("a.npy", NPY)), ft.FormatError, "two members"),
    "json 1e400": (b"[1e400, 1]", ft.DTypeError, "line 1, column 2 is '1e400', which is too large"),
    "json in prose": (b"Here:\n[[1, 2, 3],\n [4, 5, 6]]\n", ft.FormatError, "like JSON[^=]*$"),
    "json comment": (b"// a\n[1,\n // b\n 2]", ft.FormatError, "not valid JSON.*line 3"),
    "npz bzip2": (zip_of(("a.npy", NPY), method=zipfile.ZIP_BZIP2), ft.FormatError, "deflate"),
    "st huge header": (b"\xff" * 8 + b"{}", ft.LimitError, "header claims"),
    "st garbled": (safetensors_of(b"{]"), ft.FormatError, "header is not valid"),
    "st nested": (safetensors_of(b'{"a":' + b"[" * 10**5), ft.FormatError, "not valid"),
    "st twice": (safetensors_of(b'{"a":1,"a":2}'), ft.FormatError, "'a' appears twice"),
    "st entry": (safetensors_of({"a": {"dtype": "F32"}}), ft.FormatError, "'a': .*data_offsets"),
    "st F8": (safetensors_of({"a": entry(dtype="F8_E4M3")}, bytes(4)), ft.DTypeError, "'a'.*F8"),
    "st lying": (safetensors_of({"a": entry(shape=[2])}), ft.FormatError, "needs 8 bytes"),
    "st overlap": (safetensors_of({"a": entry(), "b": entry(2, 6)}), ft.FormatError, "overlaps"),
    "st gap": (safetensors_of({"a": entry(4, 8)}, bytes(8)), ft.FormatError, "gap"),
    "st cut": (safetensors_of({"a": entry()}, bytes(3)), ft.FormatError, "truncated"),
    "st stray": (safetensors_of({"a": entry()}, bytes(5)), ft.FormatError, "stray"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_is_refused_by_name_and_cause(case, session):
    data, kind, cause = BAD_FILES[case]
    Path("bad").write_bytes(data)
    with pytest.raises(kind, match=f"^load: bad: .*{cause}") as held:
        only_tensor(ft.load("bad", allow_pickle=True))
    assert session.stats().live_tensors == 0, held


def test_a_stream_that_ends_early_leaves_nothing(session):
    data = safetensors.numpy.save({"a": X, "b": X})
    with pytest.raises(ft.FormatError, match="<Pipe>: it is truncated") as held:
        ft.load(Pipe(data[:-1]))
    assert session.stats().live_tensors == 0, held


def test_a_file_that_cannot_fit_is_refused_early_and_leaves_nothing(small_session):
    size = 1 << 30
    header = safetensors_of({"a": entry(), "b": entry(4, 4 + size, "U8", [size])})
    Path("big").write_bytes(header)
    os.truncate("big", len(header) + 4 + size)
    with pytest.raises(ft.OutOfMemoryError, match=r"^load: big: ") as held:
        ft.load("big")
    stats = small_session.stats()
    assert (stats.live_tensors, stats.live_bytes) == (0, 0), held
    assert stats.bytes_sent < 16 << 20
    small_session.sync()


def test_bad_arguments():
    np.save("x", X)
    with pytest.raises(ft.ArgumentError, match="cannot reach the file"):
        ft.load("x.npy", mmap_mode="r+")
    with open("x.npy") as text, pytest.raises(ft.ArgumentError, match="binary mode"):
        ft.load(text)
    with pytest.raises(ft.ArgumentError, match="binary mode"):
        ft.save(X, "x.npy")
    with pytest.raises(ft.ArgumentError, match="format must be"):
        ft.save("x", X, format="xlsx")
    with pytest.raises(ft.ArgumentError, match="'arr_0'"):
        ft.savez("x", X, arr_0=X)
    with pytest.raises(FileNotFoundError, match=r"nowhere.x\.npy"):
        ft.save("nowhere/x", X)


def freed():
    x = ft.zeros(1 << 20)
    x.free()
    return x


def failed():
    return ft.take(ft.arange(3), ft.asarray([5]))


@pytest.mark.parametrize(
    ("suffix", "make", "kind", "cause"),
    [
        ("npy", lambda: ft.ones(2, ft.bfloat16), ft.DTypeError, "safetensors.*float32"),
        ("npz", lambda: {"a": X, "b": ft.ones(2, ft.bfloat16)}, ft.DTypeError, "'b'.*bfloat16"),
        ("safetensors", lambda: ft.ones(2, ft.complex128), ft.DTypeError, "complex128"),
        ("npy", lambda: {"a": X}, ft.ArgumentError, "one array"),
        ("csv", lambda: {"a": X}, ft.ArgumentError, "one array"),
        ("csv", lambda: ft.ones((1, 2, 3)), ft.ShapeError, "at most 2 dimensions"),
        ("npy", lambda: [object()], ft.DTypeError, "pickling"),
        ("npy", lambda: [[1], [2, 3]], ft.ShapeError, "inhomogeneous"),
        ("npy", lambda: np.ma.masked_equal([1, 2], 2), ft.ArgumentError, "mask"),
        ("npz", lambda: {"../a": X}, ft.ArgumentError, r"no '\.\.'"),
        ("npz", lambda: {1: X}, ft.ArgumentError, "string"),
        ("npz", lambda: {"a\0b": X}, ft.ArgumentError, "printable"),
        ("safetensors", lambda: {"__metadata__": X}, ft.ArgumentError, "reserves"),
        ("safetensors", lambda: {"\udc80": X}, ft.ArgumentError, "Unicode"),
        ("npy", freed, ft.HandleError, "freed"),
        ("npy", lambda: ft.zeros((10**9, 10**9)), ft.OutOfMemoryError, "zeros"),
        ("npz", lambda: {"a": X, "b": failed()}, ft.OutOfRangeError, "test_files.py"),
        ("safetensors", lambda: failed()[:0], ft.OutOfRangeError, "test_files.py"),
    ],
)
def test_a_refused_save_keeps_the_old_file(suffix, make, kind, cause):
    path = Path(f"old.{suffix}")
    path.write_bytes(b"old")
    with pytest.raises(kind, match=f"^save: {path}: .*{cause}"):
        ft.save(path, make())
    assert (os.listdir(), path.read_bytes()) == ([path.name], b"old")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "No space"), KeyboardInterrupt()], ids=repr
)
def test_a_save_cut_short_keeps_the_old_file_and_the_session(suffix, fault, session, monkeypatch):
    class Disk(io.FileIO):
        def write(self, data):
            assert threading.current_thread() is threading.main_thread()
            if self.tell() > 2 << 20:
                raise fault
            return super().write(data)

    path, x = Path(f"old.{suffix}"), ft.ones(64 << 20, "uint8")
    path.write_bytes(b"old")
    monkeypatch.setattr("fartensor._io.file_access.open", Disk, raising=False)
    with pytest.raises(type(fault)) as held:
        ft.save(path, x)
    assert (os.listdir(), path.read_bytes()) == ([path.name], b"old")
    stats = session.stats()
    assert stats.live_tensors == 1, held
    assert stats.bytes_received < 16 << 20


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and named pipes")
def test_links_modes_and_pipes_stay_what_they_are():
    Path("real").touch(0o600)
    os.symlink("real", "link.npy")
    ft.save("link", X)
    assert Path("link.npy").is_symlink()
    assert (Path("real").read_bytes(), os.stat("real").st_mode & 0o777) == (NPY, 0o600)

    os.mkfifo("pipe.npy")
    with open(os.open("pipe.npy", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        ft.save("pipe", X)
        assert_same(ft.load(pipe), X)
