"""What has left the queue, and may have to be sent again on a new connection. It does no I/O."""

from collections import deque
from typing import NamedTuple

from fartensor._link.ticket import Ticket
from fartensor_protos.commands import Code


class Sent(NamedTuple):
    sequence: int
    code: Code
    ticket: Ticket | None


class Backlog:
    """Batches by number. One thread adds to it, while another confirms."""

    def __init__(self) -> None:
        self.confirmed = 0
        """The replies to all batches up to this one have come in whole."""
        self.batches: deque[Sent] = deque()
        self.asked: dict[int, int] = {}
        """The number of each unanswered request's batch."""
        self.last = 0

    def is_settled(self, acknowledged: int) -> bool:
        """Whether a server that has taken in so many has nothing left to run or to answer."""
        return not any(x.sequence > acknowledged or x.ticket for x in self.batches.copy())

    def add(self, code: Code, ticket: Ticket | None) -> Sent:
        """A `Courier` does the same itself, where no interrupt can come between the steps."""
        self.last += 1
        sent = Sent(self.last, code, ticket)
        self.batches.append(sent)
        if ticket:
            self.asked[ticket.request.id] = self.last
        return sent

    def confirm(self, request_id: int) -> None:
        """Forget the batch whose request has been answered, and so all before it."""
        sequence = self.asked.pop(request_id, 0)
        while self.batches and self.batches[0].sequence <= sequence:
            self.confirmed = self.batches.popleft().sequence

    def unsettled(self, acknowledged: int) -> list[Sent]:
        """What a server that has taken in all up to `acknowledged` has yet to run or to answer."""
        self.batches = deque(
            sent if sent.sequence > acknowledged else sent._replace(code=Code())
            for sent in self.batches
            if sent.sequence > acknowledged or sent.ticket
        )
        return list(self.batches)
