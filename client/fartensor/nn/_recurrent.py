"""One step of a recurrent network. An input is `(batch, input_size)`, or one vector."""

from __future__ import annotations

from typing import Literal

from numpy.typing import DTypeLike

from fartensor import _numpy as xp
from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor._numpy.creation import DeviceLike
from fartensor.nn import functional as F
from fartensor.nn._module import Module
from fartensor.nn._weights import blank, fill_uniform
from fartensor_protos.errors import ArgumentError, ShapeError
from fartensor_protos.ops.arguments import choice


class _Cell(Module):
    _gates: int

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = self._gates * hidden_size
        self.weight_ih = blank((rows, input_size), device, dtype)
        self.weight_hh = blank((rows, hidden_size), device, dtype)
        self.bias_ih = blank(rows, device, dtype) if bias else None
        self.bias_hh = blank(rows, device, dtype) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw them anew, uniformly within `1 / sqrt(hidden_size)` of zero."""
        for x in self.parameters():
            fill_uniform(x, self.hidden_size**-0.5 if self.hidden_size else 0)

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + ("" if self.bias else ", bias=False")

    def _state(self, input: Operand, given: Operand | None) -> Tensor:
        shape, weight = xp.shape(input), self.weight_hh
        if len(shape) not in (1, 2):
            raise ShapeError(f"shape {shape} is not that of one step; loop over the steps")
        wanted = (*shape[:-1], self.hidden_size)
        if given is None:
            return xp.zeros_like(weight, shape=wanted)
        if xp.shape(given) != wanted:
            raise ShapeError(f"the state has shape {xp.shape(given)}, not {wanted}")
        return recorder.as_tensor(given, beside=weight)

    def _projections(self, input: Operand, h: Tensor) -> tuple[Tensor, Tensor]:
        from_input = F.linear(input, self.weight_ih, self.bias_ih)
        return from_input, F.linear(h, self.weight_hh, self.bias_hh)


class RNNCell(_Cell):
    """An Elman cell. It gives the next state; the first is zeros by default."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: Literal["tanh", "relu"] = "tanh",
        device: DeviceLike = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        choice("nonlinearity", nonlinearity, ("tanh", "relu"))
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Operand, hx: Operand | None = None) -> Tensor:
        total = xp.add(*self._projections(input, self._state(input, hx)))
        return xp.tanh(total) if self.nonlinearity == "tanh" else F.relu(total)

    def extra_repr(self) -> str:
        return super().extra_repr() + ("" if self.nonlinearity == "tanh" else ", nonlinearity=relu")


class GRUCell(_Cell):
    """A gated recurrent unit. Its gates are in the order reset, update, new."""

    _gates = 3

    def forward(self, input: Operand, hx: Operand | None = None) -> Tensor:
        h, n = self._state(input, hx), self.hidden_size
        from_input, from_state = self._projections(input, h)
        gates = F.sigmoid(from_input[..., : 2 * n] + from_state[..., : 2 * n])
        reset, update = gates[..., :n], gates[..., n:]
        new = xp.tanh(from_input[..., 2 * n :] + reset * from_state[..., 2 * n :])
        return new + update * (h - new)


class LSTMCell(_Cell):
    """A long short-term memory, whose state is `(h, c)`. Its gates are in the order i, f, g, o."""

    _gates = 4

    def forward(
        self, input: Operand, hx: tuple[Operand, Operand] | None = None
    ) -> tuple[Tensor, Tensor]:
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise ArgumentError(f"the state is a pair (h, c), not a {type(hx).__name__}")
        h, c = (self._state(input, part) for part in hx or (None, None))
        admit, keep, new, show = xp.split(xp.add(*self._projections(input, h)), 4, -1)
        c = F.sigmoid(keep) * c + F.sigmoid(admit) * xp.tanh(new)
        return F.sigmoid(show) * xp.tanh(c), c
