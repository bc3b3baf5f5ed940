"""The fuzzer's bytes as batches: a program, a damaged program, or the bytes as they are."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fartensor_protos import codec, command_codec
from fartensor_protos.commands import Call, Code, Fill
from fartensor_protos.dtypes import BOOL, FLOAT64, INT64
from fartensor_protos.errors import ProtocolError
from fuzz.choices import Choices
from fuzz.programs import Program

MOST_BYTES = 1024


class Setting(NamedTuple):
    memory: int
    fusion: bool = True
    large: int | None = None
    """In place of the size from which ops go to the window, to mix that with the loop."""
    threads: int = 1
    """With several, the loop shares even the smallest work."""
    replays: bool = False
    """In place of the loop, it cuts routines and replays them, as it does for a GPU."""


SETTINGS = [Setting(8 << 20)] * 4 + [Setting(8 << 20, fusion=False), Setting(8 << 20, large=1500)]
SETTINGS += Setting(100_000), Setting(30_000, large=1500)
SETTINGS += [Setting(8 << 20, threads=3)] * 2 + [Setting(64 << 20, replays=True)] * 2


class Case(NamedTuple):
    setting: Setting
    batches: list[Code]

    def __str__(self) -> str:
        lines = [str(self.setting)]
        for code in self.batches:
            lines.append("batch")
            try:
                commands = command_codec.decode(code)
            except ProtocolError as error:
                lines.append(f"  {error}: {code.words!r}")
            else:
                lines += [f"  free {x}" if isinstance(x, int) else f"  {x}" for x in commands]
        return "\n".join(lines)


# Raw words have these calls to refer to, and the tensors 1 to 4.
_CALLS = [
    codec.interned(Call(name, "cpu", *rest))
    for name, *rest in [
        ("add", 2),
        ("subtract", 2, (), (), True, 0),
        ("multiply", 1, ((1, FLOAT64),)),
        ("where", 1, ((0, BOOL), (2, INT64))),
        ("astype", 1, (), (("dtype", "float64"),), True, 0),
        ("copy", 1),
        ("matmul", 2),
        ("take", 2),
        ("max", 1),
        ("linalg.slogdet", 1, (), (), False, 2),
        ("add", 0, (), (), False, 0),
    ]
]


def _uploads() -> Code:
    commands = []
    tensors = ((4, 4), "float64"), ((33, 33), "float64"), ((100,), "uint8"), ((), "int64")
    for handle, (shape, dtype) in enumerate(tensors, 1):
        call = codec.interned(Call("zeros", "cpu", 0, (), (("shape", shape), ("dtype", dtype))))
        data = np.arange(np.prod(shape)).astype(dtype).tobytes()
        commands += (call, 0, [handle], b""), Fill(handle, 0, data)
    return command_codec.encode(commands)


_UPLOADS = _uploads()
_DAMAGED, _RAW, _WAYS = 6, 7, 8


def case_for(data: bytes) -> Case:
    choices = Choices(data)
    way, setting = choices.below(_WAYS), choices.among(SETTINGS)
    if way == _RAW:
        lengths = choices.take(2)
        scalars, filling = map(choices.take, lengths)
        return Case(
            setting, [_UPLOADS, Code(_CALLS, choices.take(choices.left), scalars, [filling])]
        )
    damage = Choices(choices.take(16) if way == _DAMAGED else b"")
    batches = list(map(command_codec.encode, Program(choices).batches))
    if damage.left:
        batches[-1] = _damaged(batches[-1], damage)
    return Case(setting, batches)


def _damaged(code: Code, choices: Choices) -> Code:
    for _ in range(1 + choices.below(2)):
        field = "scalars" if choices.one_in(8) else "words"
        old = getattr(code, field)
        at = choices.below(1 << 16) % (len(old) + 1)
        cut, added = choices.among([(1, 1)] * 4 + [(0, 1), (1, 0), (len(old), 0), (1, 10)])
        code = code._replace(**{field: old[:at] + choices.take(added) + old[at + cut :]})
    return code


def first_inputs(seed: int, count: int) -> Iterator[bytes]:
    """Any bytes are a program. Those that will be taken as raw words are made well-formed."""
    rng = random.Random(seed)
    for _ in range(count):
        data = rng.randbytes(rng.choice([64, 256, 256, MOST_BYTES]))
        yield _well_formed(rng) if data[0] % _WAYS == _RAW else data


def _well_formed(rng: random.Random) -> bytes:
    words, scalar_bytes = [command_codec.FILL, 3, 1, 2], 0
    for result in range(5, 9):
        number = rng.randrange(len(_CALLS))
        call = _CALLS[number]
        words += command_codec.FIRST_CALL + number, 0
        for _ in range(call.tensors + call.writes):
            view = rng.choice([[0], [13, 8], [29, 8, 4, 16], [45, 24, 4, 64, 4, 15]])
            words += rng.randrange(1, result), *view
        words += range(result, result + call.results)
        words += rng.choice([[], [command_codec.FREE, result]])
        scalar_bytes += command_codec.scalar_bytes(call)
    head = bytes([_RAW, 0, scalar_bytes, 2]) + rng.randbytes(scalar_bytes + 2)
    return head + command_codec.packed(words)
