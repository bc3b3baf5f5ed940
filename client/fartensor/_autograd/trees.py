"""Nested lists, tuples and dicts. Anything else is a leaf, but None, which holds nothing."""

import copy
from collections.abc import Callable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same containers, with `function` of each leaf."""
    if isinstance(tree, dict):
        mapped = copy.copy(tree)  # A defaultdict, for one, cannot be made from its items alone.
        for key, branch in tree.items():
            mapped[key] = map_leaves(function, branch)
        return mapped
    if isinstance(tree, list | tuple):
        make = getattr(tree, "_make", type(tree))
        return make([map_leaves(function, branch) for branch in tree])
    return None if tree is None else function(tree)


def leaves_of(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found
