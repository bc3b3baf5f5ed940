"""No test or benchmark touches the folders in which the user's own servers keep things."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from platformdirs import macos, unix, windows

from fartensor_server.store import places
from tests.support.homes import HOME, home_variables
from tests.support.manual import ROOT
from tests.support.servers import clean_environment


def test_the_servers_own_places_are_in_the_tests_folder():
    assert places.data_directory().is_relative_to(HOME)
    assert places.state_directory().is_relative_to(HOME)
    assert clean_environment().items() >= home_variables(HOME).items()


@pytest.mark.parametrize("system", [unix.Unix, macos.MacOS, windows.Windows])
def test_the_variables_move_the_folders_of_every_system(system, monkeypatch):
    home = "C:\\elsewhere" if system is windows.Windows else "/elsewhere"
    for name, value in home_variables(home).items():
        monkeypatch.setenv(name, value)
    folders = system("fartensor", appauthor=False)
    assert folders.user_data_dir.startswith(home)
    assert folders.user_state_dir.startswith(home)


def test_a_benchmark_is_kept_apart_too_and_leaves_nothing(tmp_path):
    source = "import benchmarks.stress.scale, os; print(os.environ['XDG_DATA_HOME'])"
    outside = {k: v for k, v in os.environ.items() if k != "TESTS_HOME"} | home_variables(tmp_path)
    shown = subprocess.check_output(
        [sys.executable, "-c", source], cwd=ROOT, env=outside, text=True
    )
    home = Path(shown.strip()).parent
    assert home.name.startswith("fartensor-home-")
    assert not home.exists()
