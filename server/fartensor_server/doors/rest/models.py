"""The shapes of queries, bodies and answers, which are also the OpenAPI document's schemas."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from fartensor_protos import limits
from fartensor_protos.dtypes import DTYPES
from fartensor_server.doors.rest.http.media import BodyFormat, Format

if TYPE_CHECKING:
    DTypeName = str
else:
    DTypeName = Literal[tuple(DTYPES)]


def doc(description: str, example: object = None, **more: Any) -> Any:
    """A field, which is required unless it is given a `default`."""
    return Field(description=description, examples=None if example is None else [example], **more)


def optional(description: str, **more: Any) -> Any:
    return doc(description, default=None, **more)


class Closed(BaseModel):
    """A misspelt field is refused, since ignoring it would give a wrong result in silence."""

    model_config = ConfigDict(extra="forbid")


class ValuesQuery(Closed):
    data: bool = doc("Include the values in each description.", default=False)


class ResultsQuery(ValuesQuery):
    keep: bool = doc("With false, answer with the values, and store nothing.", default=True)


class TextQuery(Closed):
    delimiter: str | None = optional("CSV: comma, semicolon, tab, space or pipe.")
    decimal: str | None = optional("CSV: point or comma.")
    thousands: str | None = optional("CSV: point, comma, space or none.")
    header: bool | None = optional("CSV: whether the first row names the columns.")
    skip_rows: int | None = optional("CSV: lines to skip at the top.", ge=0)
    columns: str | None = optional("CSV: which to keep, as `1,3-5` or by name.")
    encoding: str | None = optional("CSV, JSON: such as `cp1252`.")
    missing: str | None = optional("CSV, JSON: more markers of no value: `-,-999`.")
    empty_rows: str | None = optional("CSV: `missing` or `skip`.")


class UploadQuery(TextQuery):
    dtype: DTypeName | None = optional("Convert to this. Raw bytes need it.")
    shape: str | None = optional("Lengths such as `2,3`, to arrange the values in.")
    device: str | None = optional("Such as `cpu`. Default: the first device.")
    format: BodyFormat | None = optional("Overrides Content-Type and the content.")
    key: str | None = optional("npz, safetensors: which tensor, if it has several.")


class RowsQuery(UploadQuery):
    start: int = doc("The first row to replace. A negative one counts from the end.", 0)


class DataQuery(Closed):
    format: Format | None = optional("Default: by Accept, and else `json`.")
    slice: str | None = optional("A NumPy index, such as `0:10,:`.")
    dtype: DTypeName | None = optional("Convert to this, as `astype` does.")


class PageQuery(Closed):
    limit: int = doc("The most names.", ge=1, le=limits.MAX_PAGE_NAMES, default=1000)
    after: str = doc("Start after this name.", default="")
    prefix: str = doc("Only names that start with this.", default="")
    contains: str = doc("Only names that have this, in any case.", default="")
    shared: bool = doc("Those that others share with the caller.", default=False)


class Move(Closed):
    device: str = doc("Where to.", "cpu")


# The door checks these itself, with better messages, so their schemas are only for the document.
Data = Annotated[Any, WithJsonSchema({"$comment": "Data"})]
Argument = Annotated[Any, WithJsonSchema({"$comment": "Argument"})]

_Args = Annotated[
    list[Argument],
    doc(
        "In the order of the op's signature. An operand is a number, a nested list, "
        '`{"data": ..., "dtype": ...}`, `{"tensor": NAME}`, `{"step": ID}` or `{"seed": N}`.'
    ),
]
_Kwargs = Annotated[
    dict[str, Argument],
    doc("Arguments by name. Every op also takes `device`, `out`, `accumulate`."),
]


class OpCall(Closed):
    args: _Args = []
    kwargs: _Kwargs = {}
    name: str | None = optional("Where to store the result. Default: a new name.")
    names: list[str | None] | None = optional(
        "The same, for each result of an op that has several."
    )


class Step(Closed):
    id: str | None = optional("What later steps and `outputs` call it.")
    op: str
    args: _Args = []
    kwargs: _Kwargs = {}


class Program(Closed):
    steps: list[Step] = Field(min_length=1, max_length=limits.MAX_STEPS)
    outputs: dict[str, str | list[str | None] | None] | None = optional(
        "For each step to keep, its name; null for a generated one; a list for several "
        "results. Default: the last step, under a generated name."
    )


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str = doc("The class, as a URI.", "urn:fartensor:error:ShapeError")
    title: str = doc("The class of the error.", "ShapeError")
    status: int = doc("The HTTP status.", 422)
    detail: str = doc("The cause.", "matmul: shapes (3, 4) and (5, 2) do not align")


class Values(BaseModel):
    shape: list[int] = doc("The length of each axis.", [2, 2])
    dtype: DTypeName = doc("The type of the elements.", "float64")
    data: Data = doc(
        'Nested lists. Non-finite values are "NaN", "Infinity" and "-Infinity", and a complex '
        "number is `[re, im]`.",
        [[1.0, 2.0], [3.0, "NaN"]],
    )


class Description(BaseModel):
    name: str = doc("Its name in the store.", "a")
    shape: list[int] = doc("The length of each axis.", [2, 2])
    dtype: DTypeName = doc("The type of the elements.", "float64")
    device: str = doc("Where it is, or is loaded to.", "cpu")
    nbytes: int = doc("The size of its data.", 32)
    temporary: bool = doc("In memory only, until unused for the lease.", default=False)
    data: Data = optional("With `?data=true`, the values.")


class SkippedRow(BaseModel):
    row: int = doc("Its line, from 1.", 1)
    reason: str = doc("What it was taken for.", "header")
    text: str = doc("How it starts.", "x,y")


class Uploaded(Description):
    skipped: list[SkippedRow] = doc("CSV: the rows that were not data.", default=[])
    columns: list[str] = doc("CSV: the names in the header.", default=[])
    missing: int = doc("CSV: the cells that were read as NaN for want of a value.", default=0)


class Picture(BaseModel):
    index: list[int] = doc("Along the leading axes, of the matrix or the image that it shows.")
    cell: list[int] = doc("The rows and columns for which each cell stands.", [1, 1])
    shape: list[int] = doc("Rows, columns and channels: one, or red, green and blue.", [1, 2, 1])
    levels: list[int] = doc("From 0 to 255; -1 for NaN, and -2 for an infinity.", [0, 255])


class Summary(BaseModel):
    shape: list[int] = doc("The length of each axis.", [1, 2])
    dtype: DTypeName = doc("The type of the elements. Complex ones count by magnitude.", "float64")
    low: str | None = doc("The least finite value, as text, so that it has every digit.", "1.5")
    high: str | None = doc("The greatest.", "4")
    nans: int
    infinities: int
    histogram: list[int] = doc("The counts in equal bins from `low` to `high`.")
    picture: Picture | None = doc("For two axes or more.")


class Results(BaseModel):
    results: list[Description | Values]


class Page(BaseModel):
    tensors: list[Description]
    remaining: int = doc("How many names follow this page.", 0)
    next: str | None = doc("The path of the next page, if there is one.")


class OpEntry(BaseModel):
    name: str = doc("What to call it by.", "sum")
    signature: str = doc("As in Python.", "sum(x, axis=None, dtype=None)")
    also: str | None = optional("A second signature, for calls that do not fit the first.")
    operands: list[str] = doc("The arguments that take tensors.", ["x"])
    kind: Literal["elementwise", "view", "update", "kernel", "function"]
    devices: list[str] = doc("The devices that have it.", ["cpu"])


class Catalogue(BaseModel):
    ops: list[OpEntry]


class Health(BaseModel):
    status: str = doc("Always `ok`.", "ok")


class DeviceStatus(BaseModel):
    name: str = doc("What `device` takes.", "cpu")
    description: str
    memory_total: int
    memory_limit: int
    memory_used: int


class DeviceList(BaseModel):
    devices: list[DeviceStatus]


class SessionStatus(BaseModel):
    number: int
    user: str
    peer: str = doc("The address that opened it.", "127.0.0.1:50000")
    connected: bool
    ending: bool = doc("It has been ended, and its kernel has yet to return.")
    request: str = doc("For an HTTP request, its method and route.", "POST /v1/run")
    running: str = doc("The op whose kernel is at work, if that is known.", "matmul")
    age_seconds: float
    ops: int
    tensors: int
    nbytes: int = doc("Its memory, less what it shares with the store.")


class UserStatus(BaseModel):
    name: str
    admin: bool
    memory_used: dict[str, int] = doc("By device.", {"cpu": 32})
    memory_quota: int | None
    disk_used: int
    disk_quota: int | None


class Readers(BaseModel):
    readers: list[str] = doc("They read it as `OWNER:NAME`.", ["bob"])


class StoreStatus(BaseModel):
    durable: bool = doc("Whether the server has a data directory.")
    tensors: int
    nbytes: int
    nbytes_loaded: int


class Status(BaseModel):
    version: str
    uptime_seconds: float
    devices: list[DeviceStatus]
    sessions: list[SessionStatus]
    store: StoreStatus
    user: str = doc("The caller.", "alice")
    users: list[UserStatus]
