"""Gradients of convolutions, pools, normalisation and attention."""

from collections.abc import Mapping, Sequence
from inspect import Parameter, Signature
from math import prod
from typing import Any

from fartensor import _numpy as xp
from fartensor._autograd.table import define
from fartensor._core.prepare import params_of
from fartensor._core.recorder import apply
from fartensor._core.tensor import Tensor
from fartensor._numpy.precision import in_single
from fartensor_protos.spec import Shape

_STEPS = ("stride", "padding", "dilation")


def _sliding(op: str, like: int, param: str, *operands: str) -> Any:
    """The pullback that is `op`, whose `param` is the last axes of the operand at `like`.

    `operands` are those of `op`, by the names that the table gives them.
    """
    saved = [name for name in operands if name != "g"]

    def pull(g: Tensor, shapes: Sequence[Shape], *others: Tensor, **params: Any) -> Tensor:
        given = [g if name == "g" else others[0] for name in operands]
        return apply(op, given, params_of(**params, **{param: shapes[like][2:]}), arranged=True)

    needs = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in ("g", "shapes", *saved)]
    passed = [
        Parameter(x, Parameter.KEYWORD_ONLY) for x in (*_STEPS, "groups" if saved else "size")
    ]
    vars(pull)["__signature__"] = Signature(needs + passed)
    return pull


# Each of the three is linear in both operands, and the other two are its gradients.
define(
    "nn.conv",
    _sliding("nn.conv_transpose", 0, "lengths", "g", "x2"),
    _sliding("nn.conv_weights", 1, "size", "x1", "g"),
)
define(
    "nn.conv_transpose",
    _sliding("nn.conv", 0, "places", "g", "x2"),
    _sliding("nn.conv_weights", 1, "size", "g", "x1"),
)
define(
    "nn.conv_weights",
    _sliding("nn.conv_transpose", 0, "lengths", "x2", "g"),
    _sliding("nn.conv", 1, "places", "x1", "g"),
)
define("nn.sum_pool", _sliding("nn.sum_pool_transpose", 0, "lengths", "g"))
define("nn.sum_pool_transpose", _sliding("nn.sum_pool", 0, "places", "g"))


def unpool(g: Tensor, indices: Tensor, shape: Shape, rank: int) -> Tensor:
    """Zeros of this shape, with `g` added at the indices, which count through `rank` last axes."""
    planes, size = prod(shape[:-rank]), prod(shape[-rank:])
    starts = xp.arange(planes, device=g.device).reshape(*shape[:-rank], *[1] * rank) * size
    terms = in_single(g).reshape(-1)
    total = xp.zeros(planes * size, terms.dtype, device=g.device)
    xp.scatter_add(total, (indices + starts).reshape(-1), terms)
    return total.astype(g.dtype, copy=False).reshape(shape)


def _max_pool(
    g: Tensor, x: Tensor, *, size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1
) -> Tensor:
    params = params_of(
        size=size, stride=stride, padding=padding, dilation=dilation, places=g.shape[2:]
    )
    return unpool(g, apply("nn.argmax_pool", (x,), params, arranged=True), x.shape, x.ndim - 2)


define("nn.max_pool", _max_pool)


def _standardised(x: Tensor, ys: Sequence[Tensor], eps: float) -> tuple[Tensor, Tensor]:
    scale = 1 / xp.sqrt(ys[2] + eps)
    return (in_single(x) - ys[1]) * scale, scale


def _summed(g: Tensor, shape: Shape) -> Tensor:
    return g.sum(tuple([axis for axis, n in enumerate(shape) if n == 1]), keepdims=True)


def _normalise(
    gs: Mapping[int, Tensor], x1: Tensor, x2: Tensor, ys: Sequence[Tensor], *, eps: float = 1e-5
) -> Tensor:
    """As a formula, which can itself be differentiated."""
    (y, scale), count = _standardised(x1, ys, eps), x1.size // x1.shape[1]
    total = (gs.get(1, 0) + gs.get(2, 0) * 2 * y / scale) / count
    if 0 in gs:
        g = in_single(gs[0]) * x2
        along = y * (g * y).mean((0, 2), keepdims=True)
        total = total + (g - g.mean((0, 2), keepdims=True) - along) * scale
    return total.astype(x1.dtype, copy=False)


def _of_weight(
    gs: Mapping[int, Tensor],
    x1: Tensor,
    ys: Sequence[Tensor],
    shapes: Sequence[Shape],
    *,
    eps: float = 1e-5,
) -> Tensor | None:
    return _summed(in_single(gs[0]) * _standardised(x1, ys, eps)[0], shapes[1]) if 0 in gs else None


define(
    "nn.normalise",
    _normalise,
    _of_weight,
    lambda gs, shapes: _summed(in_single(gs[0]), shapes[2]) if 0 in gs else None,
    several_results=True,
)
