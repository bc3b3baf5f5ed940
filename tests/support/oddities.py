"""Random lines with odd keys and operands, and what comes of each.

`python -m tests.support.oddities URL COUNT` prints the outcomes from a process of its own.
"""

import json
import random
import sys
import warnings

import numpy as np

import fartensor as ft
from tests.support.oracle import ALL_DTYPES, sample
from tests.support.servers import TOKEN

SHAPES = [
    (5,),
    (3, 4),
    (4, 4),
    (2, 3, 4),
    (),
    (1,),
    (0, 3),
    (2, 1, 2, 1, 2, 3),
    (2, 1, 1, 2, 1, 1, 2),
]
VIEWS = ["{}"] * 5 + ["{}.T", "{}.T", "{}[..., ::-1]", "{}[None]", "{}.sum()", "{}.real", "{}[0]"]
VIEWS += ["ft.broadcast_to({0}, (2, *{0}.shape))", "{}[..., [0, 0]]", "freed({})"]
HUGE = ["2**31", "-(2**31) - 1", "2**62", "2**63 - 1", "2**63", "-(2**63)", "1 - 2**63", "10**30"]
INTEGERS = ["0", "1", "-1", "2", "-2"] * 4 + ["3", "-4", "5", "-6", "np.int8(1)", "True", *HUGE]
OTHER_KEYS = ["None"] * 6 + ["..."] * 4 + ["1.0", "'a'", "[0]", "()", "False", "np.uint64(0)"]
SCALARS = ["0", "1", "-1", "127", "128", "-129", "255", "256", "65536", "2**32", "2**64 - 1", *HUGE]
SCALARS += ["2**24 + 1", "2**53 + 1", "2**60 + 2**36 + 1", "10**400", "0.1", "-0.0", "1e39", "7e4"]
SCALARS += ["1e-50", "np.nan", "-np.inf", "2.5", "1j", "1e300j", "True", "None", "'1'", "[1]"]
SCALARS += ["np.float64(1e300)", "np.float64(0.1)", "np.float32(0.1)", "np.float16(3)", "np.True_"]
SCALARS += ["np.int8(-1)", "np.uint64(2**63)", "np.int64(2**40)", "np.complex64(1j)", "np.array(2)"]
ARITHMETIC = ["+", "-", "*", "/", "//", "%"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
FUNCTIONS = ["add", "maximum", "pow", "less", "bitwise_and", "matmul", "copysign", "logical_or"]


def key(rng):
    def item():
        way = rng.random()
        if way < 0.4:
            return ":".join(
                [rng.choice(["", rng.choice(INTEGERS)]) for _ in range(rng.choice([2, 3]))]
            )
        return rng.choice(INTEGERS if way < 0.7 else OTHER_KEYS)

    if rng.random() < 0.05:
        return "None, " * rng.choice([3, 4, 5, 6, 7, 13, 33])
    return ", ".join([item() for _ in range(rng.choice([1, 1, 1, 2, 2, 3, 7]))])


def line(rng):
    """It sets `z`, given the tensors `x` and `y`."""
    a, b = [rng.choice([*rng.choices(SCALARS, k=3), "y", "x"]) for _ in range(2)]
    operator, function = rng.choice(ARITHMETIC + COMPARISONS), rng.choice(FUNCTIONS)
    update = f"{rng.choice(ARITHMETIC)}="
    return rng.choice(
        [
            *[f"z = x[{key(rng)}]"] * 3,
            f"z = x[{key(rng)}][{key(rng)}]",
            f"z = x; z[{key(rng)}] = {a}",
            f"z = x; z[...] = {a}",
            f"z = x; z[{key(rng)}] {update} {a}",
            f"z = x; z {update} {a}",
            f"z = x {operator} {a}",
            f"z = {a} {operator} x",
            f"z = {rng.choice(['-x', 'x @ y', 'x @ y.T', f'x @ {a}', f'{a} @ x'])}",
            f"z = ft.{function}(x, {a})",
            f"z = ft.{function}({a}, {b}, out=x)",
            f"z = ft.{rng.choice(['where', 'clip'])}(x, {a}, {b})",
        ]
    )


def freed(x):
    x = x.copy()
    x.free()
    return x


def described(x):
    if not isinstance(x, ft.Tensor):
        return repr(x)
    values = repr(x.numpy().ravel().tolist())
    return f"{x.dtype} {x.shape} {values} {x._layout or 'whole'} scalar={x._scalar}"


def outcome(seed):
    """A random line, and its error, or else its result and what it has left of its operand."""
    rng = random.Random(seed)
    shape = rng.choice(SHAPES)
    names = {"ft": ft, "np": np, "freed": freed}
    lines = []
    for name in "xy":
        dtype = rng.choice([*ALL_DTYPES, *["float64", "float32", "int64", "int32"] * 2])
        names[name * 2] = ft.asarray(sample(shape, dtype, seed))
        lines.append(f"{name} = {rng.choice(VIEWS).format(name * 2)}  # {dtype} {shape}")
        shape = rng.choice([shape, shape, rng.choice(SHAPES)])
    source = "\n".join([*lines, line(rng)])
    try:
        with warnings.catch_warnings(action="error"):
            exec(source, names)
            found = f"{described(names['z'])}; {described(names['xx'])}"
    except Exception as error:
        found = f"raised {type(error).__name__}: {error}"
    return [source, found]


def outcomes(count):
    """In the current session."""
    return [outcome(seed) for seed in range(count)]


if __name__ == "__main__":
    session = ft.connect(sys.argv[1], TOKEN)
    print(json.dumps(outcomes(int(sys.argv[2]))))
