"""`/v1/lists`: every operation of a TensorList."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from operator import methodcaller
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel

from fartensor import Tensor, TensorList
from fartensor._hosting import slots_of
from fartensor_formats import json
from fartensor_formats.payload import Payload
from fartensor_protos import dtypes
from fartensor_protos.errors import ArgumentError, about
from fartensor_protos.names import existing_name, new_name
from fartensor_server.doors.rest import list_models as bodies
from fartensor_server.doors.rest import models, openapi
from fartensor_server.doors.rest.downloads import data_reply
from fartensor_server.doors.rest.exchange import Caller, Exchange, Reply, json_reply, on_a_thread
from fartensor_server.doors.rest.http.conditions import Condition, Conditional
from fartensor_server.doors.rest.jobs.named_lists import Shelf
from fartensor_server.doors.rest.jobs.script import Result, generated_name
from fartensor_server.doors.rest.results import Outputs, WithValues

router = APIRouter(
    prefix="/v1/lists", tags=["lists"], responses=openapi.ANY_ROUTE | openapi.refusals(404)
)

Name = Annotated[str, Path(description="As for a tensor.", examples=["l"])]
Index = Annotated[int, Path(description="A negative one counts from the end.", examples=[0])]

_ROWS = {"data": [[1.0, 2.0], [3.0, 4.0]]}
_ELEMENT = {"data": [5.0, 6.0]}


def _taking(
    body: type[BaseModel], example: Mapping[str, object], answer: type[BaseModel] | None = None
) -> dict[str, Any]:
    """The description of a route that has a JSON body, and by default answers with the list."""
    return {
        "response_model": answer or bodies.ListDescription,
        "responses": openapi.WRITING,
        "openapi_extra": openapi.json_body(body, {"Example": example}),
    }


def _making(body: type[BaseModel], example: Mapping[str, object]) -> dict[str, Any]:
    """The same for a route that makes a list, and so may have a condition."""
    return _taking(body, example) | {"responses": openapi.WRITING | openapi.CONDITIONAL}


@router.get("", response_model=bodies.Lists)
@on_a_thread
def list_lists(exchange: Caller) -> Reply:
    """Describe the lists. They are in memory only, and go when unused for the lease."""
    found = exchange.lists.of(exchange.user)
    return json_reply({"lists": [_description(name, items) for name, items in found.items()]})


@router.put("/{name}", **_making(bodies.NewList, {"tensors": [_ELEMENT], "element_shape": [2]}))
@on_a_thread
def create_list(exchange: Caller, name: Name, condition: Conditional) -> Reply:
    """Make a list: empty, of some tensors, or with slots reserved."""
    name, asked = new_name(name), exchange.document(bodies.NewList)
    dtype = None if asked.dtype is None else dtypes.dtype_named(asked.dtype)
    device = asked.device and exchange.job.device(asked.device).name
    with exchange.shelf() as shelf:
        items = TensorList(
            element_shape=asked.element_shape, dtype=dtype, max_size=asked.max_size, device=device
        )
        items = shelf.made(items.resize(asked.size or 0))
        for at, source in enumerate(asked.tensors):
            with about(f"tensors[{at}]"):
                items[at] = _tensor(exchange, shelf, source, items)
        return _created(shelf, name, condition, items)


@router.post("/{name}/from_tensor", **_making(bodies.Source, _ROWS))
@on_a_thread
def list_from_tensor(exchange: Caller, name: Name, condition: Conditional) -> Reply:
    """Make a list with an element for each row of a tensor."""
    return _cut(exchange, name, condition, exchange.document(bodies.Source), TensorList.from_tensor)


@router.post("/{name}/scatter", **_making(bodies.Scatter, {**_ROWS, "indices": [2, 0]}))
@on_a_thread
def scatter_to_list(exchange: Caller, name: Name, condition: Conditional) -> Reply:
    """Make a list with the rows of a tensor in the slots that are given."""
    asked = exchange.document(bodies.Scatter)
    return _cut(
        exchange, name, condition, asked, lambda x: TensorList.scatter(x, asked.indices, asked.size)
    )


@router.post("/{name}/split", **_making(bodies.Split, {**_ROWS, "lengths": [1, 1]}))
@on_a_thread
def split_to_list(exchange: Caller, name: Name, condition: Conditional) -> Reply:
    """Make a list of consecutive pieces of a tensor, along its first axis."""
    asked = exchange.document(bodies.Split)
    return _cut(exchange, name, condition, asked, lambda x: TensorList.split(x, asked.lengths))


@router.get("/{name}", response_model=bodies.ListDescription)
@on_a_thread
def describe_list(exchange: Caller, name: Name) -> Reply:
    """Its size and constraints."""
    with exchange.shelf() as shelf:
        return _described(name, shelf[existing_name(name)])


@router.delete("/{name}", status_code=HTTPStatus.NO_CONTENT, responses=openapi.CONDITIONAL)
@on_a_thread
def close_list(exchange: Caller, name: Name, condition: Conditional) -> Reply:
    """Free its elements. Tensors taken out, and copies of it, stay."""
    name = existing_name(name)
    with exchange.shelf() as shelf:
        condition.check_deletion(name, lambda: name in shelf.lists)
        del shelf[name]
    return Reply(status=HTTPStatus.NO_CONTENT)


@router.post("/{name}/append", **_taking(bodies.Source, _ELEMENT))
@on_a_thread
def append_to_list(exchange: Caller, name: Name) -> Reply:
    """Add an element at the end."""
    return _put(exchange, name, None)


@router.put("/{name}/items/{index}", **_taking(bodies.Source, _ELEMENT))
@on_a_thread
def set_element(exchange: Caller, name: Name, index: Index) -> Reply:
    """Set a slot. One past the end grows the list."""
    return _put(exchange, name, index)


@router.head("/{name}/items/{index}", include_in_schema=False)
@router.get("/{name}/items/{index}", responses=openapi.TENSOR_DATA)
@on_a_thread
def read_element(
    exchange: Caller, name: Name, index: Index, query: Annotated[models.DataQuery, Query()]
) -> Reply:
    """The values of an element, in the formats of a stored tensor's."""
    with exchange.shelf() as shelf:
        items = shelf[existing_name(name)]
        tensor, position = shelf.lend(exchange.job, items[index]), index % len(items)
    return data_reply(exchange, f"{existing_name(name)}.{position}", tensor, query)


@router.post("/{name}/get", **_taking(bodies.Get, {"index": 0, "name": "c"}, models.Description))
@on_a_thread
def get_element(exchange: Caller, name: Name, query: WithValues) -> Reply:
    """Store an element as a tensor."""
    asked = exchange.document(bodies.Get)
    return _taken(exchange, name, lambda items: items[asked.index], asked, query)


@router.post("/{name}/pop", **_taking(bodies.Destination, {"name": "c"}, models.Description))
@on_a_thread
def pop_element(exchange: Caller, name: Name, query: WithValues) -> Reply:
    """Store the last element as a tensor, and remove it from the list."""
    asked = exchange.document(bodies.Destination)
    with exchange.shelf() as shelf:
        items = shelf[existing_name(name)]
        position, _ = slots_of(items).last()
        reply = _stored(exchange, shelf.lend(exchange.job, items[position]), asked, query)
        items.pop()  # Only now, so that it is not lost if it cannot be stored.
    return reply


@router.post("/{name}/stack", **_taking(bodies.Join, {"name": "c"}, models.Description))
@on_a_thread
def stack_list(exchange: Caller, name: Name, query: WithValues) -> Reply:
    """Store the elements as one tensor, along a new first axis."""
    asked = exchange.document(bodies.Join)
    return _taken(exchange, name, lambda x: x.stack(fill_unset=asked.fill_unset), asked, query)


@router.post("/{name}/concat", **_taking(bodies.Join, {"name": "c"}, models.Description))
@on_a_thread
def concat_list(exchange: Caller, name: Name, query: WithValues) -> Reply:
    """Store the elements as one tensor, joined along their first axis."""
    asked = exchange.document(bodies.Join)
    return _taken(exchange, name, lambda x: x.concat(fill_unset=asked.fill_unset), asked, query)


@router.post("/{name}/gather", **_taking(bodies.Gather, {"indices": [0, 0]}, models.Description))
@on_a_thread
def gather_from_list(exchange: Caller, name: Name, query: WithValues) -> Reply:
    """Store some of the elements as one tensor, along a new first axis."""
    asked = exchange.document(bodies.Gather)
    gather = methodcaller("gather", asked.indices, fill_unset=asked.fill_unset)
    return _taken(exchange, name, gather, asked, query)


@router.post("/{name}/copy", **_taking(bodies.Destination, {"name": "m"}))
@on_a_thread
def copy_list(exchange: Caller, name: Name) -> Reply:
    """Make another list, which shares this one's memory."""
    return _copy(exchange, name, exchange.document(bodies.Destination).name, None)


@router.post("/{name}/resize", **_taking(bodies.Resize, {"size": 4, "name": "m"}))
@on_a_thread
def resize_list(exchange: Caller, name: Name) -> Reply:
    """Make another list of these slots, cut short or followed by unset ones."""
    asked = exchange.document(bodies.Resize)
    return _copy(exchange, name, asked.name, asked.size)


def _tensor(
    exchange: Exchange, shelf: Shelf, source: bodies.Source, items: TensorList | None = None
) -> Tensor:
    """Inline data has by default the dtype and the device of the list that it is for."""
    job = exchange.job
    if source.tensor is not None and (source.data, source.dtype, source.device) == (None,) * 3:
        return shelf.borrow(job, job.fetch(existing_name(source.tensor)))
    if source.tensor is not None or source.data is None:
        raise ArgumentError("give either tensor, or data with perhaps its dtype and device")
    dtype, place = (None, None) if items is None else (items.dtype, slots_of(items).device)
    device = job.device(source.device or place)
    dtype = dtype if source.dtype is None else dtypes.dtype_named(source.dtype)
    array = json.read_inline(source.data, dtype, device.dtypes)
    return shelf.borrow(job, job.constant(Payload.of(array), device))


def _cut(
    exchange: Exchange,
    name: str,
    condition: Condition,
    source: bodies.Source,
    cut: Callable[[Tensor], TensorList],
) -> Reply:
    name = new_name(name)
    with exchange.shelf() as shelf:
        items = shelf.made(cut(_tensor(exchange, shelf, source)))
        return _created(shelf, name, condition, items)


def _created(shelf: Shelf, name: str, condition: Condition, items: TensorList) -> Reply:
    condition.check(name, lambda: name in shelf.lists)
    shelf[name] = items
    return _described(name, items)


def _put(exchange: Exchange, name: str, index: int | None) -> Reply:
    source = exchange.document(bodies.Source)
    with exchange.shelf() as shelf:
        items = shelf[existing_name(name)]
        x = _tensor(exchange, shelf, source, items)
        shelf.make_room(1)
        if index is None:
            items.append(x)
        else:
            items[index] = x
        return _described(name, items)


def _taken(
    exchange: Exchange,
    name: str,
    take: Callable[[TensorList], Tensor],
    asked: bodies.Destination,
    query: models.ValuesQuery,
) -> Reply:
    with exchange.shelf() as shelf:
        tensor = shelf.lend(exchange.job, take(shelf[existing_name(name)]))
    return _stored(exchange, tensor, asked, query)


def _stored(
    exchange: Exchange, tensor: Tensor, asked: bodies.Destination, query: models.ValuesQuery
) -> Reply:
    outputs = Outputs(exchange)
    outputs.add([Result(tensor)], [asked.name])
    return Reply(outputs.finish({}, query.data)[0])


def _copy(exchange: Exchange, name: str, target: str | None, size: int | None) -> Reply:
    target = generated_name() if target is None else new_name(target)
    with exchange.shelf() as shelf:
        items = shelf[existing_name(name)]
        copy = shelf.made(items.resize(len(items) if size is None else size))
        return _created(shelf, target, Condition(), copy)


def _described(name: str, items: TensorList) -> Reply:
    return json_reply(_description(existing_name(name), items))


def _description(name: str, items: TensorList) -> dict[str, object]:
    slots = slots_of(items)
    return {
        "name": name,
        "size": slots.size,
        "unset": slots.size - len(slots.elements),
        "element_shape": slots.element_shape,
        "dtype": None if slots.dtype is None else dtypes.name_of(slots.dtype),
        "device": slots.device,
        "max_size": slots.max_size,
    }
