"""Uses the lines that a server shows, as a user who pastes them does."""

import re
import subprocess

from typer.testing import CliRunner

import fartensor as ft
from fartensor._cli import application
from tests.support.homes import home_variables
from tests.support.servers import clean_environment


def connect_info(home, *words, status=0, **env):
    env = home_variables(home) | {"COLUMNS": "200", "TERMINAL_WIDTH": "200"} | env
    result = CliRunner().invoke(
        application(), ["connect-info", *words], env=env, catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result.output


def paste_python(shown):
    """The session that the line opens."""
    (line,) = re.findall(r"^ +(ft\.connect\(.*)", shown, re.M)
    return eval(line, {"ft": ft})


def paste_curl(shown, **env):
    (line,) = re.findall(r"^ +(curl .*)", shown, re.M)
    env = clean_environment(https_proxy="", HTTPS_PROXY="", no_proxy="", **env)
    return subprocess.run(["sh", "-c", line], env=env, capture_output=True, text=True)
