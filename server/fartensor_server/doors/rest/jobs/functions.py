"""The functions of the client that HTTP offers beside the ops.

None may touch a file, a connection, a callable or the process's random state. The link bounds what
each records and reads. What one makes outside a device has to be bounded here, in `_MOST`.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import fartensor
from fartensor_protos.limits import MAX_FUNCTION_VALUES, MAX_RANK

_NAMES = {
    "": """
        absolute amax amin angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh around
        bitwise_not conjugate deg2rad degrees divmod fabs fix float_power heaviside invert lcm
        left_shift mod modf nan_to_num power rad2deg radians real_if_close right_shift sinc
        true_divide softmax log_softmax logsumexp
        allclose array_equal array_equiv isclose iscomplex isneginf isposinf isreal

        array asanyarray asarray ascontiguousarray asfortranarray empty empty_like full_like ones
        ones_like zeros_like identity diag tri vander logspace geomspace meshgrid indices ix_
        diag_indices diag_indices_from tril_indices tril_indices_from triu_indices
        triu_indices_from bartlett blackman hamming hanning kaiser

        atleast_1d atleast_2d atleast_3d broadcast_arrays flip fliplr flipud moveaxis ravel resize
        rot90 sliding_window_view swapaxes tile transpose
        append block column_stack concatenate dstack hstack vstack
        array_split hsplit split unstack vsplit delete insert pad repeat roll

        argwhere nonzero digitize ravel_multi_index unravel_index compress select take_along_axis
        copyto fill_diagonal put_along_axis scatter_add lexsort topk
        intersect1d isin setdiff1d union1d unique unique_all unique_counts unique_inverse
        unique_values

        average corrcoef cov median percentile ptp quantile
        bincount histogram histogram2d histogram_bin_edges
        nanargmax nanargmin nancumprod nancumsum nanmean nanmedian nanpercentile
        nanprod nanquantile nanstd nansum nanvar
        cumprod cumsum diff gradient trapezoid correlate interp unwrap polyder polyfit polyval roots
        bitwise_count choose diagflat dsplit ediff1d extract frexp i0 ldexp logaddexp2 matvec
        packbits place putmask rollaxis row_stack setxor1d sort_complex spacing trim_zeros
        unpackbits vecmat asarray_chkfinite
        polyadd polyint polymul polysub
        cross dot einsum inner kron outer tensordot trace vdot vecdot
    """,
    "linalg.": """
        cond cross diagonal lstsq matmul matrix_norm matrix_power matrix_rank matrix_transpose
        multi_dot norm outer pinv tensordot tensorinv tensorsolve trace vecdot vector_norm
    """,
    "fft.": """
        fft2 fftn fftshift fftfreq hfft ifft2 ifftn ifftshift ihfft irfft2 irfftn rfft2 rfftn
        rfftfreq
    """,
    "nn.functional.": """
        elu gelu leaky_relu log_softmax logsigmoid relu sigmoid silu softmax softplus tanh
        embedding layer_norm linear scaled_dot_product_attention
        binary_cross_entropy binary_cross_entropy_with_logits cross_entropy huber_loss kl_div
        l1_loss mse_loss nll_loss smooth_l1_loss
    """,
}

# These are ops too. A call that does not fit the op's signature goes to the function.
_BEYOND_OPS = """
    argsort clip convolve cumulative_prod cumulative_sum flatnonzero linspace reshape searchsorted
    sort std take var where linalg.cholesky linalg.solve linalg.svd
"""

# They write into their first operand.
_UPDATES = frozenset(
    {"copyto", "fill_diagonal", "place", "put_along_axis", "putmask", "scatter_add"}
)

# Parameters that take tensors, although their annotations do not say so.
_ALSO_OPERANDS = {
    **dict.fromkeys(["asanyarray", "asarray"], "a"),
    **dict.fromkeys(["delete", "insert"], "obj"),
    "array": "object",
    "trim_zeros": "filt",
    "block": "arrays",
    "einsum": "arguments",
    "pad": "constant_values",
    "ravel_multi_index": "multi_index",
    "scatter_add": "indices",
}

# The most that an argument may be, if it is a number; or else that it may have of elements.
_MOST = {
    name: (parameter, most)
    for names, parameter, most in [
        ("array_split dsplit hsplit split vsplit", "indices_or_sections", MAX_FUNCTION_VALUES),
        ("histogram histogram2d histogram_bin_edges", "bins", MAX_FUNCTION_VALUES),
        ("bartlett blackman hamming hanning kaiser", "M", MAX_FUNCTION_VALUES),
        ("tensordot linalg.tensordot", "axes", MAX_RANK),
        ("array", "ndmin", MAX_RANK),
        ("diag_indices", "ndim", MAX_RANK),
        ("einsum", "arguments", 32),  # It compares every pair of operands, at each contraction.
        ("roots", "p", 64),
    ]
    for name in names.split()
}


class Function(NamedTuple):
    name: str
    call: Callable[..., Any]
    updates: bool
    also_operand: str | None
    most: tuple[str, int] | None


def _on_the_server_alone(function: Any) -> Any:
    """A public function would leave some calls to NumPy, in this process and without bounds."""
    return getattr(function, "on_server", function)


FUNCTIONS = {
    name: Function(
        name,
        _on_the_server_alone(attrgetter(name)(fartensor)),
        name in _UPDATES,
        _ALSO_OPERANDS.get(name),
        _MOST.get(name),
    )
    for name in [
        *[prefix + name for prefix, names in _NAMES.items() for name in names.split()],
        *_BEYOND_OPS.split(),
    ]
}
