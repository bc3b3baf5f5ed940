"""Rules of the ops of neural networks: convolution, pooling, normalisation and attention.

All take floats. Halves are computed in float32.
"""

from math import gcd, prod
from typing import NamedTuple

from fartensor_protos import limits
from fartensor_protos.commands import Value
from fartensor_protos.dtypes import BOOL, INT64, DType, kind, widened
from fartensor_protos.errors import ArgumentError, DTypeError, LimitError, ShapeError, quote
from fartensor_protos.ops import arguments
from fartensor_protos.ops.table import Inferred, Kind, define
from fartensor_protos.spec import Shape, Spec

CONVOLUTIONS = ("nn.conv", "nn.conv_transpose", "nn.conv_weights")
POOLS = ("nn.max_pool", "nn.argmax_pool", "nn.sum_pool", "nn.sum_pool_transpose")
NORMALISATIONS = ("nn.normalise", "nn.normalise_backward")
ATTENTIONS = ("nn.attention", "nn.attention_backward")
NEURAL = frozenset(CONVOLUTIONS + POOLS + NORMALISATIONS + ATTENTIONS)


class Slide(NamedTuple):
    """How a window moves along one axis. Kernels get one for each, as the param `slides`.

    At its place `o`, the tap `k` is on element `o * stride - padding + k * dilation`. A tap that is
    outside the axis is on nothing.
    """

    length: int
    places: int
    taps: int
    stride: int
    padding: int
    dilation: int

    @property
    def span(self) -> int:
        """From the first tap of the first place to the last tap of the last."""
        return (self.places - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def part(self, places: slice) -> "Slide":
        padding = self.padding - places.start * self.stride
        return self._replace(places=places.stop - places.start, padding=padding)

    def phases(self) -> list[tuple[slice, slice, "Slide"]]:
        """Its transpose, as plain convolutions: each one's elements, taps and slide.

        Elements that lie a stride apart are met by the same taps. Some may be met by none.
        """
        length, places, taps, stride, padding, dilation = self
        common, found = gcd(stride, dilation), []
        step = stride // common
        for last in range(taps - 1, max(taps - 1 - step, -1), -1):
            ahead, first = divmod(last * dilation - padding, stride)
            if count := len(range(first, length, stride)):
                plain = Slide(places, count, last // step + 1, 1, ahead, dilation // common)
                found.append((slice(first, None, stride), slice(last, None, -step), plain))
        return found


def _slides(
    lengths: Shape, places: Value, size: Value, stride: Value, padding: Value, apart: Value
) -> tuple[Slide, ...]:
    """`places` are by default as many as fit, with the same padding at both ends."""
    rank = len(lengths)
    size = _each("size", size, rank, 1)
    if prod(size) > limits.MAX_WINDOW:
        raise LimitError(f"a window of {quote(size)} passes {limits.MAX_WINDOW} elements")
    steps = _each("stride", stride, rank, 1), _each("padding", padding, rank, 0)
    axes = list(zip(lengths, size, *steps, _each("dilation", apart, rank, 1), strict=True))
    if places is None:
        places = tuple([(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes])
    counts = arguments.integers("places", places)
    if len(counts) != rank or min(*counts, *lengths) < 1:
        raise ShapeError(f"a window of {size} does not fit in {lengths}, with padding {steps[1]}")
    return tuple([Slide(n, count, *rest) for count, (n, *rest) in zip(counts, axes, strict=True)])


def _each(name: str, value: Value, rank: int, least: int) -> Shape:
    given = arguments.integers(name, value)
    if len(given) not in (1, rank) or not all(least <= n <= limits.MAX_WINDOW for n in given):
        raise ArgumentError(
            f"{name} must be one integer from {least} to {limits.MAX_WINDOW}, or {rank} of them, "
            f"not {quote(value)}"
        )
    return given * (rank // len(given))


def _float(*operands: Spec) -> DType:
    """The dtype that they share."""
    dtype = operands[0].dtype
    if kind(dtype) != "f" or any(x.dtype != dtype for x in operands):
        given = " with ".join(dict.fromkeys(str(x.dtype) for x in operands))
        raise DTypeError(f"takes floats of one dtype, not {given}")
    return dtype


def _images(*operands: Spec) -> DType:
    if {len(x.shape) for x in operands} not in ({3}, {4}, {5}):
        shapes = " and ".join(str(x.shape) for x in operands)
        raise ShapeError(f"takes a batch, channels and the same 1 to 3 other axes, not {shapes}")
    return _float(*operands)


def _lengths(value: Value, like: Spec) -> Shape:
    lengths = arguments.shape_of(value)
    if len(lengths) != len(like.shape) - 2:
        raise ShapeError(f"lengths {quote(lengths)} do not suit shape {like.shape}")
    return lengths


def _groups(value: Value, *channels: int) -> int:
    groups = arguments.integer("groups", value)
    if groups < 1 or any(count % groups for count in channels):
        raise ShapeError(f"{channels[0]} channels cannot be cut into {groups} groups")
    return groups


@define(Kind.KERNEL, "nn.conv")
def _conv(
    x: Spec,
    weight: Spec,
    /,
    *,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
    places: Value = None,
) -> Inferred:
    """`x` is (batch, channels, ...), and `weight` (filters, channels of a group, ...)."""
    dtype, count = _images(x, weight), _groups(groups, *weight.shape[:1])
    if x.shape[1] != weight.shape[1] * count:
        raise ShapeError(
            f"a weight of shape {weight.shape} with groups={count} takes "
            f"{weight.shape[1] * count} channels, but the input has shape {x.shape}"
        )
    slides = _slides(x.shape[2:], places, weight.shape[2:], stride, padding, dilation)
    result = Spec((x.shape[0], weight.shape[0], *[s.places for s in slides]), dtype)
    return Inferred((result,), params={"slides": slides, "groups": count})


@define(Kind.KERNEL, "nn.conv_transpose")
def _conv_transpose(
    y: Spec,
    weight: Spec,
    /,
    *,
    lengths: Value,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
) -> Inferred:
    """The gradient of the `x` of `nn.conv`, which has these `lengths`, from that of its result."""
    dtype, count = _images(y, weight), _groups(groups, *weight.shape[:1])
    if y.shape[1] != weight.shape[0]:
        raise ShapeError(f"an input of shape {y.shape} does not suit a weight of {weight.shape}")
    spatial = _lengths(lengths, y)
    slides = _slides(spatial, y.shape[2:], weight.shape[2:], stride, padding, dilation)
    result = Spec((y.shape[0], weight.shape[1] * count, *spatial), dtype)
    return Inferred((result,), params={"slides": slides, "groups": count})


@define(Kind.KERNEL, "nn.conv_weights")
def _conv_weights(
    x: Spec,
    y: Spec,
    /,
    *,
    size: Value,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
) -> Inferred:
    """The gradient of the `weight` of `nn.conv`, from that of its result."""
    dtype, count = _images(x, y), _groups(groups, *x.shape[1:2], *y.shape[1:2])
    if x.shape[0] != y.shape[0]:
        raise ShapeError(f"shapes {x.shape} and {y.shape} have different batches")
    slides = _slides(x.shape[2:], y.shape[2:], size, stride, padding, dilation)
    result = Spec((y.shape[1], x.shape[1] // count, *[s.taps for s in slides]), dtype)
    return Inferred((result,), params={"slides": slides, "groups": count})


def _pool(name: str, result: DType | None = None) -> None:
    @define(Kind.KERNEL, name)
    def rule(
        x: Spec,
        /,
        *,
        size: Value,
        stride: Value = 1,
        padding: Value = 0,
        dilation: Value = 1,
        places: Value = None,
    ) -> Inferred:
        dtype = _images(x)
        slides = _slides(x.shape[2:], places, size, stride, padding, dilation)
        shape = (*x.shape[:2], *[s.places for s in slides])
        return Inferred((Spec(shape, result or dtype),), params={"slides": slides})


_pool("nn.sum_pool")
_pool("nn.max_pool")  # A window that is on nothing gives -inf.
# The row-major place in its channel of the first maximum or the last NaN; or else 0.
_pool("nn.argmax_pool", INT64)


@define(Kind.KERNEL, "nn.sum_pool_transpose")
def _sum_pool_transpose(
    y: Spec,
    /,
    *,
    lengths: Value,
    size: Value,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
) -> Inferred:
    """Adds each element to all of its window."""
    dtype, spatial = _images(y), _lengths(lengths, y)
    slides = _slides(spatial, y.shape[2:], size, stride, padding, dilation)
    return Inferred((Spec((*y.shape[:2], *spatial), dtype),), params={"slides": slides})


def _lanes(x: Spec, *others: Spec) -> Spec:
    """That of one statistic for each lane `x[:, i, :]`. The others broadcast to `x`."""
    if len(x.shape) != 3 or not x.shape[0] * x.shape[2]:
        raise ShapeError(f"shape {x.shape} has no lanes [:, i, :] with elements")
    statistic = Spec((1, x.shape[1], 1), widened(_float(x)))
    for other in others:
        if len(other.shape) != 3 or not arguments.broadcasts_to(other.shape, x.shape):
            raise ShapeError(f"shape {other.shape} does not suit the lanes of {x.shape}")
    _float(statistic, *others)
    return statistic


@define(Kind.KERNEL, "nn.normalise")
def _normalise(x: Spec, weight: Spec, bias: Spec, /, *, eps: Value = 1e-5) -> Inferred:
    """Gives `(x - mean) / sqrt(variance + eps) * weight + bias`, the mean and the variance."""
    statistic, params = _lanes(x, weight, bias), {"eps": arguments.number("eps", eps)}
    return Inferred((Spec(x.shape, x.dtype), statistic, statistic), params=params)


@define(Kind.KERNEL, "nn.normalise_backward")
def _normalise_backward(g: Spec, x: Spec, weight: Spec, mean: Spec, scale: Spec, /) -> Inferred:
    """The gradient of `x`, where `scale` is `1 / sqrt(variance + eps)`."""
    statistic = _lanes(x, weight, mean, scale)
    _expect((g, x), (mean, statistic), (scale, statistic))
    return Inferred((Spec(x.shape, x.dtype),))


def _expect(*pairs: tuple[Spec, Spec]) -> None:
    for given, wanted in pairs:
        if given.shape != wanted.shape:
            raise ShapeError(f"an operand has shape {given.shape}, but needs {wanted.shape}")
        _float(given, wanted)


@define(Kind.KERNEL, "nn.attention")
def _attention(
    q: Spec, k: Spec, v: Spec, /, *mask: Spec, scale: Value, causal: Value = False
) -> Inferred:
    """Gives `softmax(q @ k.T * scale + mask) @ v`, and the log-sum-exp of each query's scores.

    The operands and the result are (batch, length, heads, features). A mask broadcasts to the
    scores, (batch, heads, queries, keys). One of bools is true where attention is allowed. A query
    that may see no key gives zeros in both results.
    """
    dtype = _float(q, k, v)
    ranks = {len(x.shape) for x in (q, k, v)}
    if (
        ranks != {4}
        or k.shape != (q.shape[0], v.shape[1], *q.shape[2:])
        or k.shape[:3] != v.shape[:3]
    ):
        raise ShapeError(
            f"shapes {q.shape}, {k.shape} and {v.shape} are not those of queries, keys and values"
        )
    batch, queries, heads, features = q.shape
    scores = batch, heads, queries, k.shape[1]
    if not (features and v.shape[3] and k.shape[1]):
        raise ShapeError(f"keys of shape {k.shape} and values of {v.shape} must not be empty")
    if len(mask) > 1:
        raise ArgumentError(f"takes one mask, not {len(mask)}")
    for x in mask:
        if len(x.shape) != 4 or not arguments.broadcasts_to(x.shape, scores):
            raise ShapeError(f"a mask of shape {x.shape} does not suit scores of shape {scores}")
        if x.dtype not in (BOOL, dtype, widened(dtype)):
            raise DTypeError(f"a mask is of bools or of {dtype}, not {x.dtype}")
    outputs = Spec((*q.shape[:3], v.shape[3]), dtype), Spec(scores[:3], widened(dtype))
    params = {"scale": arguments.number("scale", scale), "causal": arguments.flag("causal", causal)}
    return Inferred(outputs, params=params)


@define(Kind.KERNEL, "nn.attention_backward")
def _attention_backward(
    g: Spec,
    out: Spec,
    total: Spec,
    q: Spec,
    k: Spec,
    v: Spec,
    /,
    *mask: Spec,
    scale: Value,
    causal: Value = False,
) -> Inferred:
    """The gradients of `q`, `k` and `v`, from that of the first result of `nn.attention`."""
    forward = _attention(q, k, v, *mask, scale=scale, causal=causal)
    _expect((g, forward.outputs[0]), (out, forward.outputs[0]), (total, forward.outputs[1]))
    return Inferred(tuple([Spec(x.shape, x.dtype) for x in (q, k, v)]), params=forward.params)
