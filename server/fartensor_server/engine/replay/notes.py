"""The backend of a rehearsal. Its memory is real, and is kept, but it only notes its launches."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from fartensor_backends._fused import FusingBackend, Launch, Program
from fartensor_backends.interface import Kernel
from fartensor_protos import ops
from fartensor_protos.dtypes import name_of
from fartensor_protos.limits import MAX_RECORDING_BYTES, MAX_TENSOR_BYTES
from fartensor_protos.spec import Layout, Spec


class TooLarge(BaseException):
    """It ends a rehearsal. The executor would take an `Exception` for the failure of an op."""


class Notes(FusingBackend[Any]):
    fuse_from = 1
    memory = MAX_TENSOR_BYTES

    def __init__(self, real: FusingBackend[Any], charge: Callable[[int], bool]) -> None:
        self.device, self.dtypes, self.ops = real.device, real.dtypes, real.ops
        self.finishes_reductions = real.finishes_reductions
        self.launches: list[Launch] = []
        self.workspace = self._nbytes = 0
        self._real, self._charge = real, charge
        self._spares: defaultdict[Spec, list[Any]] = defaultdict(list)

    def charge(self, nbytes: int) -> None:
        self._nbytes += nbytes
        if self._nbytes > MAX_RECORDING_BYTES or not self._charge(nbytes):
            raise TooLarge

    def forget(self) -> None:
        """Cached plans may keep this object for long."""
        self.launches, self._charge = [], bool
        self._spares.clear()

    def allocate(self, spec: Spec) -> Any:
        if self._spares[spec]:
            return self._spares[spec].pop()
        self.charge(spec.nbytes)
        return self._real.allocate(spec)

    def free(self, array: Any) -> None:
        self._spares[Spec(array.shape, array.dtype)].append(array)

    def zeros(self, spec: Spec) -> Any:
        out, zero = self.allocate(spec), np.zeros((), spec.dtype)
        params = (("dtype", name_of(spec.dtype)),)
        if spec.size:
            bound = ops.bind(ops.lookup("astype"), (Spec((), spec.dtype),), params, spec)
            self.prepare(bound).run(zero, out)
        return out

    def duplicate(self, array: Any) -> Any:
        spec = Spec(array.shape, array.dtype)
        out = self.allocate(spec)
        if spec.size:
            self.prepare(ops.bind_named("copy", (spec,))).run(array, out)
        return out

    def view(self, array: Any, spec: Spec, layout: Layout) -> Any:
        return self._real.view(array, spec, layout)

    def prepare(self, bound: ops.Bound) -> Kernel:
        return self._noting(bound, self._real.prepare(bound), len(bound.inputs))

    def prepare_fused(self, program: Program) -> Kernel | None:
        kernel = self._real.prepare_fused(program)
        return kernel and self._noting(program, kernel, program.arguments)

    def can_reduce(self, bound: ops.Bound) -> bool:
        # Elsewhere, a reduction may round differently when it is fused.
        return self.finishes_reductions and self._real.can_reduce(bound)

    def gains_alone(self, bound: ops.Bound, row_major: bool) -> bool:
        return False

    def copy_in(self, array: Any, offset: int, data: bytes | memoryview) -> NoReturn:
        raise AssertionError("a routine has no uploads")

    def copy_out(self, array: Any) -> Iterator[memoryview]:
        raise AssertionError("a routine has no reads")

    def _noting(self, what: ops.Bound | Program, kernel: Kernel, operands: int) -> Kernel:
        def note(*arrays: Any) -> None:
            self.launches.append(Launch(what, kernel.run, arrays))
            if kernel.workspace:
                self.workspace += kernel.workspace(*arrays[:operands])

        return Kernel(note)
