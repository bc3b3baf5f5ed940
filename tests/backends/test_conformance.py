"""The conformance suite on each of our backends, and the suite itself."""

import subprocess
import sys
from functools import partial

import pytest

from fartensor_conformance import test_ops
from fartensor_conformance.conftest import device  # noqa: F401
from fartensor_conformance.samples import SAMPLES
from fartensor_conformance.test_failures import *  # noqa: F403
from fartensor_conformance.test_memory import *  # noqa: F403
from fartensor_conformance.test_ops import *  # noqa: F403
from fartensor_conformance.test_random import *  # noqa: F403
from fartensor_conformance.test_random import DRAWS
from fartensor_protos import ops
from fartensor_protos.dtypes import DTYPES
from tests.support.plugins import toy_environment
from tests.support.servers import clean_environment

SERVERS = {"cpu": "server", "cuda:0": "gpu_server", "toy": "toy_server"}
# The stand-in runs g++ for each op and dtype. `make test-thorough` takes the other dtypes too.
QUICK_DTYPES = [DTYPES[name] for name in ("int16", "float32")]
# The suite needs none of pytest's plugins, and ours take a second to load.
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu), "toy"])
def connect(request, monkeypatch):
    thorough = any(map(request.config.getoption, ("--gpu", "--thorough")))
    if request.param == "cuda:0" and request.function is test_ops.test_op and not thorough:
        monkeypatch.setattr(test_ops, "dtypes_of", lambda device: QUICK_DTYPES)
    return partial(request.getfixturevalue(SERVERS[request.param]).connect, request.param)


def test_every_op_has_samples():
    assert set(SAMPLES) | set(DRAWS) == set(ops.OPS) - ops.VIEWS - {ops.TRANSFER}


def run_suite(folder, *arguments, more_source=""):
    return subprocess.run(
        [sys.executable, "-m", "fartensor_conformance", *arguments],
        env=clean_environment(**toy_environment(folder, more_source), **NO_PLUGINS),
        cwd=folder,
        capture_output=True,
        text=True,
    )


def test_an_author_runs_the_suite_from_anywhere(tmp_path):
    done = run_suite(tmp_path, "toy")
    assert done.returncode == 0, done.stdout
    assert " passed" in done.stdout


@pytest.mark.long
def test_the_suite_finds_a_backends_faults(tmp_path):
    faults = """
_FUNCTIONS.update(remainder=np.fmod, maximum=np.fmax, take=lambda *a, axis: np.take(*a, axis, mode="wrap"))
ToyBackend.duplicate = lambda self, array: array
"""  # noqa: E501
    done = run_suite(tmp_path, "toy", "--tb=no", more_source=faults)
    assert done.returncode == 1
    for name in ("[remainder]", "[maximum]", "index_out_of_range", "a_copy_is_its_own"):
        assert name in done.stdout


def test_a_device_that_is_not_there_fails_the_suite(tmp_path):
    done = run_suite(tmp_path, "tpu")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "has no device 'tpu'; it has cpu, toy" in done.stdout + done.stderr
