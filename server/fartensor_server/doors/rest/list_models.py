"""The bodies and answers of `/v1/lists`."""

from typing import Annotated

from pydantic import BaseModel, Field, StrictBool, StrictInt

from fartensor_protos import limits
from fartensor_server.doors.rest.models import Closed, Data, DTypeName, doc, optional

_Integers = Annotated[list[StrictInt], Field(max_length=limits.MAX_LIST_SIZE)]


class Source(Closed):
    """A stored tensor, or inline data."""

    tensor: str | None = optional("The name of a stored tensor.")
    data: Data = optional("A number or nested lists, in place of `tensor`.")
    dtype: DTypeName | None = optional("Of `data`. Default: the list's, or NumPy's.")
    device: str | None = optional("Of `data`. Default: the list's, or the first.")


class NewList(Closed):
    tensors: tuple[Source, ...] = doc("The first ones.", max_length=limits.MAX_STEPS, default=())
    size: StrictInt | None = optional("Slots to reserve, which start unset.")
    element_shape: list[StrictInt] | None = optional("-1 is any length.")
    dtype: DTypeName | None = optional("Default: that of the first element.")
    device: str | None = optional("Default: that of the first element.")
    max_size: StrictInt | None = optional("The most slots that it may have.")


class Scatter(Source):
    indices: _Integers = doc("Row i goes to slot `indices[i]`.")
    size: StrictInt | None = optional("Default: just enough slots.")


class Split(Source):
    lengths: _Integers = doc("Of the pieces. They must sum to the number of rows.")


class Destination(Closed):
    name: str | None = optional("For the result. Default: a generated one.")


class Resize(Destination):
    size: StrictInt


class Get(Destination):
    index: StrictInt = doc("A negative one counts from the end.")


class Join(Destination):
    fill_unset: StrictBool = doc("Use zeros for unset slots.", default=False)


class Gather(Join):
    indices: _Integers


class ListDescription(BaseModel):
    name: str = doc("Lists have names of their own, apart from the tensors'.", "l")
    size: int = doc("The number of slots.", 2)
    unset: int = doc("How many of them have no element.", 0)
    element_shape: list[int] | None = doc("What each element must fit.", [-1, 3])
    dtype: DTypeName | None
    device: str | None
    max_size: int | None


class Lists(BaseModel):
    lists: list[ListDescription]
