"""Tuples, lists and dicts of tensors, as the text that the server keeps with a function or job."""

import json
from collections import namedtuple
from collections.abc import Sequence
from typing import Any

from fartensor_protos.errors import ArgumentError, quote


def flattened(tree: Any, name: str) -> tuple[dict[str, Any], str]:
    """The leaves, under `name` and their keys with dots between; and how they nest."""
    leaves: dict[str, Any] = {}
    return leaves, json.dumps(_outline(tree, name, leaves))


def rebuilt(structure: str, leaves: Sequence[Any]) -> Any:
    return _built(json.loads(structure), leaves)


def _outline(branch: Any, path: str, leaves: dict[str, Any]) -> object:
    if isinstance(branch, dict):
        if odd := [key for key in branch if not isinstance(key, str)]:
            raise ArgumentError(f"the keys of a dict must be strings, not {quote(odd[0])}")
        # Numbered in order of key, so that a step may return its dict in any order.
        parts = {key: _outline(branch[key], f"{path}.{key}", leaves) for key in sorted(branch)}
        return {"dict": {key: parts[key] for key in branch}}
    if isinstance(branch, list | tuple):
        kind = "list" if isinstance(branch, list) else "tuple"
        items = [_outline(x, f"{path}.{at}", leaves) for at, x in enumerate(branch)]
        if fields := getattr(branch, "_fields", None):
            return {kind: items, "name": type(branch).__name__, "fields": fields}
        return {kind: items}
    if branch is None:
        return None
    if path in leaves:
        raise ArgumentError(f"two of the tensors would be named {quote(path)}")
    leaves[path] = branch
    return len(leaves) - 1


def _built(outline: Any, leaves: Sequence[Any]) -> Any:
    match outline:
        case int(at):
            return leaves[at]
        case {"dict": branches}:
            return {key: _built(x, leaves) for key, x in branches.items()}
        case {"list": branches}:
            return [_built(x, leaves) for x in branches]
        case {"tuple": branches, "name": name, "fields": fields}:
            named: Any = namedtuple(name, fields, rename=True)  # type: ignore[misc]
            return named(*[_built(x, leaves) for x in branches])
        case {"tuple": branches}:
            return tuple([_built(x, leaves) for x in branches])
    return None
