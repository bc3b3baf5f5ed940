"""Makes each step of an optimiser happen whole or not at all, without waiting for the server.

The server decides: if a gradient has failed, no write of the step happens. What the client keeps
of the state, such as Adam's count, is taken back when that answer has come. Answers come in order,
so that is before any read can raise the failure.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from fartensor._core.session import link_of
from fartensor._core.tensor import Tensor, handle_of
from fartensor._link.ticket import Ticket
from fartensor_protos.v1 import service_pb2 as pb

Group: TypeAlias = dict[str, Any]
State: TypeAlias = dict[str, Any]


class Update(NamedTuple):
    """One parameter's part of a step."""

    x: Tensor
    grad: Tensor
    group: Group
    state: State
    had: frozenset[str]
    """The names in the state before the step."""


class Steps:
    """Those of one optimiser that the server has yet to answer for."""

    def __init__(self) -> None:
        self._open: deque[tuple[Ticket, list[tuple[State, frozenset[str]]]]] = deque()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Steps, ()  # A copy of an optimiser has taken none.

    @contextmanager
    def taking(self, updates: Sequence[Update]) -> Iterator[None]:
        """Around the ops of a step, all of which must depend on a tensor that they write."""
        link = link_of(updates[0].x.device)
        held = [x for update in updates for x in (update.x, *update.state.values())]
        writes = pb.Request.Writes(
            operands=[handle_of(update.grad) for update in updates],
            targets=[handle_of(x) for x in held if isinstance(x, Tensor)],
        )
        try:
            ticket = link.request(pb.Request(begin_writes=writes))
            self._open.append((ticket, [(update.state, update.had) for update in updates]))
            yield
        finally:
            link.request(pb.Request(end_writes=pb.Request.Empty()))

    def settle(self) -> None:
        """Take back the steps that are known not to have happened."""
        while self._open and (answer := self._open[0][0].outcome) is not None:
            _, states = self._open.popleft()
            if isinstance(answer, pb.Reply) and answer.HasField("error"):
                for state, had in states:
                    for name in state.keys() - had:
                        del state[name]
                    if "step" in state:
                        state["step"] -= 1
                # Later steps were counted in states that are now gone, and not in their successors.
                if gone := {id(state) for state, had in states if not had}:
                    for _, later in self._open:
                        later[:] = [entry for entry in later if id(entry[0]) not in gone]
