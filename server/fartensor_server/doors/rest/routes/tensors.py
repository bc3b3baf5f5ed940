"""`/v1/tensors`: the store."""

from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Path, Query

from fartensor._hosting import blank, spec_of
from fartensor_protos import limits
from fartensor_protos.dtypes import name_of
from fartensor_protos.errors import (
    DamagedError,
    DTypeError,
    NotFoundError,
    OutOfRangeError,
    ShapeError,
)
from fartensor_protos.names import existing_name, new_name, own_name
from fartensor_server.doors.rest import models, openapi, summaries, uploads
from fartensor_server.doors.rest.downloads import data_reply, described, description
from fartensor_server.doors.rest.exchange import Caller, Exchange, Reply, json_reply, on_a_thread
from fartensor_server.doors.rest.http.conditions import Condition, Conditional
from fartensor_server.doors.rest.jobs.script import Result, generated_name
from fartensor_server.doors.rest.results import Outputs, WithValues

router = APIRouter(prefix="/v1/tensors", tags=["tensors"], responses=openapi.ANY_ROUTE)

Name = Annotated[
    str,
    Path(
        description=f"Up to {limits.MAX_NAME_LENGTH} letters, digits, `_`, `-` and `.`.",
        examples=[openapi.EXAMPLE],
    ),
]
User = Annotated[str, Path(description="Another user.", examples=["bob"])]
UploadQuery = Annotated[models.UploadQuery, Query()]

_UPLOAD: dict[str, Any] = {"response_model": models.Uploaded, "openapi_extra": openapi.TENSOR_BODY}
_ROWS: dict[str, Any] = _UPLOAD | {"openapi_extra": openapi.ROWS_BODY}


@router.put("/{name}", responses=openapi.WRITING | openapi.CONDITIONAL, **_UPLOAD)
@on_a_thread
def put_tensor(exchange: Caller, name: Name, query: UploadQuery, condition: Conditional) -> Reply:
    """Store the body under a name. With a data directory, it is on disk when this answers."""
    return json_reply(_store_body(exchange, new_name(name), query, condition, temporary=False))


@router.post("", status_code=HTTPStatus.CREATED, responses=openapi.WRITING, **_UPLOAD)
@on_a_thread
def post_tensor(exchange: Caller, query: UploadQuery) -> Reply:
    """Store the body under a generated name, in memory only, until it is unused for the lease."""
    name = generated_name()
    stored = _store_body(exchange, name, query, Condition(), temporary=True)
    reply = json_reply(stored, HTTPStatus.CREATED)
    return reply._replace(headers={"Location": f"{_base(exchange)}/{name}"})


@router.get("", response_model=models.Page)
@on_a_thread
def list_tensors(exchange: Caller, query: Annotated[models.PageQuery, Query()]) -> Reply:
    """Describe the stored tensors, in order of name, a page at a time."""
    stored, remaining = exchange.store.page(exchange.user, **query.model_dump())
    following = None
    if remaining:
        rest = query.model_copy(update={"after": stored[-1].name})
        following = f"{_base(exchange)}?{urlencode(rest.model_dump(exclude_defaults=True))}"
    tensors = list(map(description, stored))
    return json_reply({"tensors": tensors, "remaining": remaining, "next": following})


@router.get("/{name}", response_model=models.Description, responses=openapi.READING)
@on_a_thread
def describe_tensor(exchange: Caller, name: Name, query: WithValues) -> Reply:
    """The shape, dtype and device of a stored tensor."""
    stored = exchange.store.describe(exchange.key(existing_name(name)))
    if not query.data:
        return json_reply(description(stored))
    tensor = exchange.job.fetch(stored.name)
    stored = stored._replace(spec=spec_of(tensor), device=tensor.device.name)
    return Reply(described(description(stored), exchange.job.read(tensor)))


@router.delete(
    "/{name}",
    status_code=HTTPStatus.NO_CONTENT,
    responses=openapi.refusals(404, 507) | openapi.CONDITIONAL,
)
@on_a_thread
def delete_tensor(exchange: Caller, name: Name, condition: Conditional) -> Reply:
    """Delete a name. Sessions keep the tensors that they have got from it."""
    key = exchange.key(existing_name(name))
    with exchange.store.changing([key]):
        condition.check_deletion(key.name, partial(_exists, exchange, key.name))
        exchange.store.delete(key)
    return Reply(status=HTTPStatus.NO_CONTENT)


@router.head("/{name}/data", include_in_schema=False)
@router.get("/{name}/data", responses=openapi.TENSOR_DATA)
@on_a_thread
def read_tensor(exchange: Caller, name: Name, query: Annotated[models.DataQuery, Query()]) -> Reply:
    """The values, or a slice of them. `HEAD` gives the headers, and loads nothing."""
    name, job = existing_name(name), exchange.job
    if exchange.request.method == "GET":
        return data_reply(exchange, name, job.fetch(name), query)
    _, (shape, dtype, _), device, _ = exchange.store.describe(exchange.key(name))
    return data_reply(exchange, name, blank(shape, dtype, job.device(device)), query)


@router.get(
    "/{name}/summary",
    response_model=models.Summary,
    responses={**openapi.READING, 304: {"description": "`If-None-Match` has the present `ETag`."}},
)
@on_a_thread
def summarise_tensor(exchange: Caller, name: Name) -> Reply:
    """The range and histogram of all the values, and a small picture. The status page plots it."""
    name = existing_name(name)
    headers = {"ETag": f'"{exchange.store.version(exchange.key(name))}"'}
    if headers["ETag"] in exchange.request.headers.get("if-none-match", ""):
        return Reply(status=HTTPStatus.NOT_MODIFIED, headers=headers)
    summary = summaries.summary(exchange, exchange.job.fetch(name))
    return Reply([summary.model_dump_json().encode()], headers=headers)


@router.post(
    "/{name}/to",
    response_model=models.Description,
    responses=openapi.WRITING,
    openapi_extra=openapi.json_body(models.Move, {"To the CPU": {"device": "cpu"}}),
)
@on_a_thread
def move_tensor(exchange: Caller, name: Name, query: WithValues) -> Reply:
    """Move a stored tensor to another device."""
    name, job, outputs = existing_name(name), exchange.job, Outputs(exchange)
    device = job.device(exchange.document(models.Move).device)
    with outputs.reserving([name]):
        tensor = job.fetch(name).to(device)
        outputs.add([Result(tensor, name)], None)
        return Reply(outputs.finish({name: tensor}, query.data)[0])


@router.put("/{name}/rows", responses=openapi.WRITING, **_ROWS)
@on_a_thread
def set_rows(exchange: Caller, name: Name, query: Annotated[models.RowsQuery, Query()]) -> Reply:
    """Replace rows, from `start` on, with those of the body. Only they are written."""
    return _write_rows(exchange, name, query, query.start)


@router.post("/{name}/rows", responses=openapi.WRITING, **_ROWS)
@on_a_thread
def append_rows(exchange: Caller, name: Name, query: UploadQuery) -> Reply:
    """Add the body's row, or rows, at the end. Only they are written."""
    return _write_rows(exchange, name, query, None)


@router.get("/{name}/readers", response_model=models.Readers, responses=openapi.READING)
@on_a_thread
def list_readers(exchange: Caller, name: Name) -> Reply:
    """The users with whom a tensor is shared."""
    return json_reply({"readers": exchange.store.readers(exchange.key(existing_name(name)))})


@router.put("/{name}/readers/{user}", response_model=models.Readers, responses=openapi.WRITING)
@on_a_thread
def share_tensor(exchange: Caller, name: Name, user: User) -> Reply:
    """Let another user read a tensor, as `OWNER:NAME`."""
    return share(exchange, existing_name(name), user, allowed=True)


@router.delete("/{name}/readers/{user}", response_model=models.Readers, responses=openapi.WRITING)
@on_a_thread
def unshare_tensor(exchange: Caller, name: Name, user: User) -> Reply:
    """No longer let that user read it."""
    return share(exchange, existing_name(name), user, allowed=False)


def _base(exchange: Exchange) -> str:
    """The path of these routes, as the caller sees it."""
    return f"{exchange.request.scope['root_path']}{router.prefix}"


def share(exchange: Exchange, name: str, user: str, *, allowed: bool) -> Reply:
    key = exchange.key(name)
    exchange.store.share(key, user, allowed=allowed)
    return json_reply({"readers": exchange.store.readers(key)})


def _write_rows(exchange: Exchange, name: str, query: UploadQuery, start: int | None) -> Reply:
    key, job = exchange.key(own_name(existing_name(name))), exchange.job
    _, (shape, dtype, _), device, _ = exchange.store.describe(key)
    if query.dtype not in (None, name_of(dtype)):
        raise DTypeError(f"rows keep the stored dtype, {name_of(dtype)}; leave out ?dtype=")
    query = query.model_copy(update={"dtype": name_of(dtype), "device": device})
    values, report = uploads.receive(exchange.body, query, job)
    if len(shape) == 1 and values.shape[1:] == (1,):  # CSV has no vectors, only columns.
        values = values[:, 0]
    values = values[None] if values.shape == shape[1:] else values
    job.run()
    with exchange.store.changing([key]):
        job.check_user()
        rows = job.session.store.open(key.name)
        if start is None:
            rows.append(values)
        elif not shape or not values.shape or values.shape[1:] != shape[1:]:
            raise ShapeError(f"shape {values.shape} is not that of rows of {shape}")
        elif 0 <= (first := start + len(rows) * (start < 0)) <= len(rows) - len(values):
            rows[first : first + len(values)] = values
        else:
            raise OutOfRangeError(f"{len(values)} rows from {start} do not lie within {len(rows)}")
        return json_reply(description(exchange.store.describe(key)) | report)


def _store_body(
    exchange: Exchange, name: str, query: UploadQuery, condition: Condition, *, temporary: bool
) -> dict[str, object]:
    job, exists = exchange.job, partial(_exists, exchange, name)
    condition.check(name, exists)  # Spares the caller an upload in vain.
    tensor, report = uploads.receive(exchange.body, query, job)
    job.run()
    with exchange.store.changing([exchange.key(name)]):
        condition.check(name, exists)
        (stored,) = job.keep({name: tensor}, [name] if temporary else [])
    return description(stored) | report


def _exists(exchange: Exchange, name: str) -> bool:
    try:
        with suppress(DamagedError):  # Its file is there, and may yet be mended.
            exchange.store.describe(exchange.key(name))
    except NotFoundError:
        return False
    return True
