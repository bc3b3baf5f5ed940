"""Layers and losses, with PyTorch's names. See `docs/training.md`."""

from fartensor.nn import functional, init
from fartensor.nn._activations import (
    ELU,
    GELU,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from fartensor.nn._attention import MultiheadAttention
from fartensor.nn._batch_norm import BatchNorm1d, BatchNorm2d
from fartensor.nn._clipping import clip_grad_norm_
from fartensor.nn._containers import ModuleList, Sequential
from fartensor.nn._layers import Dropout, Embedding, Flatten, Identity, LayerNorm, Linear
from fartensor.nn._losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from fartensor.nn._module import Module
from fartensor.nn._parameter import Parameter
from fartensor.nn._recurrent import GRUCell, LSTMCell, RNNCell
from fartensor.nn._windows import (
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    Conv1d,
    Conv2d,
    MaxPool1d,
    MaxPool2d,
)

__all__ = [
    "ELU", "GELU", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d", "BCELoss", "BCEWithLogitsLoss",
    "BatchNorm1d", "BatchNorm2d", "Conv1d", "Conv2d", "CrossEntropyLoss", "Dropout", "Embedding",
    "Flatten", "GRUCell", "HuberLoss", "Identity", "KLDivLoss", "L1Loss", "LSTMCell", "LayerNorm",
    "LeakyReLU", "Linear", "LogSigmoid", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d",
    "Module", "ModuleList", "MultiheadAttention", "NLLLoss", "Parameter", "RNNCell", "ReLU",
    "Sequential", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax", "Softplus", "Tanh",
    "clip_grad_norm_", "functional", "init",
]  # fmt: skip
