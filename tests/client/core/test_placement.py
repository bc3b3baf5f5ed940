"""Tensors on two devices: the CPU, and the example plugin's, which has only 32-bit types."""

import numpy as np
import pytest

import fartensor as ft
from tests.support.oracle import assert_same, sample


@pytest.fixture(autouse=True)
def session(toy_server):
    with toy_server.connect() as opened:
        yield opened
        opened.sync()


def on_toy(*values):
    return ft.asarray(list(values), device="toy")


def test_devices_have_names_and_memory(session):
    cpu, toy = session.devices()
    x = ft.zeros(1000, device="toy")
    assert (cpu.name, toy.name, x.device) == ("cpu", "toy", toy)
    assert (toy.memory_total, toy.memory_limit) == (2**30, int(0.8 * 2**30))
    assert (toy.memory_used, cpu.memory_used) == (4000, 0)
    with pytest.raises(ft.DeviceError, match=r"no device 'cuda'; it has cpu, toy \(no cuda device"):
        x.to("cuda")


def test_to_copies_on_the_server(session):
    array = sample((300, 400), "float32")
    x = ft.asarray(array)
    there = x.T[::2].to("toy")
    x += 1
    assert x.to("cpu") is x
    assert there.device == "toy"
    assert session.stats().round_trips == 0
    assert session.stats().bytes_received < 1000
    assert_same(there, array.T[::2])


def test_operands_on_two_devices_are_refused_with_both_names():
    x, y = ft.ones(2, "float32"), on_toy(1, 2)
    for mix in (lambda: x + y, lambda: ft.concat([x, y]), lambda: x.__setitem__(..., y)):
        with pytest.raises(ft.DeviceError, match=r"(cpu and toy|toy and cpu); move one with to"):
            mix()
    assert (y + np.int32([1, 2])).device == ft.zeros_like(y).device == "toy"


def test_to_in_place_moves_the_object_and_not_its_views(session):
    x = ft.arange(4, dtype="int32")
    view = x[2:]
    assert x.to_("toy") is x
    x += 10
    assert (x.device, x.tolist()) == ("toy", [10, 11, 12, 13])
    assert (view.device, view.tolist()) == ("cpu", [2, 3])
    del view
    assert [device.memory_used for device in session.devices()] == [0, 16]


def test_a_failed_move_leaves_the_tensor_where_it_was(session):
    x, wide = ft.ones(1000, "int32"), ft.ones(2)
    full = ft.zeros(session.devices()[1].memory_limit - 100, bool, device="toy")
    with pytest.raises(ft.OutOfMemoryError, match=r"needs 3\.906 KiB, but toy has"):
        x.to_("toy")
    with pytest.raises(ft.UnsupportedError, match="toy does not have dtype float64; use float32"):
        wide.to_("toy")
    with pytest.raises(ft.DeviceError):
        x.to_("tpu")
    assert (x.device, wide.device, x.sum().item()) == ("cpu", "cpu", 1000)
    full.free()
    assert x.to_("toy").sum().item() == 1000


def test_replace(session):
    x, other = ft.ones(2), on_toy(5, 6)
    view = x[:1]
    assert x.replace(other) is x
    other += 1
    other.free()
    assert (x.device, x.dtype, x.tolist(), view.tolist()) == ("toy", "int32", [6, 7], [1])
    with pytest.raises(ft.ShapeError, match="allow_shape_mismatch"):
        x.replace(ft.ones(3))
    with pytest.raises(ft.HandleError):
        x.replace(other)
    assert x.replace(x).tolist() == [6, 7]
    assert x.replace(ft.eye(2), allow_shape_mismatch=True).tolist() == [[1, 0], [0, 1]]
    assert session.devices()[1].memory_used == 0


def test_zero_and_copy_write_through_views_and_across_devices():
    x = ft.full((2, 3), np.nan, device="toy")
    assert x.zero_() is x
    x[0].copy_(ft.asarray([1.5, 2.5, 3.5]))
    x.T[1:].copy_([7, 8])
    with pytest.raises(ft.ShapeError, match=r"^copy_: cannot put a value of shape \(2,\)"):
        x.copy_(ft.ones(2))
    assert x.tolist() == [[1.5, 7, 7], [0, 8, 8]]
    assert_same(ft.ones(3, "int8").copy_(x[0]), np.int8([1, 7, 7]))


def test_creation_functions_move_and_convert():
    x = ft.asarray([1.5, 2.5])
    assert_same(ft.asarray(x, "float32", device="toy"), np.float32([1.5, 2.5]))
    assert_same(ft.astype(on_toy(1, 2), "float64", device="cpu"), [1.0, 2.0])
    with pytest.raises(ValueError, match="cannot leave cpu without a copy"):
        ft.asarray(x, device="toy", copy=False)


def test_scalars_and_defaults_narrow_to_32_bits():
    x = on_toy(1, 2)
    floats = [x / 2, x * 0.5, x * np.float64(2), x.mean(), ft.sqrt(x), ft.ones(1, device="toy")]
    integers = [x, x + 1, x.sum(), (x > 1).sum(), ft.full(2, 7, device="toy"), x + np.int64(1)]
    assert {t.dtype.name for t in floats} == {"float32"}
    assert {t.dtype.name for t in integers} == {"int32"}
    assert floats[0].tolist() == [0.5, 1]
    for overflow in (lambda: on_toy(2**31), lambda: x + 2**31, lambda: x + np.int64(2**31)):
        with pytest.raises(OverflowError):
            overflow()


@pytest.mark.parametrize(
    "make",
    [
        lambda: ft.zeros(2, "float64", device="toy"),
        lambda: ft.asarray(np.zeros(2), device="toy"),
        lambda: ft.asarray([1], "int64", device="toy"),
        lambda: on_toy(1).astype(float),
        lambda: on_toy(1).sum(dtype="int64"),
        lambda: on_toy(1) + np.zeros(1),
    ],
)
def test_an_explicit_64_bit_tensor_is_refused(make):
    with pytest.raises(ft.UnsupportedError, match=r"toy does not have dtype \w+64; use \w+32"):
        make()


def test_a_missing_op_names_itself_the_device_and_the_way_out():
    with pytest.raises(ft.UnsupportedError, match=r'^atan: device toy .* with to\("cpu"\)'):
        ft.atan(on_toy(1.0))
