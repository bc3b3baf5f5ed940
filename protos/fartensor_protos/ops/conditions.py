"""The op by which a client makes an error of values that it has not read."""

from fartensor_protos.commands import Value
from fartensor_protos.dtypes import BOOL
from fartensor_protos.errors import ArgumentError, ZeroWeightsError, error_class
from fartensor_protos.ops import arguments
from fartensor_protos.ops.table import Bound, Inferred, Kind, define
from fartensor_protos.spec import Spec

# The other classes tell of the server's state, which no client may claim to know.
_ERRORS = (ArgumentError.__name__, ZeroWeightsError.__name__)
_LONGEST_REASON = 200


@define(Kind.KERNEL, "require")
def _require(condition: Spec, /, *, reason: Value, error: Value = _ERRORS[0]) -> Inferred:
    """Gives True, or fails. So does anything that is computed from its result."""
    if condition.shape or condition.dtype != BOOL:
        raise ArgumentError(f"takes one bool, not {condition.dtype} of shape {condition.shape}")
    if not (isinstance(reason, str) and reason.isprintable() and len(reason) <= _LONGEST_REASON):
        raise ArgumentError(f"reason must be one line of at most {_LONGEST_REASON} characters")
    params = {"reason": reason, "error": arguments.choice("error", error, _ERRORS)}
    return Inferred((Spec((), BOOL),), params=params, fallible=True)


def check_condition(bound: Bound, holds: object) -> None:
    """For the kernels of `require`."""
    if not holds:
        raise error_class(bound.params["error"])(bound.params["reason"])
