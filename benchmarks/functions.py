"""Times single calls of the public functions beside NumPy, and prints the slowest first.

python -m benchmarks.functions [--sizes 1000,100000,2000000] [PART_OF_A_CALL ...]
"""

import argparse
import time
from math import isqrt
from statistics import geometric_mean

import numpy as np

import fartensor as ft
from benchmarks.measure import ms
from fartensor_protos.ops import OPS, Kind
from tests.support.servers import Server

ROUNDS = 3
TURN_SECONDS = 0.01
"""A turn has as many calls as NumPy makes in this time, so that one wait does not decide it."""

# `v` and `w` are floats from 0 to 1, and `s` is sorted. `i` and `j` are integers under 1,000, `p`
# is a permutation, and `b` a mask. `holes` has NaNs. `m` and `n` are square, and `x` has 8 columns.
_COMPOSED = """
    v[b] | v[p] | m[:, p[: len(m)] % len(m)] | x[b[: len(x)]] | m.T + 1 | m.T.copy() | v.astype(int)
    np.arange(v.size) | np.linspace(0, 1, v.size) | np.ones_like(v) | np.full_like(v, 2)
    np.tril(m) | np.flatnonzero(b) | np.nonzero(m > 0.5) | np.argwhere(m > 0.5) | np.where(b, v, w)
    np.clip(v, 0.2, 0.8) | np.round(v, 2) | np.nan_to_num(holes) | np.sinc(v) | np.angle(z)
    np.tile(v[:100], v.size // 100) | np.append(v, w) | np.column_stack([v, w]) | np.stack([v, w])
    np.hstack([m, n]) | np.vstack([m, n]) | np.roll(m, 1, 1) | np.roll(v, 5) | np.repeat(v, 3)
    np.repeat(v, i % 3) | np.repeat(m, 2, 0) | np.pad(m, 2) | np.pad(m, 2, "edge")
    np.pad(m, 2, "reflect") | np.delete(v, 5) | np.insert(v, 5, 0) | np.resize(v, v.size + 9)
    np.all(v) | np.any(b) | np.argmax(v) | np.argmin(m, 0) | np.argmax(m, 1) | np.argmax(x, 1)
    np.count_nonzero(b) | np.max(v) | np.min(m, 0) | np.mean(v) | np.prod(v + 0.6) | np.std(v)
    np.sum(v) | np.sum(m, 0) | np.sum(m, 1) | np.sum(x, 1) | np.var(x, 0) | np.ptp(v)
    np.cumsum(v) | np.cumsum(i) | np.cumsum(m, 0) | np.cumprod(m + 0.6, 1) | np.diff(v)
    np.gradient(m) | np.trapezoid(v) | np.compress(b, v) | np.select([b, v > 0.5], [v, w])
    np.take(v, p) | np.take_along_axis(m, i.reshape(m.shape) % len(m), 1)
    np.allclose(v, w) | np.array_equal(v, v) | np.isclose(v, w)
    np.einsum("ij,ij->i", m, n) | np.einsum("ij,ij->i", x, x) | np.einsum("ij,j", m, m[0])
    np.dot(v, w) | m @ m[0] | m[0] @ m | x.T @ x | np.vdot(z, z) | np.outer(m[0], n[0])
    np.kron(x[:, :2], x[:2, :2]) | np.cross(x[:, :3], x[:, 3:6]) | np.linalg.norm(v)
    np.linalg.norm(x, axis=1) | np.digitize(v, s[:: s.size // 50]) | np.searchsorted(s, v)
    np.unravel_index(p, m.shape) | np.ravel_multi_index((i, j), (1000, 1000))
    np.convolve(v, w[:9]) | np.interp(v, s[:: s.size // 50], w[:: s.size // 50]) | np.unwrap(v * 9)
    np.polyval(w[:5], v) | np.meshgrid(m[0], n[0]) | np.indices(m.shape) | np.tri(len(m))
    np.triu_indices(len(m)) | np.vander(x[:, 0], 8) | np.bincount(i) | np.bincount(i, v)
    np.histogram(v, 100) | np.histogram(v, 100, weights=w) | np.histogram(v, s[:: s.size // 50])
    np.histogram2d(v, w, 30) | np.sort(v) | np.sort(i) | np.sort(m) | np.argsort(v) | np.argsort(i)
    np.argsort(m) | np.lexsort((i, j)) | np.partition(v, 99) | np.argpartition(v, 99)
    np.average(v, weights=w) | np.cov(x.T) | np.cov(x, rowvar=False) | np.corrcoef(v, w)
    np.median(v) | np.median(m, 1) | np.percentile(v, [5, 95]) | np.nanmean(holes)
    np.nanmax(holes) | np.nansum(holes) | np.nanstd(holes) | np.nanmedian(holes)
    np.nanargmax(holes) | np.nancumsum(holes) | np.isin(i, j[:100]) | np.isin(v, w[:100])
    np.isin(v, w) | np.unique(i) | np.unique(v) | np.unique(i, return_counts=True)
    np.unique(i, return_inverse=True) | np.intersect1d(i, j) | np.setdiff1d(i, j[:100])
    np.fft.fft(z) | np.fft.rfft(m) | np.fft.fft2(m) | np.fft.fftshift(m)
"""
_ON_INTEGERS = ("bitwise", "gcd")


def calls():
    found = [call for row in _COMPOSED.strip().splitlines() for call in row.strip().split(" | ")]
    for name, op in OPS.items():
        if op.kind is Kind.ELEMENTWISE and isinstance(ufunc := getattr(np, name, None), np.ufunc):
            operands = "ij" if name.startswith(_ON_INTEGERS) else "vw"
            found.append(f"np.{name}({', '.join(operands[: ufunc.nin])})")
    return found


def operands_of(size):
    side, rng = isqrt(size) // 4 * 4, np.random.default_rng(0)
    (v, w), (i, j) = rng.random((2, side * side)), rng.integers(1000, size=(2, side * side))
    return {
        "v": v,
        "w": w,
        "s": np.sort(v),
        "i": i,
        "j": j,
        "p": rng.permutation(v.size),
        "b": w < 0.5,
        "holes": np.where(w < 0.1, np.nan, v),
        "z": v + 1j * w,
        "m": v.reshape(side, side),
        "n": w.reshape(side, side),
        "x": v.reshape(-1, 8),
    }


def best_turn(code, names, count, finish):
    """Results are kept until the turn ends, or the server could skip their work."""
    times = []
    for _ in range(ROUNDS):
        start, results = time.perf_counter(), [eval(code, names) for _ in range(count)]
        finish()
        times.append(time.perf_counter() - start)
        del results
    return min(times) / count


def measure(call, local, remote, session):
    """NumPy's seconds for one call, and ours."""
    code = compile(call, call, "eval")
    check(call, eval(code, remote), eval(code, local))
    count = max(int(TURN_SECONDS / best_turn(code, local, 1, bool)), 1)
    theirs = best_turn(code, local, count, bool)
    rest()
    return theirs, best_turn(code, remote, count, session.sync)


def rest():
    """Until BLAS's threads have stopped spinning."""
    while True:
        used = time.process_time()
        time.sleep(0.005)
        if time.process_time() - used < 0.002:
            return


def check(call, found, expected):
    if "partition" in call or "argsort(i)" in call:  # Their order is not NumPy's to promise.
        return
    if not isinstance(expected, tuple | list):
        found, expected = [found], [expected]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, 1e-7, 1e-9, err_msg=call)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="only the calls that contain one of these")
    parser.add_argument("--sizes", default="1000,100000,2000000")
    options = parser.parse_intermixed_args()
    sizes = list(map(int, options.sizes.split(",")))
    chosen = [x for x in calls() if any(part in x for part in options.parts or [""])]
    times = {call: [] for call in chosen}
    with Server() as server, server.connect() as session, np.errstate(all="ignore"):
        for size in sizes:
            arrays = operands_of(size)
            remote = {name: ft.asarray(x) for name, x in arrays.items()} | {"np": ft}
            for call, found in times.items():
                found.append(measure(call, arrays | {"np": np}, remote, session))
    print("| Call |", *[f"{size:,}: NumPy | speed |" for size in sizes])
    print("|---" * (1 + 2 * len(sizes)) + "|")
    for call, found in sorted(times.items(), key=lambda row: row[1][-1][0] / row[1][-1][1]):
        print(
            f"| `{call}` |", *[f"{ms(theirs)} | {theirs / ours:.2f}x |" for theirs, ours in found]
        )
    for size, found in zip(sizes, zip(*times.values(), strict=True), strict=True):
        speeds = [theirs / ours for theirs, ours in found]
        print(
            f"\n{size:,} elements: geometric mean {geometric_mean(speeds):.2f}x; "
            f"{sum(x < 0.9 for x in speeds)} of {len(speeds)} calls are under 0.9x."
        )


if __name__ == "__main__":
    main()
