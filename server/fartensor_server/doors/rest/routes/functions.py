"""`/v1/functions`: saved functions, which are the ones that a Python session has."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query
from pydantic import BaseModel, Field

from fartensor import Tensor
from fartensor._hosting import blank, bound, finish, flattened, recording
from fartensor_formats.reader import checked_spec
from fartensor_protos import dtypes, limits
from fartensor_protos.errors import ArgumentError, about, quote
from fartensor_protos.names import FUNCTION, existing_name, new_name, within
from fartensor_protos.v1 import service_pb2 as pb
from fartensor_server.doors.rest import models, openapi
from fartensor_server.doors.rest.downloads import described, listed
from fartensor_server.doors.rest.exchange import Caller, Reader, Reply, json_reply, on_a_thread
from fartensor_server.doors.rest.jobs.job import Job
from fartensor_server.doors.rest.jobs.script import Script
from fartensor_server.doors.rest.models import Closed, doc, optional
from fartensor_server.doors.rest.routes.tensors import share
from fartensor_server.doors.rest.steps import Steps, step_ids

router = APIRouter(prefix="/v1/functions", tags=["functions"], responses=openapi.ANY_ROUTE)

Name = Annotated[str, Path(description="As a tensor's.", examples=[openapi.EXAMPLE])]
User = Annotated[str, Path(description="Another user.", examples=["bob"])]


class Definition(Closed):
    inputs: dict[str, Any] = doc(
        'For each name, `{"shape": ..., "dtype": ...}` or an example. Steps say `{"input": NAME}`.',
        max_length=limits.MAX_RECORDED_TENSORS,
        default={},
    )
    steps: list[models.Step] = Field(min_length=1, max_length=limits.MAX_STEPS)
    outputs: list[str] | None = optional("The ids of steps. Default: the last step.")


class Invocation(Closed):
    args: list[models.Argument] = doc('Inline data, or `{"tensor": NAME}`.', default=[])
    kwargs: dict[str, models.Argument] = doc("The same, by the inputs' names.", default={})


class Port(BaseModel):
    name: str
    shape: list[int]
    dtype: models.DTypeName
    device: str


class FunctionDescription(BaseModel):
    name: str
    inputs: list[Port]
    outputs: list[Port]


class Output(models.Values):
    name: str = doc("`result`, and then its keys if there are several.", "result")


class Outputs(BaseModel):
    results: list[Output]


class FunctionQuery(Closed):
    after: str = doc("Start after this name.", default="")
    shared: bool = doc("Those that others share with the caller.", default=False)


class FunctionList(BaseModel):
    functions: list[str]
    remaining: int


_DEFINITIONS = {
    "Twice a vector": {
        "inputs": {"x": {"shape": [2], "dtype": "float64"}},
        "steps": [{"op": "multiply", "args": [{"input": "x"}, 2]}],
    }
}


@router.get("", response_model=FunctionList)
@on_a_thread
def list_functions(exchange: Caller, query: Annotated[FunctionQuery, Query()]) -> Reply:
    """The names of the saved functions, a page at a time."""
    found, remaining = exchange.store.page(
        exchange.user, query.after, "", limits.MAX_PAGE_NAMES, shared=query.shared, space=FUNCTION
    )
    return json_reply({"functions": [x.name for x in found], "remaining": remaining})


@router.put(
    "/{name}",
    response_model=FunctionDescription,
    responses=openapi.WRITING,
    openapi_extra=openapi.json_body(Definition, _DEFINITIONS),
)
@on_a_thread
def define_function(exchange: Caller, name: Name) -> Reply:
    """Save steps, with the stored tensors that they name as those are now. They are run once."""
    name, definition, job = new_name(name), exchange.document(Definition), exchange.job
    kept = definition.outputs or step_ids(definition.steps)[-1:]
    script, steps = Script(job), Steps(job, definition.steps, kept)
    if steps.written:
        raise ArgumentError(f"a function cannot write to the stored {quote(steps.written[0])}")
    examples = {}
    for key, given in definition.inputs.items():
        with about(f"inputs[{quote(key)}]"):
            examples[new_name(key)] = _example(job, script, given)
    with recording(job.session, examples) as inputs:
        script.inputs.update(zip(examples, inputs, strict=True))
        steps.record(script)
        results = {x: _lone([y.tensor for y in script.results_of(x)]) for x in kept}
        outputs, structure = flattened(results if kept[1:] else results[kept[0]], "result")
        job.run()
        job.check_user()
        reply = finish(job.session, "define", outputs, name=name, structure=structure)
    return _description(name, reply.signature)


@router.post(
    "/{name}",
    response_model=Outputs,
    responses=openapi.WRITING,
    openapi_extra=openapi.json_body(Invocation, {"Inline data": {"args": [[1.5, 2]]}}),
)
@on_a_thread
def call_function(exchange: Reader, name: Name) -> Reply:
    """Run it, and answer with the values. Nothing is stored, so a read-only token will do."""
    name, call, job = existing_name(name), exchange.document(Invocation), exchange.job
    script, signature = Script(job), job.executor.functions.signature(name)
    with about(name):
        arguments = []
        given = bound([x.name for x in signature.inputs], call.args, call.kwargs)
        for value, wanted in zip(given, signature.inputs, strict=True):
            with about(quote(wanted.name)):
                arguments.append(script.argument(value, wanted))
        results = job.call(name, arguments, len(signature.outputs))
    answers = [described({"name": key}, job.read(x)) for key, x in results]
    return Reply(listed("results", answers))


@router.get("/{name}", response_model=FunctionDescription, responses=openapi.READING)
@on_a_thread
def describe_function(exchange: Caller, name: Name) -> Reply:
    """Its inputs and outputs."""
    name = existing_name(name)
    return _description(name, exchange.job.executor.functions.signature(name))


@router.delete("/{name}", status_code=HTTPStatus.NO_CONTENT, responses=openapi.refusals(404, 507))
@on_a_thread
def delete_function(exchange: Caller, name: Name) -> Reply:
    """Delete it, with the tensors that were saved in it."""
    exchange.store.delete(exchange.key(within(FUNCTION, existing_name(name))))
    return Reply(status=HTTPStatus.NO_CONTENT)


@router.put("/{name}/readers/{user}", response_model=models.Readers, responses=openapi.WRITING)
@on_a_thread
def share_function(exchange: Caller, name: Name, user: User) -> Reply:
    """Let another user call it, as `OWNER:NAME`."""
    return share(exchange, within(FUNCTION, existing_name(name)), user, allowed=True)


@router.delete("/{name}/readers/{user}", response_model=models.Readers, responses=openapi.WRITING)
@on_a_thread
def unshare_function(exchange: Caller, name: Name, user: User) -> Reply:
    """No longer let that user call it."""
    return share(exchange, within(FUNCTION, existing_name(name)), user, allowed=False)


def _example(job: Job, script: Script, given: Any) -> Tensor:
    match given:
        case {"shape": shape, "dtype": str(dtype), **rest} if rest.keys() <= {"device"}:
            spec = checked_spec(shape, dtypes.dtype_named(dtype))
            return blank(spec.shape, spec.dtype, job.device(rest.get("device")))
    return script.argument(given)


def _lone(tensors: list[Tensor]) -> Tensor | tuple[Tensor, ...]:
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def _description(name: str, signature: pb.Signature) -> Reply:
    inputs, outputs = (
        [
            {"name": x.name, "shape": list(x.shape), "dtype": x.dtype, "device": x.device}
            for x in side
        ]
        for side in (signature.inputs, signature.outputs)
    )
    return json_reply({"name": name, "inputs": inputs, "outputs": outputs})
