"""LLVM's instructions for the ops whose result IEEE 754 or two's complement settles exactly.

A complex vector has real and imaginary parts by turns, as in memory. A bool is one bit.
"""

from collections.abc import Callable, Sequence

from fartensor_protos.dtypes import DType

# For each op, an instruction for each kind of dtype that it is compiled for.
_PLAIN = {
    "add": {"iu": "add", "fc": "fadd"},
    "subtract": {"iu": "sub", "fc": "fsub"},
    "multiply": {"iu": "mul", "f": "fmul"},
    "square": {"iu": "mul", "f": "fmul"},
    "divide": {"f": "fdiv"},
    "negative": {"fc": "fneg"},
    "bitwise_and": {"biu": "and"},
    "bitwise_or": {"biu": "or"},
    "bitwise_xor": {"biu": "xor"},
    "logical_and": {"b": "and"},
    "logical_or": {"b": "or"},
    "logical_xor": {"b": "xor"},
    "logical_not": {"b": "not"},
    "bitwise_invert": {"biu": "not"},
    "equal": {"biu": "icmp eq", "f": "fcmp oeq"},
    "not_equal": {"biu": "icmp ne", "f": "fcmp une"},
    "less": {"i": "icmp slt", "bu": "icmp ult", "f": "fcmp olt"},
    "less_equal": {"i": "icmp sle", "bu": "icmp ule", "f": "fcmp ole"},
    "greater": {"i": "icmp sgt", "bu": "icmp ugt", "f": "fcmp ogt"},
    "greater_equal": {"i": "icmp sge", "bu": "icmp uge", "f": "fcmp oge"},
    "abs": {"f": "llvm.fabs"},
    "sqrt": {"f": "llvm.sqrt"},
    "maximum": {"i": "llvm.smax", "u": "llvm.umax"},
    "minimum": {"i": "llvm.smin", "u": "llvm.umin"},
}
_INSTRUCTIONS = {
    (op, kind): instruction
    for op, table in _PLAIN.items()
    for kinds, instruction in table.items()
    for kind in kinds
}


def has_op(op: str, loop: Sequence[DType]) -> bool:
    return op == "where" or (len(set(loop)) == 1 and (op, loop[0].kind) in _INSTRUCTIONS)


def can_cast(source: DType, target: DType) -> bool:
    """What becomes of a float that an integer cannot hold is up to NumPy's C compiler."""
    if source.kind == "c":
        return target.kind == "c"
    return source.kind != "f" or target.kind in "bfc"


class Vectors:
    """Writes instructions on `lanes` elements at once. Each method gives its result's name."""

    def __init__(self, lanes: int, emit: Callable[[str], str], declarations: set[str]) -> None:
        self.lanes = lanes
        self._emit = emit
        self._declarations = declarations

    def apply(self, op: str, dtype: DType, operands: Sequence[str]) -> str:
        """`dtype` is that of the last operand."""
        kind = self._type(dtype)
        if op == "where":
            mask, chosen, other = operands
            count = self._count(dtype)
            if dtype.kind == "c":
                mask = self._shuffle(f"<{self.lanes} x i1>", mask, [i // 2 for i in range(count)])
            return self._emit(f"select <{count} x i1> {mask}, {kind} {chosen}, {kind} {other}")
        instruction = _INSTRUCTIONS[op, dtype.kind]
        if instruction == "not":
            return self._emit(f"xor {kind} {operands[0]}, {self._constant(dtype, '-1')}")
        if instruction.startswith("llvm."):
            suffix = f"v{self.lanes}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
            function = f"{kind} @{instruction}.{suffix}"
            self._declarations.add(f"declare {function}({', '.join([kind] * len(operands))})")
            return self._emit(f"call {function}({', '.join(f'{kind} {x}' for x in operands)})")
        operands = [*operands] * (2 if op == "square" else 1)
        return self._emit(f"{instruction} {kind} {', '.join(operands)}")

    def cast(self, value: str, source: DType, target: DType) -> str:
        given, wanted = self._type(source), f"<{self._count(source)} x {_scalar(target)}>"
        if target.kind == "b":
            compare = "fcmp une" if source.kind == "f" else "icmp ne"
            return self._emit(f"{compare} {given} {value}, zeroinitializer")
        if given != wanted:
            value = self._emit(f"{_conversion(source, target)} {given} {value} to {wanted}")
        if target.kind == "c" and source.kind != "c":
            turns = [self.lanes if i % 2 else i // 2 for i in range(2 * self.lanes)]
            return self._shuffle(wanted, value, turns)
        return value

    def load(self, dtype: DType, pointer: str, stride: str | None) -> str:
        """The elements from `pointer` on: `stride` bytes apart, or else next to each other."""
        kind, parts = self._type(dtype, stored=True), self._count(dtype) // self.lanes
        if stride is None:
            value = self._emit(f"load {kind}, ptr {pointer}, align 1")
        else:
            value, part = "poison", _scalar(dtype, stored=True)
            places = self._places(dtype, pointer, stride)
            for at, place in enumerate(places[:parts] if stride == "0" else places):
                element = self._emit(f"load {part}, ptr {place}, align 1")
                value = self._emit(f"insertelement {kind} {value}, {part} {element}, i32 {at}")
            if stride == "0":
                value = self._shuffle(kind, value, [*range(parts)] * self.lanes)
        if dtype.kind == "b":
            return self._emit(f"icmp ne {kind} {value}, zeroinitializer")
        return value

    def stores(self, value: str, dtype: DType, pointer: str, stride: str | None) -> list[str]:
        """The instructions that put the elements where `load` would find them."""
        kind, part = self._type(dtype, stored=True), _scalar(dtype, stored=True)
        if dtype.kind == "b":
            value = self._emit(f"zext {self._type(dtype)} {value} to {kind}")
        if stride is None:
            return [f"store {kind} {value}, ptr {pointer}, align 1"]
        return [
            f"store {part} {self._emit(f'extractelement {kind} {value}, i32 {at}')}, "
            f"ptr {place}, align 1"
            for at, place in enumerate(self._places(dtype, pointer, stride))
        ]

    def _places(self, dtype: DType, pointer: str, stride: str) -> list[str]:
        places = []
        for lane in range(1 if stride == "0" else self.lanes):
            if lane:
                pointer = self._emit(f"getelementptr i8, ptr {pointer}, i64 {stride}")
            places.append(pointer)
            if dtype.kind == "c":
                places.append(self._emit(f"getelementptr {_scalar(dtype)}, ptr {pointer}, i64 1"))
        return places

    def _shuffle(self, kind: str, value: str, picks: Sequence[int]) -> str:
        """Past the end of `value` are zeros."""
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self._emit(f"shufflevector {kind} {value}, {kind} zeroinitializer, {mask}")

    def _constant(self, dtype: DType, number: str) -> str:
        return f"<{', '.join([f'{_scalar(dtype)} {number}'] * self.lanes)}>"

    def _count(self, dtype: DType) -> int:
        return self.lanes * (2 if dtype.kind == "c" else 1)

    def _type(self, dtype: DType, *, stored: bool = False) -> str:
        return f"<{self._count(dtype)} x {_scalar(dtype, stored=stored)}>"


def _scalar(dtype: DType, *, stored: bool = False) -> str:
    if dtype.kind in "fc":
        return "float" if dtype.char in "fF" else "double"
    return "i1" if dtype.kind == "b" and not stored else f"i{8 * dtype.itemsize}"


def _conversion(source: DType, target: DType) -> str:
    if source.kind in "fc":
        return "fpext" if _scalar(target) == "double" else "fptrunc"
    if target.kind in "fc":
        return "sitofp" if source.kind == "i" else "uitofp"
    if source.kind != "b" and source.itemsize > target.itemsize:
        return "trunc"
    return "sext" if source.kind == "i" else "zext"
