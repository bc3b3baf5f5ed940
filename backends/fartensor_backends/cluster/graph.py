"""Gathers chunks that are still to be computed into as few tasks as is wise.

A task costs a few milliseconds, and its result takes a worker's memory. So a chunk that no tensor
holds, and that only one task needs, is computed inside that task.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter

from fartensor_backends.cluster.chunks import Chunk
from fartensor_backends.cluster.worker.recipes import Recipe, Step
from fartensor_protos.limits import KIB, MAX_CLUSTER_TASK_BYTES, MIN_CLUSTER_CHUNK_BYTES

# Work whose inputs are more than this many times its result should go to them, and not they to it.
_SHRINKING = 4
# Work on fewer bytes gains nothing from running beside other work.
_TRIFLING = 64 * KIB


class Bundle:
    """One task. Its result is `head`."""

    def __init__(self, head: Chunk, home: float | None) -> None:
        self.head = head
        self.inputs = dict.fromkeys(head.inputs)
        self._home = home
        self._members = [head]
        self._input_bytes = sum([chunk.nbytes for chunk in self.inputs])

    @property
    def home(self) -> float | None:
        """Where it should run, if it makes much more than it reads. If not, it follows its data."""
        grows = max([chunk.nbytes for chunk in self._members]) > 2 * self._input_bytes
        return self._home if grows else None

    def absorb(self, chunk: Chunk, home: float | None) -> bool:
        """Compute one of its inputs itself, unless that would bring too much to one worker."""
        more = sum([x.nbytes for x in set(chunk.inputs) if x not in self.inputs])
        total = self._input_bytes - chunk.nbytes + more
        if len(self.inputs) > 1 and (
            more > max(_SHRINKING * chunk.nbytes, MIN_CLUSTER_CHUNK_BYTES)
            or total > max(self._input_bytes, MAX_CLUSTER_TASK_BYTES)
        ):
            return False
        del self.inputs[chunk]
        self.inputs.update(dict.fromkeys(chunk.inputs))
        self._members.append(chunk)
        self._input_bytes = total
        self._home = self._home if home is None else home
        return True

    def recipe(self) -> Recipe:
        members = self._members[::-1]
        slots = {chunk: slot for slot, chunk in enumerate([*self.inputs, *members])}
        return [Step(x.work, tuple([slots[y] for y in x.inputs])) for x in members if x.work]


def bundles(wanted: Collection[Chunk]) -> list[Bundle]:
    """The tasks for chunks that have not been submitted, each after those that it needs."""
    found: list[Bundle] = []
    owners: dict[Chunk, Bundle] = {}
    homes: dict[Chunk, float | None] = {}
    users: defaultdict[Chunk, list[Chunk]] = defaultdict(list)
    for chunk in sorted(_unsubmitted(wanted), key=attrgetter("serial"), reverse=True):
        used_by = users.pop(chunk, [])
        home = homes[chunk] = homes[used_by[0]] if chunk.home is None and used_by else chunk.home
        owner = owners[used_by[0]] if used_by and chunk not in wanted else None
        if not (
            owner
            and all(owners[user] is owner for user in used_by)
            and (chunk.cost <= _TRIFLING or not any(user.gathers for user in used_by))
            and owner.absorb(chunk, home)
        ):
            found.append(owner := Bundle(chunk, home))
        owners[chunk] = owner
        for needed in chunk.inputs:
            users[needed].append(chunk)
    return found[::-1]


def _unsubmitted(wanted: Iterable[Chunk]) -> set[Chunk]:
    found: set[Chunk] = set()
    left = list(wanted)
    while left:
        chunk = left.pop()
        if not (chunk.remote or chunk in found):
            found.add(chunk)
            left += chunk.inputs
    return found
