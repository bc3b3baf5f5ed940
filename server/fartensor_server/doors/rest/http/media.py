"""The formats of a tensor's data, and their media types."""

from contextlib import suppress
from typing import Literal, TypeAlias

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

_ACCEPTED: dict[str, Format] = {
    **{media: name for media, name in FORMAT_OF_TYPE.items() if "tab" not in media},
    TYPE_OF_FORMAT["raw"]: "raw",
    "text/*": "csv",
    "application/*": "json",
    "*/*": "json",
}


def preferred(accept: str) -> Format | None:
    """The format that an Accept header likes best, if it takes any."""
    ranked = []
    for position, entry in enumerate((accept.strip() or "*/*").lower().split(",")):
        media, *parameters = (part.strip() for part in entry.split(";"))
        quality = 1.0
        with suppress(ValueError):
            quality = next((float(x[2:]) for x in parameters if x.startswith("q=")), quality)
        if media in _ACCEPTED and quality > 0:
            ranked.append((-quality, media.count("*"), position, _ACCEPTED[media]))
    return min(ranked)[-1] if ranked else None
