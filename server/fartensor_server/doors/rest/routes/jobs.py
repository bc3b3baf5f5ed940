"""`/v1/jobs`: the jobs that Python sessions have submitted."""

from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Path
from pydantic import BaseModel

from fartensor_protos.messages import job_summary
from fartensor_server.doors.rest import openapi
from fartensor_server.doors.rest.exchange import Caller, Reply, json_reply, on_a_thread
from fartensor_server.doors.rest.models import doc

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], responses=openapi.ANY_ROUTE)

Name = Annotated[str, Path(examples=["run1"])]


class JobSummary(BaseModel):
    name: str
    status: Literal["running", "done", "failed", "cancelled"]
    done: int = doc("The steps that are done.")
    repeat: int
    progress: float = doc("From 0 to 1.")
    error: str | None


class JobDescription(JobSummary):
    results: list[str] = doc("The names in the store that its last state gets.")


class JobList(BaseModel):
    jobs: list[JobSummary]


@router.get("", response_model=JobList, responses=openapi.READING)
@on_a_thread
def list_jobs(exchange: Caller) -> Reply:
    """The caller's jobs, running or ended."""
    jobs = exchange.sessions.jobs.all_of(exchange.user)
    return json_reply({"jobs": list(map(job_summary, jobs))})


@router.get("/{name}", response_model=JobDescription, responses=openapi.READING)
@on_a_thread
def describe_job(exchange: Caller, name: Name) -> Reply:
    """How far it has come, and where its results go."""
    job = exchange.sessions.jobs.describe(exchange.user, name)
    return json_reply(job_summary(job) | {"results": list(job.results)})


@router.post("/{name}/cancel", response_model=JobSummary, responses=openapi.WRITING)
@on_a_thread
def cancel_job(exchange: Caller, name: Name) -> Reply:
    """Stop it, and drop its state. One that has ended stays as it is."""
    return json_reply(job_summary(exchange.sessions.jobs.cancel(exchange.user, name)))


@router.delete("/{name}", status_code=HTTPStatus.NO_CONTENT, responses=openapi.refusals(404, 507))
@on_a_thread
def delete_job(exchange: Caller, name: Name) -> Reply:
    """Forget a job that has ended. Its results stay in the store."""
    exchange.sessions.jobs.delete(exchange.user, name)
    return Reply(status=HTTPStatus.NO_CONTENT)
