"""Rewrites the table of coverage in `numpy.md`, from the installed NumPy. `make docs` runs it."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

import fartensor as ft

PAGE = Path(__file__).with_name("numpy.md")
SPACES = {
    "numpy": (np, ft),
    "numpy.linalg": (np.linalg, ft.linalg),
    "numpy.fft": (np.fft, ft.fft),
    "numpy.lib.stride_tricks": (np.lib.stride_tricks, ft.lib.stride_tricks),
    "numpy.random": (np.random, ft.random),
}
KINDS = ("For tensors", "On the client", "NumPy's own", "Missing")
_GENERATED = re.compile(r"(?<=<!-- coverage -->\n).*(?=<!-- end -->)", re.DOTALL)


def _kind(ours: Any, theirs: Any) -> str:
    if ours is None or ours is theirs:
        return KINDS[3 if ours is None else 2]
    return KINDS[inspect.unwrap(ours).__module__.endswith(".on_host")]


def table() -> str:
    rows = [f"| Module | NumPy's functions | {' | '.join(KINDS)} |", "|---" * 6 + "|"]
    named: dict[str, list[str]] = {kind: [] for kind in KINDS}
    for title, (numpys, ours) in SPACES.items():
        members = {
            name: vars(numpys).get(name) for name in vars(numpys).get("__all__", dir(numpys))
        }
        kinds = {
            name: _kind(getattr(ours, name) if name in ours.__all__ else None, x)
            for name, x in sorted(members.items())
            if callable(x) and not isinstance(x, type) and name[0] != "_" and name != "test"
        }
        counts = [str(list(kinds.values()).count(kind)) for kind in KINDS]
        rows.append(f"| `{title}` | {len(kinds)} | {' | '.join(counts)} |")
        for name, kind in kinds.items():
            named[kind].append(f"`{name}`")
    lists = [f"- **{kind}:** {', '.join(named[kind])}." for kind in KINDS[1:] if named[kind]]
    wrapped = [textwrap.fill(line, 100, subsequent_indent="  ") for line in lists]
    return "\n".join([*rows, "", *wrapped, ""])


def page() -> str:
    return _GENERATED.sub(lambda _: table(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
