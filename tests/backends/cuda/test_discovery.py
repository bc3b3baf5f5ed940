"""A server on a host with no usable GPU."""

import pytest

import fartensor as ft
from tests.support.forking import refused
from tests.support.gpus import GPU_BACKENDS, standin_environment
from tests.support.servers import Server

NO_CUFFT = """
import cupy, importlib
del cupy.cuda.cufft
cupy.cuda.__getattr__ = lambda name: importlib.import_module(f"missing_{name}")
"""


@pytest.mark.parametrize(
    ("host", "reason"),
    [
        ({"patch": "import sys; sys.modules['cupy'] = None"}, "CuPy is not installed"),
        ({"patch": "import sys; sys.modules['cupyx'] = None"}, "installed, but cannot be imported"),
        ({"patch": "import cupy; cupy.__version__ = '13.6.0'"}, "CuPy 13.6.0 is too old"),
        ({"patch": "import cupy; cupy.__version__ = '14.0.1'"}, "install CuPy 14.1 or later"),
        ({"patch": NO_CUFFT}, "a CUDA library cannot be loaded"),
        ({"STANDIN_DRIVER": "0"}, "there is no NVIDIA driver"),
        ({"STANDIN_DRIVER": "11080"}, "driver supports CUDA 11.8, too old"),
        ({"STANDIN_GPUS": "0"}, "the driver sees no GPU"),
        ({"patch": "import cupy; del cupy.cuda.nvrtc.getCUBIN"}, "cuda:0 cannot run a kernel"),
    ],
)
def test_it_starts_on_the_cpu_and_says_why_once(standin, host, reason):
    with standin(**host) as server, server.connect() as session:
        assert session.devices() == ["cpu"]
        assert ft.ones(2).sum().item() == 2
        with pytest.raises(ft.DeviceError, match=f"no device 'cuda:0'; it has cpu .*{reason}"):
            ft.ones(2, device="cuda:0")
        assert server.log().count(reason) == 1
        assert "Traceback" not in server.log()


def test_it_exits_if_cuda_is_required(tmp_path):
    env = standin_environment(tmp_path, tmp_path) | {"STANDIN_GPUS": "0"}
    status, errors = refused("--require", "cuda", **env)
    assert status == 1
    assert "cuda is required, but has no device: the driver sees no GPU" in errors


def test_the_real_cupy_finds_no_gpu_quietly():
    pytest.importorskip("cupy", reason="the extra test-nvrtc is not installed")
    with Server(env=GPU_BACKENDS | {"CUDA_VISIBLE_DEVICES": ""}) as server:
        assert server.connect().devices() == ["cpu"]
        assert server.log().count("no cuda device: ") == 1
        assert "driver" in server.log()
        assert "Traceback" not in server.log()
