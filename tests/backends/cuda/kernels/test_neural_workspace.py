"""The temporaries of the ops of neural networks stay within what they are charged."""

import pytest

pytest.importorskip("cupy", reason="the extra test-nvrtc is not installed")

from fartensor_backends.cuda.arrays import GpuArray
from fartensor_backends.cuda.kernels import blas, neural
from fartensor_protos import ops
from fartensor_protos.dtypes import FLOAT32
from fartensor_protos.spec import Spec, contiguous
from tests.support.nvrtc import recorder

IMAGES, LANES, EACH, HEADS = (40, 64, 99, 99), (64, 3, 50_000), (1, 3, 1), (2, 7000, 3, 64)
CASES = [
    ("nn.conv", [IMAGES, (32, 64, 3, 3)], {}),
    ("nn.conv_transpose", [IMAGES, (64, 8, 3, 3)], {"lengths": (199, 199), "stride": 2}),
    ("nn.conv_weights", [IMAGES, IMAGES], {"size": 3, "padding": 1}),
    ("nn.normalise_backward", [LANES, LANES, EACH, EACH, EACH], {}),
    ("nn.attention", [HEADS] * 3, {"scale": 1, "causal": True}),
    ("nn.attention_backward", [HEADS, HEADS, (2, 3, 7000), *[HEADS] * 3], {"scale": 1}),
]


class Memory:
    """Counts its bytes for as long as it is held."""

    ptr = 0

    def __init__(self, nbytes, levels):
        self.nbytes, self.levels = nbytes, levels
        levels.append(levels[-1] + nbytes)

    def __add__(self, offset):
        return self

    def __del__(self):
        self.levels.append(self.levels[-1] - self.nbytes)


@pytest.mark.parametrize(("op", "shapes", "params"), CASES, ids=[case[0] for case in CASES])
def test_the_peak_is_within_the_workspace(op, shapes, params, monkeypatch):
    def array(spec, levels):
        return GpuArray(Memory(spec.nbytes, levels), spec, contiguous(spec).strides)

    levels = [0]
    members = vars(recorder(set())) | {
        "allocate": lambda spec: array(spec, levels),
        "capability": 90,
    }
    gpu = type("Gpu", (), members)
    monkeypatch.setattr(blas, "_multiply", lambda *_: None)
    bound = ops.bind_named(op, tuple(Spec(x, FLOAT32) for x in shapes), tuple(params.items()))
    kernel = neural.FACTORIES[op](gpu, bound)
    arrays = [array(spec, [0]) for spec in bound.inputs + bound.outputs]
    kernel.run(*arrays)
    assert 0 < max(levels) <= kernel.workspace(*arrays[: len(shapes)]) < 1 << 29
