"""Random programs, as lines of Python, each with what a reader of its tensors must see.

The expected values come from running each line on NumPy. The expected errors come from a model of
the documented rules for failures.
"""

import random
from dataclasses import dataclass, field

import numpy as np

from tests.support.oracle import sample

DTYPES = ["bool", "uint8", "int16", "int64", "float16", "float32", "float64", "float64"]
VIEWS = ["[1:]", "[:-1]", "[::-1]", "[...]", ".T", "[..., 1:]", "[..., :-1]", "[..., ::-1]"]
VIEWS += ["[0]", "[..., :1]", "[None]", ".reshape(-1)", ".reshape({0}.shape[::-1])"]
# Only ops whose result is the same to the last bit, whichever of NumPy's loops computes it.
FORMULAS = ["{0} + {1}", "{0} - {1}", "{0} * {1}", "{0} < {1}", "xp.maximum({0}, {1})", "-{0}"]
FORMULAS += ["({0} * 3 + 1) * {1}", "xp.where({0} > {1}, {0}, {2})", "abs({0}) / 4", "{0}.copy()"]
FORMULAS += ["{0} // 3", "xp.sqrt({0})", "{0}.astype('float32')", "xp.clip({0}, 1, 4) - {1}"]
FORMULAS += ["{0} - {0}.max(axis=0)", "{0} * 2 + ({1} > 0).sum(axis=-1, keepdims=True)"]
FORMULAS += ["{0} * 2 + np.arange({0}.shape[-1])", "xp.full({0}.shape, 2) * {1}"]
FORMULAS += ["({0} * {1}).min(axis=0)", "({0} < {1} + 1).sum(axis=0)", "({0} - 2).any(axis=-1)"]
WRITES = ["{0} += {1}", "{0} *= {1}", "{0} -= 1", "{0} += {1} * {2}", "{0}[...] = {1}"]
WRITES += ["{0}[1:] += {0}[:-1]", "{0}[:-1] = {0}[1:] * 2", "{0} -= {0}[::-1]", "{0} += {0}.T"]
WRITES += ["{0}[::2] = 1", "{0}[...] = 2", "{0} -= {0}[0]", "xp.subtract({1}, {2}, out={0})"]
FORMULAS += ["{0}[[0, -1, 0]] * 2", "xp.broadcast_to({0}[0], {0}.shape) + {0}", "xp.sort({0} + 1)"]
WRITES += ["{0}[{0} > 1] = 0", "{0}[[2, 0, 2]] = {0}[:3]", "xp.add.at({0}, [1, 1], {0}[0])"]
FAILING_FORMULA = "xp.full({0}.shape, 2) ** xp.full({0}.shape, -1)"


@dataclass(eq=False)
class Storage:
    fault: int | None = None  # The line of the op that spoiled it, or spoiled a write to it.
    by_way_of: frozenset = frozenset()  # The marked storages through which that came.
    is_marked: bool = False  # Then it has its old contents.
    size: int = 0


@dataclass
class Program:
    lines: list = field(default_factory=list)
    expected: dict = field(default_factory=dict)  # Line of a read: an array, or a failed line.
    data: list = field(default_factory=list)


class Generator:
    def __init__(self, seed, side):
        self.rng = random.Random(seed)
        self.side = side
        self.program = Program()
        self.values = {"xp": np, "np": np, "data": self.program.data}
        self.storages = {}
        self.unreported = set()

    def generate(self, length):
        moves = [self.upload, self.view, self.compute, self.write, self.free]
        moves += [self.fail, self.read, self.sync]
        self.upload()
        while len(self.program.lines) < length:
            if len(self.storages) < 3:
                self.upload()
            self.rng.choices(moves, [1, 6, 14, 10, 8, 0.6, 1, 0.3])[0]()
        self.sync()
        for name in list(self.storages):
            self.read(name)
        while self.sync():
            pass
        return self.program

    @property
    def line(self):
        return len(self.program.lines) + 1

    def operands(self, template):
        """Names for a template, of which the first is often the newest, to make chains."""
        names = list(self.storages)
        chosen = [self.rng.choice(names[-2:]), self.rng.choice(names), self.rng.choice(names)]
        if self.rng.random() < 0.3:
            self.rng.shuffle(chosen)
        used = [name for i, name in enumerate(chosen) if f"{{{i}}}" in template]
        return template.format(*chosen), used

    def evaluate(self, source):
        """NumPy's result, or None if the line is wrong for these operands or grows too much."""
        try:
            with np.errstate(all="ignore"):
                result = eval(source, self.values)
        except (TypeError, ValueError, IndexError):
            return None
        return result if result.ndim and 0 < result.size <= self.side**2 else None

    def faults(self, names):
        return {self.storages[name].fault for name in names} - {None}

    def result_of(self, names, size):
        sources = [self.storages[name] for name in names if self.storages[name].fault]
        marks = frozenset().union(*[source.by_way_of for source in sources])
        return Storage(sources[0].fault if sources else None, marks, size=size)

    def define(self, source, value, storage):
        name = f"t{self.line}"
        self.program.lines.append(f"{name} = {source}")
        self.values[name], self.storages[name] = value, storage

    def upload(self):
        shape = self.rng.choice([(self.side, self.side)] * 4 + [(self.side,), (self.side, 1)])
        array = sample(shape, self.rng.choice(DTYPES), self.line)
        self.program.data.append(array)
        source = f"xp.asarray(data[{len(self.program.data) - 1}])"
        self.define(source, array.copy(), Storage(size=array.size))

    def view(self):
        source, (name,) = self.operands("{0}" + self.rng.choice(VIEWS))
        if (value := self.evaluate(source)) is None:
            return
        if np.may_share_memory(value, self.values[name]):
            self.define(source, value, self.storages[name])
        else:
            self.define(source, value, self.result_of([name], value.size))

    def compute(self):
        template = self.rng.choice(FORMULAS)
        source, names = self.operands(template)
        read = names[1:] if template.startswith("xp.full") else names
        possible = len(self.faults(read)) < 2 and self.fit(names)
        if possible and (value := self.evaluate(source)) is not None:
            self.define(source, value, self.result_of(read, value.size))

    def fit(self, names):
        """Whether the tensors broadcast to one of their own shapes, so that none gets huge."""
        shapes = [self.values[name].shape for name in names]
        try:
            return np.prod(np.broadcast_shapes(*shapes)) <= self.side**2
        except ValueError:
            return False

    def write(self):
        template = self.rng.choice(WRITES)
        source, names = self.operands(template)
        target, storage = self.values[names[0]], self.storages[names[0]]
        if not self.fit(names) or ("[...] = {1}" in template and not self.may_assign(*names)):
            return
        overwrites = target.size == storage.size and ("[...] =" in template or "out=" in template)
        read = names[1:] if overwrites else names
        faults = self.faults(read)
        before = target.copy()
        try:
            with np.errstate(all="ignore"):
                exec(source + (".copy()" if "[...] = {1}" in template else ""), self.values)
        except (TypeError, ValueError, IndexError):
            return
        if faults:
            target[...] = before
        if len(faults) > 1 or len(target) < 3:
            target[...] = before
            return
        self.program.lines.append(source)
        if not faults:
            storage.fault, storage.is_marked = None, False
        elif storage.is_marked or not storage.fault:
            lost = self.result_of(read, 0)
            storage.fault, storage.by_way_of = lost.fault, lost.by_way_of | {storage}
            storage.is_marked = True
            self.unreported |= faults

    def may_assign(self, target, value):
        # What NaN or a huge float becomes as an integer is undefined.
        exact = self.values[value].dtype.kind != "f" or self.values[target].dtype.kind in "fb"
        return exact and self.storages[target] is not self.storages[value]

    def fail(self):
        source, (name,) = self.operands(FAILING_FORMULA)
        value = np.zeros(self.values[name].shape, "int64")
        self.unreported.add(self.line)
        self.define(source, value, Storage(self.line, size=value.size))

    def free(self):
        names = list(self.storages)
        name = self.rng.choice(names[-4:-1] if self.rng.random() < 0.7 else names)
        self.program.lines.append(f"del {name}")
        del self.storages[name], self.values[name]

    def read(self, name=None):
        name = name or self.rng.choice(list(self.storages))
        storage = self.storages[name]
        self.observe(f"{name}.numpy()", storage.fault or self.values[name].copy())
        self.report(storage.fault, storage.by_way_of)

    def sync(self):
        marked = [storage for storage in self.storages.values() if storage.is_marked]
        fault = min(self.unreported | {storage.fault for storage in marked}, default=None)
        self.observe("session.sync()", fault)
        self.report(fault, marked)
        return fault

    def observe(self, source, expected):
        self.program.expected[self.line] = expected
        self.program.lines.append(f"observe({self.line}, lambda: {source})")

    def report(self, fault, storages):
        self.unreported.discard(fault)
        for storage in storages:
            if storage.is_marked and storage.fault == fault:
                storage.fault, storage.is_marked = None, False


def generate(seed, side, length=60):
    """A program on tensors of up to `side` by `side` elements."""
    return Generator(seed, side).generate(length)
