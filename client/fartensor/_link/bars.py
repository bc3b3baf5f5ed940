"""Draws a progress bar where somebody is watching: in a notebook, or on a terminal."""

import sys
from contextlib import suppress
from html import escape
from typing import Any, Protocol

from tqdm import tqdm

_TIME_ONLY = "{desc}: {elapsed}"
_FIGURES = "{desc}: {percentage:.0f}% {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]"


class Bar(Protocol):
    def show(self, label: str, done: int, total: int, seconds: float) -> None:
        """With a `total` of 0, the end is not known."""

    def close(self) -> None:
        """Leave no trace."""


def suited_to_output(unit: str = "B") -> Bar | None:
    units = {"unit": unit, "unit_scale": True, "unit_divisor": 1024 if unit == "B" else 1000}
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookBar(ipython.display.DisplayHandle(), units)
    with suppress(AttributeError, ValueError):  # It may be None, or closed.
        if sys.stderr.isatty():
            return _TerminalBar(units)
    return None


class _TerminalBar:
    def __init__(self, units: dict[str, Any]) -> None:
        self._units = units
        # tqdm finds it a line below any bars of the user's own, and clears that afterwards.
        self._line = tqdm(leave=False, bar_format="{desc}", dynamic_ncols=True)

    def show(self, label: str, done: int, total: int, seconds: float) -> None:
        width, form = self._line.format_dict["ncols"], None if total else _TIME_ONLY
        self._line.set_description_str(
            tqdm.format_meter(done, total, seconds, width, label, bar_format=form, **self._units)
        )

    def close(self) -> None:
        self._line.close()


class _NotebookBar:
    """An output that is updated in place. tqdm's own needs ipywidgets."""

    def __init__(self, output: Any, units: dict[str, Any]) -> None:
        self._output, self._send, self._units = output, output.display, units

    def show(self, label: str, done: int, total: int, seconds: float) -> None:
        form = _FIGURES if total else _TIME_ONLY
        text = tqdm.format_meter(done, total, seconds, None, label, bar_format=form, **self._units)
        extent = f' value="{done}" max="{total}"' if total else ""
        html = f'<div><progress style="margin-right:8px"{extent}></progress>{escape(text)}</div>'
        self._send({"text/plain": text, "text/html": html}, raw=True)
        self._send = self._output.update

    def close(self) -> None:
        self._output.update({"text/plain": "", "text/html": ""}, raw=True)
