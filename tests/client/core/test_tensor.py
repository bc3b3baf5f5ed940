import copy
import gc
import inspect
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

import fartensor as ft
from tests.support.servers import clean_environment

pytestmark = pytest.mark.usefixtures("session")


def test_attributes_need_no_round_trip(session):
    x = ft.ones((2, 3), "float32") * 2
    assert (x.shape, x.ndim, x.size, x.nbytes, len(x)) == ((2, 3), 2, 6, 24, 2)
    assert isinstance(x.dtype, np.dtype)
    assert x.dtype == ft.float32
    assert ft.float32 is np.float32
    assert x.device == "cpu" == str(x.device)
    assert x.device is session.devices()[0]
    assert session.stats().round_trips == 0


def test_conversions():
    x = ft.asarray(2.5)
    assert (float(x), int(x), complex(x), bool(x), x.item()) == (2.5, 2, 2.5, True, 2.5)
    assert (round(x), round(x / 4, 1).item()) == (2, 0.6)
    assert f"{x:.2f} {x}" == "2.50 2.5"
    assert [10, 20][ft.asarray(1)] == 20
    assert np.asarray(ft.arange(2), "float32").dtype == "float32"
    assert [row.tolist() for row in ft.eye(2)] == [[1, 0], [0, 1]]
    assert 2 in ft.arange(3)
    assert 3 not in ft.arange(3)
    with pytest.raises(ValueError, match=r"use any\(\) or all\(\)"):
        bool(ft.ones(2))
    with pytest.raises(TypeError, match="not an integer"):
        range(x)
    with pytest.raises(TypeError, match="no length"):
        iter(x)
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)


def test_free(session):
    x = ft.arange(4)
    view = x[2:]
    x.free()
    x.free()
    for use in (x.numpy, x.copy, lambda: x + 1, lambda: x[0], lambda: ft.add(1, 1, out=x)):
        with pytest.raises(ft.HandleError, match="has been freed"):
            use()
    assert "HandleError" in repr(x)
    assert view.tolist() == [2, 3]
    assert session.stats()["live_bytes"] == 32
    del view
    assert (session.stats().live_tensors, session.stats().live_bytes) == (0, 0)


@pytest.mark.parametrize("duplicate", [ft.Tensor.copy, copy.copy, copy.deepcopy])
def test_a_large_copy_shares_memory_until_either_is_written(session, duplicate):
    x = ft.arange(1 << 15)
    view, y, z = x[::2], duplicate(x), duplicate(x)
    assert session.stats().live_bytes == x.nbytes
    view += 10
    y[0] = -1
    assert session.stats().live_bytes == 3 * x.nbytes
    assert [t[:4].tolist() for t in (x, y, z)] == [[10, 1, 12, 3], [-1, 1, 2, 3], [0, 1, 2, 3]]


def test_a_write_through_any_view_raises_the_storages_version():
    x = ft.zeros((2, 3))
    copied = x.T.reshape(-1)
    x.T[0] = 1
    first = x._storage.version
    x[0] += 1
    second = x._storage.version
    copied += 1
    assert 0 < first < second == x._storage.version
    assert copied._storage.version > 0


def test_the_collector_may_free_tensors_at_any_moment(session):
    thresholds = gc.get_threshold()
    gc.set_threshold(1)
    try:
        total = ft.zeros(2)
        for _ in range(3000):
            cycle = [ft.ones(2)]
            cycle.append(cycle)
            total += cycle[0]
    finally:
        gc.set_threshold(*thresholds)
    del cycle
    gc.collect()
    assert total.tolist() == [3000, 3000]
    assert session.stats().live_tensors == 1


def test_the_namespace_is_all_and_only_what_it_declares():
    public = {name for name in dir(ft) if not name.startswith("_")} - {"polynomial", "testing"}
    assert public | {"__version__", "__array_api_version__", "__array_namespace_info__"} == set(
        ft.__all__
    )
    functions = [f for f in map(vars(ft).get, public) if inspect.isfunction(inspect.unwrap(f))]
    assert [f.__name__ for f in functions if not f.__doc__] == []


def test_importing_the_client_loads_no_server():
    listing = "import fartensor, sys; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", listing], text=True).split())
    assert "fartensor_protos" in loaded
    assert not loaded & {"fartensor_server", "fartensor_backends", "fastapi", "uvicorn", "typer"}
    assert not loaded & {"grpc", "pydantic_core"}, "they are slow, and can wait for their use"


@pytest.mark.parametrize(
    "use",
    [
        "ft.ones(2, ft.bfloat16)",
        "ft.ones(2, 'bfloat16')",
        "ft.ones(2).astype('bfloat16', casting='same_kind')",
        "ft.connect().store['half']",
        "ft.ones(2, ft.int8) * __import__('ml_dtypes').bfloat16(1)",
    ],
)
def test_bfloat16_is_loaded_only_once_it_is_used(server, session, use):
    session.store["half"] = ft.ones(2, ft.bfloat16)
    program = f"""if True:
        import sys, fartensor as ft
        x = ft.asarray([1.5, 2], ft.float16).requires_grad_()
        (x * ft.finfo(x).eps).sum().backward()
        assert repr(x.grad) and ft.isdtype(x.dtype, "numeric") and "ml_dtypes" not in sys.modules
        print(({use}).dtype, ({use} + 1).tolist())
    """
    variables = clean_environment(FARTENSOR_URL=server.url, FARTENSOR_TOKEN=server.token)
    output = subprocess.check_output([sys.executable, "-c", program], text=True, env=variables)
    assert output == "bfloat16 [2.0, 2.0]\n"
    del session.store["half"]


def test_bfloat16_crosses_dlpack_under_its_own_name():
    x = ft.asarray([1.5, -2], ft.bfloat16)
    foreign = SimpleNamespace(__dlpack__=x.__dlpack__, __dlpack_device__=x.__dlpack_device__)

    with suppress(RuntimeError, BufferError):  # NumPy 2.4 refuses it.
        assert np.from_dlpack(x).dtype == ft.bfloat16
    back = ft.from_dlpack(foreign)
    assert (back.dtype, back.tolist()) == (ft.bfloat16, [1.5, -2])
