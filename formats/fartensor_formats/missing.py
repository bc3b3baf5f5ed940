"""What stands for a missing value, in CSV and in JSON."""

import re
from collections.abc import Sequence

from fartensor_formats.advice import Way, way
from fartensor_protos.errors import quote

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "#na", "<na>", "null", "none", "\\n"})
"""In lower case."""

_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.IGNORECASE)
# One such as `about 5` or `5%` is a value gone wrong, which it would be a loss to call missing.
_LIKELY_MARKER = re.compile(r"(?:[^,\d\ufffd]|(?<=/)0){1,20}")


class Markers:
    """The usual ones, and those that the user names."""

    def __init__(self, named: Sequence[str] | None = None) -> None:
        self.named = named or ()
        self.numbers = [float(x) for x in self.named if _NUMBER.fullmatch(x)]
        """These match by value, so that `-999` is `-999.0` too."""
        self.words = MISSING | {x.lower() for x in self.named if not _NUMBER.fullmatch(x)}
        """In lower case."""

    def ways_with(self, text: str) -> list[Way]:
        """The way to read `text` as missing too, if it could be a marker."""
        if not _LIKELY_MARKER.fullmatch(text):
            return []
        return [way(f"{quote(text)} is a missing value", missing=",".join([*self.named, text]))]
