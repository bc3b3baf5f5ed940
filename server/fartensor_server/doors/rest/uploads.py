"""From a body, as people really send it, to a tensor."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from io import BytesIO
from urllib.parse import quote as percent_encoded

from fartensor import Device, Tensor
from fartensor_formats import csv, json, npy, npz, safetensors, shards
from fartensor_formats.conversion import converted
from fartensor_formats.detect import opening_text
from fartensor_formats.payload import Payload
from fartensor_formats.pile import Pile
from fartensor_formats.reader import Reader, checked_spec, parse_shape
from fartensor_protos import dtypes, limits
from fartensor_protos.dtypes import BOOL, DTYPES, DType
from fartensor_protos.errors import ArgumentError, Error, FormatError, ShapeError, about, quote
from fartensor_protos.spec import Shape, Spec
from fartensor_server.doors.rest.http.body import Body, bounded
from fartensor_server.doors.rest.http.media import BodyFormat
from fartensor_server.doors.rest.jobs.job import Job
from fartensor_server.doors.rest.models import UploadQuery
from fartensor_server.doors.rest.sniffing import LineEnds, format_of, stated_format

_CSV_OPTIONS = [field.name for field in fields(csv.Options) if field.name != "dtype"]
_APPLIES_TO = {
    **dict.fromkeys(_CSV_OPTIONS, ("csv",)),
    **dict.fromkeys(("encoding", "missing"), ("csv", "json")),
    "key": ("npz", "safetensors"),
}
_LOST_LINE_ENDS = "curl's -d removes line ends, so send a file of several lines by -T FILE"
_OPENING_BYTES = 16 * limits.KIB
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
            return _upload_json(body, bounded(reader), query, shape, job), {}
        _check_options(query, kind)
        if kind == "csv":
            table = _read_csv(body, bounded(reader), query, job, device)
            job.let_go()  # The values leave the table as they enter the tensor.
            return job.upload(_shaped(table.payload, shape), device), table.report()
        with _binary(kind, reader, query.key, dtype, shape, job) as (payload, transposed):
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
    body: Body, reader: Reader, query: UploadQuery, shape: Shape | None, job: Job
) -> Tensor:
    options, ends = _text_options(body, query), LineEnds(body, reader)
    opening = ends.reader.peek(_OPENING_BYTES)
    if _JOINED_COLUMN.fullmatch(opening) and ends.may_be_lost:
        raise FormatError(f"it is one integer, too long for any integer dtype; {_LOST_LINE_ENDS}")
    with body.parsing(ends.reader, job.turnstile.parsing):
        try:
            document = json.parse_from(ends.reader, options.encoding, job.hold)
        except FormatError as error:
            if opening.lstrip(b"-")[:1].isdigit() and ends.may_be_lost:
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
        del document
        job.let_go(but=array.nbytes)
        tensor = job.upload(_shaped(Payload.of(array), shape), device)
        del array
        job.let_go()
    return tensor


def _read_csv(body: Body, text: Reader, query: UploadQuery, job: Job, device: Device) -> csv.Table:
    options, ends = _text_options(body, query), LineEnds(body, text)
    try:
        with body.parsing(ends.reader, job.turnstile.parsing):
            table = csv.read(ends.reader, options, _as_parameter, job.room_on(device), job.hold)
    except Error as error:
        # Any option that is advised would lead only to the refusal below.
        if query.shape is None and ends.may_be_lost:
            error.reason = f"{error.reason.partition('; if ')[0]}; {_LOST_LINE_ENDS}"
        raise
    if query.shape is None and ends.may_be_lost:
        shape = _as_parameter("shape", ",".join(map(str, table.payload.spec.shape)))
        raise FormatError(f"it is one line; {_LOST_LINE_ENDS}; if it is as meant, use {shape}")
    return table


@contextmanager
def _binary(
    kind: BodyFormat,
    reader: Reader,
    key: str | None,
    dtype: DType | None,
    shape: Shape | None,
    job: Job,
) -> Iterator[tuple[Payload, bool]]:
    """The data, and whether it is the transpose of the array that is meant."""

    def choose(names: list[str]) -> list[str]:
        return [safetensors.chosen_name(names, key, "?key=")]

    if kind == "npz":  # Its directory is at its end, so it has to be in memory.
        whole = BytesIO()
        for piece in _rest_of(reader):
            job.hold(len(piece))
            whole.write(piece)
        archive = npz.Index(whole)
        (name,) = choose(list(archive.members))
        with about(quote(name)), archive.open(archive.members[name]) as found:
            yield found
    elif kind == "safetensors":
        (payload,) = safetensors.read(reader, choose)[0].values()
        yield payload, False
    elif kind == "npy":
        yield npy.read(reader, last=True)
    else:
        yield _raw(reader, dtype, shape, job), False


def _rest_of(reader: Reader) -> Iterator[bytes]:
    return iter(partial(bounded(reader).read_some, limits.CHUNK_BYTES), b"")


def _typed(payload: Payload, dtype: DType | None, transposed: bool) -> Payload:
    if payload.spec.dtype == BOOL:  # A byte may hold more than a bool can.
        payload = converted(Payload(payload.spec._replace(dtype=DTYPES["uint8"]), payload[1]), BOOL)
    return payload if dtype is None else converted(payload, dtype, transposed)


def _raw(reader: Reader, dtype: DType | None, shape: Shape | None, job: Job) -> Payload:
    if dtype is None:
        raise ArgumentError("raw bytes need ?dtype=, and ?shape= unless they are a vector")
    if shape is None and reader.left is None:
        pile = Pile(job.hold)
        for piece in _rest_of(reader):
            pile.add(piece)
        job.let_go()
        return Payload(_vector(pile.nbytes, dtype), pile.drained())
    spec = _vector(reader.left or 0, dtype) if shape is None else checked_spec(shape, dtype)
    reader.expect(spec.nbytes, f"?shape {spec.shape} of {dtypes.name_of(dtype)}", last=True)
    return Payload(spec, reader.chunks(spec.nbytes))


def _vector(nbytes: int, dtype: DType) -> Spec:
    if nbytes % dtype.itemsize:
        raise FormatError(f"its {nbytes} bytes are not a whole number of {dtype} values")
    return checked_spec((nbytes // dtype.itemsize,), dtype)


def _shaped(payload: Payload, shape: Shape | None) -> Payload:
    spec = payload.spec if shape is None else checked_spec(shape, payload.spec.dtype)
    if spec.size != payload.spec.size:
        raise ShapeError(
            f"it has {payload.spec.size} values, but ?shape {spec.shape} needs {spec.size}"
        )
    return Payload(spec, payload.chunks)
