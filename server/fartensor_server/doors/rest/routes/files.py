"""`/v1/files`: the mounts."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel

from fartensor import MountedArray, Tensor
from fartensor_protos import dtypes
from fartensor_protos.errors import about
from fartensor_protos.names import new_name
from fartensor_protos.ops.views import parse_key
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.doors.rest import models, openapi
from fartensor_server.doors.rest.downloads import data_reply, description
from fartensor_server.doors.rest.exchange import Caller, Exchange, Reply, json_reply, on_a_thread
from fartensor_server.doors.rest.http.media import Format
from fartensor_server.doors.rest.jobs.script import generated_name
from fartensor_server.doors.rest.models import doc, optional

router = APIRouter(prefix="/v1/files", tags=["files"], responses=openapi.ANY_ROUTE)


class FolderQuery(models.Closed):
    path: str = doc("A mount's name, and then any folders. Default: list the mounts.", default="")


class FileQuery(models.TextQuery):
    path: str = doc("A mount's name, and then the file's path.", "data/run.h5")
    key: str | None = optional("Which dataset, tensor or column, if it has several.")


class PartQuery(FileQuery):
    slice: str = doc("A NumPy index, such as `0:10,:`. Only that is read.", default="...")
    device: str | None = optional("Default: the first device.")


class ReadQuery(PartQuery):
    format: Format | None = optional("Default: by Accept, and else `json`.")


class LoadQuery(PartQuery):
    name: str | None = optional("Where to store it. Default: a generated name.")


class Folder(BaseModel):
    entries: list[str] = doc("Folders end with `/`.", ["run.h5", "old/"])


class FileArray(BaseModel):
    shape: list[int]
    dtype: models.DTypeName
    nbytes: int


@router.get("", response_model=Folder, responses=openapi.READING)
@on_a_thread
def list_folder(exchange: Caller, query: Annotated[FolderQuery, Query()]) -> Reply:
    """The names in a folder."""
    return json_reply({"entries": exchange.job.session.listdir(query.path)})


@router.get("/array", response_model=FileArray, responses=openapi.READING)
@on_a_thread
def describe_array(exchange: Caller, query: Annotated[FileQuery, Query()]) -> Reply:
    """The shape and dtype of an array in a file. For CSV, also what an upload would report."""
    x = _opened(exchange, query, None)
    return json_reply(
        {"shape": x.shape, "dtype": dtypes.name_of(x.dtype), "nbytes": x.nbytes} | x.report
    )


@router.get("/data", responses=openapi.TENSOR_DATA)
@on_a_thread
def read_array(exchange: Caller, query: Annotated[ReadQuery, Query()]) -> Reply:
    """The values, or a slice of them."""
    part, _ = _part(exchange, query)
    return data_reply(exchange, "tensor", part, models.DataQuery(format=query.format))


@router.post("/load", response_model=models.Uploaded, responses=openapi.WRITING)
@on_a_thread
def load_array(exchange: Caller, query: Annotated[LoadQuery, Query()]) -> Reply:
    """Store the array, or a slice of it, for ops to use."""
    name = generated_name() if query.name is None else new_name(query.name)
    part, report = _part(exchange, query)
    exchange.job.run()
    (stored,) = exchange.job.keep({name: part}, [name] if query.name is None else [])
    return json_reply(description(stored) | report)


def _opened(exchange: Exchange, query: FileQuery, device: str | None) -> MountedArray:
    options = query.model_dump_json(include=set(models.TextQuery.model_fields), exclude_none=True)
    asked = pb.Request.Mounted(path=query.path, key=query.key, options=options)
    return MountedArray(exchange.job.session, asked, exchange.job.device(device))


def _part(exchange: Exchange, query: PartQuery) -> tuple[Tensor, dict[str, Any]]:
    with about("?slice"):
        entries = map(_as_index, parse_key(query.slice))
    array = _opened(exchange, query, query.device)
    return array[*entries], array.report


def _as_index(entry: Any) -> object:
    return slice(*entry) if isinstance(entry, tuple) else ... if isinstance(entry, str) else entry
