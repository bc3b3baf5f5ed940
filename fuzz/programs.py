"""Well-formed commands, most of which pass their checks and some of which only just fail them."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod

import numpy as np

from fartensor_protos import codec, ops
from fartensor_protos.commands import Call, Command, Fill, Operand, Params, Part, handle_in
from fartensor_protos.dtypes import BOOL, DTYPES, FLOAT32, FLOAT64, INT64, DType, kind
from fartensor_protos.errors import Error
from fartensor_protos.spec import Layout, Shape, Spec, contiguous
from fuzz.choices import Choices

MOST_COMMANDS = 700
DTYPE_LIST = tuple(DTYPES.values())

# Around the sizes at which the loop changes its ways: a strip, a group, a shared copy, rank 6.
SHAPES = [(4, 4), (40, 40), (7,), (1100,), (), (1,), (3, 5), (1, 1), (0,), (3, 0), (2, 3, 4)]
SHAPES += [(1023,), (1024,), (1025,), (33, 33), (2, 513), (600, 2), (5, 15, 17), (3, 1, 400)]
SHAPES += [(2, 3, 2, 3, 4, 9), (2, 1, 2, 1, 2, 1, 2), (130, 3, 3), (2, 2, 2, 2, 2, 2), (16400,)]
EDGES = [0, 1, 2, 1 << 12, 1 << 17, (1 << 24) - 1, 1 << 24, (1 << 24) + 1, 1 << 32, 1 << 36]
EDGES += [1 << 40, 1 << 62, (1 << 63) - 1]
SPECIAL_VALUES = [0.0, -0.0, np.nan, np.inf, -np.inf, 1e-310, 1e-40, 1e38, 1e300, -(2.0**63), 0.1]

ARITIES = {
    name: op.rule.__code__.co_argcount
    for name, op in ops.OPS.items()
    if op.kind is ops.Kind.ELEMENTWISE
}
COMMON = ["add", "subtract", "multiply", "astype", "copy", "where", "less", "negative"]
REDUCTIONS = ["sum", "max", "min", "any", "all", "argmax", "count_nonzero", "mean", "prod", "var"]
REDUCTIONS += ["sum", "sum", "max", "mean", "argmin"]
ALONG_AN_AXIS = ["sort", "argsort", "cumulative_sum", "cumulative_max"]
MATRIX_FUNCTIONS = ["tril", "triu", "linalg.inv", "linalg.det", "linalg.slogdet", "to"]

_bind = lru_cache(maxsize=4096)(ops.bind)


class Program:
    def __init__(self, choices: Choices) -> None:
        self.batches: list[list[Command]] = [[]]
        self._choices = choices
        self._live: dict[int, Spec] = {}
        self._freed: list[int] = []
        self._made = self._commands = 0
        # Operands mostly have these, or else few ops would have anything to do with each other.
        self._shape, self._dtype = choices.among(SHAPES), choices.among(DTYPE_LIST[::-1])
        self._spacing = choices.among([1, 1, 256, (1 << 54) + 1])  # 256 puts all in one bucket.

        moves = [self._compute] * 12 + [self._write] * 10 + [self._free] * 8 + [self._upload] * 2
        moves += [self._product, self._kernel, self._selection, self._chain] * 3
        moves += [self._kernel] * 3
        moves += [self._rarity] * 2
        while choices.left and self._commands < MOST_COMMANDS:
            (choices.among(moves) if self._live else self._upload)()

    def _add(self, command: Command) -> None:
        self.batches[-1].append(command)
        self._commands += 1

    # Moves.

    def _upload(self) -> None:
        choices = self._choices
        shape = choices.among(SHAPES) if choices.one_in(3) else self._shape
        dtype = self._any_dtype()
        handle = self._apply("zeros", [], shape=shape, dtype=dtype.name)
        self._add(Fill(handle, 0, self._values(prod(shape), dtype)))

    def _compute(self) -> int:
        name = self._elementwise()
        first, spec = self._view(self._storage())
        return self._apply_elementwise(name, [first], spec, None)

    def _write(self) -> None:
        name = self._elementwise()
        target, spec = self._view(self._storage())
        first = self._choices.among([target, None, None]) or self._suited(spec.shape, target)
        self._apply_elementwise(name, [first], spec, target)

    def _chain(self) -> None:
        """Ops on each other's results, as in a formula. It may be longer than a group."""
        choices = self._choices
        last, spec = self._view(self._storage())
        steps = [(self._elementwise(), self._partner(spec, last)) for _ in range(3)]
        frees, made = choices.below(4), []
        for number in range(choices.among([2, 3, 5, 9, 60])):
            name, other = steps[number % 3]
            operands = [last, other, last][: ARITIES[name]]
            last = self._apply(name, operands, **self._params(name, spec.shape, self._dtype))
            if last not in self._live:
                break
            made.append(last)
            if frees > 1 and len(made) > 1:
                self._free(made.pop(0))
        for handle in made[:-1] if frees == 1 else ():
            self._free(handle)

    def _product(self) -> None:
        choices = self._choices
        a, spec = self._view(self._storage())
        inner = spec.shape[-1] if spec.shape else 1
        columns = choices.among([(), (1,), (3,), (inner % 100,), (0,), (40,)])
        stack = choices.among([(), (), spec.shape[:-2], (1,), (2, 1)]) if columns else ()
        self._apply("matmul", [a, self._laid_out(self._storage(), (*stack, inner, *columns))])

    def _kernel(self) -> None:
        choices = self._choices
        x, spec = self._view(self._storage())
        axis = choices.below(len(spec.shape) + 1) - 1
        match choices.below(7):
            case 6:
                table = self._holding(self._values(40, spec.dtype), (40,), spec.dtype)
                self._apply("searchsorted", [self._apply("sort", [table]), x], side="right")
            case 0 | 1:
                along = choices.among([axis, None, (0, 1), (0, -1), (1, 2)])
                self._apply(choices.among(REDUCTIONS), [x], axis=along, keepdims=choices.one_in(2))
            case 2:
                self._apply(choices.among(ALONG_AN_AXIS), [x], axis=axis)
            case 3:
                other = self._laid_out(self._storage(), spec.shape)
                other = self._view(self._storage())[0] if choices.one_in(4) else other
                operands = [x, *[other] * choices.among([1, 2, 7, 8, 20, 127, 128])]
                self._apply(choices.among(["concat", "stack"]), operands, axis=axis)
            case 4:
                index = self._partner(Spec((2,), INT64), x) if choices.one_in(2) else INT64
                if choices.one_in(3):
                    self._apply("put", [spec.dtype, index], x)
                else:
                    self._apply("take", [x, index], axis=axis)
            case 5:
                self._apply(choices.among(MATRIX_FUNCTIONS), [x])

    def _selection(self) -> None:
        choices = self._choices
        x, spec = self._view(self._storage())
        if choices.one_in(3):
            self._mask(x)
            return
        count = choices.among([1, 3, 40, 1100, 0])
        lengths = (spec.shape or (1,))[: choices.among([1, 1, 2, 3])]
        indices = [self._indices(count, length) for length in lengths]
        if choices.one_in(2):
            self._apply("take", [x, *indices], axis=0)
            return
        shape = (count, *spec.shape[len(indices) :])
        if choices.one_in(3) or prod(shape) > 1 << 16:
            values = self._partner(Spec(shape, spec.dtype), x) if choices.one_in(2) else spec.dtype
        else:
            values = self._holding(self._values(prod(shape), spec.dtype), shape, spec.dtype)
        self._apply(
            "put", [values, *indices], x, axis=0, combine=choices.among([None] * 5 + ["add"])
        )

    def _mask(self, x: Operand) -> None:
        """Its positions, by a count that may be wrong, or may not be one integer."""
        choices = self._choices
        if choices.one_in(2):
            x = self._apply("less", [x, FLOAT64])
        elif choices.one_in(2):
            size, rng = choices.among([5, 8, 243, 1100]), np.random.default_rng(choices.below(256))
            x = self._holding((rng.random(size) < rng.random() ** 3).tobytes(), (size,), BOOL)
        count = self._apply("count_nonzero", [x])
        if choices.one_in(3):
            count = self._apply(choices.among(["add", "subtract"]), [count, INT64])
        operands = [x, self._view(self._storage())[0] if choices.one_in(8) else count]
        call = codec.interned(Call("flatnonzero", "cpu", 2))
        self._add((call, self._commands, [*operands, self._new_handle()], b""))

    def _indices(self, count: int, length: int) -> Operand:
        """They are mostly in range."""
        choices = self._choices
        dtype, reach = choices.among(DTYPE_LIST[3:9]), min(length, 1000) + choices.one_in(12)
        indices = np.random.default_rng(choices.below(256)).integers(
            -reach * (kind(dtype) == "i"), reach or 1, count
        )
        indices = np.unique(abs(indices)) if choices.one_in(4) else indices
        count = len(indices)
        return self._holding(indices.astype(dtype).tobytes(), (count,), dtype)

    def _holding(self, data: bytes, shape: Shape, dtype: DType) -> Operand:
        handle = self._apply("zeros", [], shape=shape, dtype=dtype.name)
        self._add(Fill(handle, 0, data))
        is_viewed = handle in self._live and self._choices.one_in(3)
        return self._view(handle)[0] if is_viewed else handle

    def _free(self, handle: int | None = None) -> None:
        handle = self._storage() if handle is None else handle
        self._add(handle)
        self._live.pop(handle, None)
        self._freed.append(handle)

    def _rarity(self) -> None:
        choices = self._choices
        handle = self._storage()
        spec = self._live[handle]
        match choices.below(10):
            case 0 | 1 | 2:
                self.batches.append([])
            case 3:  # A loop.
                body = self.batches[-1][-1 - choices.below(24) :]
                made = [x[2][-1] for x in body if isinstance(x, tuple) and x[0].results == 1]
                for command in [*made, *body] * 3:
                    self._add(command)
            case 4:
                offset = choices.among([0, spec.dtype.itemsize, spec.nbytes, *EDGES[-2:]])
                self._add(Fill(handle, offset, self._values(choices.below(4), spec.dtype)))
            case 5:  # More handles than the loop has slots.
                shape = choices.among([(), (2,), (1024,)])
                x = self._laid_out(handle, shape)
                for _ in range(choices.among([100, 245, 300])):
                    self._apply("add", [x, x])
            case 6:
                self._shape, self._dtype = choices.among(SHAPES), choices.among(DTYPE_LIST)
            case 7:
                self._add(choices.among([*self._freed, 0, 1 << 63]))
            case 8:
                self._apply("copy", [handle])
            case 9:  # Any op, with any counts.
                name, device = choices.among(list(ops.OPS)), choices.among(["cpu"] * 7 + ["gpu"])
                tensors, writes, results = choices.below(4), choices.one_in(2), choices.below(3)
                handles = [self._storage() for _ in range(tensors + writes)]
                handles += [self._new_handle() for _ in range(results)]
                call = codec.interned(Call(name, device, tensors, (), (), writes, results))
                self._add((call, self._commands, handles, b""))

    # Ops.

    def _elementwise(self) -> str:
        return self._choices.among(list(ARITIES) if self._choices.one_in(3) else COMMON)

    def _params(self, name: str, shape: Shape, dtype: DType) -> dict:
        if name == "full":
            return {"shape": tuple([length % 2048 for length in shape]), "dtype": dtype.name}
        return {"dtype": dtype.name} if name == "astype" else {}

    def _apply_elementwise(
        self, name: str, operands: list, spec: Spec, target: Operand | None
    ) -> int:
        choices, beside = self._choices, target or operands[0]
        while len(operands) < ARITIES[name]:
            partner = self._partner(spec, beside)
            operands.insert(choices.below(2), partner)
        dtype = spec.dtype if target and not choices.one_in(8) else choices.among(DTYPE_LIST)
        params = self._params(name, spec.shape, dtype)
        if choices.one_in(32):
            params["dtype"] = dtype.name
        return self._apply(name, operands, target, **params)

    def _apply(
        self, name: str, operands: list[Operand | DType], target: Operand | None = None, **params
    ) -> int:
        """A dtype among the operands stands for a scalar. Gives the command's last handle, or 0."""
        scalars = tuple([(at, x) for at, x in enumerate(operands) if isinstance(x, np.dtype)])
        tensors = [x for x in operands if not isinstance(x, np.dtype)]
        writes, given = target is not None, tuple(params.items())
        try:
            results = self._results(name, operands, target, given)
        except (Error, KeyError):
            # A failure spoils all that follows from it, which would leave the loop little to do.
            if not self._choices.one_in(4):
                return 0
            results = [] if writes else [None]
            if writes and not self._choices.one_in(4):
                self._live.pop(handle_in(target), None)
        call = Call(name, "cpu", len(tensors), scalars, given, writes, len(results))
        tensors += [target] * writes
        for spec in results:
            tensors.append(self._new_handle())
            if spec and spec.nbytes <= 1 << 20:
                self._live.setdefault(tensors[-1], spec)
        values = b"".join([self._values(1, dtype) for _, dtype in scalars])
        self._add((codec.interned(call), self._commands, tensors, values))
        return handle_in(tensors[-1])

    def _results(
        self, name: str, operands: list[Operand | DType], target: Operand | None, params: Params
    ) -> Sequence[Spec]:
        """The new ones. It raises if the op would not pass its checks."""
        for x in (*operands, target):
            if isinstance(x, Part):
                ops.check_within(x.spec, x.layout, self._live[x.handle].nbytes)
        if isinstance(target, Part):
            ops.check_writable(target.spec, target.layout)
        specs = tuple(map(self._spec_of, operands))
        written = None if target is None else self._spec_of(target)
        return _bind(ops.OPS[name], specs, params, written).outputs[target is not None :]

    def _spec_of(self, x: Operand | DType) -> Spec:
        if isinstance(x, np.dtype):
            return Spec((), x)
        return x.spec if isinstance(x, Part) else self._live[x]

    # Operands.

    def _new_handle(self) -> int:
        way = self._choices.below(64)
        if way == 63 and self._live:
            return self._storage()
        if way % 2 and self._freed:
            return self._freed.pop()
        self._made += 1
        return self._made * self._spacing % (1 << 64) or 1

    def _storage(self) -> int:
        """Often a recent one."""
        handles = list(self._live)[::-1]
        return self._choices.among(handles if self._choices.one_in(2) else handles[:3])

    def _any_dtype(self) -> DType:
        choices = self._choices
        if choices.one_in(4):
            return choices.among(DTYPE_LIST)
        return choices.among([self._dtype] * 5 + [FLOAT64, FLOAT32, BOOL])

    def _partner(self, spec: Spec, beside: Operand) -> Operand | DType:
        if self._choices.one_in(4):
            return self._any_dtype() if self._choices.one_in(4) else spec.dtype
        return self._suited(spec.shape, beside)

    def _suited(self, shape: Shape, beside: Operand) -> Operand:
        """An operand that broadcasts to `shape`. It often shares the storage of `beside`."""
        choices = self._choices
        alike = [handle for handle, spec in self._live.items() if spec.shape == shape]
        way = choices.below(8)
        if way < 3 and alike:
            return choices.among(alike[::-1])
        if way == 7:
            dropped, ones = choices.below(len(shape) + 1), choices.below(256)
            shape = tuple([1 if ones >> at & 1 else n for at, n in enumerate(shape)][dropped:])
        shares = way % 2 and handle_in(beside) in self._live
        return self._laid_out(handle_in(beside) if shares else self._storage(), shape)

    def _view(self, handle: int) -> tuple[Operand, Spec]:
        choices, whole = self._choices, self._live[handle]
        way = choices.below(16)
        if way < 7:
            return handle, whole
        if way < 10:
            shape = whole.shape
        elif way < 13:
            shape = tuple([choices.among([n - 1, n, n // 2, 1]) if n else 0 for n in whole.shape])
        elif way < 15:
            shape = choices.among([self._shape, (), whole.shape[1:], choices.among(SHAPES)])
        else:
            lengths = EDGES if choices.one_in(4) else [1, 2, 3, 0, 9, 33]
            shape = tuple([choices.among(lengths) for _ in range(choices.among([1, 2, 2, 3, 7]))])
        part = self._laid_out(handle, shape)
        return part, part.spec

    def _laid_out(self, handle: int, shape: Shape) -> Part:
        """Axes in any order, and with any steps. One that has no room repeats an element."""
        choices, whole = self._choices, self._live[handle]
        dtype = choices.among(DTYPE_LIST) if choices.one_in(16) else whole.dtype
        room, order = whole.nbytes // dtype.itemsize, list(range(len(shape)))[::-1]
        if shape and choices.one_in(3):
            order.insert(choices.below(len(shape)), order.pop())
        strides, dense, span, before = [0] * len(shape), 1, 1, 0
        for axis in order:
            step = choices.among([1] * 9 + [-1, -1, -1, 2, -2, 3, 0])
            more = max(shape[axis] - 1, 0)
            stride = next((x for x in (dense * abs(step), dense, 1) if span + x * more <= room), 0)
            strides[axis] = (stride if step >= 0 else -stride) * dtype.itemsize
            before += stride * more * (step < 0)
            span += stride * more
            dense = max(stride * shape[axis], span) + choices.one_in(8)
        spare = max(room - span, 0)
        offset = before + choices.among([0, spare, min(1, spare), spare // 2])
        layout = Layout(tuple(strides), offset * dtype.itemsize)
        spec = Spec(shape, dtype)
        return Part(handle, spec, self._spoiled(spec, layout) if choices.one_in(40) else layout)

    def _spoiled(self, spec: Spec, layout: Layout) -> Layout:
        choices = self._choices
        numbers = [layout.offset, *choices.among([layout, layout, contiguous(spec)]).strides]
        change = choices.among([spec.dtype.itemsize] * 4 + [1, choices.among(EDGES)])
        numbers[choices.below(len(numbers))] += choices.among([change, -change])
        strides = [(x + (1 << 63)) % (1 << 64) - (1 << 63) for x in numbers[1:]]
        return Layout(tuple(strides), numbers[0] % (1 << 64))

    def _values(self, count: int, dtype: DType) -> bytes:
        seed = self._choices.below(256)
        rng = np.random.default_rng(seed)
        if seed % 16 == 15:
            return rng.bytes(count * dtype.itemsize)
        parts = rng.integers(-4 if kind(dtype) in "ifc" else 0, 9, (2, count)).astype(float)
        if kind(dtype) in "fc" and seed % 4 > 1:
            parts = parts + rng.random((2, count))
        if kind(dtype) in "fc" and seed % 16 == 14:
            parts[:, ::3] = rng.choice(SPECIAL_VALUES, parts[:, ::3].shape)
        with np.errstate(all="ignore"):
            values = parts[0] + 1j * parts[1] if kind(dtype) == "c" else parts[0]
            return values.astype(dtype).tobytes()
