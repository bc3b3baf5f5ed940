"""Answers that a client may not have got, and will ask for again if it has to reconnect.

They cannot simply be worked out again: later batches may have changed or freed what was read.
"""

from collections import OrderedDict
from typing import TypeAlias

from fartensor_protos.errors import SessionLostError
from fartensor_protos.limits import MAX_KEPT_ANSWER_BYTES
from fartensor_server.memory.snapshots import Snapshot

Answer: TypeAlias = bytes | Snapshot
"""A whole reply; or values, whose memory is in the user's account already."""

_OVERHEAD_BYTES = 256


class KeptAnswers:
    """By the number of their batch. It is used under its session's lock."""

    def __init__(self) -> None:
        self._answers: OrderedDict[int, Answer] = OrderedDict()
        self._nbytes = 0

    def keep(self, sequence: int, answer: Answer) -> None:
        self._answers[sequence] = _shared(answer)
        self._nbytes += _size(answer)
        while self._nbytes > MAX_KEPT_ANSWER_BYTES:
            self._drop_oldest()

    def again(self, sequence: int) -> Answer:
        if sequence not in self._answers:
            raise SessionLostError("the connection was lost with too many answers on their way")
        return _shared(self._answers[sequence])

    def confirm(self, sequence: int) -> None:
        """The client has all answers up to this batch's."""
        while self._answers and next(iter(self._answers)) <= sequence:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        _, answer = self._answers.popitem(last=False)
        self._nbytes -= _size(answer)
        if isinstance(answer, Snapshot):
            answer.close()


def _shared(answer: Answer) -> Answer:
    return answer.share() if isinstance(answer, Snapshot) else answer


def _size(answer: Answer) -> int:
    return _OVERHEAD_BYTES + (len(answer) if isinstance(answer, bytes) else 0)
