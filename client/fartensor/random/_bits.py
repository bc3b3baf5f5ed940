"""A generator's state on its device, and the way from it and some parameters to a draw."""

from __future__ import annotations

import copy
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fartensor._core import connections, recorder
from fartensor._core.prepare import params_of
from fartensor._core.session import Device
from fartensor._core.tensor import ShapeLike, Tensor, spec_of
from fartensor_protos.dtypes import FLOAT64, DType, kind, narrowed
from fartensor_protos.errors import ArgumentError, DTypeError, Error
from fartensor_protos.ops.random import DOMAINS, LEGACY, domain_for, pack_state, unpack_state

Size: TypeAlias = ShapeLike | None
Drawn: TypeAlias = Tensor | Any
"""A tensor; or, for one number with no `size`, a Python number."""
Parameter: TypeAlias = Tensor | NDArray[Any]
"""One that is on the host stays there until it has been checked."""

_SEED_WORDS = 8
_lent: ContextVar[set[BitGenerator] | None] = ContextVar("lent", default=None)


class BitGenerator:
    """A generator's state, which lives on one device."""

    def __init__(self, state: Mapping[str, Any], device: Device) -> None:
        self.words = recorder.from_host(pack_state(state), None, device)

    def __reduce__(self) -> tuple[Callable[..., BitGenerator], tuple[dict[str, Any], str]]:
        return restored, (self.state, self.device.name)

    def __deepcopy__(self, memo: object) -> BitGenerator:
        """A copy stays in its session, and does not wait."""
        twin = object.__new__(BitGenerator)
        twin.words = copy.copy(self.words)
        return twin

    @property
    def device(self) -> Device:
        """Where it draws."""
        return self.words.device

    @property
    def state(self) -> dict[str, Any]:
        """The state, in NumPy's form. Reading it waits."""
        return unpack_state(self.words.numpy())

    @state.setter
    def state(self, state: Mapping[str, Any]) -> None:
        self.words = BitGenerator(checked_state(state, legacy=self.legacy), self.device).words

    @property
    def legacy(self) -> bool:
        """Whether it is the state of a `RandomState`."""
        return spec_of(self.words) == LEGACY

    @property
    def real(self) -> DType:
        """The dtype of real draws."""
        return narrowed(FLOAT64, self.device.dtypes)

    def draw(self, name: str, *parameters: Parameter, **params: object) -> Tensor:
        """Queue the op `random.<name>`."""
        operands, results = [self.operand(x) for x in parameters], list[Tensor]()
        given = params_of(**params)
        if (lent := _lent.get()) is not None:
            lent.add(self)
        recorder.apply(f"random.{name}", operands, given, out=self.words, more=results)
        return results[0]

    def parameter(self, given: Any, domain: str | None = None) -> Parameter:
        """An argument as a tensor on this device, or else as an array.

        With a domain it gets that domain's dtype, and an array is checked against it.
        """
        x = given
        if recorder.holds_tensor(x):
            x = recorder.from_host(x, None, self.device)
        if not isinstance(x, Tensor):
            x = np.asarray(x)
        elif x.device is not self.device:
            raise recorder.mixed(self.device, x.device)
        if domain is None:
            return x  # type: ignore[no-any-return]
        dtype = DOMAINS[domain].dtype
        if isinstance(x, Tensor):
            if kind(x.dtype) not in ("biuf" if dtype.kind == "f" else "biu"):
                raise DTypeError(f"a parameter of {x.dtype} cannot become {dtype}")
            return x.astype(narrowed(dtype, self.device.dtypes), copy=False)
        if x.dtype.kind in "cSU":
            raise DTypeError(f"a parameter of {x.dtype} cannot become {dtype}")
        values: NDArray[Any] = x.astype(FLOAT64, copy=False)
        domain_for(domain, self.legacy).check(values if values.ndim else values.item())
        return values.astype(dtype, copy=False)

    def require(self, x: Any, domain: str) -> None:
        """Check what no draw will: now if it is on the host, or else before the next draw."""
        if isinstance(x, Tensor):
            recorder.apply("random.check", (x,), (("domain", domain),), out=self.words)
        else:
            DOMAINS[domain].check(x if np.ndim(x) else float(x))

    def operand(self, x: Parameter) -> Any:
        """A parameter as a tensor, or as a number."""
        if isinstance(x, Tensor):
            return x
        if not x.ndim:
            return x.item()
        return recorder.from_host(x, narrowed(x.dtype, self.device.dtypes), self.device)


def restored(state: Mapping[str, Any], device: str) -> BitGenerator:
    """On the current session's device of that name, or else its default. Pickles name this."""
    named = [x for x in connections.current_session().devices() if x == device]
    return BitGenerator(state, named[0] if named else connections.resolve_device(None))


def or_number(result: Tensor, size: object) -> Drawn:
    """As NumPy does, give a lone draw as a Python number, which adopts any dtype. That waits.

    One that requires grad, through its `loc` or `scale`, stays a tensor.
    """
    return result.item() if size is None and not (result.ndim or result.requires_grad) else result


@contextmanager
def refusals() -> Iterator[None]:
    """Make NumPy's refusals of arguments ours."""
    try:
        yield
    except Error:
        raise
    except (TypeError, ValueError, OverflowError, struct.error) as error:
        raise ArgumentError(error) from None


def checked_state(state: Any, *, legacy: bool) -> dict[str, Any]:
    """A state in any form that NumPy takes, as a dictionary."""
    with refusals():
        if legacy:
            old = np.random.RandomState(0)
            old.set_state(state)
            return unpack_state(pack_state(old.get_state(legacy=False)))
        new = np.random.PCG64(0)
        new.state = state
        return unpack_state(pack_state(new.state))


def move_on(source: np.random.BitGenerator) -> None:
    """Give NumPy's object a new stream, now that a device has its old one and would repeat it.

    The new one is seeded from the old. A jump would land where the user's own `jumped` does.
    """
    source.state = type(source)(source.random_raw(_SEED_WORDS)).state


@contextmanager
def giving_streams_away() -> Iterator[None]:
    """A job goes on with the streams that the block draws from, so their owners get new ones."""
    token = _lent.set(lent := set[BitGenerator]())
    try:
        yield
    finally:
        _lent.reset(token)
    for bits in lent:
        source = np.random.MT19937(0) if bits.legacy else np.random.PCG64(0)
        source.state = bits.state  # type: ignore[assignment]
        move_on(source)
        bits.state = source.state


def seed_of(seed: Any) -> Any:
    """A seed that NumPy takes. One that is a tensor has to be read."""
    return seed.tolist() if isinstance(seed, Tensor) else seed
