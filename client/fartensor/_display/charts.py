"""A histogram and a heat map, each as HTML that needs no script and no other file."""

import struct
import zlib
from base64 import b64encode
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from fartensor._display.markup import ACCENT, element, muted, number
from fartensor._display.summary import Histogram

_WIDTH, _HEIGHT = 192, 96

# Lightness rises throughout, so the order survives colour blindness, and neither end is a page's
# black or white.
_RAMP = np.array([(52, 40, 120), (40, 110, 160), (40, 165, 140), (130, 205, 85), (250, 225, 60)])
_NOT_FINITE = (235, 50, 80)


def histogram(binned: Histogram, least: float, most: float) -> Element:
    tallest, bars = max(binned.counts), []
    for count, (start, end) in zip(binned.counts, pairwise(binned.edges), strict=True):
        height = max(round(_HEIGHT * count / tallest), 2) if count else 0  # An outlier must show.
        style = f"flex:1;height:{height}px;background:{ACCENT}"
        title = f"{count:,} in [{number(start)}, {number(end)})"
        bars.append(element("div", style=style, title=title))
    style = f"display:flex;align-items:flex-end;gap:1px;width:{_WIDTH}px;height:{_HEIGHT}px"
    return element("div", element("div", *bars, style=style), _axis(least, most))


def heat_map(cells: NDArray[np.float64], aspect: float) -> Element:
    """`aspect` is the width of the matrix over its height. Cells that are not finite are red."""
    finite = np.isfinite(cells)
    known = cells[finite] if finite.any() else np.zeros(1)
    least, most = float(known.min()), float(known.max())
    with np.errstate(all="ignore"):
        levels = np.nan_to_num((cells / 2 - least / 2) / (most / 2 - least / 2))
    stops = np.linspace(0, 1, len(_RAMP))
    pixels = np.stack([np.interp(levels, stops, channel) for channel in _RAMP.T], axis=-1)
    pixels[~finite] = _NOT_FINITE

    width = min(max(round(_HEIGHT * aspect), _HEIGHT // 2), 2 * _WIDTH)
    image = element(
        "img",
        src=f"data:image/png;base64,{b64encode(_png(pixels.astype(np.uint8))).decode()}",
        alt="Heat map",
        style=f"display:block;margin:0;width:{width}px;height:{_HEIGHT}px;image-rendering:pixelated",
    )
    if not finite.any():
        return image
    ramp = ",".join(f"rgb({red},{green},{blue})" for red, green, blue in _RAMP)
    key = element("div", style=f"width:6px;background:linear-gradient(to top,{ramp})")
    ends = element(
        "div",
        muted(number(most)),
        muted(number(least)),
        style="display:flex;flex-direction:column;justify-content:space-between;font-size:11px",
    )
    return element("div", image, key, ends, style="display:flex;gap:5px")


def _axis(least: float, most: float) -> Element:
    style = (
        "display:flex;justify-content:space-between;gap:8px;font-size:11px;"
        "border-top:1px solid rgba(128,128,128,.6)"
    )
    return element("div", muted(number(least)), muted(number(most)), style=style)


def _png(pixels: NDArray[np.uint8]) -> bytes:
    """Rows of RGB as a PNG file. That is too little to make every client install Pillow for."""

    def chunk(name: bytes, data: bytes) -> bytes:
        checksum = zlib.crc32(name + data)
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", checksum)

    height, width, _ = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # Eight bits of RGB.
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)  # Each starts with its filter: none.
    parts = chunk(b"IHDR", header), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)
