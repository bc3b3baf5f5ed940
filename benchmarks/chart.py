"""Draws `docs/performance.svg` from the table of NPBench's programs in `docs/performance.md`."""

import re
from html import escape
from math import log2
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
# A preset's cells are NumPy's time, our speed, and those of two rivals.
ROW = re.compile(r"^\| (\w+) " + r"\| [^|]+ \| ([\d.]+)x (?:\|[^|]*){2}" * 2 + r"\|$", re.MULTILINE)

LEFT, PER_DOUBLING, PER_ROW, TOP = 190, 64, 16, 58
LOWEST, HIGHEST = -4, 3  # Powers of two.
MEDIUM, SMALL, INK = "#2f7fc4", "#d98b2b", "#333"


def _x(speed):
    return round(LEFT + PER_DOUBLING * (min(max(log2(speed), LOWEST), HIGHEST) - LOWEST), 1)


def _text(x, y, words, anchor="middle", fill=INK):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{fill}">{escape(words)}</text>'


def chart(page):
    section = page.partition("\n## NPBench\n")[2].partition("\n## ")[0]
    rows = [(name, float(small), float(medium)) for name, small, medium in ROW.findall(section)]
    rows.sort(key=lambda row: -row[2])
    width, bottom = _x(2**HIGHEST) + 30, TOP + PER_ROW * len(rows)
    parts = [
        f'<rect width="{width}" height="{bottom + 10}" fill="white"/>',
        _text(LEFT, 20, "Speed relative to local NumPy:", "start"),
        _text(LEFT + 205, 20, "bars are preset M", "start", MEDIUM),
        _text(LEFT + 330, 20, "dots are preset S", "start", SMALL),
    ]
    for power in range(LOWEST, HIGHEST + 1):
        x, label = _x(2**power), f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        stroke = "#ddd" if power else INK
        parts += [
            f'<path d="M{x} {TOP - 8}V{bottom}" stroke="{stroke}"/>',
            _text(x, TOP - 14, label),
        ]
    for at, (name, small, medium) in enumerate(rows):
        y = TOP + PER_ROW * at + PER_ROW // 2
        parts += [
            _text(LEFT - 14, y + 4, name, "end"),
            f'<path d="M{_x(1)} {y}H{_x(medium)}" stroke="{MEDIUM}" stroke-width="10"/>',
            f'<circle cx="{_x(small)}" cy="{y}" r="4" fill="{SMALL}" stroke="white"/>',
        ]
    head = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}" width="{width}"'
    return "\n".join([f'<svg {head} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(chart((DOCS / "performance.md").read_text()))
