"""Gradient clipping."""

from collections.abc import Iterable

from fartensor import _numpy as xp
from fartensor import linalg
from fartensor._autograd.mode import no_grad
from fartensor._core.tensor import Tensor
from fartensor._numpy.precision import in_single


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Gives the norm before.

    It does not wait.
    """
    given = [parameters] if isinstance(parameters, Tensor) else parameters
    gradients = [x.grad for x in given if x.grad is not None]
    if not gradients:
        return xp.zeros((), "float32")
    with no_grad():
        norms = [linalg.vector_norm(in_single(g), ord=norm_type) for g in gradients]
        total = linalg.vector_norm(xp.stack([x.to(norms[0].device) for x in norms]), ord=norm_type)
        scale = xp.minimum(max_norm / (total + 1e-6), 1)
        for g in gradients:
            g[...] = in_single(g) * scale.to(g.device)
    return total
