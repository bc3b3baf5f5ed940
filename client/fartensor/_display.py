"""A tensor as text. It fetches only the elements that it shows, and never raises."""

import numpy as np

from fartensor import _dispatch, _transfer
from fartensor._tensor import Tensor
from fartensor_protos.errors import Error


def values_of(tensor: Tensor, separator: str, prefix: str = "") -> str:
    """The values, abbreviated as NumPy's print options say; or what is wrong with the tensor."""
    options = np.get_printoptions()
    edge = options["edgeitems"]
    abbreviate = tensor.size > options["threshold"]
    try:
        if abbreviate:
            tensor = tensor.detach()
            # Keep both ends of each long axis, and one element more for NumPy to leave out.
            for axis in sorted(range(tensor.ndim), key=lambda axis: -tensor.shape[axis]):
                if tensor.shape[axis] > 2 * edge + 1:
                    before = (slice(None),) * axis
                    ends = (tensor[*before, :edge], tensor[*before, -edge - 1 :])
                    tensor = _dispatch.apply("concat", ends, (("axis", axis),))
        values = _transfer.to_host(tensor, peek=True)
    except Error as error:
        return f"<{type(error).__name__}: {error}>"
    if not values.ndim:
        return str(values)
    threshold = 0 if abbreviate else None
    return np.array2string(values, separator=separator, prefix=prefix, threshold=threshold)
