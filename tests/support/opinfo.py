"""Runs PyTorch's own samples of an op on the device. As a program, it counts the outcomes."""

import sys
import warnings
from collections import Counter
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

import fartensor as ft
from tests.support.on_device import DEVICE, assert_alike, moved, with_gradients

OPS = {
    op.full_name: op
    for op in op_db
    if torch.float32 in op.supported_dtypes("cpu") and not op.name.startswith("jiterator")
}


def _known():
    lines = (Path(__file__).parents[1] / "pytorch/opinfo-exceptions.txt").read_text().splitlines()
    rows = [line.partition("#")[0].split() for line in lines]
    return {name: row[0] for row in rows for name in row[1:]}


KNOWN = _known()
LOOSE = 1e-2


def _unchanged(result):
    return result


def _run(op, sample, device, gradients):
    """Also what becomes of the operand, in the op's form that writes to it."""
    given = sample.input, sample.args, sample.kwargs
    x, args, kwargs = moved(given, device)
    if op.name == "tensor_split":
        args = sample.args  # On any device, these stay on the CPU.
    if not gradients:
        with torch.no_grad():
            results = op(x, *args, **kwargs)
            if op.inplace_variant and not sample.broadcasts_input:
                return results, op.inplace_variant(x, *args, **kwargs)
        return results, x
    finish = sample.output_process_fn_grad or _unchanged
    return with_gradients(lambda *a, **k: finish(op(*a, **k)), x, *args, **kwargs)[1]


def outcomes(name, session, dtype=torch.float32, tolerance=1e-4):
    """For each sample, and then for its gradient: "pass", "raises" or "differs", and why."""
    op = OPS[name]
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    for sample in op.sample_inputs("cpu", dtype, requires_grad=has_gradient):
        for gradients in (False, True)[: 1 + has_gradient]:
            with warnings.catch_warnings(action="ignore"):
                try:
                    expected = _run(op, sample, "cpu", gradients)
                except (RuntimeError, TypeError):
                    continue  # The CPU has no answer.
                yield gradients, *_outcome(op, sample, gradients, expected, tolerance)
            _forget_failures(session)


def _outcome(op, sample, gradients, expected, tolerance):
    try:
        actual = _run(op, sample, DEVICE, gradients)
        actual = [x.cpu() if isinstance(x, torch.Tensor) else x for x in tree_leaves(actual)]
    except Exception as error:
        return "raises", f"{type(error).__name__}: {error} in {sample.summary()}"
    expected = tree_leaves(expected)
    how = "random" if _drops_out(op, sample) else KNOWN.get(op.full_name)
    if how == "product" and not gradients:
        actual, expected = (_multiplied(op, *factors[:3]) for factors in (actual, expected))
    elif how == "signs":
        actual, expected = ([x.abs() for x in leaves] for leaves in (actual, expected))
    elif how in ("random", "unspecified"):
        actual, expected = (
            [(x.shape, x.dtype) for x in leaves if isinstance(x, torch.Tensor)]
            for leaves in (actual, expected)
        )
    try:
        assert_alike(actual, expected, LOOSE if how == "loose" else tolerance)
    except (AssertionError, ValueError, TypeError, AttributeError) as error:
        return "differs", f"{error} in {sample.summary()}"
    return "pass", ""


def _multiplied(op, u, values, v):
    rank, v = values.shape[-1], v if op.name == "linalg.svd" else v.mT
    return u.shape, v.shape, values, u[..., :rank] * values[..., None, :] @ v[..., :rank, :]


def _drops_out(op, sample):
    is_layer = op.name.endswith("multi_head_attention_forward")
    return sample.args[9] if is_layer else sample.kwargs.get("dropout_p")


def _forget_failures(session):
    try:
        session.sync()
    except ft.Error:
        _forget_failures(session)


def main(names):
    samples, ops = Counter(), Counter()
    torch.set_num_threads(1)
    with ft.connect() as session:
        for name in names or OPS:
            found = list(outcomes(name, session))
            samples.update((("values", "gradients")[kind], verdict) for kind, verdict, _ in found)
            faults = {
                verdict: (kind, why) for kind, verdict, why in found[::-1] if verdict != "pass"
            }
            ops["fail" if faults else "pass"] += 1
            for verdict, (kind, why) in faults.items():
                print(name, verdict, "(gradient)" * kind, " ".join(why.split())[:330])
    print(dict(ops), dict(samples))


if __name__ == "__main__":
    main(sys.argv[1:])
