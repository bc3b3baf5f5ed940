"""The losses of `functional`, as modules. Their weights are buffers."""

from __future__ import annotations

from typing import Literal

from fartensor._core import recorder
from fartensor._core.tensor import Operand, Tensor
from fartensor.nn import functional as F
from fartensor.nn._module import Module
from fartensor.nn.functional._losses import Reduction


class _Loss(Module):
    def __init__(self, *, reduction: Reduction = "mean") -> None:
        self.reduction = reduction

    def _keep(self, name: str, weight: Operand | None) -> None:
        # `to` changes a buffer in place, so it must not be the caller's own object.
        self.register_buffer(name, None if weight is None else recorder.as_tensor(weight).detach())


class _WeightedLoss(_Loss):
    weight: Tensor | None

    def __init__(self, weight: Operand | None = None, *, reduction: Reduction = "mean") -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)


class MSELoss(_Loss):
    """The squared error."""

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.mse_loss(input, target, reduction=self.reduction)


class L1Loss(_Loss):
    """The absolute error."""

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.l1_loss(input, target, reduction=self.reduction)


class HuberLoss(_Loss):
    """Half the squared error up to `delta`, and linear beyond."""

    def __init__(self, reduction: Reduction = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.huber_loss(input, target, self.reduction, self.delta)


class SmoothL1Loss(_Loss):
    """The absolute error, rounded off within `beta` of zero."""

    def __init__(self, *, reduction: Reduction = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class NLLLoss(_WeightedLoss):
    """The negative log-probability of each target class. See `functional.nll_loss`."""

    def __init__(
        self,
        weight: Operand | None = None,
        *,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_WeightedLoss):
    """The cross-entropy of logits, against classes or probabilities. See `functional`'s."""

    def __init__(
        self,
        weight: Operand | None = None,
        *,
        ignore_index: int = -100,
        reduction: Reduction = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class BCELoss(_WeightedLoss):
    """The binary cross-entropy of probabilities."""

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(_WeightedLoss):
    """The binary cross-entropy of logits. `pos_weight` weighs the positive targets."""

    pos_weight: Tensor | None

    def __init__(
        self,
        weight: Operand | None = None,
        *,
        reduction: Reduction = "mean",
        pos_weight: Operand | None = None,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self._keep("pos_weight", pos_weight)

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class KLDivLoss(Module):
    """The Kullback-Leibler divergence from log-probabilities. See `functional.kl_div`."""

    def __init__(
        self, *, reduction: Reduction | Literal["batchmean"] = "mean", log_target: bool = False
    ) -> None:
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: Operand, target: Operand) -> Tensor:
        return F.kl_div(input, target, reduction=self.reduction, log_target=self.log_target)
