"""Runs NumPy's function on the client, for what no server can do."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fartensor._autograd.graph import GradientError
from fartensor._autograd.trees import leaves_of, map_leaves
from fartensor._core import hooks, recorder, transfer
from fartensor._core.tensor import Tensor, is_scalar, set_read_only
from fartensor._link import sites
from fartensor._numpy import indexing
from fartensor._numpy.on_host import fits_a_tensor
from fartensor_protos.sizes import format_size

_warned: dict[tuple[object, ...], object] = {}
"""For each call and line, the list of filters that was in force."""


class FallbackWarning(UserWarning):
    """A call on tensors has run in NumPy, on the client. A warnings filter can make it an error."""


def run(
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reason: str,
    out: Any = None,
) -> Any:
    """Tensors are downloaded for it. If there were any, its arrays of numbers are uploaded.

    `out` is the argument, or the several, that it writes into.
    """
    tensors = {id(x): x for x in leaves_of((args, kwargs)) if type(x) is Tensor}
    if not tensors:
        return function(*args, **kwargs)
    if any(map(hooks.observer.follows, tensors.values())):
        raise GradientError(
            f"{name} would run on the client ({reason}), and no gradient passes through that; "
            "give it t.detach() if a constant is meant"
        )
    arrays = dict(zip(tensors, transfer.fetch(*tensors.values()), strict=True))
    targets = set(map(id, leaves_of(out)))
    for key, array in arrays.items():
        array.flags.writeable = key in targets  # Any other write would be lost.
        arrays[key] = array[()] if is_scalar(tensors[key]) else array
    local = map_leaves(lambda x: arrays.get(id(x), x), (args, kwargs))
    result = function(*local[0], **local[1])

    written = {id(arrays[key]): key for key in targets & arrays.keys()}
    given = {id(x) for x in leaves_of((args, kwargs))} | written.keys()
    numeric = [x for x in leaves_of(result) if fits_a_tensor(x) and x.dtype.isnative]
    fresh = {id(x): x for x in numeric if id(x) not in given}
    moved = [*arrays.values(), *fresh.values(), *[arrays[key] for key in written.values()]]
    _report(name, reason, sum(x.nbytes for x in moved))
    beside = next(iter(tensors.values()))
    remote = {
        key: set_read_only(recorder.as_tensor(x, beside), not x.flags.writeable)
        for key, x in fresh.items()
    }
    remote |= {at: indexing.assign(tensors[key], arrays[key]) for at, key in written.items()}
    return map_leaves(lambda x: remote.get(id(x), x), result)


def _report(name: str, reason: str, nbytes: int) -> None:
    """Once for each line, until the filters change."""
    level, frame = sites.users_frame()
    key = name, frame.f_code.co_filename, frame.f_lineno, *warnings.filters
    if _warned.get(key) is not warnings.filters:
        text = f"{name} ran in NumPy on the client, which moved {format_size(nbytes)}: {reason}"
        warnings.warn(text, FallbackWarning, level)
        _warned[key] = warnings.filters
    hooks.fell_back(name, nbytes)
