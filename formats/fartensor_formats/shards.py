"""A checkpoint in several safetensors files, whose index says which file has which tensor."""

import os
from pathlib import Path, PureWindowsPath
from typing import Any

from fartensor_protos.errors import FormatError, quote


def index_in(document: Any) -> dict[str, str] | None:
    """Each tensor's file, if this JSON document is such an index."""
    if not (isinstance(document, dict) and "weight_map" in document):
        return None
    files = document["weight_map"]
    if not (isinstance(files, dict) and all(isinstance(x, str) for x in files.values())):
        raise FormatError("its weight_map does not give a file's name for each tensor")
    return files


def locate(index: Path, shard: str) -> Path:
    """A shard's file. An index comes from anyone, so it reaches nothing outside its folder.

    In Hugging Face's cache, the index and its shards are all links into one other folder. So a link
    may also lead to the folder that the index itself is a link into.
    """
    named = PureWindowsPath(shard)  # It knows both separators.
    if shard.isprintable() and not named.anchor and ".." not in named.parts:
        path = Path(os.path.realpath(index.parent / shard))
        if path.is_relative_to(index.parent.resolve()) or path.parent == index.resolve().parent:
            if not os.path.isfile(path):
                raise FormatError(f"its shard {quote(shard)} is not in its folder")
            return path
    raise FormatError(f"its shard {quote(shard)} lies outside its folder, and is not read")
