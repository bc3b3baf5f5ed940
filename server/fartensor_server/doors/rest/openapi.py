"""The parts of the OpenAPI document that FastAPI cannot see, since routes read their own bodies."""

from collections.abc import Mapping
from http import HTTPStatus
from itertools import chain
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from fartensor_protos.dtypes import DTYPES
from fartensor_server.doors.rest.exchange import JSON
from fartensor_server.doors.rest.http import problems
from fartensor_server.doors.rest.http.media import TYPE_OF_FORMAT
from fartensor_server.doors.rest.models import Problem, Values

_REFERENCE = "#/components/schemas/{model}"
EXAMPLE = "example"
"""The tensor that the examples put, change and read, so that each follows from the last."""
_BYTES = {"type": "string", "format": "binary"}

_REFUSALS = {
    400: "A header asks for a partial write, or for a condition that the route does not have.",
    401: "The token is missing or wrong.",
    403: "The token may not do that; or under `--no-auth`, `Host` or `Origin` is foreign.",
    404: "There is no such name.",
    406: "`Accept` allows no format.",
    408: "The body stopped coming.",
    409: "The stored tensor's file is damaged; or someone ended the request.",
    412: "`If-Match` or `If-None-Match` fails.",
    413: "The body is too large, or a memory limit or a quota leaves no room.",
    415: "The body is a form, or is not compressed by gzip.",
    422: "The request is refused; `detail` says why.",
    503: "The server is shutting down, or a device has failed.",
    507: "The server's disk is full or has failed.",
}


def _named(name: str) -> dict[str, str]:
    return {"$ref": _REFERENCE.format(model=name)}


def _object(description: str, required: str, **fields: object) -> dict[str, Any]:
    form = {"type": "object", "properties": fields, "required": [required]}
    return form | {"description": description, "additionalProperties": False}


def _nested(item: object) -> dict[str, Any]:
    """Two levels are spelt out. TypeScript refuses a generated type that refers to itself."""
    row = {"type": "array", "items": {"anyOf": [item, {"type": "array", "items": {}}]}}
    return {"anyOf": [item, {"type": "array", "items": {"anyOf": [item, row]}}]}


_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}
_WORDS = {"type": "string", "enum": ["NaN", "Infinity", "-Infinity"]}

_referred: dict[str, Any] = {
    "Element": {"anyOf": [{"type": "number"}, {"type": "boolean"}, {"type": "null"}, _WORDS]},
    "Data": _nested(_named("Element")),
    "InlineData": _object(
        "Values, with their dtype.",
        "data",
        data=_named("Data"),
        dtype={"type": "string", "enum": list(DTYPES)},
        shape={"type": "array", "items": _INTEGER},
        device=_TEXT,
        name=_TEXT,
        nbytes=_INTEGER,
        temporary={"type": "boolean"},
    ),
    "StoredTensor": _object("A tensor in the store.", "tensor", tensor=_TEXT),
    "StepResult": _object("An earlier step's result.", "step", step=_TEXT, index=_INTEGER),
    "Input": _object("An input of a saved function.", "input", input=_TEXT),
    "Seed": _object("A generator's state.", "seed", seed={"anyOf": [_INTEGER, {"type": "null"}]}),
    "Operand": {
        "anyOf": [
            _named(x) for x in ("Data", "InlineData", "StoredTensor", "StepResult", "Input", "Seed")
        ]
    },
    "Argument": {
        "description": "An operand, several of them, or a plain value such as an axis or a dtype.",
        "anyOf": [_named("Operand"), _TEXT, {"type": "array", "items": _named("Operand")}],
    },
}


def _reference(model: type[BaseModel]) -> dict[str, str]:
    schema = model.model_json_schema(ref_template=_REFERENCE)
    _referred.update(schema.pop("$defs", {}), **{model.__name__: schema})
    return _named(model.__name__)


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {problems.MEDIA_TYPE: {"schema": _reference(Problem)}}
    return {status: {"description": _REFUSALS[status], "content": content} for status in statuses}


ANY_ROUTE = refusals(401, 403, 422, 503)
READING = refusals(404, 409, 413)
WRITING = refusals(400, 404, 408, 409, 413, 415, 507)
CONDITIONAL = refusals(400, 412)


def json_body(model: type[BaseModel], examples: Mapping[str, object]) -> dict[str, Any]:
    """`openapi_extra` for a route that reads its body with `Exchange.document`."""
    shown = {summary: {"value": value} for summary, value in examples.items()}
    content = {JSON: {"schema": _reference(model), "examples": shown}}
    return {"requestBody": {"required": True, "content": content}}


def _data_content(json_schema: object) -> dict[str, Any]:
    content: dict[str, Any] = {media: {"schema": _BYTES} for media in TYPE_OF_FORMAT.values()}
    content[JSON] = {"schema": json_schema}
    content["text/csv"] = {"schema": {"type": "string"}, "example": "1,2\n3,4\n"}
    return content


def _tensor_body(examples: Mapping[str, object]) -> dict[str, Any]:
    content = _data_content({"anyOf": [_named("Data"), _named("InlineData")]})
    content[JSON]["examples"] = {summary: {"value": x} for summary, x in examples.items()}
    content["application/x-npz"] = {"schema": _BYTES}
    described = "Any of these may be compressed by gzip. With another type, the content decides."
    return {"requestBody": {"required": True, "description": described, "content": content}}


TENSOR_BODY = _tensor_body(
    {
        "A nested list": [[1.0, 2.0], [3.0, 4.0]],
        "With a dtype": {"data": [0.5, "NaN"], "dtype": "float32"},
    }
)
ROWS_BODY = _tensor_body({})
TENSOR_DATA: dict[int | str, dict[str, Any]] = {
    HTTPStatus.OK.value: {
        "description": "The values. Raw bytes are little-endian and row-major.",
        "content": _data_content(_reference(Values)),
        "headers": {
            "Fartensor-Shape": {"description": "Such as `2,3`.", "schema": {"type": "string"}},
            "Fartensor-Dtype": {"description": "Such as `float32`.", "schema": {"type": "string"}},
        },
    },
    **READING,
    **refusals(406),
}


def complete(app: FastAPI) -> None:
    """Finish the document when it is first asked for."""
    generate = app.openapi

    def document() -> dict[str, Any]:
        generated = generate()
        schemas = generated["components"]["schemas"]
        for name, schema in (_referred | schemas).items():
            schemas[name] = _for_generators(schema)
        for methods in generated["paths"].values():
            for parameter in chain.from_iterable(x.get("parameters", ()) for x in methods.values()):
                # Swagger UI fills a box from this, and not from the schema's own examples.
                if parameter["in"] == "path":
                    parameter["example"] = parameter["schema"]["examples"][0]
        return generated

    vars(app)["openapi"] = document


def _for_generators(schema: Any) -> Any:
    """With references for the models' stand-ins, and with no defaults.

    openapi-typescript takes a field that has a default for one that must be given.
    """
    if isinstance(schema, list):
        return list(map(_for_generators, schema))
    if not isinstance(schema, dict):
        return schema
    found = {k: _for_generators(x) for k, x in schema.items() if k not in ("default", "$comment")}
    return found | (_named(schema["$comment"]) if "$comment" in schema else {})
