"""The shapes of queries, bodies and answers, which are also the OpenAPI document's schemas."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from fartensor_protos import limits
from fartensor_protos.dtypes import DTYPES
from fartensor_server.doors.rest.http.media import BodyFormat, Format

if TYPE_CHECKING:
    DTypeName = str
else:
    DTypeName = Literal[tuple(DTYPES)]


def doc(description: str, example: object = None, **more: Any) -> Any:
    return Field(description=description, examples=None if example is None else [example], **more)


class Closed(BaseModel):
    """A misspelt field is refused, since ignoring it would give a wrong result in silence."""

    model_config = ConfigDict(extra="forbid")


class ValuesQuery(Closed):
    data: Annotated[bool, doc("Include the values in each description.")] = False


class UploadQuery(Closed):
    dtype: Annotated[DTypeName | None, doc("Convert to this. Raw bytes need it.")] = None
    shape: Annotated[str | None, doc("Lengths such as `2,3`, to arrange the values in.")] = None
    device: Annotated[str | None, doc("Such as `cpu`. Default: the first device.")] = None
    format: Annotated[BodyFormat | None, doc("Overrides Content-Type and the content.")] = None
    key: Annotated[str | None, doc("npz, safetensors: which tensor, if it has several.")] = None
    delimiter: Annotated[str | None, doc("CSV: comma, semicolon, tab, space or pipe.")] = None
    decimal: Annotated[str | None, doc("CSV: point or comma.")] = None
    thousands: Annotated[str | None, doc("CSV: point, comma, space or none.")] = None
    header: Annotated[bool | None, doc("CSV: whether the first row names the columns.")] = None
    skip_rows: Annotated[int | None, doc("CSV: lines to skip at the top.", ge=0)] = None
    columns: Annotated[str | None, doc("CSV: which to keep, as `1,3-5` or by name.")] = None
    encoding: Annotated[str | None, doc("CSV, JSON: such as `cp1252`.")] = None
    missing: Annotated[str | None, doc("CSV, JSON: more markers of no value: `-,-999`.")] = None
    empty_rows: Annotated[str | None, doc("CSV: `missing` or `skip`.")] = None


class DataQuery(Closed):
    format: Annotated[Format | None, doc("Default: by Accept, and else `json`.")] = None
    slice: Annotated[str | None, doc("A NumPy index, such as `0:10,:`.")] = None
    dtype: Annotated[DTypeName | None, doc("Convert to this, as `astype` does.")] = None


class PageQuery(Closed):
    limit: Annotated[int, doc("The most names.", ge=1, le=limits.MAX_PAGE_NAMES)] = 1000
    after: Annotated[str, doc("Start after this name.")] = ""
    prefix: Annotated[str, doc("Only names that start with this.")] = ""
    shared: Annotated[bool, doc("Those that others share with the caller.")] = False


class Move(Closed):
    device: Annotated[str, doc("Where to.", "cpu")]


_Args = Annotated[
    list[Any],
    doc(
        "In the order of the op's signature. An operand is a number, a nested list, "
        '`{"data": ..., "dtype": ...}`, `{"tensor": NAME}`, `{"step": ID}` or `{"seed": N}`.'
    ),
]
_Kwargs = Annotated[
    dict[str, Any], doc("Arguments by name. Every op also takes `device`, `out`, `accumulate`.")
]


class OpCall(Closed):
    args: _Args = []
    kwargs: _Kwargs = {}
    name: Annotated[str | None, doc("Where to store the result. Default: a new name.")] = None
    names: Annotated[
        list[str | None] | None, doc("The same, for each result of an op that has several.")
    ] = None


class Step(Closed):
    id: Annotated[str | None, doc("What later steps and `outputs` call it.")] = None
    op: str
    args: _Args = []
    kwargs: _Kwargs = {}


class Program(Closed):
    steps: Annotated[list[Step], Field(min_length=1, max_length=limits.MAX_STEPS)]
    outputs: Annotated[
        dict[str, str | list[str | None] | None] | None,
        doc(
            "For each step to keep, its name; null for a generated one; a list for several "
            "results. Default: the last step, under a generated name."
        ),
    ] = None


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: Annotated[str, doc("The class, as a URI.", "urn:fartensor:error:ShapeError")]
    title: Annotated[str, doc("The class of the error.", "ShapeError")]
    status: Annotated[int, doc("The HTTP status.", 422)]
    detail: Annotated[str, doc("The cause.", "matmul: shapes (3, 4) and (5, 2) do not align")]


class Values(BaseModel):
    shape: Annotated[list[int], doc("The length of each axis.", [2, 2])]
    dtype: Annotated[DTypeName, doc("The type of the elements.", "float64")]
    data: Annotated[
        Any,
        doc(
            'Nested lists. Non-finite values are "NaN", "Infinity" and "-Infinity", and a complex '
            "number is `[re, im]`.",
            [[1.0, 2.0], [3.0, "NaN"]],
        ),
    ]


class Description(BaseModel):
    name: Annotated[str, doc("Its name in the store.", "a")]
    shape: Annotated[list[int], doc("The length of each axis.", [2, 2])]
    dtype: Annotated[DTypeName, doc("The type of the elements.", "float64")]
    device: Annotated[str, doc("Where it is, or is loaded to.", "cpu")]
    nbytes: Annotated[int, doc("The size of its data.", 32)]
    temporary: Annotated[bool, doc("In memory only, until unused for the lease.")] = False
    data: Annotated[Any, doc("With `?data=true`, the values.")] = None


class SkippedRow(BaseModel):
    row: Annotated[int, doc("Its line, from 1.", 1)]
    reason: Annotated[str, doc("What it was taken for.", "header")]
    text: Annotated[str, doc("How it starts.", "x,y")]


class Uploaded(Description):
    skipped: Annotated[list[SkippedRow], doc("CSV: the rows that were not data.")] = []
    columns: Annotated[list[str], doc("CSV: the names in the header.")] = []
    missing: Annotated[int, doc("CSV: the cells that were read as NaN for want of a value.")] = 0


class Results(BaseModel):
    results: list[Description]


class Page(BaseModel):
    tensors: list[Description]
    remaining: Annotated[int, doc("How many names follow this page.", 0)]
    next: Annotated[str | None, doc("The path of the next page, if there is one.")]


class OpEntry(BaseModel):
    name: Annotated[str, doc("What to call it by.", "sum")]
    signature: Annotated[str, doc("As in Python.", "sum(x, axis=None, dtype=None)")]
    also: Annotated[str | None, doc("A second signature, for calls that do not fit the first.")] = (
        None
    )
    operands: Annotated[list[str], doc("The arguments that take tensors.", ["x"])]
    kind: Literal["elementwise", "view", "update", "kernel", "function"]
    devices: Annotated[list[str], doc("The devices that have it.", ["cpu"])]


class Catalogue(BaseModel):
    ops: list[OpEntry]


class Health(BaseModel):
    status: Annotated[str, doc("Always `ok`.", "ok")]


class DeviceStatus(BaseModel):
    name: Annotated[str, doc("What `device` takes.", "cpu")]
    description: str
    memory_total: int
    memory_limit: int
    memory_used: int


class DeviceList(BaseModel):
    devices: list[DeviceStatus]


class SessionStatus(BaseModel):
    number: int
    user: str
    peer: Annotated[str, doc("The address that opened it.", "127.0.0.1:50000")]
    connected: bool
    age_seconds: float
    ops: int
    tensors: int
    nbytes: Annotated[int, doc("Its memory, less what it shares with the store.")]


class UserStatus(BaseModel):
    name: str
    admin: bool
    memory_used: Annotated[dict[str, int], doc("By device.", {"cpu": 32})]
    memory_quota: int | None
    disk_used: int
    disk_quota: int | None


class Readers(BaseModel):
    readers: Annotated[list[str], doc("They read it as `OWNER:NAME`.", ["bob"])]


class StoreStatus(BaseModel):
    durable: Annotated[bool, doc("Whether the server has a data directory.")]
    tensors: int
    nbytes: int
    nbytes_loaded: int


class Status(BaseModel):
    version: str
    uptime_seconds: float
    devices: list[DeviceStatus]
    sessions: list[SessionStatus]
    store: StoreStatus
    user: Annotated[str, doc("The caller.", "alice")]
    users: list[UserStatus]
