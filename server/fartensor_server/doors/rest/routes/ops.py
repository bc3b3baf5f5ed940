"""`/v1/ops` and `/v1/run`: the ops and the client's functions, with no code for any one."""

from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Path

from fartensor_protos import ops
from fartensor_protos.errors import ArgumentError, NotFoundError, about, quote
from fartensor_server.doors.rest import models, openapi
from fartensor_server.doors.rest.downloads import listed
from fartensor_server.doors.rest.exchange import Caller, Exchange, Reply, on_a_thread
from fartensor_server.doors.rest.jobs.functions import FUNCTIONS
from fartensor_server.doors.rest.jobs.script import OFFERED, Script, no_such_op, written_names
from fartensor_server.doors.rest.jobs.signatures import form_of, form_of_function
from fartensor_server.doors.rest.results import Outputs, WithResults
from fartensor_server.doors.rest.steps import Steps, step_ids

router = APIRouter(prefix="/v1", tags=["ops"], responses=openapi.ANY_ROUTE)

OpName = Annotated[str, Path(description="A name from `GET /v1/ops`.", examples=["add"])]

_CALLS = {
    "A stored tensor": {"args": [{"tensor": openapi.EXAMPLE}, 10], "name": openapi.EXAMPLE},
    "Inline data": {"args": [[1, 2, 3], 10], "name": openapi.EXAMPLE},
}
_PROGRAMS = {
    "Distances from the origin": {
        "steps": [
            {"id": "squares", "op": "square", "args": [[[3.0, 4.0], [5.0, 12.0]]]},
            {"id": "sums", "op": "sum", "args": [{"step": "squares"}], "kwargs": {"axis": 1}},
            {"id": "roots", "op": "sqrt", "args": [{"step": "sums"}]},
        ],
        "outputs": {"roots": "distances"},
    }
}


@router.get("/ops", response_model_exclude_none=True)
async def list_ops(exchange: Caller) -> models.Catalogue:
    """Every op and function, with its signature."""
    return models.Catalogue(ops=[_entry(exchange, name) for name in OFFERED])


@router.get("/ops/{op}", response_model_exclude_none=True, responses=openapi.refusals(404))
async def describe_op(exchange: Caller, op: OpName) -> models.OpEntry:
    """One op's signature."""
    return _entry(exchange, _found(op))


@router.post(
    "/ops/{op}",
    response_model=models.Description | models.Values | models.Results,
    responses=openapi.WRITING,
    openapi_extra=openapi.json_body(models.OpCall, _CALLS),
)
@on_a_thread
def call_op(exchange: Caller, op: OpName, query: WithResults) -> Reply:
    """Run one op, and store its result. With several results, or `names`, it answers a list."""
    _found(op)
    call = exchange.document(models.OpCall)
    if call.name is not None and call.names is not None:
        raise ArgumentError("give name or names, not both")
    names = call.names if call.name is None else [call.name]
    script, outputs = Script(exchange.job), Outputs(exchange, keep=query.keep)
    with outputs.reserving(chain(names or (), written_names(op, call.args, call.kwargs))):
        script.add(op, op, call.args, call.kwargs)
        with about(op):
            outputs.add(script.results_of(op), names)
        answers = outputs.finish(script.written, query.data)
    lone = len(answers) == 1 and call.names is None
    return Reply(answers[0] if lone else listed("results", answers))


@router.post(
    "/run",
    response_model=models.Results,
    responses=openapi.WRITING,
    openapi_extra=openapi.json_body(models.Program, _PROGRAMS),
)
@on_a_thread
def run_steps(exchange: Caller, query: WithResults) -> Reply:
    """Run steps, fused where they can be, and store the outputs. If any fails, nothing is kept."""
    program = exchange.document(models.Program)
    ids = step_ids(program.steps)
    wanted = {ids[-1]: None} if program.outputs is None else program.outputs
    names = {step: [x] if isinstance(x, str) else x for step, x in wanted.items()}
    script, outputs = Script(exchange.job), Outputs(exchange, keep=query.keep)
    steps = Steps(exchange.job, program.steps, kept=names)
    with outputs.reserving(chain(*filter(None, names.values()), steps.written)):
        steps.record(script)
        for step_id, given in names.items():
            with about(f"outputs[{quote(step_id)}]"):
                outputs.add(script.results_of(step_id), given)
        return Reply(listed("results", outputs.finish(script.written, query.data)))


def _found(name: str) -> str:
    if name not in ops.OPS and name not in FUNCTIONS:
        raise NotFoundError(no_such_op(name))
    return name


def _entry(exchange: Exchange, name: str) -> models.OpEntry:
    op, function = ops.OPS.get(name), FUNCTIONS.get(name)
    forms = [form_of(op)] if op else []
    forms += [form_of_function(function)] if function else []
    updates = function and function.updates
    return models.OpEntry.model_validate(
        {
            "name": name,
            "signature": f"{name}{forms[0].signature}",
            "also": f"{name}{forms[1].signature}" if forms[1:] else None,
            "operands": forms[0].operands,
            "kind": op.kind.name.lower() if op else "update" if updates else "function",
            "devices": [
                x.name for x in exchange.sessions.devices.present if not op or name in x.ops
            ],
        }
    )
