"""A recipe is the body of one Dask task: steps, of which the last gives the result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from fartensor_backends.cluster.worker.engine import Engine, Memory, engine_of


class Inputs(NamedTuple):
    """What a step's work is given."""

    engine: Engine
    chunks: Sequence[Any]
    spare: Sequence[bool]
    """For each chunk: nothing else has it or will need it, so it may be overwritten."""


Work: TypeAlias = Callable[[Inputs], Memory | tuple[Memory, ...]]


class Step(NamedTuple):
    work: Work
    inputs: tuple[int, ...]
    """The task's arguments are numbered first, and then the steps' results."""


Recipe: TypeAlias = Sequence[Step]


def run(recipe: Recipe, inputs: int, *arguments: Any) -> Any:
    """Run a recipe on this Dask worker. It reads only so many of the task's arguments."""
    from distributed import get_worker

    return run_on(engine_of(get_worker()), recipe, arguments[:inputs])


def run_on(engine: Engine, recipe: Recipe, arguments: Sequence[Any]) -> Any:
    stream = engine.stream()
    stream.activate()
    last_use = {slot: at for at, step in enumerate(recipe) for slot in step.inputs}
    values: list[Any] = [x if isinstance(x, tuple) else engine.adopt(x) for x in arguments]
    # Dask keeps the arguments, and may run this again on them.
    kept = {id(x) for value in values for x in (value if isinstance(value, tuple) else [value])}
    try:
        for at, (work, slots) in enumerate(recipe):
            chunks = [values[slot] for slot in slots]
            dying = {slot for slot in slots if last_use[slot] == at}
            spare = [
                slot in dying and id(values[slot]) not in kept and slots.count(slot) == 1
                for slot in slots
            ]
            values.append(work(Inputs(engine, chunks, spare)))
            del chunks
            for slot in dying:
                values[slot] = None
    finally:
        stream.synchronize()  # The next task may run on another thread's stream.
    return values[-1]
