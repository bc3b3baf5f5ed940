"""The embedded server, from programs that run as a user's would."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import psutil
import pytest

from tests.support.homes import home_variables
from tests.support.servers import clean_environment, eventually


@contextmanager
def program(source, cwd=None, **env):
    with subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", "import fartensor as ft\n" + textwrap.dedent(source)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=clean_environment(**env),
        cwd=cwd,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_first_use_starts_it_and_says_so_once(tmp_path):
    (tmp_path / "typer.py").write_text("raise SystemExit('shadowed')")
    source = """
        print(ft.arange(3).sum())
        ft.connect().close()
        print(ft.ones(2).sum(), ft.connect().devices()[0].memory_limit)
    """
    meant_for_another = {"FARTENSOR_HOST": "::", "FARTENSOR_NO_AUTH": "1", "FARTENSOR_TOKEN": "x"}
    with program(source, tmp_path, FARTENSOR_MEMORY="1MB", **meant_for_another) as process:
        out, err = process.communicate()
    assert (process.returncode, out) == (0, "3\n2.0 1000000\n")
    assert len(err.splitlines()) == 1
    assert "started a private server" in err


def test_it_starts_without_the_slow_libraries_of_the_http_door():
    with program("print(ft.ones(1).item())", PYTHONPROFILEIMPORTTIME="1") as process:
        out, err = process.communicate()
    loaded = {line.split()[-1] for line in err.splitlines() if line.startswith("import time:")}
    assert out == "1.0\n"
    assert "fartensor_server.app.serve" in loaded
    assert not loaded & {"cryptography", "fastapi", "uvicorn"}


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_it_is_private_and_ends_with_its_parent(ending):
    with program("print(ft.ones(1).item()); input()") as process:
        assert process.stdout.readline() == "1.0\n"
        (server,) = psutil.Process(process.pid).children()
        connections = getattr(server, "net_connections", None) or server.connections
        listening = [c for c in connections() if c.status == psutil.CONN_LISTEN]
        assert [c.laddr.ip.removeprefix("::ffff:") for c in listening] == ["127.0.0.1"]
        assert server.environ()["FARTENSOR_TOKEN"] not in " ".join(server.cmdline())
        if ending == "kill":
            process.kill()
        process.communicate("\n")
        eventually(lambda: gone(server))


def test_it_does_not_get_its_parents_ctrl_c():
    source = """
        import time
        x = ft.ones(2)
        try:
            print("waiting")
            for _ in range(600):  # A signal just before a sleep is seen only after it.
                time.sleep(0.1)
        except KeyboardInterrupt:
            time.sleep(0.5)
            print(x.sum().item())
    """
    with program(source) as process:
        assert process.stdout.readline() == "waiting\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[0] == "2.0\n"


@pytest.mark.parametrize("chosen", [False, True])
def test_its_store_lasts_and_a_second_program_gets_it_once_the_first_has_gone(tmp_path, chosen):
    env = home_variables(tmp_path) | ({"FARTENSOR_DATA_DIR": str(tmp_path / "d")} if chosen else {})
    later = """
        store = ft.connect().store
        input()
        try:
            store["w"]
        except ft.UnavailableError as error:
            print(error)
        input()
        print(store["w"].tolist())
    """
    earlier = "ft.connect().store['w'] = [1, 2]; print('stored'); input()"
    with program(earlier, **env) as first, program(later, **env) as second:
        assert first.stdout.readline() == "stored\n"
        print(file=second.stdin, flush=True)
        assert "set FARTENSOR_DATA_DIR or FARTENSOR_NO_PERSIST=1" in second.stdout.readline()
        first.communicate("\n")
        assert second.communicate("\n")[0] == "[1, 2]\n"
    assert [x.name for x in tmp_path.iterdir()] == ["d" if chosen else "data"]


def test_a_failure_to_start_is_explained():
    with program("ft.ones(1)", FARTENSOR_MEMORY="lots") as process:
        _, err = process.communicate()
    assert "'lots' is not a size" in err
    assert "the embedded server exited with status 2" in err


def test_a_forked_child_cannot_use_or_harm_its_parents_tensors():
    source = """
        import os
        x = ft.ones(2)
        x.numpy()
        if os.fork() == 0:
            try:
                x.numpy()
            except ft.HandleError as error:
                print(error)
            del x
            os._exit(0)
        os.wait()
        print(x.tolist())
    """
    with program(source) as process:
        child, parent = process.communicate()[0].splitlines()
    assert "'spawn'" in child
    assert parent == "[1.0, 1.0]"
