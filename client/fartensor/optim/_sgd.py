"""Stochastic gradient descent."""

from __future__ import annotations

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor.optim._optimizer import Optimizer, Parameters
from fartensor.optim._steps import Group, State
from fartensor_protos.errors import ArgumentError


class SGD(Optimizer):
    """Steps against the gradient, or with `momentum` against a decaying sum of gradients."""

    _state_names = frozenset({"momentum_buffer"})

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        self._check_not_negative(group, "lr", "momentum", "weight_decay")
        if group["nesterov"] and (group["dampening"] or not group["momentum"]):
            raise ArgumentError("nesterov=True needs momentum, and no dampening")

    def _update(self, x: Tensor, g: Tensor, state: State, group: Group) -> None:
        if decay := float(group["weight_decay"]):
            g = g + x * decay
        if momentum := float(group["momentum"]):
            if (velocity := state.get("momentum_buffer")) is None:
                velocity = state["momentum_buffer"] = g.copy()
            else:
                damped = g * (1 - float(group["dampening"])) if group["dampening"] else g
                xp.add(velocity * momentum, damped, out=velocity)
            g = g + velocity * momentum if group["nesterov"] else velocity
        xp.subtract(x, g * float(group["lr"]), out=x)
