"""Compiled kernels on disk."""

import os

import fartensor as ft
from fartensor_backends.cuda import kernel_files


def compiles(standin, folder):
    """How many kernels a new server compiles for one sum, and its log."""
    with standin(XDG_CACHE_HOME=str(folder)) as server, server.connect():
        with server.counting() as counts:
            assert ft.asarray([1.0, 2]).sum().item() == 3
        return counts["compile"], server.log()


def test_a_restart_compiles_nothing_but_what_is_damaged(standin, tmp_path):
    assert [compiles(standin, tmp_path)[0] for _ in range(2)] == [1, 0]
    for path in (tmp_path / "fartensor" / "kernels").iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    assert compiles(standin, tmp_path)[0] == 1


def test_a_folder_that_cannot_be_written_is_one_warning(standin, tmp_path):
    (tmp_path / "file").touch()
    count, log = compiles(standin, tmp_path / "file")
    assert (count, log.count("compiled kernels cannot be kept in")) == (1, 1)


def test_the_least_recently_used_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(kernel_files, "MAX_KERNEL_FILE_BYTES", 10_000)
    monkeypatch.setattr(kernel_files, "_SLACK", 2000)
    files, folder = kernel_files.KernelFiles(), tmp_path / "fartensor" / "kernels"
    for number in range(30):
        files.put(str(number), bytes(900))
        for path in folder.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 1))
        assert files.get("0") == bytes(900)
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 10_000
    assert (files.get("1"), files.get("29")) == (None, bytes(900))
