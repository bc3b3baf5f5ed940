"""Every op at large and awkward shapes, while others want an answer."""

import inspect
import tempfile
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import fartensor as ft
from benchmarks.stress.probes import Probes
from fartensor._core import recorder
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.linalg import BREAKDOWNS
from fartensor_protos.ops.random import DISTRIBUTIONS
from fartensor_protos.ops.reductions import CHOICES, TOTALS
from fartensor_protos.ops.selection import COMBINERS
from fartensor_protos.ops.sequences import SCANS, SORTS, TRANSFORMS
from tests.support.team import Team

SIZE = 1 << 24
# These allocate, copy between devices or check one condition.
UNSWEPT = {"zeros", "to", "require", "random.check"}


def _op(name, *operands, **params):
    return name, lambda: recorder.apply(name, operands, tuple(params.items()), more=[])


def _data(shape, dtype):
    return (ft.random.default_rng(0).random(shape, ft.float32) * 5 + 1).astype(dtype)


def _elementwise(size):
    for dtype in ("int64", "float16"):
        x = _data((size // 8, 4), dtype).T
        for name, op in OPS.items():
            if op.kind is Kind.ELEMENTWISE and name not in ("astype", "full"):
                parameters = inspect.signature(op.rule).parameters.values()
                operands = [x for p in parameters if p.kind is p.POSITIONAL_ONLY]
                yield f"{dtype} {x.shape}", *_op(name, *operands)
        yield dtype, "astype", partial(x.astype, "bfloat16")
        yield dtype, "full", partial(ft.full, size, 3, dtype)


def _along_axes(size):
    for dtype, shape, axis in [("int64", (size // 4, 4), 0), ("float16", (4, size // 4), 1)]:
        x, at = _data(shape, dtype), ft.arange(size // 4)[::-1]
        vector, label = x.reshape(-1), f"{dtype} {shape}"
        for name in (*TOTALS, *CHOICES, *SCANS, *SORTS, *TRANSFORMS):
            more = {"kth": 1} if "partition" in name else {}
            yield label, *_op(name, x, axis=axis, **more)
        for name in ("sum", "prod", "argmax", "cumulative_max", "sort", "argsort"):
            yield f"{dtype} vector", *_op(name, vector, axis=0)
        yield label, *_op("take", x, at, axis=axis)
        for combine in COMBINERS[::3]:
            at_once = getattr(ft, combine).at
            yield (
                f"{dtype} {combine}",
                "put",
                partial(at_once, vector.copy(), ft.arange(size), vector),
            )
        for name in ("concat", "stack"):
            yield label, *_op(name, x, x, axis=1)
        yield (
            f"{dtype}, 50,000 operands",
            *_op("concat", *[vector[:400]] * min(size // 300, 50_000)),
        )
        for name in ("tril", "triu"):
            yield label, *_op(name, x)
        yield label, *_op("flatnonzero", vector, count=size)
        yield label, *_op("searchsorted", ft.sort(vector[:1000]), x)
        yield label, *_op("convolve", vector[: size >> 10], vector[: size >> 10])
        yield label, "repeat", partial(ft.repeat, x, [1, 2, 0, 1], 1 - axis)
        yield dtype, "arange", partial(ft.arange, size, dtype=dtype)
        yield dtype, "linspace", partial(ft.linspace, 0, 1, size, dtype=dtype)
        yield dtype, "eye", partial(ft.eye, 4, size // 4, dtype=dtype)


def _matrices(size):
    for dtype, rows in [("int64", 5 * size // 16), ("float16", size // 32), ("float64", size // 4)]:
        x = _data((rows, 22), dtype)
        yield f"{dtype} X.T @ X of {x.shape}", *_op("matmul", x.T, x)
    tall = x[: size // 16]
    yield f"{tall.shape}", *_op("linalg.svdvals", tall)
    yield f"{tall.shape}", "linalg.qr", partial(ft.linalg.qr, tall, mode="r")
    for name in BREAKDOWNS:
        side = int(size**0.5) * 5 // 8 if "det" in name else min(500, int(size**0.5))
        square = (_data((side, side), "float64") + 5 * side * ft.eye(side)).astype("complex128")
        operands = [square.real if "det" in name else square, *[square[0]] * ("solve" in name)]
        yield f"{square.shape}", name, partial(getattr(ft.linalg, name[7:]), *operands)


def _draws(size):
    parameters = {"beta": (1, 2), "binomial": (9, 0.5), "geometric": (0.2,)}
    parameters |= {"f": (2, 3), "noncentral_f": (2, 3, 1), "triangular": (0, 1, 2)}
    parameters |= {"negative_binomial": (3, 0.5), "hypergeometric": (9, 9, 5), "logseries": (0.5,)}
    parameters |= dict.fromkeys(("noncentral_chisquare", "vonmises", "wald"), (2, 1))
    parameters |= dict.fromkeys(("standard_gamma", "standard_t", "pareto", "power"), (2,))
    parameters |= dict.fromkeys(("weibull", "zipf"), (2,))
    for rng in (ft.random.default_rng(0), ft.random.RandomState(0)):
        label, half = type(rng).__name__, size // 2
        for name in DISTRIBUTIONS:
            given = parameters.get(method := name.removeprefix("random."), ())
            yield label, name, partial(getattr(rng, method), *given, size=size // 4)
        integers = getattr(rng, "integers", None) or rng.randint
        yield label, "random.integers", partial(integers, 9, size=size)
        yield label, "random.multinomial", partial(rng.multinomial, 9, [0.5, 0.5], size // 8)
        yield label, "random.dirichlet", partial(rng.dirichlet, [1, 2], size // 8)
        if colours := getattr(rng, "multivariate_hypergeometric", None):
            name = "random.multivariate_hypergeometric"
            yield label, name, partial(colours, [9, 9], 5, size // 16)
        yield label, "random.permutation", partial(rng.permutation, size)
        yield label, "random.sample", partial(rng.choice, half, half // 2, replace=False)


def _trained(function, *operands):
    leaves = [x.copy().requires_grad_() for x in operands]
    function(*leaves).sum().backward()
    return leaves


def _layers(size):
    """What runs forward and backward is a case for several ops."""
    f = ft.nn.functional
    for dtype, rows in product(("float32", "float16"), (int(size**0.5) // 4, 4)):
        x, w = _data((1, 4, rows, size // 16 // rows), dtype), _data((4, 4, 3, 3), dtype)
        for names, function, *operands in (
            ("nn.conv, nn.conv_transpose, nn.conv_weights", f.conv2d, x, w),
            ("nn.max_pool, nn.argmax_pool", lambda x: f.max_pool2d(x, 3), x),
            ("nn.sum_pool, nn.sum_pool_transpose", lambda x: f.avg_pool2d(x, 3), x),
        ):
            yield f"{dtype} {operands[0].shape}", names, partial(_trained, function, *operands)
        lanes, ones = x.reshape(4, rows, -1), ft.ones((1, rows, 1), "float32")
        label = f"{dtype} {lanes.shape}"
        yield label, *_op("nn.normalise", lanes, ones, ones)
        yield label, *_op("nn.normalise_backward", lanes, lanes, ones, ones, ones)
        q = _data((1, 4 * rows, 1, 8), dtype)
        label, totals = f"{dtype} {q.shape}", ft.full((1, 1, 4 * rows), 9.0, "float32")
        yield label, *_op("nn.attention", q, q, q, scale=0.01)
        yield label, *_op("nn.attention_backward", q, q, totals, q, q, q, scale=0.01)


FAMILIES = {
    "elementwise ops": _elementwise,
    "reductions, scans, sorts, transforms, selections and joins": _along_axes,
    "products and factorisations": _matrices,
    "random draws": _draws,
    "the layers of neural networks": _layers,
}


def sweep(size=SIZE):
    swept = set(UNSWEPT)
    with (
        tempfile.TemporaryDirectory() as folder,
        Team(Path(folder), quiet=[], loud=[]) as server,
        server.session_of("loud") as session,
        Probes(server) as probes,
    ):
        for family, cases in FAMILIES.items():
            for label, name, run in cases(size):
                with suppress(ft.DTypeError):
                    result = run()
                    session.sync()
                    del result
                    swept.update(name.split(", "))
                    probes.note(f"{name} of {label}")
            yield probes.row(family)
    missed = {name for name, op in OPS.items() if op.kind is not Kind.VIEW} - swept
    assert not missed, f"the sweep has no case for {sorted(missed)}"
