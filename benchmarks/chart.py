"""Draws `docs/performance.svg` from the table of whole programs in `docs/performance.md`."""

import re
from html import escape
from math import log2
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (.+?) \|.*?\| ([\d.]+)x NumPy, (?:over )?([\d.]+)x Dask \|", re.MULTILINE)

LEFT, PER_DOUBLING, PER_ROW, TOP = 290, 50, 26, 58
LOWEST, HIGHEST = -6, 3  # Powers of two.
OURS, DASK, INK = "#2f7fc4", "#d98b2b", "#333"


def _x(speed):
    return round(LEFT + PER_DOUBLING * (min(max(log2(speed), LOWEST), HIGHEST + 0.3) - LOWEST), 1)


def _text(x, y, words, anchor="middle", fill=INK):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def chart(page):
    rows = [
        (title, float(ours), float(ours) / float(lead)) for title, ours, lead in ROW.findall(page)
    ]
    rows.sort(key=lambda row: -row[1])
    width, bottom = _x(2**HIGHEST) + 60, TOP + PER_ROW * len(rows)
    parts = [
        f'<rect width="{width}" height="{bottom + 10}" fill="white"/>',
        _text(LEFT, 20, "Speed relative to local NumPy:", "start"),
        _text(LEFT + 215, 20, "fartensor", "start", OURS),
        _text(LEFT + 285, 20, "Dask", "start", DASK),
    ]
    for power in range(LOWEST, HIGHEST + 1):
        x, label = _x(2**power), f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        stroke = "#ddd" if power else INK
        parts += [
            f'<path d="M{x} {TOP - 8}V{bottom}" stroke="{stroke}"/>',
            _text(x, TOP - 14, label),
        ]
    for at, (title, ours, dask) in enumerate(rows):
        y, (start, end) = TOP + PER_ROW * at, sorted((_x(1), _x(ours)))
        parts += [
            _text(LEFT - 14, y + 14, title, "end"),
            f'<path d="M{start} {y + 10}H{end}" stroke="{OURS}" stroke-width="14"/>',
            _text(end + 5, y + 14, f"{ours:.2f}", "start", OURS),
            f'<circle cx="{_x(dask)}" cy="{y + 10}" r="4.5" fill="{DASK}" stroke="white"/>',
        ]
    head = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}" width="{width}"'
    return "\n".join([f'<svg {head} font-family="sans-serif" font-size="13">', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(chart((DOCS / "performance.md").read_text()))
