"""The stand-in offers nothing that the installed CuPy lacks, and is as strict as it says."""

import importlib
import inspect
import json
import re
import subprocess
import sys
from functools import reduce

import pytest

from tests.support.gpus import standin_environment
from tests.support.servers import clean_environment

pytest.importorskip("cupy", reason="the extra test-nvrtc is not installed")

LIST_NAMES = """
import inspect, json, cupy, cupyx

def walk(path, owner):
    for name, value in vars(owner).items():
        origin = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
        if name.startswith("_") or not str(origin).startswith("cupy"):
            continue
        imported = inspect.ismodule(owner) and not hasattr(owner, "__all__")
        if imported and origin != owner.__name__ and name != "CUDARuntimeError":
            continue
        if inspect.ismodule(value) or inspect.isclass(value):
            yield from walk(f"{path}.{name}", value)
        function = getattr(value, "__init__", None) if inspect.isclass(value) else value
        arguments = inspect.signature(function).parameters if inspect.isfunction(function) else []
        yield f"{path}.{name}", [argument for argument in arguments if argument != "self"]

print(json.dumps(dict([*walk("cupy", cupy), *walk("cupyx", cupyx)])))
"""

SET_UP = """
import numpy as np, cupy
cupy.cuda.set_allocator(cupy.cuda.MemoryPool().malloc)
for index in (1, 0):
    cupy.cuda.Device(index).use()
    stream = cupy.cuda.Stream(non_blocking=True).use()
    elsewhere, x = locals().get("x"), cupy.ndarray((2, 2))

def put(array, values):
    staged = np.frombuffer(cupy.cuda.alloc_pinned_memory(array.nbytes), array.dtype)
    staged[...] = values
    array.data.copy_from_host_async(staged.ctypes.data, array.nbytes)
    stream.synchronize()
    return array

def get(array):
    staged = np.frombuffer(cupy.cuda.alloc_pinned_memory(array.nbytes), array.dtype)
    array.data.copy_to_host_async(staged.ctypes.data, array.nbytes)
    stream.synchronize()
    return staged.tolist()
"""


def run_on_standin(source, folder):
    env = clean_environment(**standin_environment(folder, folder))
    return subprocess.run([sys.executable, "-c", source], env=env, capture_output=True, text=True)


def real_arguments(real):
    """From the signature; or, for what Cython built, from the first line of the docstring."""
    line = re.match(r"[\w.]+\((.*)\)", (real.__doc__ or "").strip())
    if line and not inspect.isfunction(real):
        parts = [part.partition("=")[0].split() for part in line[1].split(",")]
        return [words[-1] for words in parts if words]
    return list(inspect.signature(real).parameters)


def test_every_name_and_argument_is_one_of_cupys(tmp_path):
    offered = json.loads(run_on_standin(LIST_NAMES, tmp_path).stdout)
    assert offered["cupy.cuda.MemoryPointer.memset_async"] == ["value", "size"]
    for path, arguments in offered.items():
        package, *names = path.split(".")
        try:
            real = reduce(getattr, names, importlib.import_module(package))
        except ImportError:  # The library is gigabytes, so only an extra for GPUs installs it.
            assert names[1] in ("cublas", "cufft", "cusolver")
            continue
        if arguments:
            assert [name for name in real_arguments(real) if name in arguments] == arguments, path


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        ("cupy.sort(np.ones((2, 2)))", "Unsupported type"),
        ("cupy.sort(elsewhere)", "belongs to another device"),
        ("x.data.copy_to_host_async(np.empty(4).ctypes.data, 32)", "pageable memory"),
        ("x.data.memset_async(0, 33)", "past the end"),
    ],
)
def test_it_refuses_misuse(tmp_path, misuse, complaint):
    assert complaint in run_on_standin(SET_UP + misuse, tmp_path).stderr.splitlines()[-1]


def test_like_cupy_it_sorts_the_nans_of_a_vector_by_their_sign(tmp_path):
    source = """
for shape in (5,), (1, 5):
    print(get(cupy.argsort(put(cupy.ndarray(shape), [np.nan, 0.0, -np.nan, -0.0, -np.inf]))))
"""
    assert run_on_standin(SET_UP + source, tmp_path).stdout == "[2, 4, 1, 3, 0]\n[4, 1, 3, 0, 2]\n"


def test_like_cupy_it_is_silent_about_a_singular_matrix(tmp_path):
    source = "print(len(get(cupy.linalg.inv(put(x, 1)))))"
    assert run_on_standin(SET_UP + source, tmp_path).stdout == "4\n"


@pytest.mark.parametrize(
    ("between", "printed"),
    [("__syncthreads();", "True"), ("", "False"), ("if (threadIdx.x < 40) __syncthreads();", "")],
    ids=["sound", "no barrier", "a barrier for some"],
)
def test_it_shows_up_threads_that_cooperate_badly(tmp_path, between, printed):
    source = f"""
program = cupy.cuda.nvrtc.createProgram('''void kernel(int* out) {{
  __shared__ int table[256];
  table[threadIdx.x] = __shfl_xor_sync(~0u, threadIdx.x, 1);
  {between}
  out[threadIdx.x] = table[255 - threadIdx.x];
}}''', "", [], [])
cupy.cuda.nvrtc.compileProgram(program, ["--fmad=false", "--ftz=false"])
module, out = cupy.cuda.Module(), cupy.ndarray((256,), "int32")
module.load(cupy.cuda.nvrtc.getCUBIN(program))
module.get_function("kernel")((1,), (256,), (out.data,))
print(get(out) == [255 - at ^ 1 for at in range(256)])
"""
    done = run_on_standin(SET_UP + source, tmp_path)
    assert done.stdout.strip() == printed
    assert printed or "cudaErrorIllegalAddress" in done.stderr
