"""From a body, as people really send it, to a tensor."""

from dataclasses import fields
from http import HTTPStatus
from io import BytesIO
from typing import NamedTuple
from urllib.parse import quote as percent_encoded

from fartensor_protos import dtypes, limits
from fartensor_protos.dtypes import BOOL, DTYPES, DType
from fartensor_protos.errors import ArgumentError, FormatError, ShapeError, about, quote
from fartensor_protos.formats import csv, json, npy, safetensors
from fartensor_protos.formats.conversion import converted
from fartensor_protos.formats.detect import signed_format, text_format
from fartensor_protos.formats.payload import Payload
from fartensor_protos.formats.reader import Reader, checked_spec, parse_shape
from fartensor_protos.spec import Shape, Spec
from fartensor_server.devices import Device
from fartensor_server.jobs.job import Job, Ref
from fartensor_server.rest.body import Body, read_text
from fartensor_server.rest.media import FORMAT_OF_TYPE, Format
from fartensor_server.rest.models import UploadQuery
from fartensor_server.rest.problems import with_status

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
    stated = query.format or _stated_format(body.media_type)
    text = stated in ("json", "csv")
    limit = limits.MAX_TEXT_BYTES if text else max(device.limit + limits.MIB, limits.MAX_TEXT_BYTES)
    # Any bytes at all may begin raw data, so there only a wrong length suggests gzip.
    fits = dtype is not None and shape is not None and body.length == Spec(shape, dtype).nbytes
    with about("the body"):
        reader = body.open(limit, may_look_compressed=not text and (fits or stated == "raw"))
        kind = query.format or _format_of(reader, stated, body.media_type, dtype)
        _check_options(query, kind)
        if kind == "csv":
            table = _read_csv(reader, query, dtype, body.from_curl and shape is None)
            return Upload(job.upload(_shaped(table.payload, shape), device), table.report())
        if kind == "json":
            array = json.read(json.parse(read_text(reader)), dtype, device.dtypes)
            return Upload(job.upload(_shaped(Payload.of(array), shape), device), {})
        tensor = _upload_binary(kind, reader, query.key, dtype, shape, job, device)
        if reader.peek(1):  # Reading to the end is also what checks gzip's checksum.
            raise FormatError("it has stray bytes after the data")
        return Upload(tensor, {})


def _stated_format(media_type: str) -> Format | None:
    if media_type.startswith("multipart/"):
        error = FormatError(
            "a form is not read; send the file itself, as curl's --data-binary does"
        )
        raise with_status(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, error)
    return "json" if media_type.endswith("+json") else FORMAT_OF_TYPE.get(media_type)


def _format_of(reader: Reader, stated: Format | None, media: str, dtype: DType | None) -> Format:
    head = reader.peek(12)
    if signed := signed_format(head):
        if signed == "npz":
            raise FormatError("it is a zip archive, such as .npz; send one array of it as .npy")
        return signed
    if stated:
        return stated
    # HTTP libraries call any bytes an octet stream, so that alone does not make them raw.
    if dtype is not None and (media == "application/octet-stream" or not head):
        return "raw"
    if not head:
        raise FormatError("it is empty; with curl, send a file by --data-binary @FILE")
    if text := text_format(reader):
        return text
    if dtype is None:
        raise FormatError(
            f"it is not JSON, CSV, .npy or safetensors: it starts with {quote(head)}; "
            "if it is raw numbers, give ?dtype= and ?shape="
        )
    return "raw"


def _check_options(query: UploadQuery, kind: Format) -> None:
    for name, needed in (*[(option, "csv") for option in _CSV_OPTIONS], ("key", "safetensors")):
        if getattr(query, name) is not None and kind != needed:
            raise ArgumentError(f"it is {kind}, and ?{name}= is only for {needed}")


def _read_csv(reader: Reader, query: UploadQuery, dtype: DType | None, wary: bool) -> csv.Table:
    text = read_text(reader)
    options = csv.Options(dtype=dtype, **{name: getattr(query, name) for name in _CSV_OPTIONS})
    if wary and b"\n" not in text and b"\r" not in text and any(x in text for x in b",;\t"):
        raise FormatError(
            "it has no line end, and curl's -d removes them from a file; use --data-binary, "
            "or give ?shape= if it is meant to be one row"
        )
    return csv.read(
        Reader(BytesIO(text), len(text)),
        options,
        lambda name, value: f"?{name}={percent_encoded(value, ',')}",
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
    payload = converted(payload, payload.spec.dtype if dtype is None else dtype)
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
