"""`fartensor jobs`."""

from typing import Annotated

import typer

from fartensor._cli.remote import Remote, show_json, show_table
from fartensor._core.session import link_of
from fartensor_protos.messages import job_summary
from fartensor_protos.v1 import service_pb2 as pb


def jobs(
    remote: Remote,
    cancel: Annotated[str | None, typer.Option(help="First stop the job of this name.")] = None,
    delete: Annotated[
        str | None, typer.Option(help="First forget this job, which has ended.")
    ] = None,
) -> None:
    """List your jobs, with their progress."""
    with remote.connected() as session:
        if cancel is not None:
            session.jobs[cancel].cancel()
        if delete is not None:
            del session.jobs[delete]
        found = list(map(job_summary, link_of(session).ask(pb.Request(jobs="")).jobs))
    if remote.as_json:
        show_json({"jobs": found})
    elif found:
        show_table(
            ("NAME", "STATUS", ">DONE", ">OF", "ERROR"),
            [(x["name"], x["status"], x["done"], x["repeat"], x["error"] or "") for x in found],
        )
