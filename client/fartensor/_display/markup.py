"""The pieces that displays share.

HTML is built as trees, so all text is escaped. Styles are inline, and take their colours from the
page's text or are translucent, which suits any theme.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias
from xml.etree.ElementTree import Element, tostring

Content: TypeAlias = Element | str

ACCENT = "#3b8bd0"
_RULE = "1px solid rgba(128,128,128,.35)"
_CELL = "padding:2px 16px 2px 0;white-space:nowrap;border:0"


def element(tag: str, *content: Content, **attributes: str) -> Element:
    node = Element(tag, attributes)
    for item in content:
        if not isinstance(item, str):
            node.append(item)
        elif len(node):
            node[-1].tail = (node[-1].tail or "") + item
        else:
            node.text = (node.text or "") + item
    return node


def card(title: str, facts: Iterable[object], *body: Element) -> str:
    """A whole display: a heading with a line of facts, over a body."""
    heading = element("div", element("b", title), " ", muted(" · ".join(map(str, facts))))
    style = (
        "display:inline-flex;flex-direction:column;gap:8px;max-width:100%;box-sizing:border-box;"
        f"padding:8px 12px;border:{_RULE};border-radius:6px;font-size:13px;line-height:1.4"
    )
    root = element("div", heading, *body, style=style)
    root.set("class", "tex2jax_ignore mathjax_ignore")  # Dollar signs here are not mathematics.
    return tostring(root, encoding="unicode", method="html")


def muted(text: str) -> Element:
    return element("span", text, style="opacity:.7")


def code(text: str, *, wrap: bool = False) -> Element:
    style = (
        "margin:0;padding:0;background:none;color:inherit;max-height:20em;overflow:auto;"
        "font-family:var(--jp-code-font-family,monospace);font-size:12px;"
        f"line-height:1.3;white-space:{'pre-wrap' if wrap else 'pre'}"
    )
    return element("pre", text, style=style)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> Element:
    """A column whose name starts with `>` is aligned to the right."""
    sides = ["right" if name.startswith(">") else "left" for name in columns]

    def row(tag: str, cells: Iterable[object], style: str = "") -> Element:
        made = [
            element(tag, str(cell), style=f"{_CELL};text-align:{side};{style}")
            for cell, side in zip(cells, sides, strict=False)
        ]
        return element("tr", *made, style="background:none")

    names = [name.removeprefix(">") for name in columns]
    head = element("thead", row("th", names, f"font-weight:600;border-bottom:{_RULE}"))
    body = element("tbody", *[row("td", cells) for cells in rows])
    style = "margin:0;border-collapse:collapse;font-size:inherit;color:inherit;table-layout:auto"
    whole = element("table", *([head] if any(names) else []), body, style=style)
    return element("div", whole, style="overflow-x:auto")


def listed(
    columns: Sequence[str], rows: Sequence[Sequence[object]], left_out: int
) -> list[Element]:
    more = [muted(f"and {left_out:,} more")] if left_out else []
    return [table(columns, rows), *more] if rows else []


def text_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """The lines of a `table` in plain text, with two spaces between the columns."""
    lines = [[name.removeprefix(">") for name in columns], *[list(map(str, row)) for row in rows]]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    specs = [
        f">{n}" if x.startswith(">") else f"<{n}" for x, n in zip(columns, widths, strict=True)
    ]
    return ["  ".join(map(format, line, specs)).rstrip() for line in lines]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value + 0.0:.5g}"
