"""`docs/rest.md` with real curl, and one tensor's way through curl, Python and a restart."""

import re
import shutil
import subprocess

import pytest

from tests.support.forking import ForkedServer
from tests.support.manual import ROOT
from tests.support.servers import clean_environment

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl")

MANUAL = (ROOT / "docs/rest.md").read_text()
PRELUDE = re.search(r"```sh\n(api.*)\n```", MANUAL)[1]


def shell(command, server, folder):
    env = clean_environment(URL=server.http_url, TOKEN=server.token, no_proxy="127.0.0.1")
    script = f"set -eo pipefail\n{PRELUDE}\n{command}"
    return subprocess.check_output(["bash", "-c", script], cwd=folder, env=env, text=True)


def test_the_examples_print_what_the_manual_shows(tmp_path):
    blocks = "".join(re.findall(r"```console\n(.*?)```", MANUAL, re.S))
    examples = re.findall(r"^\$ (.*\n(?: {4}.*\n)*)((?:[^$].*\n)*)", blocks, re.M)
    assert len(examples) == blocks.count("$ ") > 10
    with ForkedServer() as server:
        for command, shown in examples:
            unwrapped = re.sub(r"\n +", "", shown)
            assert shell(command, server, tmp_path).strip() == unwrapped.strip(), command


def test_the_readmes_commands(tmp_path):
    commands = re.search(r"```sh\n(auth=.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    with ForkedServer() as server:
        printed = shell(commands.replace("localhost:7461", server.http_url), server, tmp_path)
    assert printed.endswith('"data":2.5}1,2\n3,4\n')


def test_a_tensor_goes_from_curl_to_python_and_back_across_a_restart(tmp_path):
    with ForkedServer("--data-dir", str(tmp_path)) as server:
        shell("api tensors/x -X PUT -d '[[1, 2], [3, 4]]'", server, tmp_path)
        store = server.connect().store
        x = store["x"]
        x[0] *= 10
        store["x"] = x.T
        server.process.kill()
    with ForkedServer("--data-dir", str(tmp_path)) as server:
        assert shell("api tensors/x/data?format=csv", server, tmp_path) == "10,3\n20,4\n"
