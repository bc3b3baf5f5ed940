"""Draws a chunk of random numbers, in blocks that each have a generator of their own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fartensor_backends.cluster.worker.engine import Memory
from fartensor_backends.cluster.worker.recipes import Inputs
from fartensor_backends.cluster.worker.works import Operand, Window, arrays_of
from fartensor_protos.ops.random import GENERATOR, pack_state


class Block(NamedTuple):
    position: tuple[int, ...]
    """Of its first element in the whole draw. With the key, it seeds the block's generator."""
    code: bytes
    parameters: Sequence[Operand]
    place: Window


def draw(nbytes: int, key: Window, blocks: Sequence[Block], inputs: Inputs) -> Memory:
    """The chunks are those of the parameters, and then that of the key."""
    engine = inputs.engine
    entropy = engine.download(engine.view(inputs.chunks[-1], *key), key.spec).tolist()
    result = engine.new(nbytes)
    for position, code, parameters, place in blocks:
        bits = np.random.PCG64(np.random.SeedSequence(entropy, spawn_key=position))
        state = engine.view(engine.from_host(pack_state(bits.state).copy()), GENERATOR)
        _, kernel = engine.kernel(code)
        assert kernel is not None
        kernel.run(*arrays_of(parameters, inputs), state, engine.view(result, *place))
    return result
