"""Calls of each op that a backend implements. Each uses that op, views, and nothing else."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fartensor._core import recorder
from fartensor_conformance import neural
from fartensor_conformance.oracle import awkward, in_double, ordinary
from fartensor_protos.dtypes import kind
from fartensor_protos.ops import OPS, Kind
from fartensor_protos.ops.reductions import CHOICES, TOTALS
from fartensor_protos.ops.sequences import SCANS, TRANSFORMS


class Sample(NamedTuple):
    call: Callable
    """Takes the namespace, the dtype under test and the operands."""
    operands: Callable = lambda dtype: ()
    """Takes the dtype under test, and gives NumPy arrays."""
    slack: int = 1
    kinds: str = "buifc"
    in_double: bool = True
    """Whether the oracle may compute in double precision."""
    seen: Callable = lambda result: result
    """What is well defined of the result."""


def _shaped(*shapes):
    return lambda dtype: [ordinary(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def _one(dtype):
    return [awkward(dtype)]


def _required(xp, dtype, holds):
    return holds if xp is np else recorder.apply("require", (holds,), (("reason", "unmet"),))


def _every_pair(dtype):
    return awkward(dtype)[:, None], awkward(dtype)


def _powers(dtype):
    bases, exponents = _every_pair(dtype)
    return bases, exponents.clip(0, 70) if kind(dtype) in "iu" else exponents


def _positive_definite(*shapes):
    def operands(dtype):
        x, *others = _shaped(*shapes)(dtype)
        return (x + x.conj().mT + 100 * np.eye(x.shape[-1])).astype(dtype), *others

    return operands


def _with_nan_and_ties(dtype):
    x = ordinary((3, 200), dtype)
    x[:, 100:] = x[:, :100]
    if kind(dtype) in "fc":
        x[1, [70, 150]] = np.nan
    return [x]


def _sorted_and_sought(dtype):
    x = awkward(dtype)
    return x[np.argsort(in_double(x, dtype))][1:], x[:, None]


def _named(name, **params):
    def call(xp, dtype, *operands):
        return attrgetter(name)(xp)(*operands, **params)

    return call


def _unlike_numpy(name, oracle):
    return lambda xp, dtype, *operands: (oracle if xp is np else getattr(xp, name))(*operands)


def _trunc_divide(a, b):
    if kind(a.dtype) == "f":
        return np.trunc(a / b)
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


def _with_indices(shape, *indices):
    return lambda dtype: [ordinary(shape, dtype), *[np.array(x, "int32") for x in indices]]


def _put(combine, values):
    """Through a view, by two indices that broadcast and repeat."""

    def call(xp, dtype, x, rows, columns):
        x = x.copy()
        given = x[0, 0, 0].copy() if values == "one" else x.T[:2, :3, :3].T[::-1].copy()
        key = (slice(None), rows, columns)
        if combine:
            getattr(xp, combine).at(x.T[:3], key, given)
        else:
            x.T[:3][key] = given
        return x

    return Sample(call, _with_indices((4, 3, 5), [[0], [-1], [0]], [3, 3]), 4)


def _multiplied_out(name, **params):
    """A factorisation's product, since signs and phases of its factors are anyone's choice."""

    def check(x, factors):
        if name == "eig":
            return np.stack([x @ factors[1] - factors[1] * factors[0][..., None, :] + x, x])
        first, *values, last = factors
        rank = min(x.shape[-2:])
        middle = values[0][..., None, :] if values else 1
        identity = first.conj().mT @ first
        return first[..., :rank] * middle @ last[..., :rank, :] + identity.sum(
            (-2, -1), keepdims=True
        )

    def call(xp, dtype, x):
        factors = getattr(xp.linalg, name)(x, **params)
        product = check(np.asarray(x), [np.asarray(factor) for factor in factors])
        return xp.asarray(product.astype(factors[-1].dtype))

    return call


SAMPLES = {}

for _name, _op in OPS.items():
    if _op.kind is Kind.ELEMENTWISE and isinstance(_ufunc := getattr(np, _name, None), np.ufunc):
        _operands = _every_pair if _ufunc.nin == 2 else _one
        SAMPLES[_name] = [Sample(_named(_name), _operands)]

for _name in ("ceil", "floor", "trunc"):  # Older releases of NumPy make floats of integers.
    SAMPLES[_name] = [
        Sample(_named(_name), _one, kinds="f"),
        Sample(_unlike_numpy(_name, lambda x: x), _one, kinds="bui"),
    ]

SAMPLES |= {
    "pow": [Sample(_named("pow"), _powers, kinds="buif"), Sample(_named("pow"), _powers, 4, "c")],
    "nextafter": [Sample(_named("nextafter"), _every_pair, in_double=False)],
    "trunc_divide": [Sample(_unlike_numpy("trunc_divide", _trunc_divide), _every_pair)],
    "erf": [Sample(_unlike_numpy("erf", np.vectorize(math.erf, otypes="d")), _one)],
    "erfc": [Sample(_unlike_numpy("erfc", np.vectorize(math.erfc, otypes="d")), _one, 2)],
    "logaddexp": [Sample(_named("logaddexp"), _every_pair, 2)],
    "copy": [Sample(lambda xp, dtype, x: x.T[::-1].copy(), _shaped((3, 4)))],
    "astype": [
        Sample(lambda xp, dtype, x: x.astype(bool), lambda dtype: [awkward(dtype)]),
        Sample(lambda xp, dtype, x: x.astype(dtype), lambda dtype: [ordinary(9, bool)]),
        Sample(lambda xp, dtype, x: x.astype("int32"), _shaped(9)),
        Sample(lambda xp, dtype, x: x.astype("float32"), _shaped(9)),
    ],
    "round": [
        Sample(_named("round"), lambda dtype: [awkward(dtype)]),
        Sample(_named("round", decimals=-1), _shaped(20)),
    ],
    "clip": [
        Sample(_named("clip"), _shaped((3, 4), 4, (3, 1))),
        Sample(lambda xp, dtype, x: xp.clip(x, 1, 3), lambda dtype: [awkward(dtype)], kinds="uif"),
    ],
    "where": [Sample(_named("where"), _shaped((3, 1), (3, 4), 4))],
    "zeros": [Sample(lambda xp, dtype: xp.zeros((2, 3), dtype))],
    "full": [Sample(lambda xp, dtype: xp.full((2, 3), 7, dtype))],
    "arange": [
        Sample(lambda xp, dtype: xp.arange(1, 90, 7, dtype=dtype), kinds="uifc"),
        Sample(lambda xp, dtype: xp.arange(2, -3, -0.25, dtype=dtype), kinds="fc"),
        Sample(lambda xp, dtype: xp.arange(1, 2, dtype=dtype)),
    ],
    "linspace": [
        Sample(lambda xp, dtype: xp.linspace(0, 10, 9, dtype=dtype)),
        Sample(lambda xp, dtype: xp.linspace(3, 1, 1, dtype=dtype)),
        Sample(_named("linspace", num=5, endpoint=False), _shaped(3, (2, 1)), 2, "fc"),
    ],
    "eye": [Sample(lambda xp, dtype, k=k: xp.eye(3, 4, k, dtype)) for k in (-9, -1, 0, 2)],
    "concat": [
        Sample(
            lambda xp, dtype, *xs, a=axis: xp.concat(xs, axis=a), _shaped((2, 3), (2, 0), (2, 1))
        )
        for axis in (1, None)
    ],
    "stack": [
        Sample(lambda xp, dtype, x, y, a=axis: xp.stack([x, y.T], axis=a), _shaped((2, 3), (3, 2)))
        for axis in (0, -1)
    ],
    "take": [
        Sample(
            lambda xp, dtype, x, at, a=axis: xp.take(x.T, at, axis=a),
            lambda dtype: [ordinary((3, 4), dtype), np.int32([[2, -3], [0, 0]])],
            in_double=False,
        )
        for axis in (0, 1)
    ]
    + [
        Sample(
            lambda xp, dtype, x, rows, columns: x[:, ::-1][:, rows, columns],
            _with_indices((2, 3, 4, 2), [[0], [-1]], [3, -4, 3]),
            in_double=False,
        )
    ],
    "put": [
        _put(combine, values)._replace(in_double=False, kinds=kinds)
        for combine, values, kinds in [
            (None, "one", "buifc"),
            (None, "many", "buifc"),
            ("add", "one", "if"),
            ("add", "many", "buifc"),
            *[(combine, "many", "if") for combine in ("multiply", "minimum", "maximum")],
        ]
    ],
    "flatnonzero": [
        Sample(lambda xp, dtype, x: xp.flatnonzero(x.T), _shaped((70, 90)), kinds="bi"),
        Sample(_named("flatnonzero"), _one),
    ],
    "require": [Sample(_required, lambda dtype: [np.array(True)], kinds="b")],
    "searchsorted": [
        Sample(_named("searchsorted", side=side), _sorted_and_sought) for side in ("left", "right")
    ],
    "partition": [
        Sample(_named("partition", kth=(1, -2)), _with_nan_and_ties, seen=lambda x: x[:, [1, -2]])
    ],
    "argpartition": [
        Sample(
            _named("argpartition", kth=2),
            lambda dtype: [np.array([5, 9, 1, 7, 3, 8], dtype)],
            kinds="uifc",
            seen=lambda order: np.sort(order[:3]),
        )
    ],
    "convolve": [
        Sample(lambda xp, dtype, a, v, m=mode: xp.convolve(a[::-1], v, m), _shaped(*lengths), 4)
        for mode in ("full", "same", "valid")
        for lengths in ((7, 4), (3, 8))
    ],
    "sort": [
        Sample(_named("sort"), _one),
        Sample(lambda xp, dtype, x: xp.sort(x.T, axis=0), _with_nan_and_ties),
    ],
    "argsort": [
        Sample(_named("argsort", stable=True), _one),
        Sample(lambda xp, dtype, x: xp.argsort(x.T, axis=0, stable=True), _with_nan_and_ties),
    ],
    "matmul": [
        *[
            Sample(_named("matmul"), _shaped(*shapes), 4)
            for shapes in [
                ((5, 7), (7, 3)),
                (7, 7),
                ((5, 7), 7),
                (7, (2, 7, 3)),
                ((2, 1, 5, 7), (3, 7, 2)),
                ((2, 0), (0, 3)),
            ]
        ],
        Sample(lambda xp, dtype, x, y: x.T @ y[::-1], _shaped((7, 5), (7, 3)), 4),
    ],
    "linalg.eigh": [
        Sample(
            lambda xp, dtype, x, u=triangle, p=part: xp.linalg.eigh(x, u)[p],
            _shaped(shape),
            64,
            "fc",
            seen=np.abs if part else lambda values: values,  # A vector's phase is anyone's choice.
        )
        for shape, triangle in (((4, 4), "L"), ((2, 3, 3), "U"))
        for part in (0, 1)
    ],
    "linalg.solve": [
        Sample(_named("linalg.solve"), _positive_definite(*shapes), 16, "ifc")
        for shapes in [((4, 4), 4), ((2, 4, 4), 4), ((4, 4), (3, 4, 2)), ((2, 1, 4, 4), (3, 4, 1))]
    ],
}

for _name in ("linalg.inv", "linalg.cholesky"):
    SAMPLES[_name] = [
        Sample(_named(_name), _positive_definite(shape), 16, "ifc") for shape in ((4, 4), (2, 3, 3))
    ]

_SQUARE, _OBLONG = [(4, 4), (2, 3, 3)], [(5, 3), (2, 3, 4)]
SAMPLES |= {
    "linalg.det": [Sample(_named("linalg.det"), _shaped(s), 64, "ifc") for s in [*_SQUARE, (0, 0)]],
    "linalg.slogdet": [
        Sample(lambda xp, dtype, x, p=part: xp.linalg.slogdet(x)[p], operands, 64, "fc")
        for operands in (_shaped((2, 3, 3)), lambda dtype: [np.ones((2, 2), dtype)])
        for part in (0, 1)
    ],
    "linalg.eigvalsh": [Sample(_named("linalg.eigvalsh"), _shaped(s), 64, "ifc") for s in _SQUARE],
    "linalg.svdvals": [Sample(_named("linalg.svdvals"), _shaped(s), 64, "ifc") for s in _OBLONG],
    "linalg.eigvals": [
        Sample(_named("linalg.eigvals"), _shaped(s), 64, "fc", seen=lambda w: np.sort(abs(w)))
        for s in _SQUARE
    ],
    "linalg.eig": [Sample(_multiplied_out("eig"), _shaped(s), 64, "fc") for s in _SQUARE],
    "linalg.qr": [
        Sample(_multiplied_out("qr", mode=mode), _shaped(s), 64, "fc")
        for s in _OBLONG
        for mode in ("reduced", "complete")
    ],
    "linalg.svd": [
        Sample(_multiplied_out("svd", full_matrices=full), _shaped(s), 64, "fc")
        for s in _OBLONG
        for full in (True, False)
    ],
}

for _name in TRANSFORMS:
    SAMPLES[_name] = [
        Sample(_named(_name, **params), _shaped((6, 5)), 8)
        for params in ({}, {"n": 4, "axis": 0, "norm": "ortho"}, {"n": 13, "norm": "forward"})
    ]

for _name, _combine in SCANS.items():
    SAMPLES[_name] = [Sample(_named(f"{_combine}.accumulate", axis=1), _shaped((2, 3, 2)), 4)]
    if _combine != "multiply":
        SAMPLES[_name] += [
            Sample(_named(f"{_combine}.accumulate", axis=1), _with_nan_and_ties, 64, "bic"),
            Sample(_named(f"{_combine}.accumulate"), _shaped((5000, 2)), 64, "ic"),
        ]

for _name in ("tril", "triu"):
    SAMPLES[_name] = [Sample(_named(_name, k=k), _shaped((2, 3, 4))) for k in (-1, 0, 9)]

for _name in sorted(TOTALS | CHOICES):
    SAMPLES[_name] = [Sample(_named(_name, axis=axis), _shaped((2, 3)), 4) for axis in (None, 0)]
    if _name != "prod":
        SAMPLES[_name] += [
            Sample(_named(_name, axis=1, keepdims=True), _with_nan_and_ties, 16),
            Sample(_named(_name, axis=0), _shaped((5000, 2)), 64, "biuc"),
        ]
    if "min" not in _name and "max" not in _name:
        SAMPLES[_name].append(Sample(_named(_name, axis=1), _shaped((2, 0))))
SAMPLES["var"].append(Sample(_named("var", correction=1), _shaped(9), 4))

for _name, _calls in neural.CALLS.items():
    SAMPLES[_name] = [Sample(call, operands, 8, "f") for call, operands in _calls]
