"""Behind nginx. The tests of the pages go through it too."""

import time

import numpy as np
import pytest

import fartensor as ft
from tests.support.forking import ForkedServer
from tests.support.nginx import LIFTING, PREFIX, Nginx
from tests.support.rest import npy_bytes, strict

# `cbrt` takes as many seconds as its operand says.
SLOW = """
import time, ml_dtypes, numpy as np
np.cbrt = lambda x, out, real=np.cbrt: (time.sleep(x.item()), real(x, out))
"""


@pytest.fixture(scope="module")
def behind():
    with ForkedServer("--root-path", PREFIX, patch=SLOW) as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture(scope="module")
def nginx(behind, tmp_path_factory):
    with Nginx(behind, tmp_path_factory.mktemp("nginx")) as started:
        yield started


@pytest.mark.parametrize("reconnect", [0, 60])
def test_large_transfers_and_long_programs_pass_its_limit_on_a_request(nginx, reconnect):
    array = np.arange(3 << 20)
    with nginx.connect(reconnect) as session:
        x = ft.asarray(array)
        assert np.array_equal((x + 1).numpy(), array + 1)
        total = ft.zeros(2, "int64")
        for at in range(60_000):
            total += x[at : at + 2]
        assert total.tolist() == [array[:60_000].sum(), array[1:60_001].sum()]
        assert session.stats().reconnects == 1  # By which it learnt of the limit.


def test_an_upload_outlasts_its_limit_on_the_requests_of_a_connection(behind, tmp_path):
    array = np.arange(1 << 20)
    with Nginx(behind, tmp_path, "keepalive_requests 3;") as nginx, nginx.connect():
        assert np.array_equal(ft.asarray(array).numpy(), array)


def test_the_http_api_under_a_prefix(nginx):
    http, tensors = nginx.http, f"{PREFIX}/v1/tensors"
    for name in ("a", "b", "重み"):
        strict(http.put(f"{tensors}/{name}", json=[1, 2]))
    path, names = f"{tensors}?limit=1", []
    while path:
        page = strict(http.get(path))
        path, names = page["next"], names + [x["name"] for x in page["tensors"]]
    assert names == ["a", "b", "重み"]
    assert strict(http.get(http.post(tensors, json=7).headers["location"] + "/data"))["data"] == 7
    strict(http.post(f"{PREFIX}/v1/ops/full", json={"args": [[1 << 21], 3], "name": "big"}))
    assert http.get(f"{tensors}/big/data?format=raw").content == np.full(1 << 21, 3).tobytes()
    assert strict(http.get(f"{PREFIX}/openapi.json"))["servers"] == [{"url": PREFIX}]


def test_with_its_limits_lifted_a_large_body_passes_and_no_stream_is_cut(behind, tmp_path):
    array = np.arange(1 << 20)
    with Nginx(behind, tmp_path, LIFTING) as nginx, nginx.connect() as session:
        strict(nginx.http.put(f"{PREFIX}/v1/tensors/large", content=npy_bytes(array)))
        assert (session.store["large"] == ft.asarray(array)).all()
        assert session.stats().reconnects == 0


@pytest.mark.parametrize(
    ("timeouts", "seconds"),
    [
        ("client_body_timeout 200ms; grpc_read_timeout 200ms;", 1.2),
        pytest.param("", 65, marks=[pytest.mark.long, pytest.mark.timeout(300)]),
    ],
)
def test_a_pause_or_an_op_may_outlast_its_timeouts(behind, tmp_path, timeouts, seconds):
    with Nginx(behind, tmp_path, timeouts) as nginx, nginx.connect(reconnect=0.1) as session:
        x = ft.full(1, float(seconds))
        x.numpy()
        time.sleep(seconds)
        assert (ft.cbrt(x) ** 3).item() == pytest.approx(seconds)
        # The server's pings come too seldom for such short timeouts, but suit the defaults.
        assert bool(session.stats().reconnects) == bool(timeouts)


def test_a_proxy_that_lets_nothing_through_is_named(behind, tmp_path):
    with Nginx(behind, tmp_path, "client_max_body_size 64k;") as nginx:
        session = nginx.connect(reconnect=0.5)
        with pytest.raises(ft.UnavailableError, match=r"for 0\.5 s every stream.*client_max_body"):
            ft.asarray(np.zeros(1 << 18))
        assert session._link.reconnects < 30
        session.close()
