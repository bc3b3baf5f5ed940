"""The device-neutral form of a fused run of elementwise ops. It is private to this project."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from fartensor_backends.interface import Array, Backend, Kernel, Stream
from fartensor_protos.dtypes import DType
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Shape


class Instruction(NamedTuple):
    """`slots[output] = op(*slots[inputs])`."""

    bound: Bound
    inputs: tuple[int, ...]
    output: int


class Reduction(NamedTuple):
    """`slots[output] = op(slots[input])`, once the instructions have run for every element."""

    bound: Bound
    input: int
    output: int
    """A row-major argument of the result's own shape; or, for `then` alone, a temporary."""
    then: tuple[Instruction, ...] = ()
    """To run for each element of the result. They read nothing else that the program writes."""


class Program(NamedTuple):
    """Instructions to run in order for each element of `shape`, with the elements in any order.

    The first `arguments` slots are the kernel's arguments: scalars, and arrays that broadcast to
    `shape`. One that is written has exactly that shape and overlaps no other. The remaining slots
    are temporaries, which never need to exist in full. No instruction can fail.
    """

    shape: Shape
    arguments: int
    temporaries: tuple[DType, ...]
    instructions: tuple[Instruction, ...]
    reduction: Reduction | None = None

    @classmethod
    def of(cls, bound: Bound) -> "Program":
        """The program whose arguments are an op's operands, and then its output."""
        count = len(bound.inputs)
        instruction = Instruction(bound, tuple(range(count)), count)
        return cls(bound.outputs[0].shape, count + 1, (), (instruction,))


class Launch(NamedTuple):
    """`run(*arrays)`, which is the kernel of an op or of a program."""

    what: Bound | Program
    run: Callable[..., object]
    arrays: Sequence[Any]


class CheckingStream(Stream):
    """One whose kernels can check values without a wait."""

    CHECKS = 64

    @abstractmethod
    def defer(self, number: int, unless: int) -> None:
        """The next kernel's check has this number, and is not to raise.

        It writes nothing if that check fails, or one of those whose bits are in `unless` has.
        """

    @abstractmethod
    def verdicts(self) -> dict[int, Exception]:
        """Wait, and give the errors of the checks that failed. Their numbers are then free."""


class FusingBackend(Backend[Array]):
    """A backend that can run a whole program in one pass over memory."""

    fuse_from: int
    """The number of elements from which fusion is worth its planning."""
    reuses_buffers = False
    """Whether a result should take over the buffer of an operand that dies with its program."""
    crew: object = None
    """If the compiled loop can run its ops, since its arrays are NumPy's: that loop's threads."""
    records = False
    """Whether it has `record` and `copy_all`, and arrays with a `shape` and a `dtype` that free
    themselves."""
    finishes_reductions = False
    """Whether a program may have a reduction's `then`, and need have no instructions before it."""

    def record(self, launches: Sequence[Launch]) -> Callable[[], object]:
        """A function that makes these launches, on these very arrays, each time it is called."""
        raise NotImplementedError

    def copy_all(self, sources: Sequence[Array], targets: Sequence[Array]) -> None:
        """Copy each row-major array to one of the same spec."""
        raise NotImplementedError

    def defers(self, bound: Bound) -> bool:
        """Whether the op's kernel heeds `defer`. The backend's streams are then checking ones."""
        return False

    def is_costly(self, program: Program) -> bool:
        """Whether its kernel has yet to be compiled, and one run would not repay that."""
        return False

    def can_reduce(self, bound: Bound) -> bool:
        """Whether a program may end with this op, which then must not be able to fail."""
        return False

    def gains_alone(self, bound: Bound, row_major: bool) -> bool:
        """Whether a program of this one op is quicker than the op's own kernel.

        `row_major` says that each of its arrays lies in that order, with no gaps.
        """
        return bound.outputs[0].size >= 8 * self.fuse_from

    @abstractmethod
    def prepare_fused(self, program: Program) -> Kernel | None:
        """The kernel for a program, or None if it is too large for one.

        `run` and `workspace` both take the program's arguments.
        """
