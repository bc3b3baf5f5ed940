"""PyTorch's own samples of its ops, with their gradients, on the device."""

import warnings
from collections import defaultdict
from contextlib import suppress
from itertools import islice

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.support.on_device import DEVICE, assert_alike, moved, with_gradients
from tests.support.opinfo import KNOWN, OPS, outcomes

aten = torch.ops.aten


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
@pytest.mark.parametrize("name", OPS)
def test_an_op_gives_the_cpus_values_or_is_listed_as_missing(name, session):
    faults = [(verdict, why) for _, verdict, why in outcomes(name, session) if verdict != "pass"]
    if KNOWN.get(name) == "missing":
        assert faults
        faults = [
            fault for fault in faults if not fault[1].startswith(("Missing", "NotImpl", "Unsup"))
        ]
    assert faults[:3] == []


def test_the_list_names_only_ops():
    assert KNOWN.keys() <= OPS.keys()


CORE = {
    op
    for name in torch._C._dispatch_get_all_op_names()
    if name.startswith("aten::")
    for packet, _, overload in [name.removeprefix("aten::").partition(".")]
    if torch.Tag.core in (op := getattr(getattr(aten, packet), overload or "default")).tags
}
_CALLS_OF_EACH = 6


class _Calls(TorchDispatchMode):
    """Keeps some calls of each core op."""

    def __init__(self):
        super().__init__()
        self.found = defaultdict(list)

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        is_wanted = op in CORE and len(self.found[op]) < _CALLS_OF_EACH
        given = moved((args, kwargs or {}), "cpu") if is_wanted else None
        result = op(*args, **kwargs or {})
        if given:
            self.found[op].append(given)
        return result


@pytest.fixture(scope="module")
def calls():
    """Those that the samples make on the CPU. Ops that those never reach are called here."""
    x, at = torch.rand(2, 3, 4) + 0.5, torch.tensor([[6, 3], [1, 0]])
    stats, channels = (torch.rand(3), torch.rand(3)), x.new_ones(3)
    with warnings.catch_warnings(action="ignore"):
        samples = [
            (op, sample)
            for name, op in OPS.items()
            if name not in KNOWN
            for sample in islice(op.sample_inputs("cpu", torch.float32, op.supports_autograd), 4)
        ]
        with _Calls() as mode:
            for op, sample in samples:
                with suppress(RuntimeError):
                    with_gradients(op, sample.input, *sample.args, **sample.kwargs)
    given = {
        **{
            getattr(aten, name).Scalar: (x, 2)
            for name in [
                "add",
                "sub",
                "mul",
                "div",
                "fmod",
                "remainder",
                "lt",
                "le",
                "gt",
                "ge",
                "eq",
                "ne",
                "fill",
            ]
        },
        **{getattr(aten, f"bitwise_{name}").Scalar: (at, 2) for name in ("and", "or", "xor")},
        **{getattr(aten, f"bitwise_{name}").Tensor: (at, at.T) for name in ("and", "or", "xor")},
        **dict.fromkeys((aten.sym_size.int, aten.sym_stride.int, aten.var.dim), (x, 1)),
        **dict.fromkeys(
            (
                aten.sym_numel.default,
                aten.sym_storage_offset.default,
                aten.sym_is_contiguous.default,
            ),
            (x,),
        ),
        aten.bitwise_not.default: (at,),
        aten.empty_strided.default: ([2, 3], [1, 2]),
        aten.reflection_pad2d.default: (x, [1, 2, 2, 0]),
        aten.reflection_pad3d.default: (x[None], [1, 2, 2, 0, 1, 1]),
        aten.replication_pad3d.default: (x[None], [5, -1, 2, 0, 1, 1]),
        aten.pow.Scalar: (2, x),
        aten.copy.default: (x, x[0]),
        aten.avg_pool1d.default: (x, [2]),
        aten.adaptive_avg_pool1d.default: (x, [3]),
        aten.upsample_nearest2d.vec: (x[None], [5, 3], None),
        aten.upsample_bilinear2d.vec: (x[None], None, False, [1.5, 2.0]),
        aten._native_batch_norm_legit_no_training.default: (x, channels, None, *stats, 0.1, 1e-5),
        aten._native_batch_norm_legit.no_stats: (x, channels, None, True, 0.1, 1e-5),
        aten.native_dropout.default: (x, 0.5, True),
        aten.randperm.default: (5,),
        aten.rand.default: ([2],),
        aten.randn.default: ([2],),
    }
    for op, args in given.items():
        mode.found[op].append((args, {}))
    mode.found[aten.div.Scalar_mode].append(((x, 0.3), {"rounding_mode": "floor"}))
    mode.found[aten.atan2.out].append(((x, x[0]), {"out": x.new_empty(0)}))
    return mode.found


# Their values are anyone's choice. Of a bag, so are all the results but the first.
SHAPES_ONLY = {"empty", "empty_strided", "native_dropout", "rand", "randn", "randperm", "resize_"}


@pytest.mark.parametrize("op", sorted(CORE, key=str), ids=str)
def test_a_core_op(op, calls, session):
    name = op.overloadpacket.__name__
    assert calls[op]
    for given in calls[op]:
        results = []
        for device in (DEVICE, "cpu"):
            args, kwargs = moved(given, device)
            if any(x.name == "device" for x in op._schema.arguments):
                kwargs["device"] = torch.device(device)
            with torch.no_grad():
                result = op(*args, **kwargs)
            result = result[0] if name in ("_embedding_bag", "native_dropout") else result
            results.append((result.shape, result.dtype) if name in SHAPES_ONLY else result)
        assert_alike(*results, 1e-4)
