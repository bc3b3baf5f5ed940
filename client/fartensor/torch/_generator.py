"""The device's random state: a seed, and a count of the draws since it was set.

Each draw gets a stream of its own from those two, so the state can be read and set without waiting,
as checkpointing does in every step.
"""

import hashlib
import struct
import threading

import torch

from fartensor._core.session import Device
from fartensor.random._bits import BitGenerator

_STATE = struct.Struct("<QQ")

_lock = threading.Lock()
_seed, _draws = int(torch.initial_seed()), 0


def manual_seed(seed: int) -> None:
    global _seed, _draws
    with _lock:
        _seed, _draws = int(seed) % (1 << 64), 0


def initial_seed() -> int:
    return _seed


def get_rng_state(device: object = None) -> torch.Tensor:
    with _lock:
        return torch.tensor(list(_STATE.pack(_seed, _draws)), dtype=torch.uint8, device="cpu")


def set_rng_state(state: torch.Tensor, device: object = None) -> None:
    global _seed, _draws
    with _lock:
        _seed, _draws = _STATE.unpack(bytes(state.tolist()))


def next_bits(device: Device, generator: torch.Generator | None) -> BitGenerator:
    """PyTorch cannot make a `Generator` for this device, so one of the CPU gives the seed."""
    global _draws
    if generator is None:
        with _lock:
            key, _draws = _STATE.pack(_seed, _draws), _draws + 1
    else:
        key = torch.randint(1 << 62, (2,), generator=generator, device="cpu").numpy().tobytes()
    digest = hashlib.sha256(key).digest()
    words = {"state": int.from_bytes(digest[:16]), "inc": int.from_bytes(digest[16:]) | 1}
    state = {"bit_generator": "PCG64", "state": words, "has_uint32": 0, "uinteger": 0}
    return BitGenerator(state, device)
