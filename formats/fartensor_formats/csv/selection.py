"""The text of the `columns` option, to positions from 0 and back."""

import re
from collections import Counter
from itertools import groupby

from fartensor_protos.errors import FormatError, quote

_SPAN = re.compile("([0-9]{1,9})(?:-([0-9]{1,9}))?")


def uses_names(columns: str) -> bool:
    return not all(_SPAN.fullmatch(item.strip()) for item in columns.split(","))


def select(columns: str, names: list[str], width: int) -> list[int]:
    """In the order given. Digits are always a position, even under a header of numbers."""
    places: dict[str, list[int]] = {}
    for position, name in enumerate(names[:width]):
        places.setdefault(name.casefold(), []).append(position)
    kept: list[int] = []
    for item in map(str.strip, columns.split(",")):
        if span := _SPAN.fullmatch(item):
            first, last = int(span[1]), int(span[2] or span[1])
            if not 1 <= first <= last <= width:
                raise FormatError(f"columns has {item}, but the columns are 1 to {width}")
            kept += range(first - 1, last)
        else:
            kept.append(_position(item, places.get(item.casefold(), []), names))
        if len(kept) > width:
            break
    if twice := [position for position, count in Counter(kept).items() if count > 1]:
        raise FormatError(f"columns has column {twice[0] + 1} twice")
    return kept


def _position(name: str, alike: list[int], names: list[str]) -> int:
    """Case counts only where it tells names apart."""
    found = [i for i in alike if names[i] == name] or alike
    if not found:
        raise FormatError(f"columns has {quote(name)}, but the header is {quote(names)}")
    if len(found) > 1:
        raise FormatError(
            f"columns has {quote(name)}, which names columns {found[0] + 1} and {found[1] + 1}; "
            "give its position instead"
        )
    return found[0]


def written(kept: list[int]) -> str:
    """What `select` reads as `kept`."""
    runs = (list(run) for _, run in groupby(enumerate(kept), lambda pair: pair[1] - pair[0]))
    spans = ((run[0][1] + 1, run[-1][1] + 1) for run in runs)
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans)
