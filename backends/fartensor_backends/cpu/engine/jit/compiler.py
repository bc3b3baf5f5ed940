"""Compiles programs on a thread of its own, once they have taken enough time to deserve it."""

import ctypes
import logging
import struct
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np

from fartensor_backends._fused import Program
from fartensor_backends.cpu.engine.blocked import Compute, aligned
from fartensor_backends.cpu.engine.jit import numpy_abi
from fartensor_backends.cpu.engine.jit.graph import NotCompilableError, Structure, structure_of
from fartensor_backends.cpu.engine.jit.source import DENSE, STRIDED, UNIFORM, source_of
from fartensor_backends.cpu.engine.tiling import Tile, Tiling
from fartensor_backends.cpu.kernels.table import Array
from fartensor_protos.limits import MAX_CACHED_KERNELS

# About what compiling costs, so that at worst it doubles the work.
HOT_SECONDS = 0.01
_MAX_QUEUED = 32

_SIGNATURE: tuple[Any, ...] = (None, *[ctypes.c_char_p] * 3, ctypes.c_void_p)

_log = logging.getLogger(__name__)


class Compiled:
    """The code for all programs of one structure, which is not `ready` until they are hot."""

    def __init__(self, compiler: "Compiler", structure: Structure, access: str, rank: int) -> None:
        self.ready = False
        self._compiler, self._structure = compiler, structure
        self._access, self._rank = access, rank
        self._seconds: float | None = 0.0
        """None once it has been queued."""
        self._compiling = threading.Lock()

    def heat(self, seconds: float) -> None:
        """Count time that the code would have shortened. This never waits."""
        if (before := self._seconds) is not None:
            self._seconds = before + seconds
            if before + seconds >= HOT_SECONDS and self._compiler.enqueue(self._compile):
                self._seconds = None

    def bind(
        self, arguments: Sequence[Array], tiling: Tiling, folded: int | None
    ) -> Callable[[], Compute]:
        """As `Blocked.bind`. `folded` is the slot that the program's reduction reads."""
        function = partial(self._function, *_tables(arguments, tiling))
        whole = dtype = None
        if folded is not None and folded < len(arguments):
            whole = aligned(arguments[folded], tiling.lengths, tiling.strides[folded])
        elif folded is not None:
            dtype = self._structure.dtypes[folded]

        def compute(tile: Tile) -> Array | None:
            function(_bounds(tile), None)
            return None if whole is None else whole[tile]

        def start() -> Compute:
            if dtype is None:
                return compute
            buffer = np.empty(prod(tiling.extents), dtype)
            address = buffer.ctypes.data

            def gather(tile: Tile) -> Array:
                function(_bounds(tile), address)
                shape = [piece.stop - piece.start for piece in tile]
                return buffer[: prod(shape)].reshape(shape)

            return gather

        return start

    def _compile(self) -> None:
        # Two sessions can both find it hot. New code would free the old while that is in use.
        with self._compiling:
            if self.ready:
                return
            try:
                source = source_of(self._structure, self._access, self._rank)
            except NotCompilableError:
                return
            self._code, address = self._compiler.load(source)
            self._function = ctypes.CFUNCTYPE(*_SIGNATURE)(address)  # It lets go of the GIL.
            self.ready = True


class Compiler:
    """LLVM, and the code of the structures that were last used."""

    def __init__(self, llvm: Any) -> None:
        self._llvm = llvm
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.check_jit_execution()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        cpu = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        self._machine = partial(target.create_target_machine, *cpu, opt=2, jit=True)
        # A machine that has generated code holds most of a MiB of tables. So one generates it all,
        # and those that the engines own only load it.
        self._emitter = self._machine()
        self.description = f"LLVM {llvm.llvm_version_info[0]}"
        self._entry = lru_cache(maxsize=MAX_CACHED_KERNELS)(partial(Compiled, self))
        self._thread = ThreadPoolExecutor(1, "fartensor-jit")
        self._queued: set[Callable[[], None]] = set()

    def entry(self, program: Program, tiling: Tiling) -> Compiled | None:
        if not program.instructions:
            return None
        structure = structure_of(program)
        access = [
            UNIFORM if not row[-1] else DENSE if dtype and row[-1] == dtype.itemsize else STRIDED
            for row, dtype in zip(tiling.strides, structure.dtypes, strict=False)
        ]
        return self._entry(structure, "".join(access), len(tiling.lengths))

    def enqueue(self, job: Callable[[], None]) -> bool:
        """Gives False if too many are waiting."""
        if len(self._queued) >= _MAX_QUEUED:
            return False
        if job not in self._queued:
            self._queued.add(job)
            self._thread.submit(self._do, job)
        return True

    def load(self, source: str) -> tuple[object, int]:
        """The address of the source's function, and what must live for as long as that is used."""
        llvm = self._llvm
        # The global context never frees its types and constants.
        with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
            module.verify()
            image = self._emitter.emit_object(module)
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._machine())
        engine.add_object_file(llvm.ObjectFileRef.from_data(image))
        engine.finalize_object()
        return engine, engine.get_function_address("tile")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _do(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception:
            _log.exception("a program could not be compiled, and stays on NumPy's loops")
        self._queued.discard(job)


def open_compiler() -> Compiler | None:
    """None, with the reason in the log, if this host cannot have one."""
    try:
        from llvmlite import binding

        if not numpy_abi.is_as_expected():
            raise OSError("NumPy's arrays are not laid out as on 64-bit CPython")
        return Compiler(binding)
    except ModuleNotFoundError:
        _log.info("cpu: no compiled tier; the extra 'jit' installs it")
    except (ImportError, OSError, RuntimeError) as error:
        _log.warning("cpu: no compiled tier: %s", error)
    return None


def _tables(arguments: Sequence[Array], tiling: Tiling) -> tuple[bytes, bytes]:
    return _words([*map(id, arguments)]), _words([*chain.from_iterable(tiling.strides)])


def _bounds(tile: Tile) -> bytes:
    return _words([end for piece in tile for end in (piece.start, piece.stop)])


def _words(numbers: list[int]) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)
