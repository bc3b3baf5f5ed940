"""A routine: a stretch of ops and frees, apart from which tensors it is given."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import TypeGuard

from fartensor_protos.commands import (
    Apply,
    Command,
    Free,
    Mark,
    Operand,
    Part,
    handle_in,
    is_counted,
)
from fartensor_protos.errors import HandleError
from fartensor_protos.spec import is_row_major


@dataclass(frozen=True, slots=True)
class Stretch:
    """The ops and frees that follow a mark."""

    function: int
    commands: Sequence[Apply | Free]


def gathered(commands: Iterable[Command]) -> Generator[Command | Stretch, None, None]:
    """The commands, with stretches in place of marks. What reads a count is in none."""
    function, held = 0, list[Apply | Free]()
    for command in commands:
        if function and (isinstance(command, int) or _can_be_recorded(command)):
            held.append(command)
            continue
        if held:
            yield Stretch(function, held)
            held = []
        if isinstance(command, Mark):
            function = command.function
        else:
            yield command
    if held:
        yield Stretch(function, held)


def _can_be_recorded(command: Command) -> TypeGuard[Apply]:
    return isinstance(command, tuple) and not is_counted(command[0])


class Routine:
    """A stretch whose storages are numbered in order of appearance, its inputs first."""

    def __init__(self, commands: Sequence[Apply | Free]) -> None:
        self.inputs = _inputs(commands)
        """For each, a view if that is all that is used of it, so that its offset may change."""
        self.written: set[int] = set()
        self.outputs: dict[int, int] = {}
        """The numbers of what it makes and does not free, by handle."""
        self.dropped: list[int] = []
        """The handles that it frees and did not make."""
        self.needs_vacant: list[int] = []
        self.ops = 0
        outside = {handle_in(x): at for at, x in enumerate(self.inputs)}
        numbers, made, freed = count(len(outside)), self.outputs, set()
        renumbered: list[Apply | Free] = []

        def rename(x: Operand) -> Operand:
            handle = handle_in(x)
            if handle in freed and handle not in made:
                raise HandleError("a handle is used after it was freed")
            number = made[handle] if handle in made else outside[handle]
            is_whole = isinstance(x, int) or (handle not in made and x == self.inputs[number])
            return x._replace(handle=number) if isinstance(x, Part) and not is_whole else number

        for command in commands:
            if isinstance(command, int):
                if command in made:
                    renumbered.append(made.pop(command))
                elif command not in freed:
                    self.dropped.append(command)
                freed.add(command)
                continue
            call, _, tensors, scalars = command
            own = list(map(rename, tensors[: call.tensors + call.writes]))
            if call.writes and handle_in(own[-1]) < len(outside):
                self.written.add(handle_in(own[-1]))
            for handle in map(handle_in, tensors[len(own) :]):
                if handle in made:
                    raise HandleError("a handle is in use")
                if handle not in freed:
                    self.needs_vacant.append(handle)
                own.append(made.setdefault(handle, next(numbers)))
            renumbered.append((call, 0, tuple(own), scalars))
            self.ops += 1
        self.commands = tuple(renumbered)
        """Without the frees of what it did not make."""


def _inputs(commands: Sequence[Apply | Free]) -> list[Operand]:
    uses, made = defaultdict[int, set[Operand]](set), set[Operand]()
    for command in commands:
        if isinstance(command, tuple):
            given = command[0].tensors + command[0].writes
            for x in command[2][:given]:
                if handle_in(x) not in made:
                    uses[handle_in(x)].add(x)
            made.update(command[2][given:])
    inputs: list[Operand] = []
    for handle, (x, *others) in uses.items():
        # With other strides than its copy has, a sum could round differently.
        is_plain = isinstance(x, Part) and not others and is_row_major(x.spec, x.layout)
        inputs.append(x if is_plain else handle)
    return inputs
