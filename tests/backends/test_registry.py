"""Plugins, good and bad, as a server meets them."""

import pytest

import fartensor as ft
from tests.support.forking import ForkedServer, refused
from tests.support.plugins import toy_environment
from tests.support.servers import eventually

BAD_PLUGINS = """
from fartensor_backends import NoDeviceError

def variant(**attributes):
    return Plugin(interface=1, open=lambda options: [type("B", (ToyBackend,), attributes)()])

def unplugged(options):
    raise NoDeviceError("the cable is out")

absent = Plugin(interface=1, open=unplugged)
crashing = Plugin(interface=1, open=lambda options: 1 / 0)
newer = Plugin(interface=99, open=plugin.open)
impostor = variant(device="cpu")
bare = variant(device="bare", ops={"add"})
misspelt = variant(device="misspelt", ops={"astype", "copy", "power"})
stubborn = variant(device="stubborn", set_limit=lambda self, nbytes: 1 / 0)
vague = variant(device="vague", memory=property())
untyped = variant(device="untyped", dtypes={"float32"})
"""
REASONS = {
    "absent": "the cable is out",
    "crashing": "it failed to start",
    "newer": "backend interface 99, and this server has 1",
    "impostor": "already a device named cpu",
    "bare": "must have the ops astype and copy",
    "misspelt": "no op 'power'; is 'pow' meant",
    "stubborn": "it failed to start",
    "vague": "must have the attributes memory",
    "untyped": "dtypes must be values of DTYPES",
    "unplugged": "is not a fartensor_backends.Plugin",
}

COUNTING = """
import sys
live = set()

def counted(make):
    def method(self, like):
        live.add(id(array := make(self, like)))
        return array
    return method

for name in ("allocate", "zeros", "duplicate"):
    setattr(ToyBackend, name, counted(getattr(ToyBackend, name)))
ToyBackend.free = lambda self, array: live.remove(id(array))
ToyBackend.close = lambda self: print("arrays left:", len(live), file=sys.stderr)
"""


def test_a_bad_plugin_says_why_and_stops_no_other(tmp_path):
    env = toy_environment(tmp_path, BAD_PLUGINS, **{n: f"fartensor_toy:{n}" for n in REASONS})
    with ForkedServer(env=env) as server, server.connect() as session:
        assert session.devices() == ["cpu", "toy"]
        for name, reason in REASONS.items():
            with pytest.raises(ft.DeviceError, match=reason):
                ft.zeros(1, device=name)
            assert server.log().count(f"no {name} device: ") == 1
        assert "ZeroDivisionError" in server.log()
    status, errors = refused("--backends", "cpu,absent", "--require", "absent", **env)
    assert status == 1
    assert "absent is required, but has no device: the cable is out" in errors


def test_a_plugin_that_raises_in_the_background_is_reported(tmp_path):
    env = toy_environment(tmp_path, "ToyBackend.fault = ToyBackend.trim = lambda self: 1 / 0")
    with ForkedServer(env=env) as server:
        with server.connect(device="toy") as session:
            ft.zeros(8 << 20, dtype="float32")
            session.sync()
        eventually(lambda: "toy could not give memory back" in server.log())
        eventually(lambda: server.get("/healthz")[0] == 503)
        assert "toy has failed" in server.get("/healthz")[1]["detail"]


def test_a_backend_that_is_not_installed_is_refused():
    status, errors = refused("--require", "tpu")
    assert status == 1
    assert "there is no backend 'tpu'; installed: cuda, cpu" in errors


def test_each_array_is_freed_exactly_once(tmp_path):
    with ForkedServer(env=toy_environment(tmp_path, COUNTING)) as server:
        with server.connect("toy"):
            x = ft.ones(100_000)
            shared, failed = x.copy(), ft.take(x, [10**6])
            x[1:] += x[:-1]
            for _ in range(100):
                small = shared[:3].to("cpu").to("toy") + 1
            assert small.tolist() == [2, 2, 2]
            with pytest.raises(ft.OutOfRangeError):
                failed.numpy()
        server.process.terminate()
        server.process.wait()
        assert "arrays left: 0" in server.log()
        assert "Traceback" not in server.log()
