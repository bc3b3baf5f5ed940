"""Bars on a terminal, and the warning of an implicit download. `tests/notebook` tries Jupyter."""

import io
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr

import numpy as np
import pytest

import fartensor as ft
from fartensor._cli import store as commands
from fartensor._cli.remote import Remote
from fartensor._interop import implicit
from fartensor._link import progress
from fartensor._link.outbox import Outbox
from fartensor_protos.v1 import service_pb2 as pb

pytestmark = pytest.mark.usefixtures("session")

ARRAY = np.ones(6 << 20, "uint8")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def written(call, kind=Terminal):
    with redirect_stderr(kind()) as stream:
        call()
    return stream.getvalue()


@pytest.fixture
def no_delay(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0)


def upload():
    ft.asarray(ARRAY)


@pytest.mark.usefixtures("no_delay")
class TestBars:
    def test_a_download_fills_its_bar_and_clears_it(self):
        x = ft.asarray(ARRAY)
        *_, last, blank, after = written(lambda: ft.fetch(x, x)).split("\r")
        assert last.startswith("downloading: 100%|")
        assert "12.0M/12.0M" in last
        assert (blank.strip(), after) == ("", "")

    def test_a_file_of_many_tensors_has_one_bar(self, tmp_path):
        path, x = tmp_path / "x.safetensors", ft.asarray(ARRAY[: 3 << 20])
        saving = written(lambda: ft.save(path, dict.fromkeys("abcd", x)))
        assert "saving: 100%" in saving
        assert "downloading" not in saving
        assert "/12.0M" in written(lambda: ft.load(path)).partition("loading:")[2]

    def test_an_upload_counts_what_has_left(self):
        # It is more than the queue holds, so some must leave while the call goes on.
        text = written(lambda: ft.asarray(np.broadcast_to(ARRAY, (8, ARRAY.size))))
        assert "/48.0M" in text.partition("uploading:")[2]

    def test_a_wait_shows_the_time_until_it_is_interrupted(self):
        class Impatient(Terminal):
            def write(self, text):
                super().write(text)
                if "waiting" in text:
                    raise KeyboardInterrupt

        def wait():
            with pytest.raises(KeyboardInterrupt):
                Outbox().request(pb.Request()).wait()  # No server will ever answer.

        *_, last, blank, _ = written(wait, Impatient).split("\r")
        assert (last[:25], blank.strip()) == ("waiting for the server: 0", "")
        assert written(upload)

    def test_silence_in_a_pipe(self):
        assert written(upload, io.StringIO) == ""

    def test_no_standard_error_at_all(self, monkeypatch):
        monkeypatch.setattr(sys, "stderr", None)
        assert ft.asarray(ARRAY).size == ARRAY.size

    def test_silence_when_switched_off(self, monkeypatch):
        monkeypatch.setenv("FARTENSOR_PROGRESS", "0")
        assert written(upload) == ""

    def test_the_command_lines_own_bar_is_the_only_one(self, server, tmp_path, monkeypatch):
        monkeypatch.setattr(commands, "_PROGRESS_DELAY_SECONDS", 0)
        np.save(path := str(tmp_path / "x.npy"), ARRAY)
        remote = Remote("any", server.url, server.token)
        put = written(lambda: commands.put(remote, "barred", path))
        got = written(lambda: commands.get(remote, "barred", path))
        commands.rm(remote, ["barred"])
        assert "barred: " in put
        assert "barred: " in got
        assert "loading" not in put
        assert "saving" not in got

    def test_silence_from_other_threads(self, session):
        with ThreadPoolExecutor() as pool:
            job = lambda: pool.submit(ft.asarray, ARRAY, device=session.devices()[0]).result()  # noqa: E731
            assert written(job) == ""


def test_a_call_that_ends_before_the_delay_opens_no_bar(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 1e9)
    monkeypatch.delattr(progress, "_open_bar")
    assert written(lambda: ft.asarray(ARRAY).numpy()) == ""


class TestImplicitDownloads:
    @pytest.fixture(autouse=True)
    def low_threshold(self, monkeypatch):
        monkeypatch.setattr(implicit, "WARN_FROM_BYTES", 800)

    @pytest.mark.parametrize(
        "use",
        [
            lambda x: np.asarray(x),
            lambda x: np.from_dlpack(x),
            lambda x: np.ma.array(x),
        ],
    )
    def test_one_warning_at_the_users_line(self, use):
        x = ft.ones(100)
        with warnings.catch_warnings(record=True, action="always") as caught:
            use(x), use(x + 1)
        (warning,) = caught
        assert "a tensor of 800 B is being downloaded" in str(warning.message)
        assert (warning.filename, warning.lineno) == (__file__, use.__code__.co_firstlineno)

    def test_none_for_a_small_tensor_or_a_download_that_was_asked_for(self):
        x = ft.ones(100)
        with warnings.catch_warnings(record=True, action="always") as caught:
            np.asarray(x[1:]), x.numpy(), x.tolist(), ft.fetch(x), ft.ndenumerate(x), repr(x)
        assert not caught
