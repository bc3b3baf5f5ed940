"""`load` of the formats that have libraries of their own, and with `mmap_mode="r"`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

import fartensor as ft
from fartensor._cli import application
from tests.support.datasets import ARRAYS, CUBE, keys_for, write_all


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_all(folder := tmp_path_factory.mktemp("parts"))
    return folder


@pytest.mark.parametrize("path", ARRAYS)
def test_load_and_put_read_every_format(server, session, folder, path):
    key, expected = ARRAYS[path]
    assert_array_equal(ft.load(folder / path, key=key).numpy(), expected, strict=True)
    mapped = ft.load(folder / path, "r", key=key)
    for index in keys_for(expected):
        assert_array_equal(mapped[index].numpy(), expected[index], strict=True)
    words = ["put", "put-parts", str(folder / path), "--url", server.url, "--token", server.token]
    assert CliRunner().invoke(application(), words + ["--key", key] * bool(key)).exit_code == 0
    assert_array_equal(session.store.pop("put-parts").numpy(), expected, strict=True)


def test_without_a_key_the_numbers_come_as_a_dict(session, folder):
    names = {"x.h5": ["group/x", "one"], "group.zarr": ["inner/x"], "x.parquet": ["x", "n"]}
    for mode in (None, "r"):
        assert {path: list(ft.load(folder / path, mode)) for path in names} == names


def test_only_what_is_indexed_is_sent(session, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1000, 1000)))
    assert float(ft.load(tmp_path / "x.npy", mmap_mode="r")[10:12].sum()) == 2000
    assert session.stats().bytes_sent < 20_000


def test_any_other_use_is_that_of_a_tensor(session, folder):
    x = ft.load(folder / "x.npy", "r", dtype="float64")
    for use in (
        lambda x: 1 - x * x,
        lambda x: x.T.sum(0),
        lambda x: x[[3, 1]],
        lambda x: ft.ones(3) + x,
        ft.cumsum,
    ):
        assert_array_equal(use(x).numpy(), np.asarray(use(CUBE.astype(float))), strict=True)


def test_a_column_named_as_parquet_starts_is_csv(session, tmp_path):
    (tmp_path / "x.csv").write_text("PAR1,PAR2\n1,2\n")
    assert ft.load(tmp_path / "x.csv").tolist() == [[1, 2]]
