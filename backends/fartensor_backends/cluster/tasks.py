"""Hands chunks to Dask, waits for them and gets them back."""

import operator
import pickle
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

import distributed
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from fartensor_backends.cluster import graph
from fartensor_backends.cluster.chunks import Chunk, failure_among
from fartensor_backends.cluster.connection import BROKEN, Connection
from fartensor_backends.cluster.futures import Held, futures_of
from fartensor_backends.cluster.worker import pickling, recipes
from fartensor_protos.errors import UnavailableError
from fartensor_protos.limits import MAX_CLUSTER_LINEAGE, MAX_DASK_SILENCE_SECONDS

# All tasks have one name, and a number, since the scheduler keeps a record of each name for ever.
_NAME = f"fartensor-{uuid4().hex}"
_numbers = count()

_PLACE_SECONDS = 0.2


class Tasks:
    """One session's. Any thread may call it, but only one at a time may submit."""

    def __init__(self, connection: Connection) -> None:
        self.cancelled: Callable[[], bool] = bool
        self._connection = connection

    def submit(self, chunks: Collection[Chunk]) -> None:
        """Have these computed and kept. It waits only if the workers are far behind."""
        wanted = {chunk for chunk in chunks if not chunk.remote}
        if not wanted:
            return
        client = self._connection.client()
        bundles = graph.bundles(wanted)
        depths = _depths(bundles)
        deep = {x.head for x in bundles if depths[x.head] > MAX_CLUSTER_LINEAGE} & wanted
        # The scheduler remembers how every live chunk was made, and so a loop's every turn. But it
        # cannot make scattered data again, so when that is dropped it forgets what came of it, and
        # all that led there. A task is therefore given a scattered byte, which it does not read.
        wick = self.scatter(np.zeros(1, np.uint8), None) if deep else None
        if deep:
            self.wait([x for bundle in bundles for x in bundle.inputs if x.remote])

        tasks, keys, places = {}, {}, {}
        for bundle in bundles:
            if failure := failure_among(bundle.inputs):
                bundle.head.submitted(failure)  # Or Dask would refuse the whole graph.
                continue
            inputs = [*bundle.inputs, wick] if wick and bundle.head in deep else bundle.inputs
            key = keys[bundle.head] = (_NAME, next(_numbers))
            needs = [TaskRef(keys.get(x) or futures_of([x])[0].key) for x in inputs]
            # The recipe is opaque to the scheduler, which therefore needs only Dask.
            run = partial(recipes.run, bundle.recipe(), len(bundle.inputs))
            body = Task(None, pickle.loads, pickling.dumps(run))
            tasks[key] = Task(key, operator.call, body, *needs)
            if (home := bundle.home) is not None:
                places[key] = self._connection.worker_at(home)
        heads = [chunk for chunk in keys if chunk in wanted]
        if not heads:
            return
        placed = _placed(tasks, places) if places else tasks
        try:
            futures = client.get(placed, [keys[x] for x in heads], sync=False, fifo_timeout=0)
        except distributed.client.ClosedClientError:
            raise UnavailableError(BROKEN) from None
        for chunk, future in zip(heads, futures, strict=True):
            chunk.submitted(Held(future), 0 if chunk in deep else depths[chunk])

    def wait(self, chunks: Collection[Chunk]) -> None:
        """Until each of these, which have been submitted, is computed or has failed."""

        async def settle(client: distributed.Client) -> None:
            with suppress(distributed.CancelledError):
                await distributed.wait(futures)

        if futures := [future for future in futures_of(chunks) if not future.done()]:
            self._connection.call(settle, self.cancelled)

    def gather(self, chunks: Sequence[Chunk]) -> list[NDArray[np.uint8]]:
        """The bytes of chunks that have been submitted."""
        for chunk in chunks:
            chunk.check()
        futures = futures_of(chunks)
        try:
            return list(self._connection.call(lambda c: c.gather(futures), self.cancelled))
        except UnavailableError:
            for chunk in chunks:
                chunk.check()  # It may know the cause better.
            raise

    def scatter(self, data: NDArray[np.uint8], home: float | None) -> Chunk:
        """A chunk of these bytes, once a worker has them."""
        worker = None if home is None else self._connection.worker_at(home)

        async def send(client: distributed.Client) -> distributed.Future:
            if worker:
                with suppress(OSError):  # It has only just gone, or is paused for want of memory.
                    return await client.scatter(data, [worker], hash=False, timeout=_PLACE_SECONDS)
            return await client.scatter(data, hash=False, timeout=MAX_DASK_SILENCE_SECONDS)

        return Chunk.at(Held(self._connection.call(send, cancelled=bool)), data.nbytes)


def _depths(bundles: Sequence[graph.Bundle]) -> dict[Chunk, int]:
    depths: dict[Chunk, int] = {}
    for bundle in bundles:
        depths[bundle.head] = 1 + max([depths.get(x, x.depth) for x in bundle.inputs], default=0)
    return depths


def _placed(tasks: dict[Any, Task], places: dict[Any, str | None]) -> HighLevelGraph:
    """The tasks, with the workers on which some of them would best run."""
    hints = {"workers": places.get, "allow_other_workers": True}
    return HighLevelGraph({_NAME: MaterializedLayer(tasks, annotations=hints)}, {_NAME: set()})
