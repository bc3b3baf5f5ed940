"""The numbers that set up a layer or a loss, as apart from its operands."""

from fartensor._autograd.recording import place_of
from fartensor_protos.errors import ArgumentError


def setting(name: str, value: float) -> float:
    """A Python float, which widens no tensor. Reading a learned one would drop its gradient."""
    if place_of(value):
        raise ArgumentError(
            f"{name} is a constant, so it would get no gradient; to learn it, compute with "
            "it yourself, or else give its detach()"
        )
    return float(value)
