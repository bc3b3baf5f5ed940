"""A body's steps, recorded in order, with each result freed after its last use."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from fartensor_protos.errors import quote
from fartensor_server.doors.rest.jobs.job import Job
from fartensor_server.doors.rest.jobs.script import Script, steps_used, written_names
from fartensor_server.doors.rest.models import Step

_STEP_COST = 16  # To check and record a step takes as long as to run this many small ops.


def step_ids(steps: Sequence[Step]) -> list[str]:
    return [f"#{at}" if x.id is None else x.id for at, x in enumerate(steps)]


class Steps:
    def __init__(self, job: Job, steps: Sequence[Step], kept: Collection[str]) -> None:
        self.written: list[str] = []
        """The stored tensors that they write into."""
        self._turnstile = job.turnstile
        self._steps = list(zip(step_ids(steps), steps, strict=True))
        last_uses: dict[str, str] = {}

        def survey(steps: Iterable[tuple[str, Step]]) -> None:
            for step_id, x in steps:
                self.written.extend(written_names(x.op, x.args, x.kwargs))
                last_uses.update(dict.fromkeys([step_id, *steps_used(x.args, x.kwargs)], step_id))

        self._turnstile.run(survey, self._steps)
        self._spent = defaultdict[str, list[str]](list)
        for used in last_uses.keys() - kept:
            self._spent[last_uses[used]].append(used)

    def record(self, script: Script) -> None:
        def some(steps: Iterable[tuple[str, Step]]) -> None:
            for step_id, x in steps:
                script.add(step_id, x.op, x.args, x.kwargs, f"step {quote(step_id)}")
                script.forget(self._spent[step_id])

        self._turnstile.run(some, self._steps, _STEP_COST)
