"""`fartensor status`, `ls`, `put`, `get` and `rm`."""

import json
import os
import pty
import socket
import subprocess
import sys
import termios

import numpy as np
import pytest
from typer.testing import CliRunner

from fartensor._cli import application
from tests.support.rest import npy_bytes
from tests.support.servers import clean_environment

MATRIX = np.array([[1.5, 2.0], [3.0, np.nan]])


@pytest.fixture
def run(server, session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = {"FARTENSOR_URL": server.url, "FARTENSOR_TOKEN": server.token}

    def invoke(*words, status=0, **options):
        result = CliRunner().invoke(
            application(), words, env=env, catch_exceptions=False, **options
        )
        assert result.exit_code == status, result.output
        return result

    yield invoke
    session.store.clear()


@pytest.mark.parametrize("file", ["m.npy", "m.npz", "m.safetensors", "M.CSV", "m.json", "m"])
def test_a_tensor_goes_to_a_file_and_back(run, session, file):
    session.store["a"] = MATRIX
    assert run("get", "a", file).stdout == "a: float64 (2, 2) on cpu, 32 B\n"
    assert os.listdir() == [file]
    described = json.loads(run("put", "b", file, "--json").stdout)
    assert described.items() >= {"name": "b", "shape": [2, 2], "nbytes": 32}.items()
    np.testing.assert_array_equal(session.store["b"].numpy(), MATRIX, strict=True)


def test_pipes_carry_data_and_nothing_else(run):
    run("put", "a", "-", "--dtype", "int8", input=npy_bytes([[1, 2]]))
    assert run("get", "a", "-", "--format", "csv").output == "1,2\n"
    assert run("get", "a", "-").stdout_bytes == npy_bytes(np.int8([[1, 2]]))


def test_a_csv_is_reported_and_its_ambiguity_names_the_flag(run, session):
    text = 'price\n"1,234"\n'
    assert "--decimal comma" in run("put", "a", "-", input=text, status=1).stderr
    done = run("put", "a", "-", "--decimal", "comma", input=text)
    assert done.stderr == "skipped row 1 (header): 'price'\n"
    assert session.store["a"].tolist() == [[1.234]]


def test_one_of_several_tensors_is_chosen_by_key(run, session):
    np.savez("two.npz", x=[1], y=[2])
    assert "['x', 'y']; choose one with --key" in run("put", "a", "two.npz", status=1).stderr
    run("put", "a", "two.npz", "--key", "y")
    assert session.store["a"].tolist() == [2]


def test_ls_rm_and_status(run, session, server):
    assert run("ls").output == ""
    session.store.update(weights=MATRIX, b=np.int8(1))
    assert run("ls").stdout.splitlines() == [
        "NAME     SHAPE   DTYPE    DEVICE  SIZE",
        "b        ()      int8     cpu      1 B",
        "weights  (2, 2)  float64  cpu     32 B",
    ]
    listed = server.http.get("/v1/tensors?prefix=w").json()["tensors"]
    assert json.loads(run("ls", "w", "--json").stdout) == {"tensors": listed}
    assert "2 stored: 33 B in memory only." in run("status").stdout
    status, over_http = json.loads(run("status", "--json").stdout), server.http.get("/v1/status")
    assert status.keys() == over_http.json().keys()
    assert status["store"] == over_http.json()["store"]

    refused = run("rm", "b", "c", "--json", status=1)
    assert (refused.stdout, json.loads(refused.stderr)["title"]) == ("", "NotFoundError")
    assert run("rm", "b", "weights", "b").output == ""
    assert len(session.store) == 0


def test_exit_codes_tell_the_kinds_of_failure_apart(run, tmp_path):
    (tmp_path / "old.npy").write_text("kept")
    assert "no tensor named 'a'" in run("get", "a", "old.npy", status=1).stderr
    assert (tmp_path / "old.npy").read_text() == "kept"
    assert "'no.npy': No such file" in run("put", "a", "no.npy", status=1).stderr
    assert "is not a name" in run("put", "a b", "old.npy", status=1).stderr
    run("put", "a", status=2)
    run("get", "a", "a.tsv", status=2)
    assert "a key does not apply" in run("put", "a", "-", "--key", "k", input="1", status=1).stderr
    assert "wrong; pass --token" in run("ls", "--token", "wrong", status=3).stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot reach" in run("status", "--url", url, status=3).stderr


def test_a_terminal_gets_a_progress_bar(run, server):
    np.save("big.npy", np.zeros(1 << 20))
    source = "from fartensor._cli import main, store; store._PROGRESS_DELAY_SECONDS = 0; main()"
    env = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-c", source, "put", "big", "big.npy"]
    printed = subprocess.check_output(command, env=env, stderr=terminal)
    os.close(terminal)
    with open(screen, "rb", 0) as shown:
        assert b"big:   0%|" in shown.read(4096)
    assert printed == b"big: float64 (1048576,) on cpu, 8 MiB\n"
