"""Protobuf messages as plain data."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message

from fartensor_protos.v1 import service_pb2 as pb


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


def job_summary(job: pb.Job) -> dict[str, object]:
    """As the HTTP door and the command line show it."""
    error = ": ".join(filter(None, (job.error.kind, job.error.op, job.error.message)))
    fields = {name: getattr(job, name) for name in ("name", "status", "done", "repeat")}
    return fields | {
        "progress": job.done / job.repeat if job.repeat else 1.0,
        "error": error or None,
    }
