"""The interface between the executor and a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from typing import Generic, TypeVar

from fartensor_protos.dtypes import DType
from fartensor_protos.ops import Bound
from fartensor_protos.spec import Layout, Spec

Array = TypeVar("Array")


@dataclass(frozen=True, slots=True)
class Kernel:
    """The code for one bound op."""

    run: Callable[..., object]
    """Takes the operands, then the outputs, and fills the outputs.

    A scalar operand is a 0-d NumPy array. An output overlaps an operand only if the op is
    elementwise and the two are the same view. If `run` can fail, it does so before it writes.
    """
    workspace: Callable[..., int] | None = None
    """Takes the operands, and gives the most bytes that `run` will allocate for itself."""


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
    dtypes: Set[DType]
    ops: Set[str]
    """The ops that it can run. A view op here means that `view` can do what that op asks."""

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
    def free(self, array: Array) -> None:
        """Release what `allocate`, `zeros` or `duplicate` gave. Called exactly once for each."""

    @abstractmethod
    def view(self, array: Array, spec: Spec, layout: Layout) -> Array:
        """A view of an allocation. It is not used after the allocation is freed."""

    @abstractmethod
    def copy_in(self, array: Array, offset: int, data: bytes | memoryview) -> None:
        """Put bytes from the host into an allocation."""

    @abstractmethod
    def copy_out(self, array: Array) -> Iterator[memoryview]:
        """The row-major bytes of an array or a view, in pieces of at most `CHUNK_BYTES`."""

    @abstractmethod
    def prepare(self, bound: Bound) -> Kernel:
        """The kernel for an op in `ops`. The server caches it."""

    @abstractmethod
    def enter_thread(self) -> None:
        """Set any per-thread state. Called before each run of work on a thread."""

    @abstractmethod
    def trim(self) -> None:
        """Give memory that was freed back to the system."""

    @abstractmethod
    def close(self) -> None:
        """Stop any threads. The server is shutting down."""
