"""An error begins with the function that the user called, whatever that is made of."""

import re

import numpy as np
import pytest

import fartensor as ft

F = ft.nn.functional


@pytest.fixture
def names(session):
    return {"ft": ft, "np": np, "F": F, "x": ft.ones((2, 3)), "y": ft.ones((4, 5))}


@pytest.mark.parametrize(
    ("source", "subject"),
    [
        ("ft.hstack([x, y])", "hstack"),
        ("np.hstack([x, y])", "hstack"),
        ("ft.concatenate([x, y])", "concatenate"),
        ("ft.concat([x, y])", "concat"),
        ("ft.power(x, y)", "power"),
        ("ft.median(x, 5)", "median"),
        ("ft.nanmean(x, 5)", "nanmean"),
        ("ft.einsum('ij,jk', x, y)", "einsum"),
        ("ft.ones(-1)", "ones"),
        ("ft.cumsum(x, 5)", "cumsum"),
        ("ft.linalg.matrix_power(x, 2)", "linalg.matrix_power"),
        ("ft.fft.fft2(x, axes=(0, 7))", "fft.fft2"),
        ("ft.random.default_rng(0).normal(x, y)", "random.normal"),
        ("ft.random.randn(-1)", "random.randn"),
        ("ft.add.reduce(x, 5)", "add.reduce"),
        ("ft.array([[1], []])", "array"),
        ("ft.r_[x, y]", "r_"),
        ("ft.c_[x, y]", "c_"),
        ("ft.mgrid[0:1:0]", "mgrid"),
        ("divmod(x, y)", "divmod"),
        ("x + y", "add"),
        ("x ** y", "pow"),
        ("x @ y", "matmul"),
        ("x[5]", "index"),
        ("x.__setitem__(0, y)", "assign"),
        ("x.transpose(0, 0)", "transpose"),
        ("x.copy_(y)", "copy_"),
        ("F.layer_norm(x, 3, y)", "layer_norm"),
        ("ft.nn.Sequential(ft.nn.Linear(7, 2))(x)", "linear"),
        ("ft.optim.AdamW([x], lr=-1)", "AdamW"),
        ("ft.TensorList([x, y]).stack()", "TensorList.stack"),
        ("ft.apply_along_axis(lambda row: ft.dot(row, y), 1, x)", "dot"),
    ],
)
def test_at_the_call(names, source, subject):
    with pytest.raises(ft.Error) as caught:
        eval(source, names)
    assert str(caught.value) == f"{subject}: {caught.value.reason}"
    assert not re.search(r"(^|: )[\w.]+: ", caught.value.reason)  # No other name follows.
    assert f"{subject}: " in repr(caught.value)


def test_however_many_functions_grad_has_made(names):
    for _ in range(70_000):
        ft.value_and_grad(abs)
    with pytest.raises(ft.Error, match=r"^grad: "):
        ft.grad(lambda x: x)(names["x"])


@pytest.mark.parametrize(
    ("source", "subject"),
    [
        ("ft.take_along_axis(x, ft.full((2, 1), 9), 1)", "take_along_axis"),
        ("F.embedding(ft.asarray([9]), x)", "embedding"),
        ("ft.linalg.matrix_power(ft.broadcast_to(1.0, (10**6, 10**6)), 2)", "linalg.matrix_power"),
        ("ft.vstack([ft.broadcast_to(1.0, 10**12)] * 2)", "vstack"),
    ],
)
def test_on_the_server(names, source, subject):
    result = eval(compile(source, "program.py", "eval"), names)
    with pytest.raises(ft.Error, match=rf"^{subject}: .* \(called at program.py:1\)$"):
        ft.median(result).numpy()
