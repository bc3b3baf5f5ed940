"""From a tensor to a reply."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from http import HTTPStatus
from itertools import chain
from urllib.parse import quote as percent_encoded

import orjson

from fartensor import Tensor
from fartensor._hosting import alias, spec_of
from fartensor_formats import csv, json, npy, safetensors
from fartensor_formats.payload import Payload
from fartensor_protos import dtypes
from fartensor_protos.dtypes import COMPLEX128, is_bfloat16
from fartensor_protos.errors import ArgumentError, DTypeError, about, quote
from fartensor_protos.names import SEPARATOR, Stored
from fartensor_server.doors.rest.exchange import Exchange, Reply
from fartensor_server.doors.rest.http.media import TYPE_OF_FORMAT, Format, preferred
from fartensor_server.doors.rest.http.problems import with_status
from fartensor_server.doors.rest.models import DataQuery


def description(stored: Stored) -> dict[str, object]:
    name, spec, device, temporary = stored
    return {
        "name": name,
        "shape": spec.shape,
        "dtype": dtypes.name_of(spec.dtype),
        "device": device,
        "nbytes": spec.nbytes,
        **({"temporary": True} if temporary else {}),
    }


def described(fields: Mapping[str, object], values: Payload | None) -> Iterable[bytes]:
    """A description as JSON, with the values if they are given."""
    return [orjson.dumps(fields)] if values is None else json.encode(values, **fields)


def listed(field: str, items: Sequence[Iterable[bytes]]) -> Iterator[bytes]:
    """An object with one field, which is a list."""
    yield b'{"%b":[' % field.encode()
    for at, item in enumerate(items):
        yield from chain([b","] if at else [], item)
    yield b"]}"


def data_reply(exchange: Exchange, name: str, tensor: Tensor, query: DataQuery) -> Reply:
    """The values of a tensor of the exchange's job, as the query and the Accept header ask."""
    accept = exchange.request.headers.get("accept", "")
    kind = query.format or preferred(accept)
    if kind is None:
        offered = ", ".join(TYPE_OF_FORMAT.values())
        error = ArgumentError(f"Accept {quote(accept)} allows none of {offered}")
        raise with_status(HTTPStatus.NOT_ACCEPTABLE, error)
    tensor = _selected(tensor, query)
    spec = spec_of(tensor)
    if exchange.request.method == "HEAD":
        payload = Payload(spec, ())
    else:
        exchange.job.run()
        payload = exchange.job.read(tensor)
    headers = {
        "Fartensor-Shape": ",".join(map(str, spec.shape)),
        "Fartensor-Dtype": dtypes.name_of(spec.dtype),
        "Vary": "Accept",
    }
    if kind == "json":
        return Reply(json.encode(payload), headers=headers)
    headers["Content-Disposition"] = _attachment(f"{name}.{'bin' if kind == 'raw' else kind}")
    if kind == "csv":
        return Reply(csv.encode(payload), media_type=TYPE_OF_FORMAT[kind], headers=headers)
    head = _binary_header(kind, name, payload)
    return Reply(
        chain([head], payload.chunks),
        media_type=TYPE_OF_FORMAT[kind],
        length=len(head) + spec.nbytes,
        headers=headers,
    )


def _selected(tensor: Tensor, query: DataQuery) -> Tensor:
    if query.slice:
        with about("?slice"):
            tensor = alias("index", tensor, (("key", query.slice),))
    if query.dtype:
        tensor = tensor.astype(dtypes.dtype_named(query.dtype), copy=False)
    return tensor


def _binary_header(kind: Format, name: str, payload: Payload) -> bytes:
    dtype = payload.spec.dtype
    if kind == "npy":
        if is_bfloat16(dtype):
            raise DTypeError(".npy cannot name bfloat16; use ?format=safetensors or ?dtype=float32")
        return npy.header(payload.spec)
    if kind == "safetensors":
        if dtype == COMPLEX128:
            raise DTypeError("safetensors cannot hold complex128; use ?format=npy")
        return safetensors.header({name: payload.spec})
    return b""


def _attachment(filename: str) -> str:
    """RFC 6266. A name has no quote, slash or control character, but it may be hidden or a flag."""
    filename = filename.lstrip(".-").replace(SEPARATOR, ".")
    plain = filename.encode("ascii", "replace").decode().replace("?", "_")
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{percent_encoded(filename)}"
