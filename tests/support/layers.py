"""Layers and losses, each as source that PyTorch can run too, and the arguments to call it with."""

import numpy as np

_rng = np.random.default_rng(0)


def _real(*shape):
    return _rng.normal(0, 2, shape)


def _shares(*shape):
    return _rng.dirichlet(np.ones(shape[-1]), shape[:-1])


_LABELS = np.array([2, 0, -100, 1, 2])
_HIDDEN = np.array([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]], bool)
_CAUSAL = np.triu(np.ones((3, 5), bool), 1)
_SEQUENCES = (_real(3, 2, 4), _real(5, 2, 4), _real(5, 2, 4))
_HEADS = (_real(2, 2, 3, 4), _real(2, 2, 5, 4), _real(2, 2, 5, 3))

_ACTIVATIONS = """
    ReLU() LeakyReLU(0.2) ELU(0.7) GELU() GELU("tanh") SiLU() Softplus() Softplus(2,3) Sigmoid()
    LogSigmoid() Tanh() Softmax(0) LogSoftmax(-1) Identity(3) Flatten() Flatten(0,1)
    Dropout().eval()
"""

# In the source, `nn` is the package, `F` its functional, and `weights` a tensor of three numbers.
CASES = [
    *[(f"nn.{name}", _real(2, 3, 4)) for name in _ACTIVATIONS.split()],
    ("nn.Linear(4, 3)", _real(5, 4)),
    ("nn.Linear(4, 3)", _real(4)),
    ("nn.Linear(4, 3, bias=False)", _real(2, 5, 4)),
    ("nn.Embedding(4, 3)", np.array([[0, 3], [3, 3]])),
    ("nn.LayerNorm(4)", _real(2, 3, 4)),
    ("nn.LayerNorm((3, 4), 0.1, bias=False)", _real(2, 3, 4)),
    ("nn.LayerNorm(4, elementwise_affine=False)", _real(4)),
    ("nn.Conv1d(2, 3, 4, padding='same', dilation=2)", _real(2, 2, 5)),
    ("nn.Conv2d(2, 4, (2, 3), (2, 1), 1, groups=2, bias=False)", _real(2, 3, 4)),
    ("nn.MaxPool1d(2, dilation=2)", _real(2, 7)),
    ("nn.MaxPool2d(3, 2, 1, ceil_mode=True)", _real(1, 2, 4, 5)),
    ("nn.AvgPool1d(3, 1, 1)", _real(1, 2, 4)),
    ("nn.AvgPool2d(3, 2, 1, True, False)", _real(1, 2, 4, 5)),
    ("nn.AdaptiveAvgPool2d((2, 3))", _real(1, 2, 3, 5)),
    ("nn.BatchNorm1d(3, momentum=None)", _real(5, 3)),
    ("nn.BatchNorm1d(3, affine=False).eval()", _real(2, 3, 4)),
    ("nn.BatchNorm2d(2)", _real(3, 2, 2, 3)),
    ("nn.RNNCell(4, 3)", _real(2, 4)),
    ("nn.RNNCell(4, 3, False, 'relu')", _real(4), _real(3)),
    ("nn.GRUCell(4, 3)", _real(2, 4), _real(2, 3)),
    ("nn.GRUCell(4, 3, bias=False)", _real(4)),
    ("nn.LSTMCell(4, 3)", _real(2, 4), (_real(2, 3), _real(2, 3))),
    ("nn.LSTMCell(4, 3)", _real(4)),
    ("nn.Sequential(nn.Linear(4, 3), nn.SiLU(True), nn.ReLU(True), nn.Linear(3, 2))", _real(5, 4)),
    ("nn.MultiheadAttention(4, 2)", *_SEQUENCES),
    ("nn.MultiheadAttention(4, 2)", *_SEQUENCES, _HIDDEN, True, _CAUSAL, False),
    ("nn.MultiheadAttention(4, 2, bias=False)", *_SEQUENCES, None, False, _real(4, 3, 5)),
    ("nn.MultiheadAttention(4, 1, 0, True, True, True)", *_SEQUENCES, _HIDDEN, True, _CAUSAL),
    ("nn.MultiheadAttention(4, 2, batch_first=True)", _real(2, 3, 4), *[_real(2, 5, 4)] * 2),
    (
        "nn.MultiheadAttention(4, 2, kdim=3, vdim=2)",
        _real(3, 4),
        _real(5, 3),
        _real(5, 2),
        _HIDDEN[0],
    ),
    ("F.scaled_dot_product_attention", *_HEADS),
    ("F.scaled_dot_product_attention", *_HEADS, None, 0.0, True),
    ("F.scaled_dot_product_attention", *_HEADS, _real(3, 5)),
    ("F.scaled_dot_product_attention", *_HEADS, np.tril(np.ones((3, 5), bool), -1)),
    ("nn.MSELoss()", _real(5, 3), _real(5, 3)),
    ("nn.L1Loss(reduction='sum')", _real(5, 3), _real(5, 3)),
    ("nn.HuberLoss('none', 2.0)", _real(5, 3), _real(5, 3)),
    ("nn.SmoothL1Loss(beta=1.5)", _real(5, 3), _real(5, 3)),
    ("nn.NLLLoss(weights)", _real(5, 3), _LABELS),
    ("nn.NLLLoss(ignore_index=2, reduction='none')", _real(1, 3, 4), np.array([[0, 2, 1, 1]])),
    ("nn.CrossEntropyLoss()", _real(5, 3), _LABELS),
    ("nn.CrossEntropyLoss()", _real(3), np.array(1)),
    ("nn.CrossEntropyLoss(weights, label_smoothing=0.2)", _real(5, 3), _LABELS),
    ("nn.CrossEntropyLoss(weights, label_smoothing=0.2)", _real(5, 3), _shares(5, 3)),
    ("nn.CrossEntropyLoss(weights, reduction='sum')", _real(1, 3, 5), _LABELS[None]),
    ("nn.BCELoss(weights)", _shares(5, 3), _shares(5, 3)),
    ("nn.BCEWithLogitsLoss(weights, pos_weight=4 - weights)", _real(5, 3), _shares(5, 3)),
    ("nn.KLDivLoss(reduction='batchmean')", _real(5, 3), _shares(5, 3)),
    ("nn.KLDivLoss(reduction='sum', log_target=True)", _real(5, 3), _real(5, 3)),
]
IDS = [source for source, *_ in CASES]


def build(source, library):
    weights = library.asarray(np.float32([0.5, 1, 3]))
    return eval(source, {"nn": library.nn, "F": library.nn.functional, "weights": weights})


def converted(arguments, convert):
    """The arguments, with `convert` of each array."""
    if isinstance(arguments, list | tuple):
        return tuple(converted(x, convert) for x in arguments)
    return convert(arguments) if isinstance(arguments, np.ndarray) else arguments
