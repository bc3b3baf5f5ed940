"""`Session.submit` and `Session.jobs`: a step that the server repeats, with no client."""

import operator
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fartensor._core.session import Session, link_of
from fartensor._link import progress
from fartensor._link.sites import known_as
from fartensor._link.untold import as_exception
from fartensor._saved import structures
from fartensor._saved.recording import finish, recording
from fartensor.random._bits import giving_streams_away
from fartensor_protos.errors import ArgumentError, ShapeError, about, quote
from fartensor_protos.names import existing_name, new_name
from fartensor_protos.v1 import service_pb2 as pb

_FIRST_PAUSE_SECONDS = 0.005


class Job:
    """A job on the server. Each attribute but `name` asks for its present value."""

    __module__ = "fartensor"

    def __init__(self, session: Session, name: str) -> None:
        self._session = session
        self.name = name

    @property
    def status(self) -> str:
        """One of "running", "done", "failed" and "cancelled"."""
        return self._now().status

    @property
    def progress(self) -> float:
        """The share of its steps that are done, from 0 to 1."""
        job = self._now()
        return job.done / job.repeat if job.repeat else 1.0

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the last state, or raise the job's failure. Ctrl-C leaves the job running."""
        deadline = None if timeout is None else time.monotonic() + timeout
        job, pause = self._now(), _FIRST_PAUSE_SECONDS
        with progress.Meter(self.name, job.repeat - job.done, lambda: job.done, "step"):
            while job.status == "running":
                if deadline is not None and time.monotonic() >= deadline:
                    raise TimeoutError(f"{quote(self.name)} is at step {job.done} of {job.repeat}")
                time.sleep(pause)
                job, pause = self._now(), min(2 * pause, progress.REFRESH_SECONDS)
                progress.refresh()
        if job.HasField("error"):
            with about(f"{quote(self.name)}, after {job.done} steps"):
                raise as_exception(job.error)
        return structures.rebuilt(job.structure, [self._session.store[x] for x in job.results])

    def cancel(self) -> None:
        """Stop it, and drop its state. A job that has ended stays as it is."""
        link_of(self._session).ask(pb.Request(cancel_job=self.name))

    def __repr__(self) -> str:
        return f"<Job {self.name!r} on {self._session.url}>"

    def _now(self) -> pb.Job:
        return link_of(self._session).ask(pb.Request(jobs=self.name)).jobs[0]


class Jobs(Mapping[str, Job]):
    """The user's jobs, running or ended. `del` forgets one that has ended, but not its results."""

    __module__ = "fartensor"

    def __init__(self, session: Session) -> None:
        self._session, self._link = session, link_of(session)

    @known_as("jobs")
    def __getitem__(self, name: str) -> Job:
        return Job(self._session, self._link.ask(pb.Request(jobs=existing_name(name))).jobs[0].name)

    @known_as("jobs")
    def __delitem__(self, name: str) -> None:
        self._link.ask(pb.Request(delete_job=existing_name(name)))

    def __iter__(self) -> Iterator[str]:
        return (job.name for job in self._link.ask(pb.Request(jobs="")).jobs)

    def __len__(self) -> int:
        return len(self._link.ask(pb.Request(jobs="")).jobs)

    def __repr__(self) -> str:
        return f"<Jobs of {self._session.url}>"


def submit(
    session: Session, step: Callable[[Any], Any], state: Any, *, repeat: int, name: str
) -> Job:
    """Have the server do `state = step(state)` `repeat` times, and store the last as `name`.

    `step` is called once, and may not read a value. The state is a tensor, or tuples, lists and
    dicts of them, whose keys follow the name in the store, as in `name.0` and `name.weights`.
    """
    if not 0 <= operator.index(repeat) < 1 << 63:
        raise ArgumentError(f"repeat must be from 0 to 2**63 - 1, not {quote(repeat)}")
    first, structure = structures.flattened(state, name := new_name(name))
    for leaf in first:
        new_name(leaf)
    with giving_streams_away(), recording(session, first) as inputs:
        last, _ = structures.flattened(step(structures.rebuilt(structure, inputs)), name)
        if list(last) != list(first):
            raise ShapeError(
                f"the step takes {quote(list(first))}, but returns {quote(list(last))}"
            )
        finish(session, "submit", last, name=name, structure=structure, repeat=repeat)
    return Job(session, name)
