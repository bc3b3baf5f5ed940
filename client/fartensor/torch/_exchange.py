"""Our tensors as PyTorch's and back, with no copy."""

import torch

from fartensor._core.tensor import Tensor, is_read_only, is_scalar, live, strides_of, twin
from fartensor.torch._places import index_of
from fartensor.torch._release import NAME
from fartensor.torch._tensors import view_of, wrap
from fartensor_protos.errors import ArgumentError, DeviceError


def to_torch(x: Tensor, /) -> torch.Tensor:
    """A PyTorch tensor that shares the memory of `x` on the server. No gradient passes."""
    if not isinstance(x, Tensor):
        raise ArgumentError(f"to_torch takes a fartensor.Tensor, not a {type(x).__name__}")
    if min(strides_of(live(x)), default=0) < 0:
        raise ArgumentError("PyTorch has no negative strides; give to_torch a copy() of the tensor")
    if is_read_only(x):
        raise ArgumentError("PyTorch has no read-only tensors; give to_torch a copy() of this one")
    # As in NumPy, nothing writes through to a scalar.
    return wrap(x.detach().copy() if is_scalar(x) else x, index_of(x.device))


def from_torch(tensor: torch.Tensor, /) -> Tensor:
    """A `Tensor` that shares the memory of one on the device. No gradient passes."""
    if not isinstance(tensor, torch.Tensor):
        raise ArgumentError(f"from_torch takes a torch.Tensor, not a {type(tensor).__name__}")
    if tensor.device.type != NAME:
        raise DeviceError(f'the tensor is on {tensor.device}; move it with to("{NAME}")')
    if tensor.is_conj() or tensor.is_neg():
        raise ArgumentError("the tensor is conjugated lazily; call resolve_conj().resolve_neg()")
    return twin(view_of(tensor))
