"""Protobuf messages as plain data."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message


def plain(value: Any) -> Any:
    """For JSON, with every field. Protobuf's own JSON would make strings of 64-bit counts."""
    if isinstance(value, Message):
        return {
            field.name: None
            if field.has_presence and not value.HasField(field.name)
            else plain(getattr(value, field.name))
            for field in value.DESCRIPTOR.fields
        }
    if isinstance(value, Mapping):
        return dict(value)
    return value if isinstance(value, str | int | float) else list(map(plain, value))
