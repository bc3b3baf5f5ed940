"""Random programs of the kinds that compiled code records and runs, checked against NumPy.

`python -m tests.support.loops URL SIDE FIRST LAST` checks them from a process of its own.
"""

import random
import re
import sys
import warnings

import numpy as np

import fartensor as ft
from tests.support.oracle import sample
from tests.support.servers import TOKEN

DTYPES = ["float64"] * 4 + ["float32", "float32", "int64", "int32", "int8", "uint8", "uint16"]
DTYPES += ["bool", "float16", "complex128"]
SCALARS = ["2", "-3", "0.5", "-1.25", "True", "300", "2j", "np.float32(1.5)", "np.float64(0.25)"]
SCALARS += ["np.int8(3)", "np.uint16(7)", "np.int64(-2)", "np.bool_(True)", "np.float16(2)"]
LAYOUTS = ["{a}", "{a}.T", "{a}[::-1]", "{a}[:, ::-1].T", "{a}.copy('F')", "{a}.T[::-1, ::-1]"]
BROADCASTS = ["{a}[1]", "{a}[:, 2:3]", "xp.broadcast_to({a}[:, 0], {a}.shape)", "{a}[1, 2]"]
BROADCASTS += ["xp.broadcast_to({a}[0], {a}.shape).T"]

# A, B and C are the matrices, in any order. X and Y stand for one in some layout, Z for that or for
# what broadcasts to it, S for a scalar, and @@ for an operator.
ELEMENT_LOOPS = """
for i, j, k in indices: A[i, j] @@= A[k, j]
for i, j, k in indices: A[i, j] = B[j, k] @@ A[k, i] @@ S
for i, j, k in indices: A[i, -j] = S; B[k][j] @@= S
for i, j, k in indices: A[i, j], A[k, i] = A[k, i], A[i, j]
for i, j, k in indices: old = A[i, j]; A[i, j] @@= S; old += old; B[k, k] = old
for i, j, k in indices: A[i, j] -= A[i, :j] @ A[:j, j]; A[i, j] %= 7
for i, j, k in indices: A[i, j:] -= B[i, :k] @ A[:k, j:]; A[i] %= 5
"""
CHANGING_SLICES = """
for i, j, k in indices: A[i:, j:] @@= B[: n - i, : n - j]
for i, j, k in indices: A[i % 3 :, k % 3 :] @@= A[: n - i % 3, : n - k % 3]
for i, j, k in indices: A[i + 1 :, j] @@= A[i, j] @@ A[i + 1 :, k]
for i, j, k in indices: A[i:, j:] -= A[i:, k, None] * B[k, j:]; A %= 9
for i, j, k in indices: A[j::-1, i] = B[k, : j + 1]; B[i :: k + 1] @@= S
for i, j, k in indices: A[i, :j] = A[i, n - j :]; A[[i, j]] = A[[j, i]]
for i, j, k in indices: A[1:-1, 1:-1] = (A[:-2, 1:-1] @@ A[2:, 1:-1] @@ B[1:-1, 2:]) % 8
"""
LAYOUTS_AND_DTYPES = """
C = X @@ Z; look(C)
C = Z @@ X; look(C)
C = S @@ X @@ Y; look(C)
C = -X @@ S; look(C)
C = (X @@ Z) @@ (Y @@ S); look(C)
C = xp.where(X > Z, Y, 2) @@ S; look(C)
C = xp.maximum(X, Z) @@ (Y <= S); look(C)
look(X[None] @@ Y[:2, None]); look(X[:, :, None].T @@ Z)
look(X[::2, 1::3] @@ Y[::-2, 1::3]); look(X[:, :1] @@ Y[:1]); look(X[:0] @@ S)
view = X; view @@= Z
view = X; view[...] = Z
view = X; xp.subtract(Y, Z, out=view)
"""
REPEATS = """
for s in scalars: A @@= s; B[...] = A @@ s
for s in scalars: C = (X @@ s) @@ (Y @@ s); look(C)
for s in scalars: A[1:] = A[:-1] @@ s; A[0] = s
for s in scalars: C = xp.where(X > s, 0.5, Y); look(C)
for s in scalars: A[2, 3] @@= s; look(A[2, 3] @@ s)
"""
TEMPLATES = (ELEMENT_LOOPS + CHANGING_SLICES + LAYOUTS_AND_DTYPES + REPEATS).split("\n")
TEMPLATES = list(filter(None, TEMPLATES))


def line_from(template, rng):
    names = dict(zip("ABC", rng.sample("ABC", 3), strict=True))
    choices = {"X": LAYOUTS, "Y": LAYOUTS, "Z": LAYOUTS + BROADCASTS, "S": SCALARS, "@@": "++--*"}

    def filled(match):
        return names.get(match[0]) or rng.choice(choices[match[0]]).format(a=rng.choice("ABC"))

    return re.sub(r"\b[ABCXYZS]\b|@@", filled, template)


def observed(x):
    """The values, and the layout as far as a program can tell it."""
    seen = [np.array(x)]
    if x.ndim > 1 and x.size:
        seen.append(np.array(x.ravel("K")))
        for order in "CF":
            try:
                x.reshape(-1, order=order, copy=False)
            except ValueError:
                seen.append(np.array(False))
            else:
                seen.append(np.array(True))
    return seen


def run(xp, lines, data, given):
    """What the lines look at, and then each matrix. Nothing is read meanwhile."""
    seen = []
    names = {name: xp.asarray(array.copy()) for name, array in data.items()}
    names |= {"xp": xp, "np": np, "look": lambda x: seen.append(x.copy("K"))} | given
    for line in lines:
        exec(line, names)
    return seen + [names[name] for name in data]


def is_exact(arrays):
    """Whether no order of a sum, and no fused multiplication, could have changed a value."""
    limits = {2: 1 << 4, 4: 1 << 8}
    inexact = [x for x in arrays if x.dtype.kind in "fc"]
    return all(
        (abs(x) <= limits.get(x.itemsize, 1 << 20)).all() and not (x.real * 4 % 1).any()
        for x in inexact
    )


def generate(seed, side, length=8):
    """Lines that NumPy runs without complaint, the matrices, and the other names that they use."""
    rng = random.Random(seed)
    dtypes = rng.choices(DTYPES, k=3) if seed % 3 else ["float64"] * 3
    data = {
        name: np.round(sample((side, side), dtype, seed + at)).astype(dtype)
        for at, (name, dtype) in enumerate(zip("ABC", dtypes, strict=True))
    }
    given = {"n": side, "indices": [rng.choices(range(side), k=3) for _ in range(12)]}
    given["scalars"] = [eval(x) for x in rng.choices(SCALARS[: rng.choice([2, 4, 14])], k=5)]
    lines, matrices = [], data
    while len(lines) < length:
        line = line_from(rng.choice(TEMPLATES), rng)
        try:
            with warnings.catch_warnings(action="error"):
                made = run(np, [line], matrices, given)
        except (TypeError, OverflowError, Warning):
            continue
        if is_exact(made):
            lines.append(line)
            matrices = dict(zip("ABC", made[-3:], strict=True))
    return lines, data, given


def check(seed, side):
    """In the current session. Gives how many results it compared."""
    lines, data, given = generate(seed, side)
    listing = "\n".join([f"seed {seed}, {[x.dtype.name for x in data.values()]}, {given}", *lines])
    expected, found = run(np, lines, data, given), run(ft, lines, data, given)
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        for a, b in zip(observed(ours), observed(theirs), strict=True):
            np.testing.assert_array_equal(a, b, f"result {number} of {listing}", strict=True)
    return len(found)


if __name__ == "__main__":
    url, side, first, last = sys.argv[1], *map(int, sys.argv[2:])
    with ft.connect(url, TOKEN):
        print(sum(check(seed, side) for seed in range(first, last)))
    print(*[name for name in sys.modules if name.startswith("fartensor.") and "compiled" in name])
