"""Byte counts as people write them."""

import re
from decimal import Decimal

from fartensor_protos.errors import ArgumentError

_PREFIXES = "KMGTPE"
_SIZE = re.compile(rf"(\d{{1,80}}(?:\.\d+)?)\s*(?:([{_PREFIXES}])(i?))?B?", re.IGNORECASE)


def parse_size(text: str) -> int:
    """Read `8GiB` or `8Gi` (powers of 1024), `8GB` or `8G` (powers of 1000), or plain bytes."""
    match = _SIZE.fullmatch(text.strip())
    if match is None:
        raise ArgumentError(f"{text[:80]!r} is not a size; write it like 8GiB or 500MB")
    number, prefix, binary = match.groups()
    power = _PREFIXES.index(prefix.upper()) + 1 if prefix else 0
    size = Decimal(number) * (1024 if binary else 1000) ** power
    if size >= 1 << 63:
        raise ArgumentError(f"{text[:80]!r} is too large; a size must be less than 8EiB")
    return int(size)


def format_size(nbytes: int) -> str:
    """Write a byte count to about three digits, in binary units."""
    power = min((nbytes.bit_length() - 1) // 10, len(_PREFIXES))
    if power < 1:
        return f"{nbytes} B"
    return f"{nbytes / 1024**power:.4g} {_PREFIXES[power - 1]}iB"
