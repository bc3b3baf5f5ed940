"""Optimisers, with PyTorch's names and steps. See `docs/training.md`."""

from fartensor.optim._adam import Adam, AdamW
from fartensor.optim._optimizer import Optimizer
from fartensor.optim._sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
