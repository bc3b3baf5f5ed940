"""From a body, as people really send it, to a tensor."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from io import BytesIO
from urllib.parse import quote as percent_encoded

from fartensor import Device, Tensor
from fartensor_formats import csv, json, npy, npz, safetensors, shards
from fartensor_formats.conversion import converted
from fartensor_formats.detect import opening_text
from fartensor_formats.payload import Payload
from fartensor_formats.reader import Reader, checked_spec, parse_shape
from fartensor_protos import dtypes, limits
from fartensor_protos.dtypes import BOOL, DTYPES, DType
from fartensor_protos.errors import ArgumentError, Error, FormatError, ShapeError, about, quote
from fartensor_protos.spec import Shape, Spec
from fartensor_server.doors.rest.http.body import Body, read_whole
from fartensor_server.doors.rest.http.media import BodyFormat
from fartensor_server.doors.rest.jobs.job import Job
from fartensor_server.doors.rest.models import UploadQuery
from fartensor_server.doors.rest.sniffing import format_of, may_have_lost_line_ends, stated_format

_CSV_OPTIONS = [field.name for field in fields(csv.Options) if field.name != "dtype"]
_APPLIES_TO = {
    **dict.fromkeys(_CSV_OPTIONS, ("csv",)),
    **dict.fromkeys(("encoding", "missing"), ("csv", "json")),
    "key": ("npz", "safetensors"),
}
_LOST_LINE_ENDS = "curl's -d removes line ends, so send a file of several lines by -T FILE"
_JOINED_COLUMN = re.compile(rb"-?[0-9]{21,}")


def receive(body: Body, query: UploadQuery, job: Job) -> tuple[Tensor, dict[str, object]]:
    """Read the whole body. Gives a new tensor of the job, and what else the reply should say."""
    device = job.device(query.device)
    dtype = None if query.dtype is None else DTYPES[query.dtype]
    with about("?shape"):
        shape = None if query.shape is None else parse_shape(query.shape)
        checked_spec(shape or (), BOOL if dtype is None else dtype)
    stated = query.format or stated_format(body)
    text = stated in ("json", "csv")
    limit = max(limits.MAX_TEXT_BYTES, 0 if text else device.memory_limit + limits.MIB)
    needed = None if dtype is None or shape is None else Spec(shape, dtype).nbytes
    with about("the body"):
        # Any bytes at all may begin raw data, so there only a wrong length suggests gzip.
        raw = stated == "raw" or (needed is not None and needed == body.length and not text)
        reader = body.open(limit, may_look_compressed=raw)
        kind = query.format or format_of(body, reader, query, _fits(reader, dtype, needed))
        if kind == "json":
            return _upload_json(body, read_whole(reader), query, shape, job), {}
        _check_options(query, kind)
        if kind == "csv":
            table = _read_csv(body, read_whole(reader), query, job, device)
            return job.upload(_shaped(table.payload, shape), device), table.report()
        with _binary(kind, reader, query.key, dtype, shape) as (payload, transposed):
            payload = _typed(payload, dtype, transposed)
            shaped = _shaped(payload, shape)
            if transposed:
                tensor = job.upload(payload, device).T
                tensor = tensor if shape is None else tensor.reshape(shape)
            else:
                tensor = job.upload(shaped, device)
        if reader.peek(1):  # Reading to the end is also what checks gzip's checksum.
            raise FormatError("it has stray bytes after the data")
        return tensor, {}


def _check_options(query: UploadQuery, kind: BodyFormat) -> None:
    for name, kinds in _APPLIES_TO.items():
        if getattr(query, name) is not None and kind not in kinds:
            raise ArgumentError(f"it is {kind}, and ?{name}= is only for {' and '.join(kinds)}")


def _fits(reader: Reader, dtype: DType | None, length: int | None) -> bool | None:
    """Whether raw data could be this long. Of a body of unknown length, only the start is seen."""
    if length is None:
        is_ragged = dtype is not None and (reader.left or 0) % dtype.itemsize
        return False if is_ragged else None
    if reader.left is not None:
        return reader.left == length
    seen = len(reader.peek(limits.CHUNK_BYTES))
    return seen == min(length, limits.CHUNK_BYTES) and not (
        seen == limits.CHUNK_BYTES and opening_text(reader)
    )


def _text_options(body: Body, query: UploadQuery) -> csv.Options:
    given = {name: getattr(query, name) for name in ("dtype", *_CSV_OPTIONS)}
    given["encoding"] = query.encoding or body.charset
    return csv.Options(**given)


def _as_parameter(option: str, value: str) -> str:
    return f"?{option}={percent_encoded(value, ',')}"


def _upload_json(
    body: Body, text: bytes, query: UploadQuery, shape: Shape | None, job: Job
) -> Tensor:
    options = _text_options(body, query)
    if _JOINED_COLUMN.fullmatch(text) and may_have_lost_line_ends(body, text):
        raise FormatError(f"it is one integer, too long for any integer dtype; {_LOST_LINE_ENDS}")
    with job.turnstile.parsing(text):
        try:
            document = json.parse(text, options.encoding)
        except FormatError as error:
            if text.lstrip(b"-")[:1].isdigit() and may_have_lost_line_ends(body, text):
                raise FormatError(f"{error}; {_LOST_LINE_ENDS}") from None
            raise
        if (index := shards.index_in(document)) is not None:
            shard = index.get(query.key or "")
            raise FormatError(
                "it is the index of a sharded checkpoint, and has no values; send "
                f"{quote(shard) if shard else 'the shard that has the tensor'}, with ?key="
            )
        _check_options(query, "json")
        stated = document.get("device") if isinstance(document, dict) else None
        device = job.device(query.device or stated)
        array = json.read(document, options.dtype, device.dtypes, options.markers, _as_parameter)
    return job.upload(_shaped(Payload.of(array), shape), device)


def _read_csv(body: Body, text: bytes, query: UploadQuery, job: Job, device: Device) -> csv.Table:
    options, reader = _text_options(body, query), Reader(BytesIO(text), len(text))
    is_suspect = query.shape is None and may_have_lost_line_ends(body, text)
    try:
        with job.turnstile.parsing(text):
            table = csv.read(reader, options, _as_parameter, job.room_on(device))
    except Error as error:
        if is_suspect:  # Any option that is advised would lead only to the refusal below.
            error.reason = f"{error.reason.partition('; if ')[0]}; {_LOST_LINE_ENDS}"
        raise
    if is_suspect:
        shape = _as_parameter("shape", ",".join(map(str, table.payload.spec.shape)))
        raise FormatError(f"it is one line; {_LOST_LINE_ENDS}; if it is as meant, use {shape}")
    return table


@contextmanager
def _binary(
    kind: BodyFormat, reader: Reader, key: str | None, dtype: DType | None, shape: Shape | None
) -> Iterator[tuple[Payload, bool]]:
    """The data, and whether it is the transpose of the array that is meant."""

    def choose(names: list[str]) -> list[str]:
        return [safetensors.chosen_name(names, key, "?key=")]

    if kind == "npz":  # Its directory is at its end, so it has to be in memory.
        archive = npz.Index(BytesIO(reader.read(len(read_whole(reader)), "the archive")))
        (name,) = choose(list(archive.members))
        with about(quote(name)), archive.open(archive.members[name]) as found:
            yield found
    elif kind == "safetensors":
        (payload,) = safetensors.read(reader, choose)[0].values()
        yield payload, False
    else:
        yield npy.read(reader, last=True) if kind == "npy" else (_raw(reader, dtype, shape), False)


def _typed(payload: Payload, dtype: DType | None, transposed: bool) -> Payload:
    if payload.spec.dtype == BOOL:  # A byte may hold more than a bool can.
        payload = converted(Payload(payload.spec._replace(dtype=DTYPES["uint8"]), payload[1]), BOOL)
    return payload if dtype is None else converted(payload, dtype, transposed)


def _raw(reader: Reader, dtype: DType | None, shape: Shape | None) -> Payload:
    if dtype is None:
        raise ArgumentError("raw bytes need ?dtype=, and ?shape= unless they are a vector")
    if shape is None:
        length = len(read_whole(reader)) if reader.left is None else reader.left
        if length % dtype.itemsize:
            raise FormatError(f"its {length} bytes are not a whole number of {dtype} values")
        shape = (length // dtype.itemsize,)
    spec = checked_spec(shape, dtype)
    reader.expect(spec.nbytes, f"?shape {shape} of {dtypes.name_of(dtype)}", last=True)
    return Payload(spec, reader.chunks(spec.nbytes))


def _shaped(payload: Payload, shape: Shape | None) -> Payload:
    spec = payload.spec if shape is None else checked_spec(shape, payload.spec.dtype)
    if spec.size != payload.spec.size:
        raise ShapeError(
            f"it has {payload.spec.size} values, but ?shape {spec.shape} needs {spec.size}"
        )
    return Payload(spec, payload.chunks)
