import tracemalloc
from functools import cache

import numpy as np
import pytest

from fartensor_backends.cpu import CpuBackend
from fartensor_protos import ops
from fartensor_protos.dtypes import DTYPES
from fartensor_protos.spec import Spec
from tests.support.oracle import sample

REDUCTIONS = ["sum", "prod", "mean", "var", "std", "min", "any", "argmax", "count_nonzero"]
CASES = [(name, 1, {"axis": axis}) for name in REDUCTIONS for axis in (None, 0)]
CASES += [("matmul", 2, {}), ("linalg.eigh", 1, {}), ("tril", 1, {}), ("concat", 2, {})]
CASES += [("concat", 2, {"axis": None}), ("where", 3, {}), ("clip", 3, {}), ("round", 1, {})]
CASES += [("arange", 0, {"start": 0, "stop": 1e6}), ("eye", 0, {"n_rows": 1000})]
CASES += [
    (name, 1, {"axis": axis}) for name in ("sort", "argsort", "cumulative_sum") for axis in (0, 1)
]
CASES += [("partition", 1, {"kth": 5, "axis": 0})]
CASES += [("fft.fft", 1, {"axis": 0}), ("fft.irfft", 1, {"n": 997})]
CASES += [(f"linalg.{name}", 1, {}) for name in ("svd", "qr", "det")]
CASES += [("linspace", 2, {"num": 2}), ("linalg.solve", 2, {}), ("linalg.inv", 1, {})]


@pytest.fixture(scope="module")
def samples():
    """To draw them takes longer than most kernels do."""
    return cache(sample)


@pytest.mark.parametrize(("name", "arity", "params"), CASES, ids=str)
def test_a_kernel_allocates_no_more_than_the_workspace_it_declares(name, arity, params, samples):
    backend = CpuBackend(2)
    heavy = name.startswith(("matmul", "linalg."))
    side, slack = (300, 150_000) if heavy else (1500, 2 << 20)
    for dtype in ("int32", "float64", "complex64") + ("bfloat16",) * ("linalg" not in name):
        whole = samples((side, 2 * side), DTYPES[dtype])
        for x in (whole[:, :side].copy(), whole[::-1, ::2], whole[::-1, :side]):
            specs = (Spec(x.shape, x.dtype),) * arity
            bound = ops.bind(ops.lookup(name), specs, tuple(params.items()))
            kernel = backend.prepare(bound)
            outputs = [backend.allocate(spec) for spec in bound.outputs]
            declared = kernel.workspace(*[x] * arity) if kernel.workspace else 0
            tracemalloc.start()
            with np.errstate(all="ignore"):
                kernel.run(*[x] * arity, *outputs)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak <= declared + slack, (dtype, x.strides)
