"""A profile as text and as HTML."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from fartensor._display.markup import card, counted, element, listed, text_table
from fartensor_protos.sizes import format_size

_HTML_ROWS = 15
_NAMED_OPS = 5


class Measurements:
    """What a profile holds once its block has ended."""

    class Kernel(NamedTuple):
        """One op, or several that were fused, as called from the same lines."""

        ops: tuple[str, ...]
        lines: tuple[str, ...]
        """For each op, `file:line`."""
        calls: int
        seconds: float

    class Wait(NamedTuple):
        """A line that waited for the server, or that sent it data."""

        line: str
        reason: str
        calls: int
        seconds: float
        nbytes: int

    class Fallback(NamedTuple):
        """A line that called a function which fartensor lacks, so that NumPy ran it here."""

        line: str
        function: str
        calls: int
        nbytes: int

    def __init__(self) -> None:
        self.kernels: list[Measurements.Kernel] = []
        """The server's time, the longest first."""
        self.waits: list[Measurements.Wait] = []
        """The longest first."""
        self.fallbacks: list[Measurements.Fallback] = []
        """Those that moved the most data first. Their transfers are among the waits too."""
        self.seconds = 0.0
        """From the start of the block until the server had finished its work."""
        self.round_trips = self.bytes_sent = self.bytes_received = 0


class _Part(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: list[list[str]]


def as_text(profile: Measurements, most: int | None) -> str:
    lines = ["Profile: " + ", ".join(_facts(profile))]
    for title, columns, rows in _parts(profile):
        shown = rows[:most]
        lines += ["", title, *[f"  {line}" for line in text_table(columns, shown)]]
        if len(rows) > len(shown):
            lines.append(f"  and {len(rows) - len(shown):,} more")
    return "\n".join(lines)


def as_html(profile: Measurements) -> str:
    body = []
    for title, columns, rows in _parts(profile):
        shown = rows[:_HTML_ROWS]
        body.append(element("div", element("b", title)))
        body += listed(columns, shown, len(rows) - len(shown))
    return card("Profile", _facts(profile), *body)


def _facts(profile: Measurements) -> list[str]:
    if not profile.seconds:
        return ["its block has not ended"]
    return [
        f"{_time(profile.seconds)} in all",
        f"{_time(sum(kernel.seconds for kernel in profile.kernels))} in kernels",
        counted(profile.round_trips, "round trip"),
        f"{format_size(profile.bytes_sent)} sent",
        f"{format_size(profile.bytes_received)} received",
    ]


def _parts(profile: Measurements) -> list[_Part]:
    kernels = [
        [_time(x.seconds), f"{x.calls:,}", _places(x.lines), _ops(x.ops)] for x in profile.kernels
    ]
    waits = [
        [_time(x.seconds), f"{x.calls:,}", _places([x.line]), x.reason, format_size(x.nbytes)]
        for x in profile.waits
    ]
    fallbacks = [
        [format_size(x.nbytes), f"{x.calls:,}", _places([x.line]), x.function]
        for x in profile.fallbacks
    ]
    parts = [
        _Part("Waits and transfers", [">Waited", ">Calls", "Line", "For", ">Data"], waits),
        _Part("On the client, in NumPy", [">Moved", ">Calls", "Line", "Function"], fallbacks),
        _Part("On the server", [">Time", ">Calls", "Line", "Op"], kernels),
    ]
    return [part for part in parts if part.rows]


def _ops(ops: Sequence[str]) -> str:
    if len(ops) == 1:
        return ops[0]
    names = list(dict.fromkeys(ops))
    names[_NAMED_OPS - 1 : -1] = ["..."] if len(names) > _NAMED_OPS else []
    return f"{len(ops)} fused: {', '.join(names)}"


def _places(lines: Sequence[str]) -> str:
    """Each file once, with the span of its lines."""
    places = [line.rpartition(":") for line in lines if line]
    spans = []
    for file, group in groupby(sorted(places), lambda place: place[0]):
        numbers = [int(number) for _, _, number in group]
        first, last = min(numbers), max(numbers)
        spans.append(f"{os.path.basename(file)}:{first}" + (f"-{last}" if last > first else ""))
    return ", ".join(spans)


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.2f} ms"
