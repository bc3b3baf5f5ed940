"""The bodies and answers of `/v1/lists`."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictBool, StrictInt

from fartensor_protos import limits
from fartensor_server.doors.rest.models import Closed, DTypeName, doc

_Integers = Annotated[list[StrictInt], Field(max_length=limits.MAX_LIST_SIZE)]


class Source(Closed):
    """A stored tensor, or inline data."""

    tensor: Annotated[str | None, doc("The name of a stored tensor.")] = None
    data: Annotated[Any, doc("A number or nested lists, in place of `tensor`.")] = None
    dtype: Annotated[DTypeName | None, doc("Of `data`. Default: the list's, or NumPy's.")] = None
    device: Annotated[str | None, doc("Of `data`. Default: the list's, or the first.")] = None


class NewList(Closed):
    tensors: Annotated[tuple[Source, ...], doc("The first ones.", max_length=limits.MAX_STEPS)] = ()
    size: Annotated[StrictInt | None, doc("Slots to reserve, which start unset.")] = None
    element_shape: Annotated[list[StrictInt] | None, doc("-1 is any length.")] = None
    dtype: Annotated[DTypeName | None, doc("Default: that of the first element.")] = None
    device: Annotated[str | None, doc("Default: that of the first element.")] = None
    max_size: Annotated[StrictInt | None, doc("The most slots that it may have.")] = None


class Scatter(Source):
    indices: Annotated[_Integers, doc("Row i goes to slot `indices[i]`.")]
    size: Annotated[StrictInt | None, doc("Default: just enough slots.")] = None


class Split(Source):
    lengths: Annotated[_Integers, doc("Of the pieces. They must sum to the number of rows.")]


class Destination(Closed):
    name: Annotated[str | None, doc("For the result. Default: a generated one.")] = None


class Resize(Destination):
    size: StrictInt


class Get(Destination):
    index: Annotated[StrictInt, doc("A negative one counts from the end.")]


class Join(Destination):
    fill_unset: Annotated[StrictBool, doc("Use zeros for unset slots.")] = False


class Gather(Join):
    indices: _Integers


class ListDescription(BaseModel):
    name: Annotated[str, doc("Lists have names of their own, apart from the tensors'.", "l")]
    size: Annotated[int, doc("The number of slots.", 2)]
    unset: Annotated[int, doc("How many of them have no element.", 0)]
    element_shape: Annotated[list[int] | None, doc("What each element must fit.", [-1, 3])]
    dtype: DTypeName | None
    device: str | None
    max_size: int | None


class Lists(BaseModel):
    lists: list[ListDescription]
