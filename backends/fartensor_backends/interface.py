"""The interface between the executor and a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fartensor_protos.dtypes import DType
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Layout, Spec

INTERFACE = 1
"""The revision of this interface. A server loads plugins of every revision up to its own."""

Array = TypeVar("Array")


@dataclass(frozen=True, slots=True)
class Kernel:
    """The code for one bound op."""

    run: Callable[..., object]
    """Takes the operands, then the outputs, and fills the outputs.

    A scalar operand is a 0-d NumPy array. An output overlaps an operand only if the op is
    elementwise and the two are the same view. If `run` can fail, it does so before it writes.
    If it can take long, it calls `check_cancelled` between slices of its work.
    """
    workspace: Callable[..., int] | None = None
    """Takes the operands, and gives the most bytes that `run` will allocate for itself."""


class Stream:
    """One session's line of work on a device. This one suits a device whose calls do the work.

    Where calls only queue it, each session's work must run in the order in which it was queued.
    """

    def activate(self) -> None:
        """Make this thread's calls to the backend belong to this stream, until another's do."""

    def watch(self, cancelled: Callable[[], bool]) -> None:
        """Learn how to tell that the session is cancelling, so that a long wait can end.

        Such a wait raises `CancelledError`, and the work goes on. An upload must not be ended.
        """

    def launch(self) -> None:
        """The session has no more to queue for now: start any work that is being held back."""

    def synchronize(self) -> None:
        """Wait until the work that has been queued is done."""


class Backend(ABC, Generic[Array]):
    """One device. Its arrays are opaque to the server, which only hands them back.

    Sessions call a backend from their own threads, at once, but never write to an array that
    another is using. The server has checked every argument and has accounted for the memory.
    """

    device: str
    """The name that users write, such as "cpu"."""
    description: str
    memory: int
    """The bytes that the device has."""
    reserved: int = 0
    """Those of them that the backend's libraries need. The default limit leaves them free."""
    trim_after: int = 0
    """The seconds for which nothing must have been freed before `trim` is called."""
    remote: bool = False
    """Its memory is on other hosts: `--memory` does not apply, and `memory` may change.

    While `memory` is 0 the server sets no limit, and leaves it to the backend to say what is wrong.
    """
    dtypes: Set[DType]
    """Where a 64-bit dtype is missing, scalars and defaults narrow to its 32-bit twin."""
    ops: Set[str]
    """The ops that `prepare` takes. Those that the other methods serve need not be listed."""

    @abstractmethod
    def allocate(self, spec: Spec) -> Array:
        """A new row-major array, with any contents. Raises `MemoryError` if there is no room."""

    @abstractmethod
    def zeros(self, spec: Spec) -> Array:
        """A new row-major array of zeros."""

    @abstractmethod
    def duplicate(self, array: Array) -> Array:
        """A new row-major copy of an array or a view."""

    @abstractmethod
    def view(self, array: Array, spec: Spec, layout: Layout) -> Array:
        """A view of an allocation. It is not used after the allocation is freed."""

    @abstractmethod
    def copy_in(self, array: Array, offset: int, data: bytes | memoryview) -> None:
        """Put bytes from the host into an allocation. They may change once this has returned."""

    @abstractmethod
    def copy_out(self, array: Array) -> Iterator[memoryview]:
        """The row-major bytes of an array or a view, in pieces of at most `CHUNK_BYTES`.

        A piece may be a view of the array, but must not be a buffer that a later piece reuses.
        """

    @abstractmethod
    def prepare(self, bound: Bound) -> Kernel:
        """The kernel for an op in `ops`, with an output that is not empty. The server caches it."""

    def free(self, array: Array) -> None:
        """Release what `allocate`, `zeros` or `duplicate` gave. Called exactly once for each.

        The server then drops its reference, which is enough for arrays that free themselves.
        """

    def transfer(self, source: "Backend[Any]", array: Any, out: Array) -> None:
        """Fill an allocation from another device's array or view. By default, through the host."""
        offset = 0
        for piece in source.copy_out(array):
            self.copy_in(out, offset, piece)
            offset += len(piece)

    def is_intact(self, array: Array) -> bool:
        """False if an allocation's contents are known to be lost. The store then reads its file."""
        return True

    def open_stream(self) -> Stream:
        """A stream for a session that is about to use the device for the first time."""
        return Stream()

    def set_limit(self, nbytes: int) -> None:
        """Learn the server's limit, and hold to it any memory that the backend keeps for reuse."""

    def trim(self) -> None:
        """Give memory that was freed back to the system."""

    def fault(self) -> str | None:
        """Why the device cannot work again until the server restarts. Asked every second."""
        return None

    def close(self) -> None:
        """Stop any threads. The server is shutting down."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """What the server's flags say to its backends."""

    threads: int | None = None
    """CPU threads for one op; None for as many as there are cores."""
    jit: bool = True
    """Whether the CPU may compile hot programs."""
    dask: str | None = None
    """A Dask scheduler's address, or `local`."""
    dask_chunk: int | None = None
    """The most bytes in a chunk on the cluster; None for the default."""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """What an entry point of the group `fartensor.backends` refers to."""

    interface: int
    """The revision that the plugin was written for. Write the number, not `INTERFACE`."""
    open: Callable[[Options], Sequence[Backend[Any]]]
    """Gives a backend for each device, or raises `NoDeviceError`."""


class NoDeviceError(Exception):
    """The backend has no device on this host. The message tells the operator and users why."""
