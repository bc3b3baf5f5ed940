"""A bare executor answers the protocol's requests, with no session and no socket."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from fartensor_backends import Stream
from fartensor_backends.cpu import CpuBackend
from fartensor_protos.commands import Call
from fartensor_protos.errors import HandleError, NotFoundError, ProtocolError
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.engine import requests
from fartensor_server.engine.executor import Executor
from fartensor_server.memory.devices import Device, Devices
from fartensor_server.store.catalog import Store
from fartensor_server.users.registry import OWNER, Users

ZEROS = Call("zeros", "cpu", 0, params=(("shape", (3,)),))
COS = Call("cos", "cpu", 1)


@pytest.fixture
def executor():
    backend = CpuBackend(1)
    backend.open_stream = Stream  # NumPy's error state is the test process's own.
    devices = [Device(backend)]
    with closing(Executor(devices, Store(Devices(devices), Users(), lease=1), OWNER)) as executor:
        executor.commands.run([(ZEROS, 0, [1], b""), (COS, 0, [1, 2], b"")])
        yield executor


def ask(executor, **request):
    reply = pb.Reply()
    return requests.answer(executor, pb.Request(**request), reply) or reply


def test_a_result_is_stored_fetched_and_read(executor):
    ask(executor, put={"name": "x", "handle": 2})
    assert ask(executor, get={"name": "x", "handle": 3}).stored[0].shape == [3]
    with closing(ask(executor, read={"handle": 3})) as values:
        assert np.frombuffer(b"".join(values.chunks())).tolist() == np.cos(np.zeros(3)).tolist()
    assert ask(executor, stats={}).stats.ops == 2


def test_a_failure_is_given_and_a_bad_request_raises(executor):
    executor.commands.run([(COS, 7, [9, 4], b"")])
    failure = ask(executor, begin_writes={"operands": [4], "targets": [1]})
    assert (failure.kind, failure.site) == (HandleError, 7)
    assert ask(executor, end_writes={}) == pb.Reply()
    assert ask(executor, check=1).kind is HandleError
    assert ask(executor, sync={}) == pb.Reply()
    with pytest.raises(NotFoundError, match="no tensor named 'y'"):
        ask(executor, describe="y")
    with pytest.raises(ProtocolError, match="only a session"):
        ask(executor, status={})


def test_the_engine_loads_no_door():
    source = f"import sys, {requests.__name__}; print(sys.modules.keys() & ['grpc', 'fastapi'])"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "set()\n"
