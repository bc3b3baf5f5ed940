"""The formats of a tensor's data, and their media types."""

from contextlib import suppress
from typing import Literal, TypeAlias

import mimeparse

Format: TypeAlias = Literal["json", "npy", "csv", "raw", "safetensors"]
BodyFormat: TypeAlias = Literal[Format, "npz"]

TYPE_OF_FORMAT: dict[Format, str] = {
    "json": "application/json",
    "npy": "application/x-npy",
    "csv": "text/csv",
    "raw": "application/octet-stream",
    "safetensors": "application/x-safetensors",
}

FORMAT_OF_TYPE: dict[str, Format] = {
    **{media: name for name, media in TYPE_OF_FORMAT.items() if name != "raw"},
    **dict.fromkeys(("application/npy", "application/x-numpy"), "npy"),
    **dict.fromkeys(("application/csv", "text/tab-separated-values"), "csv"),
    "application/safetensors": "safetensors",
}
"""The types that settle a body's format. Any other leaves that to its content."""

# A wildcard gets the first that it matches.
_OFFERED = {media: name for name, media in TYPE_OF_FORMAT.items()} | FORMAT_OF_TYPE
del _OFFERED["text/tab-separated-values"]
_MAX_ACCEPT = 4096  # The parser's time grows with the square of this.


def preferred(accept: str) -> Format | None:
    """The format that an Accept header likes best, if it takes any. Of equals, the first named."""
    accept, ranges = accept[:_MAX_ACCEPT].strip().lower() or "*/*", []
    for entry in accept.split(","):
        with suppress(mimeparse.MimeTypeParseException):
            ranges.append(mimeparse.parse_media_range(entry))
    offered = sorted(_OFFERED, key=accept.find)
    best = max(offered, key=lambda media: mimeparse.quality_and_fitness_parsed(media, ranges))
    return _OFFERED[best] if mimeparse.quality_parsed(best, ranges) else None
