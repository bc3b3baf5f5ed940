"""A routine: a stretch of ops and frees, apart from which tensors it is given."""

from collections.abc import Hashable, Mapping, Sequence

from fartensor_protos import ops
from fartensor_protos.commands import Apply, Free
from fartensor_protos.errors import HandleError


def outline(commands: Sequence[Apply | Free]) -> tuple[tuple[Hashable, ...], dict[int, int]]:
    """What two stretches share if they do the same, and a number for each handle of this one."""
    parts: list[Hashable] = []
    mentioned: list[int] = []
    for command in commands:
        if isinstance(command, int):
            parts.append(None)
            mentioned.append(command)
        else:
            parts += command[0], command[3]
            mentioned += command[2]
    numbers = {handle: at for at, handle in enumerate(dict.fromkeys(mentioned))}
    return (*parts, *map(numbers.__getitem__, mentioned)), numbers


class Routine:
    """Its handles are the numbers of `outline`."""

    def __init__(self, commands: Sequence[Apply | Free], numbers: Mapping[int, int]) -> None:
        self.commands: list[Apply | Free] = []
        """Without the frees of what it did not make."""
        self.ops = 0
        self.inputs: list[int] = []
        self.made: list[int] = []
        written, dropped = set(), set()
        # For each live handle, the input of which it may be a view.
        origins: dict[int, int | None] = {}
        for command in commands:
            if isinstance(command, int):
                number = numbers[command]
                if origins.pop(number, number) == number:
                    dropped.add(number)
                else:
                    self.commands.append(number)
                continue
            call, site, handles, scalars = command
            own, given = [numbers[handle] for handle in handles], call.tensors + call.writes
            if not dropped.isdisjoint(own):
                raise HandleError("a handle is used after it was freed")
            for number in own[:given]:
                if number not in origins:
                    origins[number] = number
                    self.inputs.append(number)
            if call.writes:
                written.add(origins[own[call.tensors]])
            for number in own[given:]:
                origins[number] = origins[own[0]] if call.op in ops.VIEWS else None
                self.made.append(number)
            self.commands.append((call, site, own, scalars))
            self.ops += 1
        self.written = [at for at, number in enumerate(self.inputs) if number in written]
        """The places, among the inputs, of those that it may write to."""
        self.outputs = [number for number, origin in origins.items() if origin != number]
        """What it makes and does not free."""
        self.dropped = list(dropped)
        """What it frees and did not make."""
