"""The end of every request that computes: run it, store its results and describe them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Annotated

from fastapi import Query

from fartensor import Tensor
from fartensor._hosting import spec_of
from fartensor_protos.errors import ArgumentError, quote
from fartensor_protos.names import Stored, new_name
from fartensor_server.doors.rest.downloads import described, description
from fartensor_server.doors.rest.exchange import Exchange
from fartensor_server.doors.rest.jobs.script import Result, generated_name
from fartensor_server.doors.rest.models import ResultsQuery, ValuesQuery

WithValues = Annotated[ValuesQuery, Query()]
WithResults = Annotated[ResultsQuery, Query()]


class Outputs:
    """The tensors that a request will store, in the order in which it reports them."""

    def __init__(self, exchange: Exchange, *, keep: bool = True) -> None:
        self._exchange, self._keep = exchange, keep
        self._reported: list[tuple[str, Tensor]] = []
        self._temporary: set[str] = set()

    def reserving(self, names: Iterable[str | None]) -> AbstractContextManager[None]:
        """Keep others from changing these names between this request's reads and its writes."""
        exchange = self._exchange
        keys = [exchange.key(new_name(name)) for name in names if name is not None]
        return exchange.store.changing(keys)

    def add(self, results: Sequence[Result], names: Sequence[str | None] | None) -> None:
        """With no name, a result stays where it was written, or gets a generated one."""
        if not self._keep and (name := next(filter(None, names or ()), None)):
            raise ArgumentError(f"?keep=false stores nothing, so it cannot store {quote(name)}")
        if names is not None and len(names) != len(results):
            raise ArgumentError(
                f"there are {len(results)} results, but names for {len(names)}; "
                "give a list with a name, or null, for each"
            )
        for (tensor, written), given in zip(results, names or [None] * len(results), strict=True):
            name = written if given is None else new_name(given)
            if name is None:
                name = generated_name()
                self._temporary.add(name)
            self._reported.append((name, tensor))

    def finish(self, written: Mapping[str, Tensor], with_values: bool) -> list[Iterable[bytes]]:
        """Store the outputs and the new values of names that were written: all, or none."""
        exchange, job = self._exchange, self._exchange.job
        if not self._keep:
            job.run()
            return [described({}, job.read(x)) for _, x in self._reported]
        tensors = dict(written)
        for name, tensor in self._reported:
            if tensors.setdefault(name, tensor) is not tensor:
                raise ArgumentError(f"two results would be stored as {quote(name)}")
        self._temporary.update(
            name for name in written if exchange.store.describe(exchange.key(name)).temporary
        )
        job.run()
        answers = [
            described(
                description(Stored(name, spec_of(x), x.device.name, name in self._temporary)),
                job.read(x) if with_values else None,
            )
            for name, x in self._reported
        ]
        job.keep(tensors, self._temporary)
        return answers
