"""Adam, with either kind of weight decay."""

from __future__ import annotations

from math import sqrt

from fartensor import _numpy as xp
from fartensor._core.tensor import Tensor
from fartensor.optim._optimizer import Optimizer, Parameters
from fartensor.optim._steps import Group, State
from fartensor_protos.errors import ArgumentError


class Adam(Optimizer):
    """Steps by the running mean of the gradient, over the root of that of its square.

    `weight_decay` adds to the gradient, unless `decoupled_weight_decay` makes this `AdamW`. With
    `amsgrad`, the divisor is the largest so far.
    """

    _state_names = frozenset({"step", "exp_avg", "exp_avg_sq"})

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)

    def _check(self, group: Group) -> None:
        self._check_not_negative(group, "lr", "eps", "weight_decay")
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise ArgumentError(f"betas must be two numbers from 0 up to 1, not {group['betas']}")

    def _start(self, x: Tensor, state: State, group: Group) -> None:
        if not state:
            state.update(step=0, exp_avg=xp.zeros_like(x), exp_avg_sq=xp.zeros_like(x))
        if group["amsgrad"] and "max_exp_avg_sq" not in state:
            state["max_exp_avg_sq"] = xp.zeros_like(x)

    def _update(self, x: Tensor, g: Tensor, state: State, group: Group) -> None:
        lr, decay = float(group["lr"]), float(group["weight_decay"])
        beta1, beta2 = map(float, group["betas"])
        if decay and group["decoupled_weight_decay"]:
            xp.multiply(x, 1 - lr * decay, out=x)
        elif decay:
            g = g + x * decay
        state["step"] += 1  # It is counted here, so the corrections below need no round trip.
        mean, square = state["exp_avg"], state["exp_avg_sq"]
        xp.add(mean, (g - mean) * (1 - beta1), out=mean)
        xp.add(square * beta2, g * (1 - beta2) * g, out=square)
        if group["amsgrad"]:
            square = xp.maximum(state["max_exp_avg_sq"], square, out=state["max_exp_avg_sq"])
        divisor = xp.sqrt(square) / sqrt(1 - beta2 ** state["step"]) + float(group["eps"])
        xp.subtract(x, mean / divisor * (lr / (1 - beta1 ** state["step"])), out=x)


class AdamW(Adam):
    """`Adam`, whose `weight_decay` shrinks the parameters directly."""

    def __init__(
        self,
        params: Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=True,
        )

    def _check(self, group: Group) -> None:
        super()._check(group)
        group["decoupled_weight_decay"] = True  # As in PyTorch, even in a state that Adam saved.
