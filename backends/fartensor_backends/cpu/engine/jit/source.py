"""The LLVM source of the function that computes one tile of a program.

    void tile(PyArrayObject **arguments, int64 strides[][rank], int64 bounds[rank][2], void *folded)

Only the op table's names and addresses within NumPy enter it. It is written as vectors already, so
it needs no optimiser, and compiles in milliseconds.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

from fartensor_backends.cpu.engine.jit.graph import CAST, LOAD, Graph, Structure, Value, graph_of
from fartensor_backends.cpu.engine.jit.numpy_abi import DATA_OFFSET
from fartensor_backends.cpu.engine.jit.vectors import Vectors

DENSE, UNIFORM, STRIDED = "d", "u", "s"
"""How an argument's elements lie along a row."""

# Rows go through the stages in strips, so that what passes between them stays in the first cache.
_STRIP = 512
_VECTOR_BYTES = 32
_MAX_LOOP_OPERANDS = 4


def source_of(structure: Structure, access: str, rank: int) -> str:
    """Raises `NotCompilableError`."""
    return _Writer(structure, graph_of(structure), access, rank).module()


class _Writer:
    def __init__(self, structure: Structure, graph: Graph, access: str, rank: int) -> None:
        self._structure, self._graph, self._access, self._rank = structure, graph, access, rank
        self._lines: list[str] = []
        self._declarations: set[str] = set()
        self._numbers = count()
        self._last = max(x.stage for x in (*graph.values, *graph.stores.values()))
        self._sizes = {at: x.itemsize for at, x in enumerate(structure.dtypes) if x is not None}
        widest = max([*self._sizes.values(), *[x.dtype.itemsize for x in graph.values]])
        self._lanes = max(_VECTOR_BYTES // widest, 4)
        self._steps: dict[int, str] = {}
        """For each slot in memory, its stride along a row."""
        self._starts: dict[int, str] = {}
        """For each slot in memory, the address of the strip."""
        self._buffers: dict[Value, str] = {}

    def module(self) -> str:
        self._allocate()
        rank, folded = self._rank, self._structure.folded
        used = [at for at in self._sizes if at < self._structure.arguments]
        bounds = [[self._word("%bounds", 2 * axis + end) for end in (0, 1)] for axis in range(rank)]
        strides = {at: [self._word("%strides", at * rank + n) for n in range(rank)] for at in used}
        pointers = {at: self._data(at) for at in used}
        for at in used:
            known = {DENSE: str(self._sizes[at]), UNIFORM: "0"}
            self._steps[at] = known.get(self._access[at], strides[at][-1])

        with ExitStack() as loops:
            done = "0"  # The elements of the tile before this strip.
            for axis, (start, stop) in enumerate(bounds):
                index = loops.enter_context(
                    self._loop(start, stop, _STRIP if axis == rank - 1 else 1)
                )
                pointers = {at: self._past(pointers[at], index, strides[at][axis]) for at in used}
                before = self._emit(f"mul i64 {done}, {self._emit(f'sub i64 {stop}, {start}')}")
                done = self._emit(f"add i64 {before}, {self._emit(f'sub i64 {index}, {start}')}")
            if folded is not None:
                self._steps[folded] = str(self._sizes[folded])
                pointers[folded] = self._past("%folded", done, self._steps[folded])
            self._starts = pointers
            left = self._emit(f"sub i64 {stop}, {index}")
            is_last = self._emit(f"icmp slt i64 {left}, {_STRIP}")
            self._strip(self._emit(f"select i1 {is_last}, i64 {left}, i64 {_STRIP}"))
        head = (
            "define void @tile(ptr %arguments, ptr %strides, ptr %bounds, ptr %folded) nounwind {"
        )
        return "\n".join([*self._declarations, head, *self._lines, "ret void", "}"])

    def _allocate(self) -> None:
        """A buffer for each value that NumPy gives or takes, or that outlives its stage."""
        values, stored = self._graph.values, self._graph.stores.values()
        passed = [x for user in values for x in user.operands if user.stage > x.stage]
        passed += [x for x in stored if x.stage < self._last] + [x for x in values if x.loop]
        for value in dict.fromkeys(passed):
            if value.op != LOAD:
                nbytes = _STRIP * value.dtype.itemsize + 64  # NumPy takes adjoining as overlapping.
                self._buffers[value] = self._emit(f"alloca [{nbytes} x i8], align 64")
        self._lines += [
            f"%pointers = alloca [{_MAX_LOOP_OPERANDS} x ptr]",
            f"%steps = alloca [{_MAX_LOOP_OPERANDS} x i64]",
            "%length = alloca i64",
        ]

    def _strip(self, length: str) -> None:
        whole = self._emit(f"and i64 {length}, {-self._lanes}")
        for stage in range(self._last + 1):
            own = [x for x in self._graph.values if x.stage == stage and not x.loop]
            if own or stage == self._last:
                for start, stop, lanes in (("0", whole, self._lanes), (whole, length, 1)):
                    with self._loop(start, stop, lanes) as index:
                        vectors = Vectors(lanes, self._emit, self._declarations)
                        self._stage(own, stage == self._last, vectors, index)
            for value in self._graph.values:
                if value.loop and value.stage == stage + 1:
                    self._call(value, length)

    def _stage(self, values: Sequence[Value], is_last: bool, vectors: Vectors, index: str) -> None:
        names: dict[Value, str] = {}

        def place(pointer: str, step: str, value: Value) -> tuple[str, str | None]:
            dense = step == str(value.dtype.itemsize)
            return self._past(pointer, index, step), None if dense else step

        def name(value: Value) -> str:
            if value not in names:
                names[value] = vectors.load(value.dtype, *place(*self._home(value), value))
            return names[value]

        def store(value: Value, pointer: str, step: str) -> None:
            self._lines += vectors.stores(name(value), value.dtype, *place(pointer, step, value))

        for value in values:
            operands, dtype = [*map(name, value.operands)], value.operands[-1].dtype
            if value.op == CAST:
                names[value] = vectors.cast(operands[0], dtype, value.dtype)
            else:
                names[value] = vectors.apply(value.op, dtype, operands)
            if value in self._buffers:
                store(value, *self._home(value))
        if is_last:  # Arguments are written only after they have all been read.
            for value in self._graph.stores.values():
                name(value)
            for slot, value in self._graph.stores.items():
                store(value, self._starts[slot], self._steps[slot])

    def _call(self, value: Value, length: str) -> None:
        assert value.loop is not None
        for at, (pointer, step) in enumerate(map(self._home, (*value.operands, value))):
            self._lines.append(f"store ptr {pointer}, ptr {self._past('%pointers', str(at), '8')}")
            self._lines.append(f"store i64 {step}, ptr {self._past('%steps', str(at), '8')}")
        self._lines.append(f"store i64 {length}, ptr %length")
        function, context, auxdata = (f"inttoptr (i64 {x} to ptr)" for x in value.loop[:3])
        self._emit(
            f"call i32 {function}(ptr {context}, ptr %pointers, ptr %length, ptr %steps, "
            f"ptr {auxdata})"
        )

    def _home(self, value: Value) -> tuple[str, str]:
        """The address of a value's strip, and its stride."""
        if value.op == LOAD:
            return self._starts[value.slot], self._steps[value.slot]
        return self._buffers[value], str(value.dtype.itemsize)

    @contextmanager
    def _loop(self, start: str, stop: str, step: int) -> Iterator[str]:
        n = next(self._numbers)
        self._lines += [
            f"br label %before{n}\nbefore{n}:\nbr label %test{n}\ntest{n}:",
            f"%i{n} = phi i64 [{start}, %before{n}], [%following{n}, %next{n}]",
            f"%goes{n} = icmp slt i64 %i{n}, {stop}",
            f"br i1 %goes{n}, label %body{n}, label %after{n}\nbody{n}:",
        ]
        yield f"%i{n}"
        self._lines += [
            f"br label %next{n}\nnext{n}:\n%following{n} = add nsw i64 %i{n}, {step}",
            f"br label %test{n}\nafter{n}:",
        ]

    def _data(self, at: int) -> str:
        array = self._emit(f"load ptr, ptr {self._past('%arguments', str(at), '8')}")
        return self._emit(f"load ptr, ptr {self._past(array, str(DATA_OFFSET), '1')}")

    def _word(self, table: str, at: int) -> str:
        return self._emit(f"load i64, ptr {self._past(table, str(at), '8')}, align 1")

    def _past(self, pointer: str, count: str, step: str) -> str:
        offset = self._emit(f"mul i64 {count}, {step}")
        return self._emit(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def _emit(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return name
