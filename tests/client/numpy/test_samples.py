"""What else the conformance suite's samples check: dtypes, `out=`, and fused against unfused."""

import inspect
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import fartensor as ft
from fartensor_conformance.oracle import assert_close
from fartensor_conformance.samples import SAMPLES
from fartensor_protos.dtypes import kind
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.sequences import SCANS
from tests.support.oracle import ALL_DTYPES, NUMPY_DTYPES, OLD_NUMPY

ELEMENTWISE = [op for op in SAMPLES if OPS[op].kind is Kind.ELEMENTWISE]
TAKE_OUT = [op for op in SAMPLES if "out" in inspect.signature(getattr(ft, op, len)).parameters]
TAKE_OUT = [op for op in TAKE_OUT if op not in SCANS]  # Their samples call `accumulate`.
# NumPy lacks the first three, and makes the last two real where it can.
OUR_DTYPES = ("erf", "erfc", "trunc_divide", "linalg.eig", "linalg.eigvals")


def calls(op, dtypes):
    """For each sample that the op takes: a function that runs it in a namespace, and the result."""
    for dtype in dtypes:
        for sample in SAMPLES[op]:

            def run(xp, sample=sample, dtype=dtype):
                operands = [xp.asarray(x) for x in sample.operands(dtype)]
                return sample.call(xp, dtype, *operands)

            try:
                if kind(dtype) in sample.kinds:
                    yield run, run(ft)
            except ft.DTypeError:
                continue


@pytest.mark.skipif(OLD_NUMPY, reason="its dtypes are not those of NumPy 2.4")
@pytest.mark.parametrize("op", [op for op in SAMPLES if op not in OUR_DTYPES])
def test_the_client_infers_numpys_shape_and_dtype(op, session):
    inferred, expected = [], []
    for run, result in calls(op, NUMPY_DTYPES):
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            array = np.asarray(run(np))
        inferred.append((result.shape, result.dtype))
        expected.append((array.shape, array.dtype))
    assert inferred
    assert inferred == expected


@pytest.mark.parametrize("op", TAKE_OUT)
def test_out_gets_the_result_or_is_refused_and_left_as_it_was(op, session):
    function, checked = getattr(ft, op), []

    def with_each_out(*operands, **params):
        result = function(*operands, **params)
        out = ft.ones((*result.shape, 2), result.dtype)[..., 1]
        assert function(*operands, **params, out=out) is out
        assert_close(out.numpy(), result.numpy())  # NumPy may take another loop for a strided out.
        wrong = [(ft.ones((0, 11), result.dtype), ft.ShapeError)] * bool(result.ndim)
        wrong += [(ft.ones(result.shape, bool), ft.DTypeError)] * (result.dtype != bool)
        for out, error in wrong:
            with pytest.raises(error):
                function(*operands, **params, out=out)
            assert out.numpy().all()
        checked.append(result)
        return result

    namespace = SimpleNamespace(**vars(ft) | {op: with_each_out})
    for run, _ in calls(op, map(np.dtype, ["int16", "float32", "complex128"])):
        run(namespace)
    assert checked


@pytest.mark.parametrize("op", ELEMENTWISE)
def test_fused_and_unfused_give_the_same_values(op, eager_server, unfused_server):
    results = []
    for server in (eager_server, unfused_server):
        with server.connect():
            results.append([ft.where(True, x, x).numpy() for _, x in calls(op, ALL_DTYPES)])
    assert results[0]
    for fused, unfused in zip(*results, strict=True):
        # NumPy's vector loops and its scalar ones may differ in the last bit.
        rtol = 4 * ft.finfo(fused).eps if kind(fused.dtype) in "fc" else 0
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(fused.astype(complex), unfused.astype(complex), rtol)
