"""Runs the examples in NumPy's docstrings on NumPy and on fartensor, and compares what they give.

A docstring counts if, on NumPy, its examples give only numbers, and the same ones every time.
"""

import ast
import builtins
import contextlib
import doctest
import io
import re
import sys
import tempfile
import warnings
from numbers import Number
from types import ModuleType

import numpy as np

import fartensor as ft

SPACES = ("", "linalg", "fft", "lib.stride_tricks")
_MOST_COMPARED = 1 << 20  # Elements. Some examples make views of billions.
# These draw, plot, time, use files, or show what is not a value.
_UNREPEATABLE = re.compile(
    r"random|rng|matplotlib|plt|timeit|tempfile|open\(|np\.empty|np\.ndarray\(|np\.info|show_"
    r"|set_print|seterr|setbufsize|\bid\("
)


def namespace(root, path):
    for part in filter(None, path.split(".")):
        root = getattr(root, part)
    return root


def functions():
    """Each public function of NumPy's that has a docstring of its own, by its dotted name."""
    found = {}
    for path in SPACES:
        space = namespace(np, path)
        for name in sorted(getattr(space, "__all__", dir(space))):
            x = getattr(space, name) if name in vars(space) and name[0] != "_" else None
            if callable(x) and not isinstance(x, type):
                found[f"{path}.{name}".lstrip(".")] = x
    return found


def examples_of(function):
    sources = [x.source for x in doctest.DocTestParser().get_examples(function.__doc__ or "")]
    return [] if any(map(_UNREPEATABLE.search, sources)) else sources


def _importing(library):
    def load(name, globals=None, locals=None, fromlist=(), level=0):
        first, _, rest = name.partition(".")
        if first != "numpy":
            return builtins.__import__(name, globals, locals, fromlist, level)
        return namespace(library, rest) if fromlist else library

    return load


def _plain(x):
    """A snapshot, in which tensors are arrays."""
    if isinstance(x, list | tuple):
        return [_plain(item) for item in x]
    if type(x) in (ft.Tensor, np.ndarray) and x.size > _MOST_COMPARED:
        return list(x.shape)
    return x.numpy() if type(x) is ft.Tensor else x.copy() if type(x) is np.ndarray else x


def outcomes(sources, library):
    """For each example: its value, what it printed, and the variables; or its error."""
    names = {"np": library, "__builtins__": vars(builtins) | {"__import__": _importing(library)}}
    for source in sources:
        body = ast.parse(source).body
        mode = "eval" if len(body) == 1 and isinstance(body[0], ast.Expr) else "exec"
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                value = eval(compile(source.strip(), "<example>", mode), names)
            held = [x for name, x in sorted(names.items()) if name[0] != "_" and not callable(x)]
            held = [x for x in held if not isinstance(x, ModuleType)]
            if any("overwrite_input" in x for x in sources):  # Its contents are then undefined.
                held = []
            yield _plain([value, printed.getvalue(), *held])
        except Exception as error:
            yield error


def _is_numeric(x):
    if isinstance(x, list):
        return all(map(_is_numeric, x))
    if type(x) is np.ndarray or isinstance(x, np.generic):
        return x.dtype.kind in "biufc" and x.dtype.char not in "gG"
    return x is None or isinstance(x, Number | Exception | np.dtype | type | slice | range)


def _check(found, expected):
    if isinstance(expected, Exception):
        builtin = next(kind for kind in type(expected).__mro__ if kind.__module__ == "builtins")
        assert isinstance(found, builtin), f"{found!r} is no {builtin.__name__}"
    elif isinstance(found, Exception):
        raise found
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            _check(*pair)
    elif isinstance(expected, np.ndarray | np.generic | Number):
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        digits = 1e-9 if expected.real.itemsize == 8 else 1e-5
        scale = np.abs(expected[np.isfinite(expected)] * 1.0).max(initial=0)
        np.testing.assert_allclose(found, expected, digits, digits * 1e-3 * max(scale, 1))
    else:
        assert found == expected


def compare_all():
    """For each numeric docstring, its first difference or None."""
    results = {}
    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),  # Some examples write files.
    ):
        warnings.simplefilter("error", ft.FallbackWarning)
        for name, function in functions().items():
            sources = examples_of(function)
            expected = list(outcomes(sources, np))
            values = [x if isinstance(x, Exception) else [x[0], *x[2:]] for x in expected]
            if not sources or not _is_numeric(values):
                continue
            results[name] = None
            for source, *pair in zip(sources, outcomes(sources, ft), expected, strict=True):
                try:
                    _check(*pair)
                except Exception as error:
                    results[name] = f"{source.strip()}: {' '.join(repr(error).split()):.200}"
                    break
    return results


if __name__ == "__main__":
    results = compare_all()
    for name, difference in results.items():
        if difference:
            print(f"{name}: {difference}")
    print(f"{sum(x is None for x in results.values())} of {len(results)} agree", file=sys.stderr)
