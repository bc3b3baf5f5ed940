"""What `help`, an editor and a type checker see."""

import inspect
import pydoc
import re
import subprocess
import sys

import pytest

import fartensor as ft

NAMESPACES = [ft, ft.fft, ft.linalg, ft.nn, ft.nn.functional, ft.optim, ft.random]
PRELUDE = "import fartensor as ft\nx = ft.ones(3)\n"


def test_help_shows_types_by_their_names():
    public = [getattr(space, name) for space in NAMESPACES for name in space.__all__]
    methods = [
        x
        for kind in public
        if inspect.isclass(kind)
        for name, x in inspect.getmembers(kind)
        if not name.startswith("_") or name == "__init__"
    ]
    ours = [
        function
        for function in map(inspect.unwrap, filter(callable, public + methods))
        if inspect.isroutine(function)
        and str(getattr(function, "__module__", None)).startswith("fartensor")
    ]
    assert len(ours) > 500
    assert [f for f in ours if "numpy._typing" in str(inspect.signature(f))] == []


def test_help_on_a_method():
    text = pydoc.plain(pydoc.render_doc(ft.Tensor))
    assert re.search(r"cumsum\(\s*.*Operand.*?axis.*?The running sum", text, re.DOTALL)


@pytest.mark.parametrize(
    ("call", "parameters"),
    [
        ("ft.zeros(", ["shape", "dtype", "order", "device", "like"]),
        ("x.to(", ["device"]),
        ("(x @ x + 1).sum().cumsum(", ["axis", "dtype", "out"]),
    ],
)
def test_an_editor_knows_the_parameters(call, parameters):
    jedi = pytest.importorskip("jedi")
    script = jedi.Script(PRELUDE + call, environment=jedi.InterpreterEnvironment())
    (signature,) = script.get_signatures()
    assert [parameter.name for parameter in signature.params] == parameters


def test_a_type_checker_accepts_right_calls_and_finds_wrong_ones(tmp_path, request):
    pytest.importorskip("mypy")
    program = """from typing import assert_type
x += 1
assert_type(2 * ft.tanh(x @ x.T)[0] > 1, ft.Tensor)
assert_type(x.sum(axis=0, keepdims=True), ft.Tensor)
assert_type(ft.linalg.svd(x).U, ft.Tensor)
assert_type(ft.connect().store["w"].shape, tuple[int, ...])
x.sum(axes=0)  # type: ignore[call-arg]
x.mean(keepdims="yes")  # type: ignore[arg-type]
ft.add(x, 1, acumulate=True)  # type: ignore[call-arg]
ft.zeroes(3)  # type: ignore[attr-defined]
"""
    # Under --strict, an `ignore` that hides no error is one itself.
    cache = request.config.cache.mkdir("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", cache, "-c"]
    done = subprocess.run(
        [*command, PRELUDE + program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
