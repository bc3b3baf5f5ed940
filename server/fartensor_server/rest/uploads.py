"""From a body, as people really send it, to a tensor."""

from dataclasses import fields
from io import BytesIO
from typing import NamedTuple
from urllib.parse import quote as percent_encoded

from fartensor_protos import dtypes, limits
from fartensor_protos.dtypes import BOOL, DTYPES, DType
from fartensor_protos.errors import ArgumentError, FormatError, ShapeError, about
from fartensor_protos.formats import csv, json, npy, safetensors
from fartensor_protos.formats.conversion import converted
from fartensor_protos.formats.detect import text_format
from fartensor_protos.formats.payload import Payload
from fartensor_protos.formats.reader import Reader, checked_spec, parse_shape
from fartensor_protos.spec import Shape, Spec
from fartensor_server.devices import Device
from fartensor_server.jobs.job import Job, Ref
from fartensor_server.rest.body import Body, read_text
from fartensor_server.rest.media import Format
from fartensor_server.rest.models import UploadQuery
from fartensor_server.rest.sniffing import check_line_ends, format_of, stated_format

_CSV_OPTIONS = [field.name for field in fields(csv.Options) if field.name != "dtype"]


class Upload(NamedTuple):
    tensor: Ref
    report: dict[str, object]
    """What the reply should say besides the tensor's description."""


def receive(body: Body, query: UploadQuery, job: Job) -> Upload:
    """Read the whole body into a new tensor of the job."""
    device = job.devices.named(query.device)
    dtype = None if query.dtype is None else DTYPES[query.dtype]
    with about("?shape"):
        shape = None if query.shape is None else parse_shape(query.shape)
        checked_spec(shape or (), BOOL if dtype is None else dtype)
    stated = query.format or stated_format(body)
    text = stated in ("json", "csv")
    limit = limits.MAX_TEXT_BYTES if text else max(device.limit + limits.MIB, limits.MAX_TEXT_BYTES)
    needed = None if dtype is None or shape is None else Spec(shape, dtype).nbytes
    with about("the body"):
        # Any bytes at all may begin raw data, so there only a wrong length suggests gzip.
        raw = stated == "raw" or (needed is not None and needed == body.length and not text)
        reader = body.open(limit, may_look_compressed=raw)
        fits = None if needed is None else _has_length(reader, needed)
        kind = query.format or format_of(body, reader, typed=dtype is not None, fits=fits)
        _check_options(query, kind)
        if kind in ("csv", "json"):
            content = read_text(reader)
            if shape is None:
                check_line_ends(body, content, kind)
            if kind == "json":
                return Upload(_upload_json(content, query, dtype, shape, job), {})
            with job.turnstile.parsing(content):
                table = _read_csv(content, query, dtype, job.room_on(device))
            return Upload(job.upload(_shaped(table.payload, shape), device), table.report())
        tensor = _upload_binary(kind, reader, query.key, dtype, shape, job, device)
        if reader.peek(1):  # Reading to the end is also what checks gzip's checksum.
            raise FormatError("it has stray bytes after the data")
        return Upload(tensor, {})


def _check_options(query: UploadQuery, kind: Format) -> None:
    for name, needed in (*[(option, "csv") for option in _CSV_OPTIONS], ("key", "safetensors")):
        if getattr(query, name) is not None and kind != needed:
            raise ArgumentError(f"it is {kind}, and ?{name}= is only for {needed}")


def _has_length(reader: Reader, length: int) -> bool:
    """Of a long body that does not state its length, only the start is looked at."""
    if reader.left is not None:
        return reader.left == length
    seen = len(reader.peek(limits.CHUNK_BYTES))
    return seen == min(length, limits.CHUNK_BYTES) and not (
        seen == limits.CHUNK_BYTES and text_format(reader)
    )


def _upload_json(
    text: bytes, query: UploadQuery, dtype: DType | None, shape: Shape | None, job: Job
) -> Ref:
    with job.turnstile.parsing(text):
        document = json.parse(text)
        stated = document.get("device") if isinstance(document, dict) else None
        device = job.devices.named(query.device or stated)
        array = json.read(document, dtype, device.dtypes)
    return job.upload(_shaped(Payload.of(array), shape), device)


def _read_csv(text: bytes, query: UploadQuery, dtype: DType | None, room: int) -> csv.Table:
    return csv.read(
        Reader(BytesIO(text), len(text)),
        csv.Options(dtype=dtype, **{name: getattr(query, name) for name in _CSV_OPTIONS}),
        lambda name, value: f"?{name}={percent_encoded(value, ',')}",
        room,
    )


def _upload_binary(
    kind: Format,
    reader: Reader,
    key: str | None,
    dtype: DType | None,
    shape: Shape | None,
    job: Job,
    device: Device,
) -> Ref:
    transposed = False
    if kind == "npy":
        payload, transposed = npy.read(reader, last=True)
    else:
        payload = _raw(reader, dtype, shape) if kind == "raw" else _one_of_many(reader, key)
    if payload.spec.dtype == BOOL:  # A byte may hold more than a bool can.
        payload = converted(Payload(payload.spec._replace(dtype=DTYPES["uint8"]), payload[1]), BOOL)
    payload = converted(payload, payload.spec.dtype if dtype is None else dtype, transposed)
    if not transposed:
        return job.upload(_shaped(payload, shape), device)
    _shaped(payload, shape)
    (tensor,) = job.apply("permute_dims", [job.upload(payload, device)])
    return tensor if shape is None else job.apply("reshape", [tensor], (("shape", shape),))[0]


def _raw(reader: Reader, dtype: DType | None, shape: Shape | None) -> Payload:
    if dtype is None:
        raise ArgumentError("raw bytes need ?dtype=, and ?shape= unless they are a vector")
    if shape is None:
        length = len(read_text(reader)) if reader.left is None else reader.left
        if length % dtype.itemsize:
            raise FormatError(f"its {length} bytes are not a whole number of {dtype} values")
        shape = (length // dtype.itemsize,)
    spec = checked_spec(shape, dtype)
    reader.expect(spec.nbytes, f"?shape {shape} of {dtypes.name_of(dtype)}", last=True)
    return Payload(spec, reader.chunks(spec.nbytes))


def _one_of_many(reader: Reader, key: str | None) -> Payload:
    payloads, _ = safetensors.read(reader)
    return safetensors.only(payloads, safetensors.chosen_name(list(payloads), key, "?key="))


def _shaped(payload: Payload, shape: Shape | None) -> Payload:
    spec = payload.spec if shape is None else checked_spec(shape, payload.spec.dtype)
    if spec.size != payload.spec.size:
        raise ShapeError(
            f"it has {payload.spec.size} values, but ?shape {spec.shape} needs {spec.size}"
        )
    return Payload(spec, payload.chunks)
