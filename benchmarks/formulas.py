"""Formulas on large tensors. The same function runs on NumPy and on fartensor."""

import math
from contextlib import contextmanager
from functools import partial
from statistics import geometric_mean
from types import SimpleNamespace

import numpy as np

import fartensor as ft
from benchmarks.measure import Peak, Row, medians, ms
from tests.support.servers import Server

SIZE = 1 << 24


def polynomial(xp, x):
    return ((((0.3 * x - 1.2) * x + 0.7) * x + 2.5) * x - 0.4) * x + 1.0


def gelu(xp, x):
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def haversine(xp, lat1, lon1, lat2, lon2):
    a = (
        xp.sin((lat2 - lat1) / 2) ** 2
        + xp.cos(lat1) * xp.cos(lat2) * xp.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6371.0 * xp.asin(xp.sqrt(a))


FORMULAS = ((polynomial, 1), (gelu, 1), (haversine, 4))
"""Each with its number of operands."""


def squared_distances(xp, a, b):
    return xp.sum((a - b) ** 2, axis=1)


def softmax(xp, x):
    e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
    return e / xp.sum(e, axis=1, keepdims=True)


def formulas():
    speeds, excesses = [], []
    for formula, operands in FORMULAS:
        for dtype in ("float32", "float64"):
            arrays = _operands(operands, dtype, SIZE)
            with _running(formula, arrays) as (remote, found, rise, needed):
                local = partial(formula, np, *arrays)
                assert np.array_equal(found, local())
                peers = _numexpr(formula, arrays), _jax(formula, arrays)
                for peer in peers:
                    np.testing.assert_allclose(peer(), found, rtol=0.01, atol=1e-4)
                ours, numpy, numexpr, jax = medians(remote, local, *peers, rounds=7)
            speeds.append([numpy / seconds for seconds in (ours, numexpr, jax)])
            excesses.append(rise / needed - 1)
            yield Row(
                f"{formula.__name__}, {dtype}",
                ms(ours),
                f"NumPy {ms(numpy)}, numexpr {ms(numexpr)}, `jax.jit` {ms(jax)}",
                f"{numpy / ours:.2f}x NumPy",
                "1.8x",
                numpy >= 1.8 * ours,
            )
    ours, numexpr, jax = map(geometric_mean, zip(*speeds, strict=True))
    yield Row(
        "The formulas' geometric mean",
        "",
        f"numexpr {numexpr:.2f}x, `jax.jit` {jax:.2f}x",
        f"{ours:.2f}x NumPy",
        "3x, and ahead of both",
        ours >= max(3, numexpr, jax),
    )
    worst = max(excesses)
    work = "The formulas' peak memory on the server, at worst"
    yield Row(work, "", "their inputs and output", f"{worst:+.1%}", "+10% at most", worst <= 0.1)


def reductions():
    for formula, operands, target in ((squared_distances, 2, 2.5), (softmax, 1, 1.5)):
        for dtype in ("float32", "float64"):
            arrays = _operands(operands, dtype, (SIZE // 1024, 1024))
            with _running(formula, arrays, count_uploads=False) as (remote, found, rise, needed):
                local = partial(formula, np, *arrays)
                np.testing.assert_allclose(found, local(), rtol=4 * np.finfo(dtype).eps)
                ours, numpy = medians(remote, local, rounds=9)
            extra = (rise - needed) / arrays[0].nbytes
            yield Row(
                f"{formula.__name__.replace('_', ' ')}, {dtype}",
                f"{ms(ours)}, with {max(extra, 0):.0%} of a temporary",
                f"NumPy {ms(numpy)}",
                f"{numpy / ours:.2f}x NumPy",
                f"{target}x" + (", no temporary" if formula is squared_distances else ""),
                numpy >= target * ours and (extra < 0.5 or formula is softmax),
            )


def _operands(count, dtype, shape):
    rng = np.random.default_rng(0)
    return [rng.uniform(-1.5, 1.5, shape).astype(dtype) for _ in range(count)]


@contextmanager
def _running(formula, arrays, count_uploads=True):
    """Gives the timed function, its values, and the server's memory beside what it must have."""
    with Server() as server, server.connect() as session:
        session.sync()
        peak = Peak(server.process.pid)
        tensors = [ft.asarray(array) for array in arrays]

        def remote():
            result = formula(ft, *tensors)
            session.sync()
            return result

        needed = sum(t.nbytes for t in tensors)
        if not count_uploads:
            peak, needed = Peak(server.process.pid), 0
        result = remote()
        rise, needed = peak.rise(), needed + result.nbytes
        found = result.numpy()
        del result
        yield remote, found, rise, needed


class _Text:
    """Spells a formula out for numexpr, with its constants in the operands' dtype."""

    def __init__(self, text, constants):
        self.text, self.constants = text, constants

    def _of(self, x):
        if isinstance(x, _Text):
            return x.text
        if isinstance(x, int):
            return str(x)
        return self.constants.setdefault(x, f"c{len(self.constants)}")

    def _join(self, sign, a, b):
        return _Text(f"({self._of(a)} {sign} {self._of(b)})", self.constants)


for _name, _sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "pow": "**"}.items():
    setattr(_Text, f"__{_name}__", lambda a, b, sign=_sign: a._join(sign, a, b))
    setattr(_Text, f"__r{_name}__", lambda a, b, sign=_sign: a._join(sign, b, a))


def _numexpr(formula, arrays):
    import numexpr

    def function(name):
        return lambda x: _Text(f"{name.replace('asin', 'arcsin')}({x.text})", x.constants)

    xp = SimpleNamespace(
        **{name: function(name) for name in ("sin", "cos", "asin", "tanh", "sqrt")}
    )
    constants, operands = {}, {f"x{at}": array for at, array in enumerate(arrays)}
    text = formula(xp, *[_Text(name, constants) for name in operands]).text
    operands |= {name: arrays[0].dtype.type(value) for value, name in constants.items()}
    return partial(numexpr.evaluate, text, operands)


def _jax(formula, arrays):
    import jax

    jax.config.update("jax_enable_x64", True)
    compiled, operands = jax.jit(partial(formula, jax.numpy)), jax.device_put(arrays)
    return lambda: compiled(*operands).block_until_ready()
